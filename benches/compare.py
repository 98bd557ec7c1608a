"""Times the workloads in ndfuse and in its peers, in one run, and prints each ratio beside its target.

    python3 benches/compare.py host             # needs NumPy, SciPy and JAX
    python3 benches/compare.py gpu map flip     # needs CuPy, PyTorch and JAX
    python3 benches/compare.py gpu programs     # only the whole programs
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import peers
import programs

Times = dict[str, dict[str, float]]

# For each workload, the most that our time may be, as a multiple of a yardstick: "best" for the fastest
# peer, "C" for a plain copy on all cores, a peer's name, or another workload of ours.
Target = tuple[float, str] | None
TARGETS: dict[str, tuple[Target, Target]] = {
    # workload: (GPU, host)
    "copy": ((1.03, "best"), (1.15, "C")),
    "map": ((1.03, "best"), (1.5, "C")),
    "map_formula": ((1.03, "map"), (1.03, "map")),
    "map_code": ((1.03, "map"), None),
    "uniform": ((1.0, "torch"), (1.0, "numpy")),
    "gelu": ((1.03, "best"), (3, "C")),
    "flip": ((1.03, "best"), (1.3, "C")),
    "transpose": ((1.0, "best"), (2, "C")),
    "permute": ((1.05, "best"), (2, "C")),
    "views": ((1.05, "best"), (3, "C")),
    "stencil": ((1.0, "best"), (1.6, "C")),
    "heat_step": ((2.2, "stencil"), None),
    "map_generic": ((1.15, "map"), None),
    "flip_generic": ((1.15, "flip"), None),
    "transpose_generic": ((1.15, "transpose"), None),
    "small": ((0.3, "best"), (1.5, "ndarray")),
    "sum": ((1.03, "best"), (0.8, "ndarray")),
    "sum_rows": ((1.03, "best"), (0.8, "ndarray")),
    "sum_cols": ((1.03, "best"), (0.8, "ndarray")),
    "distance": ((1.03, "best"), (1.1, "C")),
    "softmax": ((0.95, "best"), (2.5, "C")),
    "zscore": ((0.95, "best"), (2.5, "C")),
    "nearest": ((1.0, "best"), (0.2, "numpy")),
    "cumsum": ((1.0, "best"), (2, "C")),
    "gemm_f32": ((1.12, "best"), (1.2, "numpy")),
    "gemm_f64": ((1.15, "best"), (1.2, "numpy")),
    "gemm_f16": ((1.1, "best"), (1.3, "gemm_f32")),
    "gemm_clblast": ((0.714, "clblast"), None),
    "gemm_below": ((1.25, "gemm_f32"), (1.25, "gemm_f32")),
    "gemm_above": ((1.25, "gemm_f32"), (1.25, "gemm_f32")),
    "nmf": ((1.3, "best"), (1.2, "numpy")),
    "convolve": ((0.5, "cupy"), (4, "C")),
    "spmv": ((1.1, "cupy"), (0.7, "scipy")),
    "spmv_uneven": ((2, "spmv"), (2, "spmv")),
    "cg": ((1.0, "cupy"), (1.0, "scipy")),
    "gather": ((1.1, "torch"), (1.0, "numpy")),
    "sort": ((1.4, "best"), (1.2, "numpy")),
    "fft": ((1.5, "best"), (0.6, "scipy")),
    "sweep_rows": ((2, "sum_rows"), None),
    "sweep_cols": ((2, "sum_cols"), None),
    "upload": ((0.5, "opencl"), None),
    "download": ((0.5, "best"), None),
}


def time_first_result(command: list[str]) -> list[float]:
    """Seconds from an open GPU to a first result in new processes: one with a cold disk cache, five warm."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NDFUSE_DEVICE": "gpu", "NDFUSE_CACHE_DIR": folder}
        return [float(subprocess.check_output([*command, "--first-result"], env=environment)) for _ in range(6)]


def time_rust(command: list[str], device: str, names: list[str]) -> Times:
    """Runs the criterion benchmarks, and reads their medians in seconds."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NDFUSE_DEVICE": device, "CRITERION_HOME": folder}
        run = subprocess.run([*command, f"^({'|'.join(names)})/"], env=environment, capture_output=True, text=True)
        if run.returncode:
            raise SystemExit(run.stdout + run.stderr)
        print(run.stdout.splitlines()[0], flush=True)
        times: Times = {}
        for path in Path(folder).glob("*/*/new/estimates.json"):
            workload, contender = path.parts[-4:-2]
            times.setdefault(workload, {})[contender] = json.loads(path.read_text())["median"]["point_estimate"] / 1e9
        return times


def time_ha_ndarray(binary: str) -> dict[str, float]:
    lines = subprocess.check_output([binary], text=True).splitlines()
    return {name: float(seconds) for name, seconds in map(str.split, lines)}


def time_program(command: list[str], device: str) -> tuple[float, float, float]:
    """A program's answer, and its seconds in a new process with empty caches and in one with full ones."""
    with tempfile.TemporaryDirectory() as folder:
        caches = {name: f"{folder}/{name}" for name in ["NDFUSE_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH"]}
        environment = os.environ | caches | {"NDFUSE_DEVICE": device}
        (answer, cold), (_, warm) = (subprocess.check_output(command, env=environment).split() for _ in range(2))
        return float(answer), float(cold), float(warm)


def compare_programs(command: list[str], device: str) -> None:
    peer = "cupy" if device == "gpu" else "numpy"
    print(f"\n| Program | ndfuse, cold, s | {peer}, cold, s | Gain | ndfuse, warm, s | {peer}, warm, s | Gain |")
    print("|---" * 7 + "|")
    for name in programs.PROGRAMS:
        answer, *ours = time_program([*command, "--program", name], device)
        expected, *theirs = time_program([sys.executable, programs.__file__, name, peer], device)
        # Each draws its own random inputs.
        assert math.isclose(answer, expected, rel_tol=0.01), (name, answer, expected)
        cells = "".join(f" {our:.3g} | {their:.3g} | {their / our:.1f} |" for our, their in zip(ours, theirs))
        print(f"| `{name}` |{cells}", flush=True)


def yardstick(times: Times, name: str, unit: str) -> float:
    if unit == "best":
        return min(seconds for contender, seconds in times[name].items() if contender != "ndfuse")
    if unit == "C":
        return times["memcpy"]["rayon"]
    return times[name][unit] if unit in times[name] else times[unit]["ndfuse"]


def compare_workloads(command: list[str], device: str, names: list[str], ha_ndarray: str | None) -> None:
    gpu = device == "gpu"
    targets = {name: target for name in names if (target := TARGETS[name][not gpu])}
    units = [unit for _, unit in targets.values() if unit in TARGETS]
    times = time_rust(command, device, ["memcpy", *targets, *units])
    for name, seconds in time_ha_ndarray(ha_ndarray).items() if ha_ndarray else []:
        times.setdefault(name, {})["ha-ndarray"] = seconds
    if gpu:
        cold, *warm = time_first_result(command)
        print(f"first result: {cold * 1e3:.3g} ms cold, {statistics.median(warm) * 1e3:.3g} ms warm (target 5)")
    else:
        print(f"C = {times['memcpy']['rayon'] * 1e3:.3g} ms")
    print("\n| Workload | ndfuse, ms | Peers, ms | Over the best | Ratio | Target | Met |\n|---|---|---|---|---|---|---|")
    workloads = peers.workloads(gpu)
    for name, (limit, unit) in targets.items():
        if name in workloads:
            times[name].update((peers.time_on_gpu if gpu else peers.time_on_host)(workloads[name]))
        if name.startswith("sweep"):
            # Its entries are ours, by the length of a row; the slowest stands for all.
            worst = max(times[name], key=times[name].__getitem__)
            print(f"<!-- {name}: {', '.join(f'{k} {times[name][k] * 1e3:.3g}' for k in sorted(times[name], key=int))} -->")
            times[name] = {"ndfuse": times[name][worst]}
        if "ndfuse" not in times.get(name, {}):
            print(f"| `{name}` | not run | | | | {limit} of {unit} | |")
            continue
        ours = times[name]["ndfuse"]
        others = sorted((seconds, peer) for peer, seconds in times[name].items() if peer != "ndfuse")
        listed = ", ".join(f"{peer} {seconds * 1e3:.3g}" for seconds, peer in others)
        ratio = ours / yardstick(times, name, unit)
        verdict = "yes" if ratio <= limit else "no"
        over_best = f"{ours / others[0][0]:.2f}" if others else ""
        print(f"| `{name}` | {ours * 1e3:.3g} | {listed} | {over_best} | {ratio:.2f} | {limit} of {unit} | {verdict} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("device", choices=["gpu", "host"])
    parser.add_argument("workloads", nargs="*", help="default: all, and `programs`")
    parser.add_argument("--binary", help="a built benchmark to run instead of `cargo bench`")
    parser.add_argument("--ha-ndarray", help="the program built from benches/ha-ndarray, as one more GPU peer")
    arguments = parser.parse_intermixed_args()
    names = arguments.workloads or [*TARGETS, "programs"]
    if unknown := set(names) - {*TARGETS, "programs"}:
        parser.error(f"no such workload: {', '.join(unknown)}")
    cargo = ["cargo", "bench", "--quiet", "--bench", "workloads", "--"]
    command = [arguments.binary, "--bench"] if arguments.binary else cargo
    if workloads := [name for name in names if name in TARGETS]:
        compare_workloads(command, arguments.device, workloads, arguments.ha_ndarray)
    if "programs" in names:
        compare_programs(command, arguments.device)


if __name__ == "__main__":
    main()
