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


def band_energies(power: Matrix, filters: Matrix) -> NDArray[np.float32]:
    """`power @ filters.T`, without BLAS. It is as fast, since each filter covers few bins."""
    by_bin, bands = power.T.copy(), []
    for group in np.array_split(filters, _FILTER_GROUPS):
        bins = np.flatnonzero(group.any(axis=0))
        bands.append(np.einsum("bf,ft->bt", group[:, bins], by_bin[bins]))
    return np.concatenate(bands).T.copy()


def in_fixed_point(rows: Matrix, bits: int) -> Matrix:
    """Rounds each row to whole multiples of a power of two, none larger than 2**bits.

    Sums of those are exact in any order, while they fit 24 bits in float32, or 53 in float64.
    """
    _, exponents = np.frexp(np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-20))
    steps = np.ldexp(rows.dtype.type(1), exponents - bits)
    return np.asarray(np.rint(rows / steps) * steps)
