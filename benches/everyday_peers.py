"""The operations of `everyday.rs` in NumPy, SciPy and pandas, and in CuPy and PyTorch."""

import importlib
import math
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from common import Array

Work = Callable[[], Array]


class Case(NamedTuple):
    operation: str
    dtype: str
    shape: tuple[int, ...]
    axis: int
    parameter: int

    @staticmethod
    def parse(text: str) -> "Case":
        operation, dtype, shape, axis, parameter = text.split(":")
        lens = tuple(map(int, shape.split("x")))
        return Case(operation.removesuffix("_stored"), dtype.replace("f", "float"), lens, int(axis), int(parameter))

    @property
    def tolerance(self) -> float:
        if self.operation == "normal":
            # Each library draws other numbers, so the sums agree only as two samples do.
            return 6 / math.sqrt(math.prod(self.shape))
        return {"bfloat16": 1e-2, "float16": 2e-3, "float32": 2e-5, "float64": 1e-10}[self.dtype]


class Timing(NamedTuple):
    name: str
    seconds: float
    checksum: float


def noise(xp: Any, shape: tuple[int, ...], seed: int) -> Array:
    """As in `common.py`, in NumPy or CuPy."""
    z = (xp.arange(math.prod(shape), dtype=xp.uint64) + xp.uint64(seed << 40)) * xp.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> xp.uint64(31))) * xp.uint64(0xBF58476D1CE4E5B9)
    return ((z >> xp.uint64(11)) / 2.0**53).reshape(shape)


def inputs(xp: Any, case: Case) -> tuple[Array, Array, Array]:
    """The array `x`, and up to two more that the operation takes."""
    name, dtype, shape, axis, p = case

    def numbers(lens: tuple[int, ...], seed: int) -> Array:
        return noise(xp, lens, seed).astype("float32" if dtype == "bfloat16" else dtype)

    x = numbers(shape, 1)
    a, b = x[:1], x[:1]
    if name.startswith("nan"):
        x[x < 0.125] = xp.nan
    elif name.startswith(("scatter_add", "bincount", "group")):
        a = (noise(xp, (shape[axis],), 3) * p).astype(xp.int64)
    elif name.startswith("histogram") or name == "interp":
        a, b = (xp.linspace(0, 1, p + 1) ** (1 if name == "histogram" else 2)).astype(dtype), numbers((p + 1,), 2)
    elif name == "scatter":
        a, b = xp.arange(p) * (shape[0] // p), numbers((p,), 2)
    elif name in ("complex_abs", "fft"):
        a = x + 1j * numbers(shape, 2)
    elif name == "linear":
        a, b = numbers((shape[1], p), 2), numbers((p,), 3)
    elif name == "layer_norm":
        a, b = numbers(shape[1:], 2), numbers(shape[1:], 3)
    else:
        shapes = {"convolve": (p,) * len(shape), "rows_dot": (p, shape[axis % len(shape)]), "nearest": (p, shape[-1]),
                  "pad_dot": (p, p, 8), "stack": shape, "concatenate": shape, "join": shape, "gemm": shape}
        a = numbers(shapes.get(name, (1,)), 2)
    return x, a, b


def cut(x: Array, axis: int, start: int | None, stop: int | None) -> Array:
    return x[(slice(None),) * axis + (slice(start, stop),)]


def product(x: Array, y: Array, transposed: int) -> Array:
    """The two bits of `transposed` say which operands are."""
    return (x.T if transposed & 1 else x) @ (y.T if transposed & 2 else y)


def like_numpy(xp: Any, case: Case, x: Array, a: Array, b: Array) -> dict[str, list[Work]]:
    """Each operation's usual spellings in NumPy and SciPy, or CuPy's twins of them."""
    _, dtype, shape, axis, p = case
    scipy = "scipy" if xp.__name__ == "numpy" else "cupyx.scipy"
    signal, ndimage, special = (importlib.import_module(f"{scipy}.{name}") for name in ("signal", "ndimage", "special"))

    def at(function: Any, start: float) -> Array:
        bins = xp.full((p, *shape[:axis], *shape[axis + 1:]), start, dtype)
        function.at(bins, a, xp.moveaxis(x, axis, 0))
        return xp.moveaxis(bins, 0, axis)

    def scatter() -> Array:
        result = x.copy()
        result[a] = b
        return result

    def top_k() -> Array:
        values = xp.take_along_axis(x, cut(xp.argpartition(x, -p, axis), axis, -p, None), axis)
        return xp.flip(xp.take_along_axis(values, xp.argsort(values, axis), axis), axis)

    def whole_windows(sliding: Any) -> Array:
        return cut(sliding(x, p, axis), axis, p // 2, shape[axis] - (p - 1) // 2)

    def running_mean() -> Array:
        sums = xp.cumsum(x, axis, dtype=xp.float64)
        return xp.concatenate([cut(sums, axis, p - 1, p), cut(sums, axis, p, None) - cut(sums, axis, None, -p)], axis) / p

    def windows() -> Array:
        return xp.lib.stride_tricks.sliding_window_view(xp.pad(x, p // 2), (p, p))

    def squares(others: Array) -> Array:
        return ((x[:, None] - others) ** 2).sum(2)

    by_count = [lambda: xp.bincount(a, x, p)] if len(shape) == 1 else []
    generator = xp.random.default_rng(1)
    # A GPU takes seconds to slide along one long lane.
    filters = xp.__name__ == "numpy" or p <= 1000
    return {
        "copy": [lambda: x + 1],
        "convolve": [lambda: signal.oaconvolve(x, a, "same"), lambda: signal.fftconvolve(x, a, "same")],
        "scatter": [scatter],
        "scatter_add": [lambda: at(xp.add, 0), *by_count],
        "scatter_add_ordered": [lambda: at(xp.add, 0)] if xp.__name__ == "numpy" else [],
        "bincount": [lambda: xp.bincount(a, minlength=p)],
        "group_sum": [lambda: at(xp.add, 0), *by_count],
        "group_mean": [lambda: at(xp.add, 0) / xp.bincount(a, minlength=p)[:, None]],
        "group_max": [lambda: at(xp.maximum, -math.inf)],
        "histogram": [lambda: xp.histogram(x, a)[0], lambda: xp.histogram(x, p, (0, 1))[0]],
        "histogram_uneven": [lambda: xp.histogram(x, a)[0]],
        "stack": [lambda: xp.stack([x, a, x], axis) * 2],
        "concatenate": [lambda: xp.concatenate([x, a], axis) * 2],
        "join": [lambda: xp.concatenate([x, a], axis)],
        "filter": [lambda: x[x < 1 / p]],
        "top_k": [top_k] if xp.__name__ == "numpy" else [],
        "median": [lambda: xp.median(x, axis)],
        "nanmedian": [lambda: xp.nanmedian(x, axis)] if xp.__name__ == "numpy" else [],
        "nanmean": [lambda: xp.nanmean(x, axis)],
        "nanstd": [lambda: xp.nanstd(x, axis)],
        "rolling_mean": [running_mean, *[lambda: whole_windows(ndimage.uniform_filter1d)] * filters],
        "rolling_max": [lambda: whole_windows(ndimage.maximum_filter1d)],
        "rows_dot": [lambda: a @ (x.T if axis else x)],
        "argmax": [lambda: x.argmax(axis)],
        "complex_abs": [lambda: xp.abs(a)],
        "nearest": [lambda: squares(a).argmin(1)],
        "pad_max": [lambda: windows().max((2, 3))],
        "pad_dot": [lambda: xp.tensordot(windows(), a, 2)],
        "pad_reflect": [lambda: xp.pad(x, p, "reflect")],
        "layer_norm": [lambda: (x - x.mean(1)[:, None]) / xp.sqrt(x.var(1) + 1e-5)[:, None] * a + b],
        "distances": [lambda: xp.sqrt(squares(x))],
        "gram": [lambda: x.T @ x],
        "cov": [lambda: xp.cov(x, rowvar=axis == 1)],
        "logsumexp": [lambda: special.logsumexp(x, axis)],
        "gradient": [lambda: xp.gradient(x, 2, axis=axis)],
        "interp": [lambda: xp.interp(x, a, b)],
        "sigmoid": [lambda: special.expit(x)],
        "erfc": [lambda: special.erfc(x)],
        # Only PyTorch has `bfloat16`.
        "gemm": [lambda: product(x, a, p)] if dtype != "bfloat16" else [],
        "linear": [lambda: xp.maximum(x @ a + b, 0)] if dtype != "bfloat16" else [],
        "sort": [lambda: xp.sort(x, axis)],
        "argsort": [lambda: xp.argsort(x, axis, kind="stable")],
        "unique": [lambda: xp.unique(x)],
        "fft": [lambda: xp.fft.fftn(a)],
        "rfft": [lambda: xp.fft.rfftn(x)],
        "normal": [lambda: generator.standard_normal(shape, dtype=dtype)],
    }


def in_pandas(case: Case, x: Array, a: Array) -> dict[str, list[Work]]:
    import pandas as pd

    def table() -> Any:
        return pd.DataFrame(x.T if case.axis else x, copy=False)

    def back(result: Any) -> Array:
        return result.to_numpy().T if case.axis else result.to_numpy()

    p = case.parameter
    return {
        "group_sum": [lambda: back(table().groupby(a).sum())],
        "group_mean": [lambda: back(table().groupby(a).mean())],
        "group_max": [lambda: back(table().groupby(a).max())],
        "rolling_mean": [lambda: back(table().rolling(p).mean()[p - 1:])],
        "rolling_max": [lambda: back(table().rolling(p).max()[p - 1:])],
    }


def in_torch(case: Case, x: Array, a: Array, b: Array) -> dict[str, list[Work]]:
    import torch
    import torch.nn.functional as nn

    _, _, shape, axis, p = case

    def bins() -> Array:
        return x.new_zeros((*shape[:axis], p, *shape[axis + 1:]))

    def add_deterministically() -> Array:
        torch.use_deterministic_algorithms(True)
        sums = bins().index_add_(0, a, x)
        torch.use_deterministic_algorithms(False)
        return sums

    def running_mean() -> Array:
        sums = x.cumsum(axis, dtype=torch.float64)
        rest = cut(sums, axis, p, None) - cut(sums, axis, None, -p)
        return (torch.cat([cut(sums, axis, p - 1, p), rest], axis) / p).to(x.dtype)

    def squares(others: Array) -> Array:
        return ((x[:, None] - others) ** 2).sum(2)

    by_count = [lambda: torch.bincount(a, x, p)] if len(shape) == 1 else []
    pooled = [lambda: nn.avg_pool1d(x.reshape(-1, 1, shape[-1]), p, 1)] if axis == len(shape) - 1 and p <= 100 else []
    return {
        "copy": [lambda: x + 1],
        "scatter": [lambda: x.index_put((a,), b)],
        "scatter_add": [lambda: bins().index_add_(0, a, x)],
        "scatter_add_ordered": [add_deterministically],
        "bincount": [lambda: torch.bincount(a, minlength=p)],
        "group_sum": [lambda: bins().index_add_(axis, a, x), *by_count],
        "group_mean": [lambda: bins().index_add_(axis, a, x) / torch.bincount(a, minlength=p)[:, None]],
        "group_max": [lambda: bins().scatter_reduce_(0, a, x, "amax")],
        "histogram": [lambda: torch.histc(x, p, 0, 1)],
        "stack": [lambda: torch.stack([x, a, x], axis) * 2],
        "concatenate": [lambda: torch.cat([x, a], axis) * 2],
        "join": [lambda: torch.cat([x, a], axis)],
        "filter": [lambda: x[x < 1 / p]],
        "top_k": [lambda: x.topk(p, axis).values],
        # It gives the lower of two in the middle, which is less work.
        "median": [lambda: x.median(axis).values] if len(shape) > 1 else [x.median],
        "nanmedian": [lambda: x.nanmedian(axis).values],
        "nanmean": [lambda: x.nanmean(axis)],
        "rolling_mean": [running_mean, *pooled],
        "rolling_max": [lambda: nn.max_pool1d(x[None], p, 1)],
        "rows_dot": [lambda: a @ (x.T if axis else x)],
        "argmax": [lambda: x.argmax(axis)],
        "complex_abs": [a.abs],
        "nearest": [lambda: squares(a).argmin(1)],
        "pad_max": [lambda: nn.max_pool2d(x[None], p, 1, p // 2)],
        "pad_reflect": [lambda: nn.pad(x[None], (p,) * 4, "reflect")],
        "layer_norm": [lambda: nn.layer_norm(x, shape[1:], a, b)],
        "distances": [lambda: squares(x).sqrt()],
        "gram": [lambda: x.T @ x],
        "cov": [lambda: torch.cov(x if axis else x.T)],
        "logsumexp": [lambda: x.logsumexp(axis)],
        "gradient": [lambda: torch.gradient(x, spacing=2, dim=axis)[0]],
        "sigmoid": [x.sigmoid],
        "erfc": [x.erfc],
        "gemm": [lambda: product(x, a, p)],
        "linear": [lambda: torch.addmm(b, x, a).relu_()],
        "sort": [lambda: x.sort(axis).values],
        "argsort": [lambda: x.argsort(dim=axis, stable=True)],
        "unique": [x.unique],
        "fft": [lambda: torch.fft.fftn(a)],
        "rfft": [lambda: torch.fft.rfftn(x)],
        "normal": [lambda: torch.randn_like(x)],
    }


# The operations of which `torch.compile` can make something other than the eager kernels.
COMPILED = {"stack", "concatenate", "nanmean", "nearest", "layer_norm", "distances", "logsumexp", "argmax", "linear"}


def time_peers(case: Case, gpu: bool) -> Iterator[Timing]:
    xp = importlib.import_module("cupy" if gpu else "numpy")
    x, a, b = inputs(xp, case)
    peers = {xp.__name__: like_numpy(xp, case, x, a, b)[case.operation]}
    if gpu:
        import torch

        tensors = [torch.from_dlpack(array) for array in (x, a, b)]
        if case.dtype == "bfloat16":
            tensors = [tensor.bfloat16() for tensor in tensors]
        peers["torch"] = in_torch(case, *tensors).get(case.operation, [])
        if case.operation in COMPILED:
            torch.compiler.reset()
            peers["torch.compile"] = [torch.compile(peers["torch"][0], dynamic=False)]
    else:
        peers["pandas"] = in_pandas(case, x, a).get(case.operation, [])

    def once(work: Work) -> float:
        start = time.perf_counter()
        work()
        if gpu:
            xp.cuda.Device().synchronize()
        return time.perf_counter() - start

    for name, work in ((name, work) for name, works in peers.items() for work in works):
        result = work()
        flat = (xp.from_dlpack(result.abs().double()) if name.startswith("torch") else xp.abs(result)).ravel()
        checksum = float((flat.astype(xp.float64) * (1 + xp.arange(flat.size) % 7)).sum())
        del result, flat
        count = min(200, max(3, math.ceil(0.1 / once(work))))
        yield Timing(name, statistics.median(once(work) for _ in range(count)), checksum)
    if gpu:
        xp.get_default_memory_pool().free_all_blocks()
        torch.cuda.empty_cache()
