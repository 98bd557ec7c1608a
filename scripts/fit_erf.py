"""Prints the polynomial coefficients of `erf` in src/op/math.rs. Needs mpmath."""

from collections.abc import Callable

import mpmath as mp

mp.mp.dps = 60


def show(name: str, function: Callable[[mp.mpf], mp.mpf], low: float, high: float, terms: int, digits: int) -> None:
    """Fits `function` on [low, high] and prints the coefficients, constant term first."""
    coefficients, error = mp.chebyfit(function, [low, high], terms, error=True)
    print(f"// fit error {mp.nstr(error, 2)}")
    print(f"{name}: [{', '.join(mp.nstr(c, digits, min_fixed=0) for c in reversed(coefficients))}]")


def near(square: mp.mpf) -> mp.mpf:
    """erf(x) / x - 1 as a function of x squared."""
    return mp.erf(mp.sqrt(square)) / mp.sqrt(square) - 1 if square else 2 / mp.sqrt(mp.pi) - 1


def far(middle: float) -> Callable[[mp.mpf], mp.mpf]:
    """ln(erfc(x)) + x squared as a function of x - middle."""
    return lambda u: mp.log(mp.erfc(u + middle)) + (u + middle) ** 2


show("f32 ERF_NEAR", near, 0, 1, 7, 9)
show("f32 ERF_FAR", far(2.5), -1.5, 1.5, 9, 9)
show("f64 ERF_NEAR", near, 0, 1, 13, 17)
show("f64 ERF_FAR", far(3.5), -2.5, 2.5, 26, 17)
