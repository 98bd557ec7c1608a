"""Times reading CSV files of 100 MB beside pandas, checks the numbers, and prints the ratios.

    python3 benches/tables.py     # needs pandas
"""

import argparse
import csv
import math
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd
from common import checksum, noise

BYTES = 100_000_000


def compare(command: list[str], path: Path, name: str, rows: pd.DataFrame, form: dict[str, Any]) -> None:
    """Repeats `rows` until the file is large enough. Columns of text are left out."""
    body = rows.to_csv(index=False, header=False, **form)
    path.write_text(rows[:0].to_csv(index=False, **form) + body * (BYTES // len(body)))
    numbers = list(rows.select_dtypes("number"))
    columns = numbers if len(numbers) < rows.shape[1] else []
    ours, theirs = [], []
    for _ in range(5):
        seconds, peak, total = map(float, subprocess.check_output([*command, str(path), *columns]).split())
        ours.append(seconds)
        started = time.perf_counter()
        frame = pd.read_csv(path, usecols=columns or None, sep=form.get("sep", ","), decimal=form.get("decimal", "."))
        theirs.append(time.perf_counter() - started)
        assert math.isclose(total, checksum(frame), rel_tol=1e-9), name
    mine, peer = statistics.median(ours), statistics.median(theirs)
    print(f"| {name} | {mine:.2f} | {peer:.2f} | {mine / peer:.2f} | {frame.size * 8e-6:.0f} | {peak * 1.024e-3:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--binary", help="a built benchmark to run instead of `cargo bench`")
    binary = parser.parse_args().binary
    command = [binary] if binary else ["cargo", "bench", "-q", "--features", "csv", "--bench", "tables", "--"]
    floats = pd.DataFrame(noise((5000, 20), 1) * 200 - 100).add_prefix("c")
    cases: list[tuple[str, pd.DataFrame, dict[str, Any]]] = [
        ("Floats of 17 digits", floats, {}),
        ("Floats of two decimals", floats.round(2), {}),
        ("Integers below 100", floats.abs().astype(int), {}),
        ("Semicolons and decimal commas", floats.round(4), {"sep": ";", "decimal": ","}),
        ("Quoted, with a column of text", floats.round(4).assign(note="a, b"), {"quoting": csv.QUOTE_ALL}),
    ]
    print("| File | ndfuse, s | pandas, s | Ratio | Result, MB | Peak, MB |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for case in cases:
            compare(command, Path(folder) / "table.csv", *case)


if __name__ == "__main__":
    main()
