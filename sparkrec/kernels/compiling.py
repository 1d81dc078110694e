"""Loops are compiled when first called, kept on disk, and run without the GIL."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np


def compiled(**options: Any) -> Callable[[Callable], Callable]:
    def wrap(function: Callable) -> Callable:
        try:
            return numba.njit(function, nogil=True, cache=True, **options)
        except RuntimeError:  # there is no folder that it may write to
            return numba.njit(function, nogil=True, **options)

    return wrap


def fixed(values: Any, dtype: str) -> np.ndarray:
    """Numba compiles anew for each layout, and for what cannot be written to."""
    view = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view
