"""Inputs and checksums that the Rust benchmarks compute in the same way; see `common/mod.rs`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

# An array of NumPy, CuPy or PyTorch.
Array = Any


def noise(shape: Sequence[int], seed: int) -> Array:
    """Numbers in [0, 1)."""
    z = (np.arange(math.prod(shape), dtype=np.uint64) + np.uint64(seed << 40)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return ((z >> np.uint64(11)) / 2.0**53).reshape(shape)


def checksum(array: Array) -> float:
    """A sum that depends on where each element is."""
    flat = np.abs(np.asarray(array, np.float64).ravel())
    return float((flat * (1 + np.arange(flat.size) % 7)).sum())
