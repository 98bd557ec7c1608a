"""The twins of `workloads/programs.rs`. `programs.py NAME numpy|cupy` prints an answer and the seconds taken."""

import importlib
import math
import sys
import time
from typing import Any

from peers import scipy_module


def heat(xp: Any, gpu: bool) -> float:
    n = 8192 if gpu else 1024
    u = xp.zeros((n, n), xp.float32)
    u[0] = 1
    for _ in range(2000):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return float(u.mean())


def kmeans(xp: Any, gpu: bool) -> float:
    count, rounds = (1 << 22, 50) if gpu else (1 << 16, 10)
    points = xp.random.default_rng(1).random((count, 16), xp.float32)

    def distances(centres: Any) -> Any:
        return ((points[:, None] - centres) ** 2).sum(2)

    centres = points[:64]
    for _ in range(rounds):
        members = (distances(centres).argmin(1)[:, None] == xp.arange(64)).astype(xp.float32)
        centres = members.T @ points / members.sum(0)[:, None]
    return float(distances(centres).min(1).mean())


def black_scholes(xp: Any, gpu: bool) -> float:
    count, steps = (1 << 27, 100) if gpu else (1 << 22, 10)
    rng, erf = xp.random.default_rng(1), scipy_module(xp, "special").erf
    spot, strike, years = (a + (b - a) * rng.random(count, xp.float32) for a, b in [(5, 30), (1, 100), (0.25, 10)])
    rate, total = 0.02, 0.0

    def normal(d: Any) -> Any:
        return 0.5 * (1 + erf(d / math.sqrt(2)))

    for step in range(steps):
        volatility = 0.1 + 0.4 * step / steps
        spread = volatility * xp.sqrt(years)
        d1 = (xp.log(spot / strike) + (rate + 0.5 * volatility * volatility) * years) / spread
        d2 = d1 - spread
        total += float((spot * normal(d1) - strike * xp.exp(-rate * years) * normal(d2)).mean())
    return total / steps


PROGRAMS = {program.__name__: program for program in [heat, kmeans, black_scholes]}

if __name__ == "__main__":
    program, xp = PROGRAMS[sys.argv[1]], importlib.import_module(sys.argv[2])
    # Imports and opening the device are not timed.
    scipy_module(xp, "special")
    xp.empty(1)
    start = time.perf_counter()
    print(program(xp, sys.argv[2] == "cupy"), time.perf_counter() - start)
