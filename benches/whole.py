"""Times the whole programs of `science` and `ml` beside their peers, checks their results, and prints the ratios.

    python3 benches/whole.py host              # needs NumPy
    python3 benches/whole.py gpu lu prefill    # needs CuPy and PyTorch
    python3 benches/whole.py gpu --compiled    # beside torch.compile instead
"""

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

SCIENCE = ["jacobi_1d", "heat_3d", "fdtd_2d", "cavity_flow", "hdiff", "mandelbrot1", "mandelbrot2", "azimint_hist",
           "trisolv", "cholesky", "lu", "conv2d"]
ML = ["prefill", "prefill_f16", "decode_slice", "mlp", "mlp_lazy", "mlp_tiny", "conv_nhwc", "conv_nhwc_f16"]


class Row(NamedTuple):
    first: float
    warm: float
    launches: str
    checksum: float
    notes: str


def rows(command: list[str], cold: bool) -> dict[str, Row]:
    """Runs a benchmark in a new process; if `cold`, with the caches of ndfuse, its peers and the driver off."""
    with tempfile.TemporaryDirectory() as empty:
        off = {"NDFUSE_CACHE_DIR": "off", "CUDA_CACHE_DISABLE": "1", "CUPY_CACHE_DIR": empty,
               "TORCHINDUCTOR_CACHE_DIR": empty}
        lines = subprocess.check_output(command, env=os.environ | (off if cold else {}), text=True).splitlines()
    table = {}
    for line in lines:
        if "ERROR" in line or "PANIC" in line or "failed" in line:
            raise SystemExit(line)
        if not line.startswith("#"):
            name, first, warm, launches, checksum, notes = line.split(maxsplit=5)
            table[name] = Row(float(first), float(warm), launches, float(checksum), notes)
    return table


def compare(ours: list[str], peers: list[list[str]], twin_of: dict[str, str], cold: bool, runs: int) -> None:
    """`twin_of` has the peers' name for each of our programs.

    The first peer's cold start is the yardstick, and the fastest peer's warm run.
    """
    def median(tables: tuple[dict[str, Row], ...]) -> dict[str, Row]:
        return {name: sorted((table[name] for table in tables), key=lambda row: row.warm)[runs // 2] for name in tables[0]}

    commands = [ours + list(twin_of)] + [peer + list(dict.fromkeys(twin_of.values())) for peer in peers]
    # They take turns, so that a slow spell of the machine falls on all of them.
    rounds = [[rows(command, cold) for command in commands] for _ in range(runs)]
    own, *theirs = map(median, zip(*rounds))
    print("\n| Program | ms | Peer, ms | Ratio | Launches | First run, s | Peer, s | Notes |\n" + "|---" * 8 + "|")
    ratios = []
    for name, twin in twin_of.items():
        row, best = own[name], min(table[twin].warm for table in theirs)
        tolerance = 1e-2 if "f16" in name or "mlp" in name else 1e-4
        if not all(math.isclose(row.checksum, table[twin].checksum, rel_tol=tolerance) for table in theirs):
            raise SystemExit(f"{name} gives {row.checksum}, its peers {[table[twin].checksum for table in theirs]}")
        ratios.append(row.warm / best)
        print(f"| `{name}` | {row.warm:.3g} | {best:.3g} | {ratios[-1]:.2f} | {row.launches} | {row.first / 1e3:.2f} "
              f"| {theirs[0][twin].first / 1e3:.2f} | {row.notes} |")
    first = sum(row.first for row in own.values()) / sum(row.first for row in theirs[0].values())
    print(f"Geometric mean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f}; first runs {first:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("device", choices=["gpu", "host"])
    parser.add_argument("programs", nargs="*", help="default: all that have a target")
    parser.add_argument("--binaries", help="a folder with built `science` and `ml`, to run instead of `cargo bench`")
    parser.add_argument("--cold", action="store_true", help="turn every cache of compiled programs off")
    parser.add_argument("--compiled", action="store_true", help="take torch.compile as the only peer")
    parser.add_argument("--runs", type=int, default=3, help="how many processes to take the median of")
    arguments = parser.parse_intermixed_args()
    gpu = arguments.device == "gpu"
    wanted = arguments.programs or [name for name in SCIENCE + ML if gpu or "f16" not in name]
    suites = [
        ("science", ["g" if gpu else "s"], ["cupy", "torch"], [name for name in wanted if name in SCIENCE]),
        ("ml", [] if gpu else ["small"], ["torch"], [name for name in wanted if name not in SCIENCE]),
    ]
    for suite, size, gpu_peers, names in suites:
        cargo = ["cargo", "bench", "--quiet", "--bench", suite, "--"]
        ours = [f"{arguments.binaries}/{suite}"] if arguments.binaries else cargo
        script = [sys.executable, str(Path(__file__).with_name(f"{suite}.py"))]
        libraries = ["compile"] if arguments.compiled else gpu_peers if gpu else ["numpy"]
        peers = [[*script, library, *size] for library in libraries]
        # A lazy training loop is held to the same peer as the other. Compiled decoding needs a cache of a fixed length.
        twin_of = {name: name.removesuffix("_lazy") for name in names}
        if arguments.compiled and "decode_slice" in twin_of:
            twin_of["decode_slice"] = "decode_bucket"
        if names:
            compare([*ours, arguments.device, *size], peers, twin_of, arguments.cold, arguments.runs)


if __name__ == "__main__":
    main()
