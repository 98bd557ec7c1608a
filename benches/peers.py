"""The workloads in Python: NumPy and jax.jit on the host; CuPy, PyTorch, torch.compile and jax.jit on a GPU."""

import importlib
import math
import os
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

Shape = tuple[int, ...]


@dataclass
class Workload:
    """`work` takes an array module and one random f32 array for each of `shapes`."""

    work: Callable[..., Any] | None
    shapes: list[Shape]
    # Calls per wait for the device.
    in_a_row: int = 1
    dtype: str = "float32"
    # Which input, if any, holds indices below its own length.
    indices: int | None = None
    # For work that needs SciPy, or CuPy's twin of it: takes a module and the inputs, and gives the call to time.
    prepare: Callable[..., Callable[[], Any]] | None = None


def is_torch(xp: Any) -> bool:
    return xp.__name__ == "torch"


def dense(xp: Any, x: Any) -> Any:
    if is_torch(xp):
        return x.contiguous()
    return x if xp.__name__.startswith("jax") else xp.ascontiguousarray(x)


def flip(xp: Any, x: Any, axis: int) -> Any:
    return xp.flip(x, (axis,))


def permute(xp: Any, x: Any) -> Any:
    blocks = x.reshape(256, 64, len(x) // 128, len(x) // 128)
    return dense(xp, (xp.permute if is_torch(xp) else xp.transpose)(blocks, (0, 2, 3, 1)))


def softmax(xp: Any, x: Any) -> Any:
    weights = xp.exp(x - xp.amax(x, 1)[:, None])
    return weights / weights.sum(1)[:, None]


def uniform(xp: Any, x: Any) -> Any:
    if is_torch(xp):
        return xp.rand_like(x)
    if xp.__name__.startswith("jax"):
        import jax

        return jax.random.uniform(jax.random.key(x[0, 0].astype("int32")), x.shape)
    return xp.random.default_rng(1).random(x.shape, xp.float32)


def nmf(xp: Any, v: Any, w: Any, h: Any) -> Any:
    h = h * (w.T @ v) / ((w.T @ w) @ h)
    return w * (v @ h.T) / (w @ (h @ h.T)), h


def scipy_module(xp: Any, name: str) -> Any:
    return importlib.import_module(f"{'scipy' if xp.__name__ == 'numpy' else 'cupyx.scipy'}.{name}")


def convolve(xp: Any, x: Any, mask: Any) -> Callable[[], Any]:
    """ndimage is faster than signal for a small mask."""
    return lambda: scipy_module(xp, "ndimage").convolve(x, mask, mode="constant")


def laplacian(xp: Any, unknowns: int) -> Any:
    side, place = math.isqrt(unknowns), xp.arange(unknowns, dtype=xp.int32)
    columns = xp.stack([place - side, place - 1, place, place + 1, place + side], axis=1)
    col = place % side
    inside = xp.stack([place >= side, col > 0, place >= 0, col < side - 1, place < unknowns - side], axis=1)
    values = xp.broadcast_to(xp.array([-1.0, -1, 4, -1, -1]), columns.shape)
    starts = xp.concatenate([xp.zeros(1, xp.int32), inside.sum(1).cumsum().astype(xp.int32)])
    return scipy_module(xp, "sparse").csr_matrix((values[inside], columns[inside], starts), (unknowns, unknowns))


def spmv(xp: Any, x: Any) -> Callable[[], Any]:
    matrix = laplacian(xp, len(x))
    return lambda: matrix @ x


def cg(xp: Any, b: Any) -> Callable[[], Any]:
    matrix = laplacian(xp, len(b))
    return lambda: scipy_module(xp, "sparse.linalg").cg(matrix, b, maxiter=64)


def sort(xp: Any, x: Any) -> Any:
    return xp.sort(x).values if is_torch(xp) else xp.sort(x)


def fft(xp: Any, z: Any) -> Callable[[], Any]:
    return lambda: scipy_module(xp, "fft").fft(z)


def workloads(gpu: bool) -> dict[str, Workload]:
    side = 16384 if gpu else 4096
    x = (side, side)
    square, grid = ((4096, 4096), (4096**2,)) if gpu else ((1024, 1024), (1024**2,))
    return {
        "copy": Workload(lambda xp, x: x + 1, [x]),
        "map": Workload(lambda xp, x: xp.sqrt(1 - x * x), [x]),
        "uniform": Workload(uniform, [x]),
        "gelu": Workload(lambda xp, x: 0.5 * x * (1 + xp.tanh(0.7978845 * (x + 0.044715 * x * x * x))), [x]),
        "flip": Workload(lambda xp, x: dense(xp, flip(xp, x, 1)), [x]),
        "transpose": Workload(lambda xp, x: dense(xp, x.T), [x]),
        "permute": Workload(permute, [x]),
        "views": Workload(lambda xp, x, y, r: flip(xp, x, 0) * r + y.T, [x, x, (side,)]),
        "stencil": Workload(lambda xp, x: 0.25 * (x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]), [x]),
        "sum": Workload(lambda xp, x: x.sum(), [x]),
        "sum_rows": Workload(lambda xp, x: x.sum(1), [x]),
        "sum_cols": Workload(lambda xp, x: x.sum(0), [x]),
        "distance": Workload(lambda xp, x, y: ((x - y) ** 2).sum(), [x, x]),
        "softmax": Workload(softmax, [x]),
        "zscore": Workload(lambda xp, x: (x - x.mean(0)) / (x.std(0, correction=0) if is_torch(xp) else x.std(0)), [x]),
        "nearest": Workload(lambda xp, p, c: ((p[:, None] - c) ** 2).sum(2).argmin(1), [(1 << (20 if gpu else 16), 16), (64, 16)]),
        "cumsum": Workload(lambda xp, x: x.reshape(-1).cumsum(0), [x]),
        "gemm_f32": Workload(lambda xp, a, b: a @ b, [square, square]),
        "gemm_f64": Workload(lambda xp, a, b: a @ b, [square, square], dtype="float64"),
        **({"gemm_f16": Workload(lambda xp, a, b: a @ b, [square, square], dtype="float16")} if gpu else {}),
        "nmf": Workload(nmf, [x, (side, 32), (32, side)]),
        "convolve": Workload(None, [x, (5, 5)], prepare=convolve),
        "spmv": Workload(None, [grid], dtype="float64", prepare=spmv),
        "cg": Workload(None, [grid], dtype="float64", prepare=cg),
        "gather": Workload(lambda xp, x, rows: x.index_select(0, rows) if is_torch(xp) else x[rows], [x, (side,)], indices=1),
        "sort": Workload(sort, [(side * side // 4,)]),
        "fft": Workload(None, [(side if gpu else 1024, 4096)], dtype="complex64", prepare=fft),
        "small": Workload(lambda xp, a, b: a * b + 2 * a - xp.sqrt(b), [(1024,), (1024,)], in_a_row=1000),
    }


def median_seconds(call: Callable[[], Any], wait: Callable[[Any], Any], in_a_row: int) -> float:
    """The median time of a call, once warm, including its result's allocation and the wait for it."""

    def once() -> float:
        start = time.perf_counter()
        for _ in range(in_a_row):
            result = call()
        wait(result)
        return (time.perf_counter() - start) / in_a_row

    once()
    count = min(200, max(5, math.ceil(0.3 / (once() * in_a_row))))
    return statistics.median(once() for _ in range(count))


def time_on_host(workload: Workload) -> Iterator[tuple[str, float]]:
    import jax
    import numpy as np

    inputs = [np.random.default_rng(k).random(shape).astype(workload.dtype) for k, shape in enumerate(workload.shapes)]
    if (k := workload.indices) is not None:
        inputs[k] = (inputs[k] * (len(inputs[k]) - 1)).astype(np.int64)
    if workload.prepare:
        yield "scipy", median_seconds(workload.prepare(np, *inputs), lambda _: None, 1)
        return
    yield "numpy", median_seconds(lambda: workload.work(np, *inputs), lambda _: None, workload.in_a_row)
    jax.config.update("jax_enable_x64", workload.dtype == "float64")
    arrays = [jax.device_put(array, jax.devices("cpu")[0]) for array in inputs]
    jitted = jax.jit(lambda *inputs: workload.work(jax.numpy, *inputs))
    yield "jax.jit", median_seconds(lambda: jitted(*arrays), jax.block_until_ready, workload.in_a_row)


def time_on_gpu(workload: Workload) -> Iterator[tuple[str, float]]:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import cupy
    import jax
    import torch

    jax.config.update("jax_default_matmul_precision", "highest")
    work, in_a_row = workload.work, workload.in_a_row
    tensors = [torch.rand(shape, device="cuda", dtype=getattr(torch, workload.dtype)) for shape in workload.shapes]
    if (k := workload.indices) is not None:
        tensors[k] = (tensors[k] * (len(tensors[k]) - 1)).long()
    torch.cuda.synchronize()
    arrays = [cupy.from_dlpack(tensor) for tensor in tensors]
    if workload.prepare:
        yield "cupy", median_seconds(workload.prepare(cupy, *arrays), lambda _: torch.cuda.synchronize(), 1)
        return
    jax.config.update("jax_enable_x64", workload.dtype == "float64")
    jax_arrays = [jax.dlpack.from_dlpack(tensor) for tensor in tensors]
    compiled = torch.compile(work, dynamic=False)
    jitted = jax.jit(lambda *inputs: work(jax.numpy, *inputs))

    def wait(_: Any) -> None:
        torch.cuda.synchronize()

    yield "cupy", median_seconds(lambda: work(cupy, *arrays), wait, in_a_row)
    yield "torch", median_seconds(lambda: work(torch, *tensors), wait, in_a_row)
    yield "torch.compile", median_seconds(lambda: compiled(torch, *tensors), wait, in_a_row)
    yield "jax.jit", median_seconds(lambda: jitted(*jax_arrays), jax.block_until_ready, in_a_row)
    cupy.get_default_memory_pool().free_all_blocks()
    torch.cuda.empty_cache()
