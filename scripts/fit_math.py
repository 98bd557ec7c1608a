"""Derives the constants and polynomials of the math functions. Needs mpmath, and takes a minute.

    python3 scripts/fit_math.py > src/op/math/coefficients.rs

Each polynomial has the least degree whose weighted error is within its tolerance. The weight turns the polynomial's
error into the relative error of the function that it is part of. The fit is minimax, by Lawson's reweighted least
squares. Coefficients are rounded one at a time, and the rest fitted again to make up for that.
"""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import mpmath as mp

mp.mp.dps = 90
Number = Any
Curve = Callable[[Number], Number]
NODES, ROUNDS = 160, 8


@dataclass
class Format:
    bits: int
    max_exponent: int
    # Where erf rounds to 1, and erfc to 0.
    erf_end: int
    erfc_end: int

    def round(self, value: Number) -> Number:
        with mp.workprec(self.bits):
            return +value

    def show(self, value: Number) -> str:
        """The shortest decimal that reads as the value."""
        decimals = (float(f"{float(value):.{digits}e}") for digits in range(17))
        return repr(next(x for x in decimals if self.round(mp.mpf(x)) == value)).replace("e+", "e").replace("e-0", "e-")


FORMATS = Format(24, 128, 4, 11), Format(53, 1024, 6, 28)


def least_squares(xs: list[Number], ys: list[Number], weights: list[Number], powers: range) -> list[Number]:
    moments, sums, terms = [], [], weights
    for _ in range(2 * powers.stop):
        moments.append(mp.fsum(terms))
        sums.append(mp.fdot(terms, ys))
        terms = [term * x for term, x in zip(terms, xs)]
    gram = mp.matrix([[moments[i + j] for j in powers] for i in powers])
    return list(mp.lu_solve(gram, mp.matrix([sums[i] for i in powers])))


def fit(form: Format, curve: Curve, weight: Curve, low: Number, high: Number, tolerance: float) -> list[Number]:
    """Coefficients, the lowest power first. `tolerance` is in units of 2^-bits."""
    xs = [low + (high - low) * (1 + mp.cos(mp.pi * (k + 0.5) / NODES)) / 2 for k in range(NODES)]
    ys, weights = [curve(x) for x in xs], [abs(weight(x)) for x in xs]

    def errors(coefficients: list[Number]) -> list[Number]:
        return [abs(mp.polyval(coefficients[::-1], x) - y) * w * 2**form.bits for x, y, w in zip(xs, ys, weights)]

    for count in range(2, 40):
        emphasis = [w * w for w in weights]
        for _ in range(ROUNDS):
            misses = errors(least_squares(xs, ys, emphasis, range(count)))
            if max(misses) > 16 * tolerance:
                break
            emphasis = [e * miss for e, miss in zip(emphasis, misses)]
        if max(misses) <= tolerance:
            break
    coefficients, rest = [], ys
    for power in range(count):
        coefficients.append(form.round(least_squares(xs, rest, emphasis, range(power, count))[0]))
        rest = [y - coefficients[-1] * x**power for x, y in zip(xs, rest)]
    return coefficients


def parts(form: Format, value: Number, count: int) -> list[Number]:
    """Numbers of falling size that add up to the value."""
    return [] if count == 0 else [form.round(value), *parts(form, value - form.round(value), count - 1)]


def emit(name: str, doc: str, make: Callable[[Format], list[Number]]) -> None:
    print(f"\n/// {doc}\npub const {name}: Constants = Constants {{")
    for field, form in zip(("single", "double"), FORMATS):
        numbers = ", ".join(map(form.show, make(form)))
        if len(numbers) > 90:
            numbers = "\n" + textwrap.fill(numbers + ",", 110, initial_indent=" " * 8, subsequent_indent=" " * 8) + "\n    "
        print(f"    {field}: &[{numbers}],")
    print("};")


def polynomial(name: str, doc: str, curve: Curve, weight: Curve, low: Number, high: Number, tolerance: float) -> None:
    emit(name, doc, lambda form: fit(form, curve, weight, mp.mpf(low), mp.mpf(high), tolerance))


def odd(name: str, function: Curve, high: Number, tolerance: float) -> None:
    def curve(square: Number) -> Number:
        return (function(mp.sqrt(square)) / mp.sqrt(square) - 1) / square

    doc = f"`({name.lower().removeprefix('long_')}(x) - x) / x³` in powers of `x²`, up to `x` = {float(high):.2f}."
    polynomial(name, doc, curve, lambda square: square / (1 + square * curve(square)), 0, high**2, tolerance)


def digits_of_two_over_pi(form: Format) -> list[Number]:
    base = 2**form.bits
    with mp.workprec(2000):
        count = (form.max_exponent - 2) // form.bits + 4
        return [mp.floor(2 / mp.pi * base**place) % base for place in range(1, count + 1)]


def erf(form: Format) -> list[Number]:
    def weight(x: Number) -> Number:
        # The least weight keeps the curve from straying where erf is all but 1.
        return max(x * mp.erfc(x) / mp.erf(x), mp.mpf(2) ** (4 - form.bits))

    return fit(form, lambda x: -mp.log(mp.erfc(x)) / x - 1, weight, 0, form.erf_end, 0.5)


def erfc(form: Format) -> list[Number]:
    def curve(centred: Number) -> Number:
        share = centred + 0.5
        x = 3 * share / (1 - share)
        return ((1 + 2 * x) * mp.erfc(x) * mp.exp(x * x) - 1) / share

    return fit(form, curve, lambda centred: centred + 0.5, -0.5, mp.mpf(form.erfc_end) / (form.erfc_end + 3) - 0.5, 0.4)


def ln_gamma_ratio(gap: Number) -> Number:
    return mp.loggamma(1.5 + gap) / (gap * gap - 0.25)


def stirling(square: Number) -> Number:
    x = 1 / mp.sqrt(square)
    return (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x


def main() -> None:
    print("//! Constants and polynomials, written by `scripts/fit_math.py`. Polynomials start with the lowest power.")
    print("#![allow(clippy::approx_constant)]\n\nuse super::arithmetic::Constants;")
    for name, meaning, value, count in [
        ("LN_2", "`ln(2)`", mp.log(2), 2),
        ("LOG10_2", "`log10(2)`", mp.log10(2), 2),
        ("HALF_PI", "`π / 2`", mp.pi / 2, 3),
        ("TWO_THIRDS", "`2 / 3`", mp.mpf(2) / 3, 2),
        ("LN_GAMMA_MIDDLE", "`ln_gamma(x) / ((x - 1) (x - 2))` at `x` = 1.5", ln_gamma_ratio(mp.mpf(0)), 2),
        ("STIRLING_CONSTANT", "`(ln(2π) - 1) / 2`", (mp.log(2 * mp.pi) - 1) / 2, 1),
    ]:
        emit(name, f"{meaning}{', as a sum' * (count > 1)}.", partial(parts, value=value, count=count))
    emit("TWO_OVER_PI_DIGITS", "The digits of `2 / π`, each with the bits of a mantissa.", digits_of_two_over_pi)

    edge, root, angle = 0.3467, mp.sqrt(2), mp.mpf("0.85")
    polynomial("EXP", "`(exp(x) - 1 - x) / x²`, within `ln(2) / 2` of 0.",
               lambda x: (mp.expm1(x) - x) / x**2, lambda x: x * x / mp.expm1(x), -edge, edge, 0.3)
    polynomial("EXP2", "`(exp2(x) - 1) / x`, within a half of 0.",
               lambda x: (2**x - 1) / x, lambda x: x / 2**x, -0.5, 0.5, 0.3)
    polynomial("LN", "`(ln(1 + x) - x) / x²`, for `1 + x` from `√½` to `√2`.",
               lambda x: (mp.log1p(x) - x) / x**2, lambda x: x * x / mp.log1p(x), 1 / root - 1, root - 1, 0.6)
    polynomial("ATANH", "`(2 atanh(x) - 2x - 2x³/3) / x⁵` in powers of `x²`, up to `x` = 0.17.",
               lambda z: (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2 - 2 * z / 3) / z**2, lambda z: z * z / 2,
               0, (3 - 2 * root) ** 2, 0.0005)
    emit("INVERSE_CBRT", "`1 / cbrt(x)` to within 1%, from `√½ / 2` to `2 √2`.",
         lambda form: fit(FORMATS[0], lambda x: 1 / mp.cbrt(x), mp.cbrt, 1 / root / 2, 2 * root, 0.01 * 2**24))
    odd("SIN", mp.sin, angle, 0.3)
    odd("LONG_SIN", mp.sin, mp.pi / 2, 0.4)
    polynomial("COS", "`(cos(x) - 1) / x²` in powers of `x²`, up to `x` = 0.85.",
               lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, lambda z: z / mp.cos(mp.sqrt(z)), 0, angle**2, 0.3)
    odd("ASIN", mp.asin, mp.mpf(0.5), 0.3)
    odd("ATAN", mp.atan, mp.mpf(1), 0.4)
    emit("ERF", "`-ln(erfc(x)) / x - 1`, from 0 to where `erf` is 1.", erf)
    emit("ERFC", "`((1 + 2x) erfc(x) exp(x²) - 1) / u` in powers of `u - ½`, where `u` is `x / (x + 3)`.", erfc)
    polynomial("LN_GAMMA", "The rest of [`LN_GAMMA_MIDDLE`]'s function, over `x - 1.5` and in its powers, from 1 to 2.",
               lambda gap: (ln_gamma_ratio(gap) - ln_gamma_ratio(mp.mpf(0))) / gap, lambda gap: gap / ln_gamma_ratio(gap),
               -0.5, 0.5, 0.2)
    polynomial("STIRLING", "`x` times what `ln_gamma(x)` has beyond Stirling's formula, in powers of `1 / x²`, from `x` = 8.",
               stirling, lambda z: mp.sqrt(z) / 8, 0, 1 / 64, 0.1)


main()
