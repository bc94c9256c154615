"""The one set of Numba options that every compiled loop uses."""

from collections.abc import Callable
from typing import Any

import numba

uint64: Any = numba.uint64  # a cast inside kernels; Numba's own annotation does not say so


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    # Reference counting is off (`_nrt`): it costs more than a small net's arithmetic. Kernels therefore allocate
    # nothing, and their callers pass scratch arrays. Only `contract` is allowed, since full fastmath drops NaN checks.
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}, "_nrt": False} | options
    try:
        return numba.njit(cache=True, no_cfunc_wrapper=True, **options)(function)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(no_cfunc_wrapper=True, **options)(function)


def kernel(function: Callable[..., Any]) -> Any:
    """A compiled loop that Python, or another kernel, calls."""
    return _compile(function)


def reducing_kernel(function: Callable[..., Any]) -> Any:
    """A kernel whose sums may be reordered, so that dot products vectorise."""
    return _compile(function, fastmath={"contract", "reassoc"})


def inline(function: Callable[..., Any]) -> Any:
    """A small function that only kernels call, and that is folded into them."""
    return _compile(function, forceinline=True, no_cpython_wrapper=True)
