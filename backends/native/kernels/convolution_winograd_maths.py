"""Winograd's minimal filtering along one axis.

A short convolution is a product of polynomials: evaluate both at n points, multiply the n pairs,
and interpolate. With r taps, a tile of n inputs gives n + 1 - r outputs for n multiplies.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from numpy.polynomial.polynomial import polyfromroots

from trainnet.backends.native.vectors import Lanes

Matrix = Sequence[Sequence[float]]  # a row for each point


@dataclass(frozen=True)
class Points:
    """The points 0, then +p and -p for each p of `pairs`, and perhaps infinity."""

    pairs: tuple[float, ...]
    has_infinity: bool

    @property
    def finite(self) -> list[float]:
        return [0.0, *(sign * point for point in self.pairs for sign in (1, -1))]

    def inputs(self) -> Matrix:
        """Return the matrix that takes a tile of inputs to the points."""
        rows = [_with_roots([q for q in self.finite if q != p]) for p in self.finite]
        if self.has_infinity:
            return [*([*row, 0] for row in rows), _with_roots(self.finite)]
        return rows

    def outputs(self, count: int) -> Matrix:
        """Return the matrix whose transpose takes the points to `count` outputs."""
        rows = [[point**k for k in range(count)] for point in self.finite]
        if self.has_infinity:
            rows.append([float(k == count - 1) for k in range(count)])
        return rows

    def taps(self, count: int) -> Matrix:
        """Return the matrix that takes a filter of `count` taps to the points."""
        scales = [*(prod(p - q for q in self.finite if q != p) for p in self.finite), 1]
        rows = zip(self.outputs(count), scales, strict=False)
        return [[value / scale for value in row] for row, scale in rows]


# These round several times better than the textbooks' 1 and 2.
SIX = Points((2 / 3, 3 / 2), has_infinity=True)
NINE = Points((15 / 32, 7 / 8, 3 / 2, 17 / 4), has_infinity=False)


def _with_roots(roots: Sequence[float]) -> list[float]:
    """Return a polynomial's coefficients, rounded so that its zeros and ones are exact."""
    return [round(float(coefficient), 12) for coefficient in polyfromroots(roots)]


def _weighted(factors: Sequence[float], values: Sequence[Lanes]) -> Lanes:
    pairs = [pair for pair in zip(factors, values, strict=True) if pair[0]]
    terms = [
        v if factor == 1 else v * factor for factor, v in sorted(pairs, key=lambda p: p[0] != 1)
    ]
    return sum(terms[1:], terms[0])


def _positive_points(matrix: Matrix) -> range:
    return range(1, len(matrix) - 1, 2)


def to_points(matrix: Matrix, values: Sequence[Lanes]) -> list[Lanes]:
    """Return matrix @ values. Opposite points reuse the sums of their even and odd terms."""
    results = [_weighted(matrix[0], values)]
    for point in _positive_points(matrix):
        row = matrix[point]
        even = _weighted(row[::2], values[::2])
        scale = next(v for v in row[1::2][::-1] if v)
        odd = _weighted([v / scale for v in row[1::2]], values[1::2])
        results += [even + odd * scale, even + odd * -scale]
    return [*results, *(_weighted(row, values) for row in matrix[len(results) :])]


def from_points(matrix: Matrix, values: Sequence[Lanes]) -> list[Lanes]:
    """Return matrix^T @ values. Even results take the sums of opposite points, and odd ones their
    differences."""
    positive = _positive_points(matrix)
    infinity = range(2 * len(positive) + 1, len(matrix))
    rows = [matrix[point] for point in (0, *positive, *infinity)]
    sums = [values[point] + values[point + 1] for point in positive]
    differences = [values[point] - values[point + 1] for point in positive]
    by_parity = [[values[0], *pairs, *values[infinity.start :]] for pairs in (sums, differences)]
    return [_weighted([row[k] for row in rows], by_parity[k % 2]) for k in range(len(matrix[0]))]
