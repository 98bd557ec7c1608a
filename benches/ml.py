"""The work of `ml/main.rs` in PyTorch and NumPy.

    python ml.py torch|compile|numpy [small] [names...]

`torch` is eager on CUDA, in true float32 (TF32 off) unless a name ends in _tf32 or _f16. `compile` is torch.compile;
there, decode_bucket* uses CUDA graphs. A line is: name, first run in ms, warm median in ms, launches of a warm run
(from the profiler, if ML_COUNT=1), checksum, and notes.
"""
import os
import sys
import time
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from common import Array, checksum, noise

Work = Callable[..., Any]

D, HEADS, HD, CONTEXT = 768, 12, 64, 1024
SMALL = "small" in sys.argv[1:]
LAYERS, VOCAB, LENGTH, STEPS = (2, 5003, 128, 16) if SMALL else (12, 50257, 512, 64)
PROMPT = [i * 37 % 5000 for i in range(LENGTH)]
BATCH, TOPK_ROWS, GROUP_N = (4, 8, 1 << 20) if SMALL else (32, 64, 1 << 24)


def uniform(shape: tuple[int, ...], bound: float, seed: int) -> Array:
    return (noise(shape, seed).astype(np.float32) * 2 - 1) * np.float32(bound)


def integers(count: int, end: int, seed: int) -> Array:
    return (noise((count,), seed) * end).astype(np.int64)


@cache
def weights() -> dict[str, Array]:
    parts = {"ln_1": (D,), "attn.c_attn": (D, 3 * D), "attn.c_proj": (D, D), "ln_2": (D,),
             "mlp.c_fc": (D, 4 * D), "mlp.c_proj": (4 * D, D)}
    layers = {f"h.{i}.{k}": s for i in range(LAYERS) for k, s in parts.items()} | {"ln_f": (D,)}
    shapes: dict[str, tuple[int, ...]] = {"wte.weight": (VOCAB, D), "wpe.weight": (CONTEXT, D)}
    for k, s in layers.items():
        shapes |= {k + ".weight": s, k + ".bias": s[-1:]}
    return {k: uniform(s, 0.035, seed) + np.float32("ln_" in k and k.endswith("weight"))
            for seed, (k, s) in enumerate(shapes.items(), 1)}


def mlp_weights(sizes: list[int]) -> list[Array]:
    return [uniform((a, b), (6 / a) ** 0.5, seed) for seed, (a, b) in enumerate(pairwise(sizes), 3)]


def mlp_sizes(name: str) -> tuple[int, list[int]]:
    return (64, [64, 128, 128, 10]) if "tiny" in name else (256, [784, 1024, 1024, 10])


def measure(name: str, per: int, work: Work, check: Work, sync: Work = lambda: None,
            count: Work = lambda work: "-") -> None:
    """`check` gives an array to sum up, from the result of the first run."""
    def run() -> tuple[float, Any]:
        sync()
        start = time.perf_counter()
        result = work()
        sync()
        return (time.perf_counter() - start) * 1e3, result
    first, result = run()
    run()
    warm: list[float] = []
    start = time.perf_counter()
    while len(warm) < 3 or (len(warm) < 21 and time.perf_counter() - start < 0.7):
        warm.append(run()[0])
    median = sorted(warm)[len(warm) // 2]
    print(f"{name:<22} {first:>10.2f} {median:>10.3f} {count(work):>7} {checksum(check(result)):.9e}  "
          f"min={min(warm):.3f} each_of_{per}={median / per:.3f}", flush=True)


# ---------------------------------------------------------------- NumPy

def np_softmax(x: Array) -> Array:
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def np_forward(w: dict[str, Array], tokens: list[int], kv: Array, past: int) -> Array:
    """kv is layers, 2, heads, context, head size."""
    def linear(x: Array, k: str) -> Array:
        return x @ w[k + ".weight"] + w[k + ".bias"]

    def norm(x: Array, k: str) -> Array:
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * w[k + ".weight"] + w[k + ".bias"]
    n = len(tokens)
    end = past + n
    x = w["wte.weight"][tokens] + w["wpe.weight"][past:end]
    for i in range(len(kv)):
        qkv = linear(norm(x, f"h.{i}.ln_1"), f"h.{i}.attn.c_attn").reshape(n, 3, HEADS, HD).transpose(1, 2, 0, 3)
        kv[i, :, :, past:end] = qkv[1:]
        scores = qkv[0] @ kv[i, 0, :, :end].swapaxes(1, 2) * 0.125
        if n > 1:
            scores = np.where(np.arange(end) <= np.arange(past, end)[:, None], scores, -np.inf)
        x = x + linear((np_softmax(scores) @ kv[i, 1, :, :end]).swapaxes(0, 1).reshape(n, D), f"h.{i}.attn.c_proj")
        v = linear(norm(x, f"h.{i}.ln_2"), f"h.{i}.mlp.c_fc")
        x = x + linear(0.5 * v * (1 + np.tanh(0.7978846 * (v + 0.044715 * v * v * v))), f"h.{i}.mlp.c_proj")
    return w["wte.weight"] @ norm(x[-1], "ln_f")


def np_conv_block(x: Array, w: Array, norm: Array) -> Array:
    windows = np.lib.stride_tricks.sliding_window_view
    edges = ((0, 0), (1, 1), (1, 1), (0, 0))

    def conv(x: Array, w: Array) -> Array:
        columns = windows(np.pad(x, edges), (1, 3, 3, x.shape[3])).reshape(-1, 9 * x.shape[3])
        return (columns @ w.reshape(-1, w.shape[3])).reshape(*x.shape[:3], -1)
    y = np.maximum(conv(x, w[0]) * norm[0] + norm[1], 0)
    y = np.maximum(conv(y, w[1]) * norm[2] + norm[3] + x, 0)
    return windows(np.pad(y, edges, constant_values=-np.inf), (3, 3), axis=(1, 2))[:, ::2, ::2].max((4, 5))


def numpy_case(name: str) -> None:
    kind = name.split("_")[0]
    if kind in ("prefill", "decode"):
        w, kv = weights(), np.zeros((LAYERS, 2, HEADS, CONTEXT, HD), np.float32)

        def next_logits(_: Array) -> Array:
            return np_forward(w, [7], kv, LENGTH)
        if kind == "prefill":
            return measure(name, LENGTH, lambda: np_forward(w, PROMPT, kv, 0).argmax(), next_logits)
        first = np_forward(w, PROMPT, kv, 0).argmax()

        def decode() -> None:
            token = first
            for i in range(STEPS):
                token = np_forward(w, [token], kv, LENGTH + i).argmax()
        return measure(name, STEPS, decode, next_logits)
    if kind == "mlp":
        batch, sizes = mlp_sizes(name)
        x, labels = uniform((batch, sizes[0]), 1, 1), integers(batch, 10, 2)
        params = [p for w in mlp_weights(sizes) for p in (w, np.zeros(w.shape[1], np.float32))]
        m, v, t = [np.zeros_like(p) for p in params], [np.zeros_like(p) for p in params], [0]

        def step() -> Array:
            acts = [x]
            for layer in range(3):
                z = acts[layer] @ params[2 * layer] + params[2 * layer + 1]
                acts.append(np.maximum(z, 0) if layer < 2 else z)
            p = np_softmax(acts.pop())
            loss = -np.log(p[np.arange(batch), labels]).mean()
            d, grads = (p - (np.arange(10) == labels[:, None])) / batch, []
            for layer in (2, 1, 0):
                grads += [d.sum(0), acts[layer].T @ d]
                if layer:
                    d = (d @ params[2 * layer].T) * (acts[layer] > 0)
            t[0] += 1
            for i, g in enumerate(reversed(grads)):
                m[i] = m[i] * 0.9 + g * 0.1
                v[i] = v[i] * 0.999 + g * g * 0.001
                params[i] -= m[i] * (1e-3 / (1 - 0.9 ** t[0])) / (np.sqrt(v[i] / (1 - 0.999 ** t[0])) + 1e-8)
            return loss
        return measure(name, 10, lambda: [step() for _ in range(10)], lambda losses: losses[-1])
    if kind == "conv":
        x, masks = uniform((BATCH, 56, 56, 64), 1, 1), [uniform((3, 3, 64, 64), 0.1, seed) for seed in (2, 3)]
        norm = [uniform((64,), 1, seed) for seed in range(4, 8)]
        return measure(name, BATCH, lambda: np_conv_block(x, masks, norm), np.asarray)
    if kind == "topk":
        x = uniform((TOPK_ROWS, 50257), 1, 1)

        def topk() -> Array:
            best = np.argpartition(x, -50, 1)[:, -50:]
            return np.take_along_axis(best, np.argsort(-np.take_along_axis(x, best, 1), 1), 1)
        return measure(name, 1, topk, lambda best: np.take_along_axis(x, best, 1))
    if kind == "groupby":
        x, keys = uniform((GROUP_N,), 1, 1), integers(GROUP_N, 1000, 2)
        return measure(name, 1, lambda: np.bincount(keys, x, 1000), np.asarray)
    raise ValueError("no such case")


# ---------------------------------------------------------------- PyTorch

def torch_case(name: str, compiled: bool) -> None:
    import torch
    import torch.nn.functional as F
    dev = "cuda" if torch.cuda.is_available() else "cpu"
    dtype = torch.float16 if name.endswith("f16") else torch.float32
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = name.endswith("tf32")
    torch.backends.cudnn.benchmark = True
    kind = name.split("_")[0]
    torch.set_grad_enabled(kind == "mlp")
    sync = torch.cuda.synchronize if dev == "cuda" else lambda: None
    if compiled:
        torch.compiler.reset()

    def maybe(f: Work, **options: Any) -> Work:
        return torch.compile(f, dynamic=False, **options) if compiled else f

    def put(a: Array) -> Array:
        return torch.from_numpy(np.ascontiguousarray(a)).to(dev, dtype)

    def get(a: Array) -> Array:
        return a.double().cpu().numpy()

    def count(work: Work) -> int | str:
        if os.environ.get("ML_COUNT") != "1":
            return "-"
        try:
            with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
                work()
                sync()
            return sum(e.device_type == torch.autograd.DeviceType.CUDA for e in profile.events())
        except RuntimeError:
            return "?"

    if kind in ("prefill", "decode"):
        w = {k: put(a) for k, a in weights().items()}
        kv = [[torch.zeros(1, HEADS, CONTEXT, HD, device=dev, dtype=dtype) for _ in "kv"] for _ in range(LAYERS)]

        def linear(x: Array, k: str) -> Array:
            return torch.addmm(w[k + ".bias"], x, w[k + ".weight"])

        def norm(x: Array, k: str) -> Array:
            return F.layer_norm(x, (D,), w[k + ".weight"], w[k + ".bias"], 1e-5)

        def logits(x: Array, attend: Work) -> Array:
            n = x.shape[0]
            for i in range(LAYERS):
                qkv = linear(norm(x, f"h.{i}.ln_1"), f"h.{i}.attn.c_attn").view(1, n, 3, HEADS, HD).permute(2, 0, 3, 1, 4)
                x = x + linear(attend(i, qkv[0], qkv[1], qkv[2]).transpose(1, 2).reshape(n, D), f"h.{i}.attn.c_proj")
                up = F.gelu(linear(norm(x, f"h.{i}.ln_2"), f"h.{i}.mlp.c_fc"), approximate="tanh")
                x = x + linear(up, f"h.{i}.mlp.c_proj")
            return F.linear(norm(x[-1:], "ln_f"), w["wte.weight"])

        def model(x: Array, attend: Work) -> Array:
            return logits(x, attend).argmax()

        def sliced(ids: Array, past: int, finish: Work = model) -> Array:
            end = past + ids.shape[0]

            def attend(i: int, q: Array, k: Array, v: Array) -> Array:
                kv[i][0][:, :, past:end] = k
                kv[i][1][:, :, past:end] = v
                return F.scaled_dot_product_attention(q, kv[i][0][:, :, :end], kv[i][1][:, :, :end], is_causal=past == 0)
            return finish(w["wte.weight"][ids] + w["wpe.weight"][past:end], attend)

        def joined(ids: Array, past: int, cache: list[list[Array]]) -> Array:
            def attend(i: int, q: Array, k: Array, v: Array) -> Array:
                cache[i] = [torch.cat([cache[i][0], k], 2), torch.cat([cache[i][1], v], 2)]
                return F.scaled_dot_product_attention(q, cache[i][0], cache[i][1])
            return model(w["wte.weight"][ids] + w["wpe.weight"][past:past + 1], attend)

        seen = -(-(LENGTH + STEPS) // 128) * 128

        def bucket(ids: Array, position: Array) -> Array:
            mask = (torch.arange(seen, device=dev) <= position).view(1, 1, 1, seen)

            def attend(i: int, q: Array, k: Array, v: Array) -> Array:
                kv[i][0].index_copy_(2, position, k)
                kv[i][1].index_copy_(2, position, v)
                return F.scaled_dot_product_attention(q, kv[i][0][:, :, :seen], kv[i][1][:, :, :seen], attn_mask=mask)
            return model(w["wte.weight"][ids] + w["wpe.weight"][position], attend)

        def ints(values: list[int]) -> Array:
            return torch.tensor(values, device=dev)

        def next_logits(_: Array) -> Array:
            return get(sliced(ints([7]), LENGTH, logits))

        if kind == "prefill":
            f = maybe(sliced)
            return measure(name, LENGTH, lambda: f(ints(PROMPT), 0).item(), next_logits, sync, count)
        first = sliced(ints(PROMPT), 0).item()
        start = [[c[:, :, :LENGTH].clone() for c in pair] for pair in kv]
        if compiled:
            if "bucket" not in name:
                raise ValueError("only decode_bucket is compiled")
            for tensor in list(w.values()) + [c for pair in kv for c in pair]:
                torch._dynamo.mark_static_address(tensor)
        fixed = maybe(bucket, mode="reduce-overhead")

        def decode() -> None:
            token, cache = first, list(start)
            for past in range(LENGTH, LENGTH + STEPS):
                if "bucket" in name:
                    token = fixed(ints([token]), ints([past])).item()
                elif "concat" in name:
                    token = joined(ints([token]), past, cache).item()
                else:
                    token = sliced(ints([token]), past).item()
        return measure(name, STEPS, decode, next_logits, sync, count)
    if kind == "mlp":
        batch, s = mlp_sizes(name)
        nn = torch.nn
        net = nn.Sequential(nn.Linear(s[0], s[1]), nn.ReLU(), nn.Linear(s[1], s[2]), nn.ReLU(), nn.Linear(s[2], s[3])).to(dev)
        for layer, weight in zip(net[::2], mlp_weights(s)):
            layer.weight.data, layer.bias.data = put(weight.T), put(np.zeros(weight.shape[1]))
        adam = torch.optim.Adam(net.parameters(), 1e-3, fused=dev == "cuda")
        x, labels = put(uniform((batch, s[0]), 1, 1)), torch.tensor(integers(batch, 10, 2), device=dev)
        forward = maybe(lambda x, labels: F.cross_entropy(net(x), labels))

        def step() -> Array:
            adam.zero_grad()
            loss = forward(x, labels)
            loss.backward()
            adam.step()
            return loss.item()
        return measure(name, 10, lambda: [step() for _ in range(10)], lambda losses: losses[-1], sync, count)
    if kind == "conv":
        nhwc = "nhwc" in name
        layout = torch.channels_last if nhwc else torch.contiguous_format
        if nhwc:
            x = put(uniform((BATCH, 56, 56, 64), 1, 1)).permute(0, 3, 1, 2)
            masks = [put(uniform((3, 3, 64, 64), 0.1, seed)).permute(3, 2, 0, 1) for seed in (2, 3)]
        else:
            x, masks = put(uniform((BATCH, 64, 56, 56), 1, 1)), [put(uniform((64, 64, 3, 3), 0.1, s)) for s in (2, 3)]
        masks = [mask.contiguous(memory_format=layout) for mask in masks]
        scale = [put(uniform((64, 1, 1), 1, seed)) for seed in range(4, 8)]

        def block(x: Array) -> Array:
            y = F.relu(F.conv2d(x, masks[0], padding=1) * scale[0] + scale[1])
            return F.max_pool2d(F.relu(F.conv2d(y, masks[1], padding=1) * scale[2] + scale[3] + x), 3, 2, 1)
        f = maybe(block)
        return measure(name, BATCH, lambda: f(x), lambda y: get(y.permute(0, 2, 3, 1) if nhwc else y), sync, count)
    if kind == "pool":
        x = put(uniform((BATCH, 56, 56, 64), 1, 1)).permute(0, 3, 1, 2)
        return measure(name, 1, lambda: F.max_pool2d(x, 3, 2, 1), lambda y: get(y.permute(0, 2, 3, 1)), sync, count)
    if kind == "topk":
        x = put(uniform((TOPK_ROWS, 50257), 1, 1))
        return measure(name, 1, lambda: x.topk(50, 1), lambda best: get(best.values), sync, count)
    if kind == "groupby":
        x, keys = put(uniform((GROUP_N,), 1, 1)), torch.tensor(integers(GROUP_N, 1000, 2), device=dev)
        return measure(name, 1, lambda: torch.zeros(1000, device=dev).index_add_(0, keys, x), get, sync, count)
    raise ValueError("no such case")


CASES = {
    "numpy": "prefill decode_slice mlp mlp_tiny conv_nhwc topk groupby",
    "torch": "prefill decode_slice mlp conv_nhwc decode_concat decode_bucket prefill_f16 decode_bucket_f16 mlp_tiny "
             "conv_nchw conv_nhwc_f16 pool topk groupby prefill_tf32 conv_nhwc_tf32",
    "compile": "conv_nhwc mlp prefill decode_bucket prefill_f16 decode_bucket_f16",
}

if __name__ == "__main__":
    peer = sys.argv[1] if len(sys.argv) > 1 else "torch"
    if peer not in CASES:
        sys.exit(__doc__)
    print(f"# {peer}\n# name, first ms, warm median ms, launches, checksum", flush=True)
    for name in [a for a in sys.argv[2:] if a != "small"] or CASES[peer].split():
        numpy_case(name) if peer == "numpy" else torch_case(name, peer == "compile")
