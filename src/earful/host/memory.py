"""Large arrays of which only a small part is usually in use."""

import math
import mmap
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_AVOIDS_HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage").exists()


def lazy_zeros(shape: tuple[int, ...], dtype: type) -> NDArray[Any]:
    """Only the pages that are written take memory. With np.zeros, those pages would be 2 MiB."""
    count = math.prod(shape)
    pages = mmap.mmap(-1, max(1, count) * np.dtype(dtype).itemsize, access=mmap.ACCESS_COPY)
    if _AVOIDS_HUGE_PAGES:
        pages.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(pages, dtype, count).reshape(shape)
