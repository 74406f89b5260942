"""Winograd's minimal filtering along one axis, on tiles of six inputs.

A short convolution is a product of polynomials: evaluate both at six points, multiply the six
pairs, and interpolate. With r taps that gives 7 - r outputs for 6 multiplies.
"""

from collections.abc import Sequence
from math import prod

from trainnet.backends.native.vectors import Lanes

Matrix = Sequence[Sequence[float]]  # a row for each point

# The points are 0, +-A, +-B and infinity. These round several times better than 1 and 2.
_A, _B = 2 / 3, 3 / 2
_POINTS = (0.0, _A, -_A, _B, -_B)

INPUTS: Matrix = (
    (1, 0, -(_A**2 + _B**2), 0, 1, 0),
    *(
        (0, -point * other**2, -(other**2), point, 1, 0)
        for point, other in ((_A, _B), (-_A, _B), (_B, _A), (-_B, _A))
    ),
    (0, 1, 0, -(_A**2 + _B**2), 0, 1),
)


def outputs(count: int) -> Matrix:
    """Return the matrix whose transpose takes the six points to `count` outputs."""
    return [*([point**k for k in range(count)] for point in _POINTS), [0] * (count - 1) + [1]]


def taps(count: int) -> Matrix:
    """Return the matrix that takes a filter of `count` taps to the six points."""
    scales = [*(prod(p - other for other in _POINTS if other != p) for p in _POINTS), 1]
    return [[v / scale for v in row] for row, scale in zip(outputs(count), scales, strict=True)]


def _weighted(factors: Sequence[float], values: Sequence[Lanes]) -> Lanes:
    pairs = [pair for pair in zip(factors, values, strict=True) if pair[0]]
    terms = [
        v if factor == 1 else v * factor for factor, v in sorted(pairs, key=lambda p: p[0] != 1)
    ]
    return sum(terms[1:], terms[0])


def to_points(matrix: Matrix, values: Sequence[Lanes]) -> list[Lanes]:
    """Return matrix @ values. Opposite points reuse the sums of their even and odd terms."""
    results = [_weighted(matrix[0], values)]
    for row in (matrix[1], matrix[3]):
        even = _weighted(row[::2], values[::2])
        scale = next(v for v in row[1::2][::-1] if v)
        odd = _weighted([v / scale for v in row[1::2]], values[1::2])
        results += [even + odd * scale, even + odd * -scale]
    return [*results, _weighted(matrix[5], values)]


def from_points(matrix: Matrix, values: Sequence[Lanes]) -> list[Lanes]:
    """Return matrix^T @ values."""
    zero, a, minus_a, b, minus_b, infinity = values
    by_parity = (
        [zero, a + minus_a, b + minus_b, infinity],
        [zero, a - minus_a, b - minus_b, infinity],
    )
    return [
        _weighted([matrix[point][k] for point in (0, 1, 3, 5)], by_parity[k % 2])
        for k in range(len(matrix[0]))
    ]
