"""Times everyday operations beside their peers, checks the results, and prints the ratios.

    python3 benches/everyday.py host                     # needs NumPy, SciPy and pandas
    python3 benches/everyday.py gpu --sweep              # needs CuPy and PyTorch
    python3 benches/everyday.py gpu --heavy
    python3 benches/everyday.py host median:f32:4x1000:1:0

A case is an operation, an element type, a shape, an axis and a parameter. A name alone stands for its listed cases.
"""

import argparse
import math
import statistics
import subprocess

from everyday_peers import Case, time_peers

# The cases on a GPU. On the host the longest axis is a sixteenth as long, unless a second case is given.
TABLE = """
convolve:f32:16777216:0:20001
scatter_add:f32:67108864:0:1048576 scatter_add:f32:4194304:0:65536
scatter_add_ordered:f32:67108864:0:1048576 scatter_add_ordered:f32:4194304:0:65536
bincount:f32:67108864:0:256
group_sum:f32:67108864:0:1000
histogram:f32:67108864:0:256
scatter:f32:268435456:0:1000
stack:f32:67108864:1:0
filter:f32:67108864:0:2
filter:f32:67108864:0:200
top_k:f32:64x50257:1:50 top_k:f32:1x1000000:1:10
median:f32:64x50257:1:0 median:f32:1x1000000:1:0
rolling_mean:f32:67108864:0:100
rolling_mean:f32:67108864:0:1000
rows_dot:f32:16384x16384:0:1 rows_dot:f32:4096x4096:0:1
rows_dot:f32:16384x16384:1:1 rows_dot:f32:4096x4096:1:1
rows_dot:f32:16384x16384:0:8 rows_dot:f32:4096x4096:0:8
rows_dot:f32:16384x16384:1:8 rows_dot:f32:4096x4096:1:8
rows_dot:f16:16384x16384:0:1 rows_dot:f16:4096x4096:0:1
rows_dot:f16:16384x16384:1:1 rows_dot:f16:4096x4096:1:1
rows_dot:f16:16384x16384:0:8 rows_dot:f16:4096x4096:0:8
rows_dot:f16:16384x16384:1:8 rows_dot:f16:4096x4096:1:8
argmax:f32:65536x1000:1:0
complex_abs:f32:67108864:0:0
nearest:f32:1048576x16:1:64
nearest:f32:1048576x17:1:64
nearest:f32:262144x64:1:64
nearest:f32:21400x784:1:64
pad_max:f32:8192x8192:0:3 pad_max:f32:2048x2048:0:3
pad_max_stored:f32:8192x8192:0:3 pad_max_stored:f32:2048x2048:0:3
pad_dot:f32:4096x4096:0:3 pad_dot:f32:1024x1024:0:3
pad_dot_stored:f32:4096x4096:0:3 pad_dot_stored:f32:1024x1024:0:3
layer_norm:f32:131072x768:1:0
distances:f32:16384x3:1:0 distances:f32:4096x3:1:0
gram:f32:4194304x64:0:0
"""

SWEEP = """
convolve:f32:16777216:0:101
convolve:f32:16777216:0:401
convolve:f32:16777216:0:801
convolve:f64:4194304:0:4001
convolve:f32:4096x4096:0:41 convolve:f32:1024x1024:0:41
bincount:f32:67108864:0:2
bincount:f32:67108864:0:10000
bincount:f32:67108864:0:1000000 bincount:f32:4194304:0:100000
group_sum:f32:67108864:0:10
group_sum:f64:33554432:0:1000
group_sum:f32:67108864:0:100000 group_sum:f32:4194304:0:10000
group_mean:f32:4194304x16:0:64
group_mean:f32:262144x256:0:100
group_sum:f32:64x1048576:1:100
group_max:f32:67108864:0:1000
histogram:f64:33554432:0:10
histogram:f32:67108864:0:10000
histogram_uneven:f32:67108864:0:256
stack:f32:33554432:0:0
concatenate:f32:33554432:0:0
concatenate:f32:65536x512:1:0
join:f32:33554432:0:0
join:f16:65536x512:1:0
filter:f64:33554432:0:10
top_k:f32:67108864:0:100
top_k:f32:1048576x64:1:4
top_k:f32:65536x1000:1:5
top_k:f16:256x131072:1:1000 top_k:f16:16x131072:1:1000
top_k:f32:65536x512:0:10
median:f32:67108864:0:0
median:f64:16777216:0:0
median:f32:4194304x9:1:0
median:f32:524288x100:1:0
median:f32:8192x8192:1:0 median:f32:512x8192:1:0
median:f64:1048576x16:0:0
nanmedian:f32:1048576x16:0:0
nanmean:f32:67108864:0:0
nanmean:f32:4194304x16:0:0
nanstd:f32:65536x1000:1:0
rolling_mean:f32:67108864:0:7
rolling_mean:f32:67108864:0:20
rolling_mean:f64:33554432:0:100000
rolling_mean:f32:262144x256:0:50
rolling_mean:f32:16777216x4:0:50
rolling_mean:f32:262144x256:1:50
rolling_max:f32:67108864:0:100
rows_dot:f32:4096x11008:0:2 rows_dot:f32:1024x2752:0:2
rows_dot:f32:50257x768:1:4
rows_dot:f64:8192x8192:0:4 rows_dot:f64:2048x2048:0:4
argmax:f32:67108864:0:0
argmax:f32:1048576x64:1:0
argmax:f64:65536x512:0:0
nearest:f32:524288x32:1:64
pad_reflect:f32:8192x8192:0:5 pad_reflect:f32:2048x2048:0:5
layer_norm:f16:32768x4096:1:0
cov:f64:1048576x32:0:0
logsumexp:f32:65536x1000:1:0
gradient:f32:65536x1024:1:0
interp:f64:33554432:0:1000
sigmoid:f32:67108864:0:0
erfc:f32:67108864:0:0
"""

# Work that is bound by arithmetic or by its algorithm. These sizes are for a GPU only.
HEAVY = """
gemm:f16:4096x4096:0:0
gemm:f16:4096x4096:0:1
gemm:f16:4096x4096:0:2
gemm:f16:4096x4096:0:3
gemm:bf16:4096x4096:0:0
linear:f16:4096x4096:0:4096
linear:bf16:4096x4096:0:4096
linear:f16:8192x768:0:3072
gemm:f16:8192x8192:0:0
gemm:f16:4095x4095:0:0
gemm:f16:32x1024x1024:0:0
gemm:f64:4096x4096:0:0
sort:f32:67108864:0:0
sort:f64:67108864:0:0
sort:f32:1024x65536:1:0
argsort:f32:67108864:0:0
unique:f32:67108864:0:0
fft:f32:8192x8192:0:0
fft:f32:67108864:0:0
fft:f32:384x384x384:0:0
rfft:f32:1024x256x256:0:0
normal:f32:268435456:0:0
"""


def listed(text: str, gpu: bool) -> list[str]:
    cases = []
    for large, *small in map(str.split, text.strip().splitlines()):
        operation, dtype, shape, axis, parameter = large.split(":")
        lens = [int(n) for n in shape.split("x")]
        lens[lens.index(max(lens))] //= 16
        shrunk = ":".join([operation, dtype, "x".join(map(str, lens)), axis, parameter])
        cases.append(large if gpu else small[0] if small else shrunk)
    return cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("device", choices=["gpu", "host"])
    parser.add_argument("cases", nargs="*", help="default: the table")
    parser.add_argument("--sweep", action="store_true", help="take the other shapes, types and parameters")
    parser.add_argument("--heavy", action="store_true", help="take products, sorts, transforms and `normal`")
    parser.add_argument("--binary", help="a built benchmark to run instead of `cargo bench`")
    arguments = parser.parse_intermixed_args()
    gpu = arguments.device == "gpu"
    known = listed(HEAVY if arguments.heavy else SWEEP if arguments.sweep else TABLE, gpu)
    named = [[name] if ":" in name else [c for c in known if c.startswith(f"{name}:")] for name in arguments.cases]
    cases = [case for group in named for case in group] if named else known
    command = [arguments.binary] if arguments.binary else ["cargo", "bench", "--quiet", "--bench", "everyday", "--"]
    lines = subprocess.check_output([*command, arguments.device, *cases], text=True).splitlines()

    print("| Case | ms | Launches | Fastest peer, ms | Ratio |\n|---|---|---|---|---|")
    ratios = []
    for text, seconds, launches, checksum in map(str.split, lines):
        case = Case.parse(text)
        peers = sorted(time_peers(case, gpu), key=lambda peer: peer.seconds)
        # Any peer's sum will do, since they round differently, and some far worse than others.
        if not any(math.isclose(float(checksum), peer.checksum, rel_tol=case.tolerance) for peer in peers):
            raise SystemExit(f"{text} gives {checksum}, its peers {peers}")
        ratios.append(float(seconds) / peers[0].seconds)
        print(f"| `{text}` | {float(seconds) * 1e3:.3g} | {launches} | {peers[0].name} {peers[0].seconds * 1e3:.3g} "
              f"| {ratios[-1]:.2f} |", flush=True)
    print(f"Geometric mean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f}")


if __name__ == "__main__":
    main()
