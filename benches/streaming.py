"""Times the mean and the covariance of a file of 4 GB beside Dask, checks the results, and prints the ratios.

    python3 benches/streaming.py     # needs NumPy and Dask, and 13 GB of memory for the comparisons
"""

import argparse
import math
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import dask.array as da
import numpy as np
from common import Array, checksum

ROWS, COLUMNS, CHUNK_ROWS = 1 << 24, 64, 1 << 16


def timed(lazy: Array) -> tuple[float, Array]:
    """The median of three runs in milliseconds, and the result."""
    times = []
    for _ in range(3):
        started = time.perf_counter()
        result = lazy.compute()
        times.append((time.perf_counter() - started) * 1e3)
    return statistics.median(times), result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--binary", help="a built benchmark to run instead of `cargo bench`")
    binary = parser.parse_args().binary
    command = [binary] if binary else ["cargo", "bench", "-q", "--bench", "streaming", "--"]
    with tempfile.TemporaryDirectory() as folder:
        path, rng = Path(folder) / "x.npy", np.random.default_rng(1)
        table = np.lib.format.open_memmap(path, "w+", np.float32, (ROWS, COLUMNS))
        for start in range(0, ROWS, CHUNK_ROWS):
            table[start : start + CHUNK_ROWS] = rng.random((CHUNK_ROWS, COLUMNS), np.float32)
        table.flush()
        lines = subprocess.check_output([*command, "file", str(path)], text=True).splitlines()

        x = da.from_array(table, chunks=(CHUNK_ROWS, COLUMNS), name=False)
        mean_time, mean = timed(x.mean(0))
        centred = x - mean
        covariance_time, scatter = timed(centred.T @ centred)

    print("| Work | ndfuse, ms | Reading, ms | Computing, ms | Over the slower | Dask, ms | Over Dask | Peak, MiB |")
    for line, peer, result in zip(lines, [mean_time, covariance_time], [mean, scatter.diagonal()], strict=True):
        name, *numbers = line.split()
        ours, reading, computing, peak, total = map(float, numbers)
        assert math.isclose(total, checksum(result), rel_tol=1e-4), name
        print(f"| {name} | {ours:.0f} | {reading:.0f} | {computing:.0f} | {ours / max(reading, computing):.2f} "
              f"| {peer:.0f} | {ours / peer:.2f} | {peak:.0f} |")


if __name__ == "__main__":
    main()
