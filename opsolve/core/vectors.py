"""The few primitives through which solvers touch vectors.

A vector is a contiguous array of shape (n,), or (n, k) for k columns side by side. Scalars are
real: floats, or arrays with one entry a column.
"""

import math
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from opsolve.kernels import vectors as kernels
from opsolve.kernels.jit import Array
from opsolve.kernels.threads import parallel

Scalars = Any

_SMALL_BYTES = 1 << 16
_CACHE_LINE = 64
_buffers: ContextVar[dict[int, list[list[Any]]] | None] = ContextVar("buffers", default=None)


@contextmanager
def scratch() -> Iterator[None]:
    """Within this block, `allocate` reuses the memory of arrays that are no longer referenced.

    Fresh pages cost as much as a pass over them. Recycling them here lets operators return
    new arrays and hold no buffers, so that threads can share them.
    """
    token = _buffers.set({} if _buffers.get() is None else _buffers.get())
    try:
        yield
    finally:
        _buffers.reset(token)


def allocate(shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
    """An uninitialised array; a large one starts on a cache line."""
    size = (shape if isinstance(shape, int) else math.prod(shape)) * np.dtype(dtype).itemsize
    if size < _SMALL_BYTES:
        return np.empty(shape, dtype)
    buffers = _buffers.get()
    entries = [] if buffers is None else buffers.setdefault(size, [])
    for entry in entries:
        if entry[1]() is None:
            break
    else:
        raw = np.empty(size + _CACHE_LINE, np.uint8)
        entry = [raw[-raw.ctypes.data % _CACHE_LINE :][:size].data, None]
        entries.append(entry)
    # Every view of `owner` keeps it alive, as its own base is a memoryview and not an array.
    owner = np.frombuffer(entry[0], dtype)
    entry[1] = weakref.ref(owner)
    return owner.reshape(shape)


def zeros(shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
    """A new array of zeros."""
    out = allocate(shape, dtype)
    out.fill(0)
    return out


def copy(x: Array, dtype: DTypeLike | None = None) -> Array:
    """A new contiguous array with the values of x."""
    out = allocate(x.shape, dtype or x.dtype)
    if x.size >= _SMALL_BYTES and x.flags.c_contiguous:
        # Every cast is NumPy's, which releases the GIL as kernels do.
        parallel(_copy, x.size, 1, x.reshape(-1), out.reshape(-1))
    else:
        out[...] = x
    return out


def _copy(start: int, stop: int, x: Array, out: Array) -> None:
    out[start:stop] = x[start:stop]


def reals(x: Array) -> Array:
    """The flat real view of a contiguous array."""
    return x.reshape(-1).view(x.real.dtype) if x.dtype.kind == "c" else x.reshape(-1)


def axpby(a: Scalars, x: Array, b: Scalars, y: Array) -> Array:
    """Set y to a x + b y and return it. With a scalar b of zero, y is not read."""
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return np.add(a * x, b * y if np.any(b) else 0, out=y)
    flat = reals(y)
    parallel(kernels.combine, flat.size, 1, float(a), reals(x), float(b), flat)
    return y


def scaled(a: Scalars, x: Array, dtype: DTypeLike | None = None) -> Array:
    """A new vector a x."""
    return axpby(a, x, 0.0, allocate(x.shape, dtype or x.dtype))


def blocks(size: int) -> int:
    """How many blocks a reduction over `size` numbers has."""
    return -(-size // kernels.BLOCK)


def dot(x: Array, y: Array) -> Scalars:
    """The real part of x^H y, summed in float64."""
    if x.ndim == 2:
        return np.einsum("ij,ij->j", x.conj() if x.dtype.kind == "c" else x, y).real
    x, y = reals(x), reals(y)
    sums = np.empty(blocks(x.size))
    parallel(kernels.dots, sums.size, kernels.BLOCK, x, y, sums)
    return math.fsum(sums) if sums.size == 1 else float(sums.sum())


def norm(x: Array) -> Scalars:
    """The Euclidean norm."""
    return dot(x, x) ** 0.5


def largest(x: Array) -> Scalars:
    """The greatest magnitude of any entry."""
    if x.ndim == 2 or x.dtype != np.float64:
        return np.abs(x).max(axis=0, initial=0.0)
    words = np.zeros(blocks(x.size) + 1, np.int64)
    parallel(kernels.largest, words.size - 1, kernels.BLOCK, x.view(np.int64), words)
    return float(words.max().view(np.float64))


def ratio(a: Scalars, b: Scalars) -> Scalars:
    """a / b, or zero where b is zero: a column that is solved exactly then stands still."""
    if isinstance(b, np.ndarray):
        return np.divide(a, b, out=np.zeros(b.shape, np.result_type(a, b)), where=b != 0)
    return a / b if b else 0.0 * a
