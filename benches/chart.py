"""Draws docs/speed.svg from the tables in docs/performance.md. Needs matplotlib."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"


def gains(page: str, heading: str) -> dict[str, float]:
    """For each row of the section's table of workloads that has peers, the fastest one's time over ours."""
    table = page.split(f"\n## {heading}\n")[1].split("\n| Workload |")[1].split("\n\n")[0]
    rows = re.findall(r"^\| `(\w+)` \| ([\d.]+) \| [^ |]+ ([\d.]+)", table, re.MULTILINE)
    return {name: float(peer) / float(ours) for name, ours, peer in rows}


def main() -> None:
    page = (DOCS / "performance.md").read_text()
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "ndfuse", "font.size": 9})
    figure, panels = plt.subplots(1, 2, figsize=(9, 6.5), layout="constrained")
    for panel, heading in zip(panels, ["GPU", "Host"]):
        names, values = zip(*sorted(gains(page, heading).items(), key=lambda row: row[1]))
        colours = ["#2a7ab9" if value >= 1 else "#d9822b" for value in values]
        bars = panel.barh(names, [value - 1 for value in values], left=1, color=colours)
        panel.bar_label(bars, [f"{value:.2f}" for value in values], padding=3)
        panel.set(title=heading, xscale="log", xlim=(min(values) / 1.6, max(values) * 1.6))
        panel.set_xlabel("times as fast as the fastest peer")
        panel.xaxis.set(major_formatter="{x:g}", minor_formatter="")
        panel.axvline(1, color="black", linewidth=0.8)
        panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
