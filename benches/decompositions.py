"""Times the decompositions beside their peer, checks the residuals, and prints the ratios.

    python3 benches/decompositions.py host                    # needs NumPy
    python3 benches/decompositions.py gpu solve:f32:512x512   # needs PyTorch

A case is an operation, an element type and a shape.
"""

import argparse
import statistics
import subprocess
import time
from typing import Any

import numpy as np

# For each shape, the most that our time may be of the peer's.
SQUARE = {"cholesky": 2, "solve": 1.5, "inv": 1.5, "qr": 1.5, "eigh": 4, "svd": 1.0}
SMALL = {"cholesky": 1.0, "solve": 1.0, "inv": 1.0, "eigh": 1.0, "svd": 0.7}
GPU = {
    "4096x4096": {name: target for name, target in SQUARE.items() if name != "svd"},
    "2048x2048": SQUARE,
    "65536x4x4": SMALL,
    "16384x32x32": SMALL,
    "1048576x64": {"qr": 0.5, "svd": 0.7},
}
HOST = {"1024x1024": dict.fromkeys(SQUARE, 1.1)} | dict.fromkeys(["65536x4x4", "4096x32x32"], dict.fromkeys(SMALL, 1.1))


def time_peer(case: str, gpu: bool) -> float:
    """The median seconds, or NaN if the peer fails."""
    operation, dtype, text = case.split(":")
    shape = [int(n) for n in text.split("x")]
    module: Any = __import__("torch") if gpu else np
    rng, kind = np.random.default_rng(1), {"f32": np.float32, "f64": np.float64}[dtype]
    a, b, ones = (x.astype(kind) for x in [rng.normal(size=shape), rng.normal(size=[*shape[:-1], 1]), np.eye(shape[-1])])
    if gpu:
        a, b, ones = (module.from_numpy(x).cuda() for x in [a, b, ones])
    if operation in ("cholesky", "eigh"):
        a = a @ a.swapaxes(-1, -2) / shape[-1] + ones
    arguments, options = [a, b] if operation == "solve" else [a], {"full_matrices": False} if operation == "svd" else {}
    times: list[float] = []
    while len(times) < 4 or sum(times[1:]) < 0.1:
        start = time.perf_counter()
        try:
            getattr(module.linalg, operation)(*arguments, **options)
        except RuntimeError:
            return float("nan")
        if gpu:
            module.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("device", choices=["gpu", "host"])
    parser.add_argument("cases", nargs="*", help="default: all that have a target")
    parser.add_argument("--binary", help="a built benchmark to run instead of `cargo bench`")
    arguments = parser.parse_intermixed_args()
    gpu = arguments.device == "gpu"
    targets = {
        f"{operation}:{dtype}:{shape}": target
        for shape, row in (GPU if gpu else HOST).items() for operation, target in row.items() for dtype in ("f32", "f64")
    }
    cargo = ["cargo", "bench", "--quiet", "--features", "linalg", "--bench", "decompositions", "--"]
    command = [*([arguments.binary] if arguments.binary else cargo), arguments.device, *(arguments.cases or targets)]
    lines = subprocess.check_output(command, text=True).splitlines()

    print("| Case | ms | Launches | Peer, ms | Ratio | Target |\n|---|---|---|---|---|---|")
    for case, seconds, launches, error in map(str.split, lines):
        if not float(error) <= 30:
            raise SystemExit(f"{case} has a residual of {error} n ε")
        ours, peer = float(seconds), time_peer(case, gpu)
        print(f"| `{case}` | {ours * 1e3:.3g} | {launches} | {peer * 1e3:.3g} | {ours / peer:.2f} | {targets.get(case, '')} |", flush=True)


if __name__ == "__main__":
    main()
