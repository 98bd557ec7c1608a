"""The programs of `science/programs.rs` in NumPy, CuPy or PyTorch, with the same inputs and the same lines.

    science.py numpy|cupy|torch|compile [s|g] [names...]

`compile` is PyTorch with torch.compile on each step that keeps its shapes; the other programs run as with `torch`.

Prints: name, first run in ms, median warm run in ms, launches (unknown: -), checksum; then the fastest run.
"""
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from common import Array, checksum, noise

Run = Callable[[], list[Array]]

args = sys.argv[1:]
LIB = args.pop(0) if args else "numpy"
LARGE = bool(args) and args[0] in ("s", "g") and args.pop(0) == "g"

assert LIB in ("numpy", "cupy", "torch", "compile"), __doc__
COMPILED, LIB = LIB == "compile", "torch" if LIB == "compile" else LIB
xp: Any = import_module(LIB)
put: Callable[..., Array]
get: Callable[..., Array]
sync: Callable[[], None]
zeros: Callable[..., Array]
arange: Callable[..., Array]

if LIB == "torch":
    WHERE = "cuda" if xp.cuda.is_available() else "cpu"
    xp.set_default_dtype(xp.float64)
    # Not set_default_device, which slows every call.
    zeros, arange = partial(xp.zeros, device=WHERE), partial(xp.arange, device=WHERE)
    put, get = lambda a: xp.from_numpy(np.ascontiguousarray(a)).to(WHERE), lambda a: a.cpu().numpy()
    sync = xp.cuda.synchronize if WHERE == "cuda" else lambda: None
    copy, double, diff = xp.clone, xp.Tensor.double, lambda a, axis: xp.diff(a, dim=axis)
else:
    if LIB == "cupy":
        put, get, sync = xp.asarray, xp.asnumpy, xp.cuda.Device().synchronize
    else:
        put, get, sync = np.asarray, np.asarray, lambda: None
    copy, double, diff = lambda a: a.copy(), lambda a: a.astype(xp.float64), lambda a, axis: xp.diff(a, axis=axis)
    zeros, arange = xp.zeros, xp.arange


def compiled(step: Callable[..., Any]) -> Callable[..., Any]:
    return xp.compile(step, dynamic=False) if COMPILED else step


def histogram(x: Array, bins: int, weights: Array = None) -> Array:
    if LIB != "torch":
        return xp.histogram(x, bins, weights=weights)[0]
    edges = xp.linspace(x.min().item(), x.max().item(), bins + 1, device=WHERE)
    return xp.bincount(xp.bucketize(x, edges[1:-1], right=True), weights, bins)


def windows(x: Array, k: int) -> Array:
    if LIB == "torch":
        return x.unfold(1, k, 1).unfold(2, k, 1)
    (b, h, w, c), s = x.shape, x.strides
    return xp.lib.stride_tricks.as_strided(x, (b, h - k + 1, w - k + 1, c, k, k), s + s[1:3])


def spd(n: int) -> Array:
    a = noise([n, n], 1)
    return a + a.T + np.eye(n) * (2 * n)


def jacobi_1d(n: int, steps: int) -> Run:
    a0, b0 = put(noise([n], 1)), put(noise([n], 2))

    def smooth(x: Array) -> Array:
        return (x[:-2] + x[1:-1] + x[2:]) * 0.33333

    @compiled
    def step(a: Array, b: Array) -> None:
        b[1:-1] = smooth(a)
        a[1:-1] = smooth(b)

    def run() -> list[Array]:
        a, b = copy(a0), copy(b0)
        for _ in range(steps):
            step(a, b)
        return [a]
    return run


def heat_3d(n: int, steps: int) -> Run:
    a0 = put(noise([n, n, n], 1))

    def diffused(x: Array) -> Array:
        c = x[1:-1, 1:-1, 1:-1]
        return ((x[2:, 1:-1, 1:-1] - c * 2.0 + x[:-2, 1:-1, 1:-1]) * 0.125
                + (x[1:-1, 2:, 1:-1] - c * 2.0 + x[1:-1, :-2, 1:-1]) * 0.125
                + (x[1:-1, 1:-1, 2:] - c * 2.0 + x[1:-1, 1:-1, :-2]) * 0.125
                + c)

    @compiled
    def step(a: Array, b: Array) -> None:
        b[1:-1, 1:-1, 1:-1] = diffused(a)
        a[1:-1, 1:-1, 1:-1] = diffused(b)

    def run() -> list[Array]:
        a, b = copy(a0), copy(a0)
        for _ in range(steps):
            step(a, b)
        return [a]
    return run


def fdtd_2d(n: int, steps: int) -> Run:
    fields, source = [put(noise([n, n], seed)) for seed in (1, 2, 3)], put(noise([steps], 4))

    @compiled
    def step(ex: Array, ey: Array, hz: Array, pulse: Array) -> None:
        ey[0] = pulse
        ey[1:] -= diff(hz, 0) * 0.5
        ex[:, 1:] -= diff(hz, 1) * 0.5
        hz[:-1, :-1] -= (diff(ex[:-1], 1) + diff(ey[:, :-1], 0)) * 0.7

    def run() -> list[Array]:
        ex, ey, hz = map(copy, fields)
        for t in range(steps):
            step(ex, ey, hz, source[t])
        return [ex, ey, hz]
    return run


def star(f: Array) -> tuple[Array, ...]:
    return f[1:-1, 1:-1], f[1:-1, 2:], f[1:-1, :-2], f[2:, 1:-1], f[:-2, 1:-1]


def cavity_flow(n: int, steps: int, sweeps: int) -> Run:
    h, rho, nu = 2.0 / (n - 1), 1.0, 0.1
    dt = 0.25 * h * h

    @compiled
    def forcing(u: Array, v: Array) -> Array:
        (_, ue, uw, un, us), (_, ve, vw, vn, vs) = star(u), star(v)
        ux, uy = (ue - uw) / (2 * h), (un - us) / (2 * h)
        vx, vy = (ve - vw) / (2 * h), (vn - vs) / (2 * h)
        return ((ux + vy) / dt - ux**2 - uy * vx * 2.0 - vy**2) * rho

    @compiled
    def sweep(p: Array, b: Array) -> None:
        _, pe, pw, pn, ps = star(p)
        p[1:-1, 1:-1] = (pe + pw + pn + ps) / 4.0 - b * (h * h / 4)
        p[:, -1] = p[:, -2]
        p[0] = p[1]
        p[:, 0] = p[:, 1]
        p[-1] = 0.0

    @compiled
    def advance(u: Array, v: Array, p: Array) -> None:
        (uc, ue, uw, un, us), (vc, ve, vw, vn, vs), (_, pe, pw, pn, ps) = star(u), star(v), star(p)
        new_u = (uc - (uc * (uc - uw) + vc * (uc - us)) * (dt / h) - (pe - pw) * (dt / (2 * rho * h))
                 + (ue + uw + un + us - uc * 4.0) * (nu * dt / (h * h)))
        new_v = (vc - (uc * (vc - vw) + vc * (vc - vs)) * (dt / h) - (pn - ps) * (dt / (2 * rho * h))
                 + (ve + vw + vn + vs - vc * 4.0) * (nu * dt / (h * h)))
        u[1:-1, 1:-1] = new_u
        v[1:-1, 1:-1] = new_v
        for f, lid in (u, 1.0), (v, 0.0):
            f[0] = f[:, 0] = f[:, -1] = 0.0
            f[-1] = lid

    def run() -> list[Array]:
        u, v, p = zeros((n, n)), zeros((n, n)), zeros((n, n))
        for _ in range(steps):
            b = forcing(u, v)
            for _ in range(sweeps):
                sweep(p, b)
            advance(u, v, p)
        return [u, v, p]
    return run


def hdiff(n: int, levels: int) -> Run:
    f, coeff = put(noise([n + 4, n + 4, levels], 1)), put(noise([n, n, levels], 2))

    @compiled
    def run() -> list[Array]:
        c, east, west, north, south = star(f)
        lap = c * 4.0 - (north + south + east + west)

        def limited(flux: Array, slope: Array) -> Array:
            return xp.where(flux * slope > 0, 0.0, flux)

        fx = limited(diff(lap[:, 1:-1], 0), diff(c[:, 1:-1], 0))
        fy = limited(diff(lap[1:-1], 1), diff(c[1:-1], 1))
        return [f[2:-2, 2:-2] - coeff * (diff(fx, 0) + diff(fy, 1))]
    return run


def plane(n: int) -> Array:
    t = 2.5 * np.arange(n) / n
    return (t - 2.0) + 1j * (t - 1.25)[:, None]


def mandelbrot1(n: int, steps: int) -> Run:
    c = put(plane(n))

    # The step's number stays outside, as each value of it would be compiled anew.
    @compiled
    def step(z: Array) -> tuple[Array, Array]:
        inside = abs(z) < 2.0
        return inside, xp.where(inside, z * z + c, z)

    def run() -> list[Array]:
        z, count = xp.zeros_like(c), zeros(c.shape, dtype=xp.int64)
        for i in range(steps):
            inside, z = step(z)
            count = xp.where(inside, i, count)
        return [xp.where(count == steps - 1, 0, count), abs(z)]
    return run


def mandelbrot2(side: int, steps: int) -> Run:
    c0 = put(plane(side).ravel())

    def run() -> list[Array]:
        c, n = c0, len(c0)
        z, last, count = xp.zeros_like(c), xp.zeros_like(c), zeros(n, dtype=xp.int64)
        index = arange(n)
        for i in range(steps):
            z = z * z + c
            gone = abs(z) > 2.0
            at = index[gone]
            count[at] = i + 1
            last[at] = z[gone]
            keep = ~gone
            z, c, index = z[keep], c[keep], index[keep]
        return [count, abs(last)]
    return run


def azimint_hist(n: int, bins: int) -> Run:
    data, radius = put(noise([n], 1)), put(noise([n], 2))

    def run() -> list[Array]:
        return [histogram(radius, bins, data) / histogram(radius, bins)]
    return run


def trisolv(n: int) -> Run:
    lower, b = put(spd(n)), put(noise([n], 2))

    def run() -> list[Array]:
        x = zeros(n)
        for i in range(n):
            x[i] = (b[i] - lower[i, :i] @ x[:i]) / lower[i, i]
        return [x]
    return run


def cholesky(n: int) -> Run:
    a0 = put(spd(n))

    def run() -> list[Array]:
        a = copy(a0)
        for i in range(n):
            for j in range(i + 1):
                rest = a[i, j] - a[i, :j] @ a[j, :j]
                a[i, j] = rest / a[j, j] if j < i else xp.sqrt(rest)
        return [a]
    return run


def lu(n: int) -> Run:
    a0 = put(spd(n))

    def run() -> list[Array]:
        a = copy(a0)
        for k in range(n - 1):
            a[k + 1:, k] /= a[k, k]
            a[k + 1:, k + 1:] -= xp.outer(a[k + 1:, k], a[k, k + 1:])
        return [a]
    return run


def conv2d(batch: int, side: int, k: int, source: int, target: int) -> Run:

    def single(shape: list[int], seed: int) -> Array:
        return put(noise(shape, seed).astype(np.float32))

    x, w, bias = single([batch, side, side, source], 1), single([k, k, source, target], 2), single([target], 3)

    @compiled
    def run() -> list[Array]:
        return [double(xp.tensordot(windows(x, k), w, ([4, 5, 3], [0, 1, 2])) + bias)]
    return run


ALL: list[tuple[Callable[..., Run], list[int], list[int]]] = [
    (jacobi_1d, [3200, 800], [34000, 4000]),
    (heat_3d, [50, 25], [256, 50]),
    (fdtd_2d, [400, 60], [2048, 200]),
    (cavity_flow, [61, 50, 10], [201, 100, 20]),
    (hdiff, [128, 60], [384, 160]),
    (mandelbrot1, [250, 100], [2000, 200]),
    (mandelbrot2, [300, 60], [1000, 100]),
    (azimint_hist, [1_000_000, 1000], [20_000_000, 1000]),
    (trisolv, [2000], [4000]),
    (cholesky, [100], [120]),
    (lu, [400], [2000]),
    (conv2d, [8, 64, 5, 3, 16], [16, 256, 5, 8, 32]),
]


def measure(run: Run) -> str:
    def once() -> tuple[float, list[Array]]:
        sync()
        start = time.perf_counter()
        results = run()
        sync()
        return (time.perf_counter() - start) * 1e3, results

    first, results = once()
    total = sum(checksum(get(a)) for a in results)
    warm: list[float] = []
    del results
    while len(warm) < 7 and sum(warm) < 700:
        warm.append(once()[0])
    warm.sort()
    return f"{first:10.2f} {warm[len(warm) // 2]:10.2f} {'-':>7} {total:.9e}  min={warm[0]:.2f}"


if __name__ == "__main__":
    np.seterr(divide="ignore")
    print(f"# {LIB} {xp.__version__}: name, first ms, median warm ms, launches, checksum")
    for name in sorted(set(args) - {entry[0].__name__ for entry in ALL}):
        print(f"{name:15} ERROR no such benchmark")
    for make, s, g in ALL:
        if not args or make.__name__ in args:
            print(f"{make.__name__:15} {measure(make(*(g if LARGE else s)))}", flush=True)
