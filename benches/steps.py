"""The steps of `steps.rs` in NumPy. Prints: name, microseconds for each step."""

import timeit

SETUP = """import numpy as np
grid = (np.outer(range(64), range(64)) % 7).astype(np.float32)
u, a, x = grid.copy(), np.arange(100.0), np.full(100, 0.5)"""
STEPS = {
    "layer_norm": "(grid - grid.mean(1, keepdims=True)) / np.sqrt(grid.var(1, keepdims=True) + 1e-5)",
    "stencil_write": "u[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) * 0.25",
    "write": "x[1:] = a[:-1]",
    "slice": "a[3:90]",
    "dot": "a @ x",
    "sum": "a.sum()",
    "write_of_dot": "x[7] = a @ a * 0.5",
}

for name, step in STEPS.items():
    print(f"{name:<14} {sorted(timeit.repeat(step, SETUP, number=5000))[2] * 1e6 / 5000:8.2f}")
