"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any

import numba
from numpy.typing import NDArray

Array = NDArray[Any]
Kernel = Callable[..., Any]

# Reordering lets sums vectorise; full `fastmath` would also drop the checks for NaN.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc"}}


def kernel(function: Kernel, **options: Any) -> Kernel:
    """Compile on first use, release the GIL while running, and keep the code on disk."""
    try:
        return numba.njit(cache=True, **_OPTIONS, **options)(function)
    except RuntimeError:  # Neither the install nor the user's cache folder is writable.
        return numba.njit(**_OPTIONS, **options)(function)


def lean_kernel(function: Kernel) -> Kernel:
    """A kernel that allocates nothing, and so need not count references inside its loops."""
    return kernel(function, _nrt=False)


def inline(function: Kernel) -> Kernel:
    """Mark a helper that is compiled into the kernels that call it."""
    return numba.njit(inline="always", **_OPTIONS)(function)


def flat(array: Array) -> Array:
    """Return a flat read-only view, so that writable inputs need no second compilation."""
    view = array.ravel().view()
    view.flags.writeable = False
    return view
