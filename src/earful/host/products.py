"""Matrix products whose bits do not depend on BLAS.

BLAS orders a sum by the kind of CPU and by its number of threads, and each order rounds in its own
way. So a product that a result rests on either avoids BLAS, or gives it sums that need no rounding.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.floating[Any]]

_FILTER_GROUPS = 8


def dots(rows: Matrix, others: Matrix) -> NDArray[np.float32]:
    """Of every row with every other, without BLAS. It suits small matrices."""
    return np.asarray(np.einsum("id,jd->ij", rows, others))


class FilterBank:
    """Multiplies by filters without BLAS. It is as fast, since each filter covers few bins."""

    def __init__(self, filters: Matrix) -> None:
        """`filters` has shape (bands, bins)."""
        self._groups: list[tuple[slice, Matrix]] = []
        for group in np.array_split(filters, _FILTER_GROUPS):
            used = np.flatnonzero(group.any(axis=0)).tolist()
            bins = slice(min(used, default=0), max(used, default=0) + 1)
            self._groups.append((bins, np.ascontiguousarray(group[:, bins])))

    def energies(self, power: Matrix) -> NDArray[np.float32]:
        """`power @ filters.T`"""
        by_bin = power.T.copy()
        bands = [np.einsum("bf,ft->bt", group, by_bin[bins]) for bins, group in self._groups]
        return np.concatenate(bands).T.copy()


def in_fixed_point(rows: Matrix, bits: int) -> Matrix:
    """Rounds each row to whole multiples of a power of two, none larger than 2**bits.

    Sums of those are exact in any order, while they fit 24 bits in float32, or 53 in float64.
    """
    _, exponents = np.frexp(np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-20))
    steps = np.ldexp(rows.dtype.type(1), exponents - bits)
    return np.asarray(np.rint(rows / steps) * steps)
