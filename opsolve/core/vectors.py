"""The few primitives through which solvers touch vectors.

A vector is a contiguous array of shape (n,), or (n, k) for k columns side by side. Scalars are
real: floats, or arrays with one entry a column. Sums and maxima run over the whole team.
"""

import math
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from opsolve.core import team
from opsolve.kernels import vectors as kernels
from opsolve.kernels.jit import Array, Kernel
from opsolve.kernels.threads import parallel

Scalars = Any

_SMALL_BYTES = 1 << 16
_HUGE_BYTES = 1 << 28  # Idle buffers this large are let go before another is made.
_SHARED_COPY = 1 << 20  # Shorter copies are done before a second thread wakes.
_CACHE_LINE, _HUGE_PAGE = 64, 1 << 21
_TILE = 256  # Columns' factors are repeated to about this length, so that loops vectorise.
_buffers: ContextVar[dict[int, list[list[Any]]] | None] = ContextVar("buffers", default=None)


@contextmanager
def scratch(pool: dict | None = None) -> Iterator[None]:
    """Within this block, `allocate` reuses the memory of arrays that are no longer referenced.

    Fresh pages cost as much as a pass over them. Recycling them here lets operators return
    new arrays and hold no buffers, so that threads can share them. An empty dictionary given
    as `pool` carries the memory from one block to the next.
    """
    pool = _buffers.get() if pool is None else pool
    token = _buffers.set({} if pool is None else pool)
    try:
        yield
    finally:
        _buffers.reset(token)


def aligned(count: int, dtype: DTypeLike) -> Array:
    """An uninitialised vector that starts on a cache line or, if it is large, on a huge page."""
    size = count * np.dtype(dtype).itemsize
    # NumPy asks for huge pages, which fault far less, but only whole ones are given.
    unit = _HUGE_PAGE if size >= 2 * _HUGE_PAGE else _CACHE_LINE
    raw = np.empty(size + 2 * unit, np.uint8)
    return raw[-raw.ctypes.data % unit :][:size].view(dtype)


def allocate(shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
    """An uninitialised array; a large one starts on a cache line."""
    size = (shape if isinstance(shape, int) else math.prod(shape)) * np.dtype(dtype).itemsize
    if size < _SMALL_BYTES:
        return np.empty(shape, dtype)
    buffers = _buffers.get()
    entries = [] if buffers is None else buffers.setdefault(size.bit_length(), [])
    for entry in entries:
        if size <= len(entry[0]) <= 1.05 * size and entry[1]() is None:
            break
    else:
        if buffers and size >= _HUGE_BYTES:
            entry = []
            for others in buffers.values():
                others[:] = [e for e in others if len(e[0]) < _HUGE_BYTES or e[1]() is not None]
        entry = [aligned(size, np.uint8).data, None]
        entries.append(entry)
    # Every view of `owner` keeps it alive, as its own base is a memoryview and not an array.
    owner = np.frombuffer(entry[0][:size], dtype)
    entry[1] = weakref.ref(owner)
    return owner.reshape(shape)


def zeros(shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
    """A new array of zeros."""
    out = allocate(shape, dtype)
    out.fill(0)
    return out


def copy(x: Array, dtype: DTypeLike | None = None) -> Array:
    """A new contiguous array with the values of x."""
    if x.nbytes < _SMALL_BYTES:
        return np.array(x, dtype, order="C")
    out = allocate(x.shape, dtype or x.dtype)
    if x.size >= _SHARED_COPY and x.flags.c_contiguous:
        # Every cast is NumPy's, which releases the GIL as kernels do.
        parallel(copy_rows, x.size, 1, x.reshape(-1), out.reshape(-1))
    else:
        out[...] = x
    return out


def copy_rows(start: int, stop: int, x: Array, out: Array) -> None:
    """One thread's share of a copy, for `parallel`."""
    out[start:stop] = x[start:stop]


def reals(x: Array) -> Array:
    """The flat real view of a contiguous array."""
    flat = x if x.ndim == 1 else x.reshape(-1)
    return flat.view(x.real.dtype) if x.dtype.kind == "c" else flat


def _short(x: Array, y: Array) -> bool:
    """Whether these are plain vectors on which calls cost more than arithmetic."""
    return y.ndim == 1 and x.dtype is y.dtype and y.dtype.kind == "f" and len(y) <= kernels.BLOCK


def _tile(y: Array) -> tuple[int, int, int]:
    """The shape of a tile of y's real view: rows, columns, and parts of a number."""
    parts = 1 + (y.dtype.kind == "c")
    return -(-_TILE // (y.shape[1] * parts or 1)), y.shape[1], parts


def _tiled(factors: Scalars, y: Array) -> Array:
    tile = np.empty(_tile(y))
    tile[...] = np.asarray(factors)[..., None]
    return tile.reshape(-1)


def axpby(a: Scalars, x: Array, b: Scalars, y: Array) -> Array:
    """Set y to a x + b y and return it. With a scalar b of zero, y is not read."""
    if _short(x, y):
        kernels.combine(0, y.size, float(a), x, float(b), y)
        return y
    flat = reals(y)
    if not (isinstance(a, np.ndarray) or isinstance(b, np.ndarray)):
        parallel(kernels.combine, flat.size, 1, float(a), reals(x), float(b), flat)
    elif flat.size:
        a, b = _tiled(a, y), _tiled(b, y) if isinstance(b, np.ndarray) or b else np.empty(0)
        parallel(kernels.combine_tiles, -(-flat.size // a.size), a.size, a, reals(x), b, flat)
    return y


def advance(a: Scalars, x: Array, y: Array) -> Scalars:
    """Add a x to y and return y's new norm, in one pass."""
    if _short(x, y):
        return dot(axpby(a, x, 1.0, y), y) ** 0.5
    if y.ndim == 2:
        return _column_sums(kernels.combine_squares_tiles, x, y, _tiled(a, y)) ** 0.5
    return _sum(kernels.combine_squares, x, y, float(a)) ** 0.5


def scaled(a: Scalars, x: Array, dtype: DTypeLike | None = None) -> Array:
    """A new vector a x."""
    return axpby(a, x, 0.0, allocate(x.shape, dtype or x.dtype))


def blocks(size: int) -> int:
    """How many blocks a reduction over `size` numbers has."""
    return -(-size // kernels.BLOCK)


def _sum(kernel: Kernel, x: Array, y: Array, *factors: float) -> float:
    u, v = reals(x), reals(y)
    sums = np.empty(blocks(u.size))
    parallel(kernel, sums.size, kernels.BLOCK, *factors, u, v, sums)
    return team.current().total(sums.item() if sums.size == 1 else sum(sums.tolist(), 0.0))


def _column_sums(kernel: Kernel, x: Array, y: Array, *factors: Array) -> Array:
    if not x.size:
        return team.current().total(np.zeros(x.shape[1]))
    u, v, width = reals(x), reals(y), math.prod(tile := _tile(x))
    sums = np.zeros((-(-u.size // (width * kernels.TILES)), width))
    parallel(kernel, len(sums), width * kernels.TILES, *factors, u, v, sums)
    return team.current().total(np.einsum("ijk->j", sums.reshape(-1, *tile[1:])))


def dot(x: Array, y: Array) -> Scalars:
    """The real part of x^H y, summed in float64."""
    if _short(x, y):
        return team.current().total(kernels.short_dot(x, y))
    return _column_sums(kernels.dots_tiles, x, y) if x.ndim == 2 else _sum(kernels.dots, x, y)


def norm(x: Array) -> Scalars:
    """The Euclidean norm, even where its square is out of range."""
    size = dot(x, x) ** 0.5
    if ((size > 1e-140) & (size < 1e140)).all() if x.ndim == 2 else 1e-140 < size < 1e140:
        return size
    if not anywhere((peak := largest(x)) != 0):
        return size
    unit = 2.0 ** np.frexp(peak)[1].clip(-1000, 1000)
    x = scaled(1 / unit, x, np.result_type(x, float))
    size = unit * dot(x, x) ** 0.5
    return size if x.ndim == 2 else float(size)


def largest(x: Array) -> Scalars:
    """The greatest magnitude of any entry."""
    if x.ndim == 2 or x.dtype.kind != "f":
        return team.current().greatest(np.abs(x).max(axis=0, initial=0.0))
    words = np.zeros(blocks(x.size) + 1, np.int32 if x.itemsize == 4 else np.int64)
    parallel(kernels.largest, words.size - 1, kernels.BLOCK, x.view(words.dtype), words)
    return team.current().greatest(float(words.max().view(x.dtype)))


def anywhere(condition: Scalars) -> bool:
    """Whether a condition holds for any column."""
    return bool(condition.any() if isinstance(condition, np.ndarray) else condition)


def ratio(a: Scalars, b: Scalars) -> Scalars:
    """a / b, or zero where b is zero: a column that is solved exactly then stands still."""
    if isinstance(b, np.ndarray):
        return np.divide(a, b, out=np.zeros(b.shape, np.result_type(a, b)), where=b != 0)
    return a / b if b else 0.0 * a
