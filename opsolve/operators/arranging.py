"""Operators that move entries about."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from opsolve.core import vectors
from opsolve.core.checks import (
    AxesLike,
    Shape,
    ShapeLike,
    as_axes,
    as_choice,
    as_grid,
    as_numbers,
    as_shape,
)
from opsolve.core.filling import Filling, arranged, as_reals
from opsolve.core.operator import Operator
from opsolve.core.taps import BOUNDARIES, extend
from opsolve.kernels import sparse as kernels
from opsolve.kernels.jit import Array
from opsolve.kernels.threads import parallel


class Reindexed(Filling):
    """y[i, j, ...] = x[sources[0][i], sources[1][j], ...], or zero where a source is negative."""

    _picks_entries = True

    def __init__(self, shape: Shape, sources: Sequence[Array]) -> None:
        super().__init__(shape, tuple(map(len, sources)))
        self._sources = tuple(sources)

    @cached_property
    def _plans(self) -> list[tuple[Array, Array, Array]]:
        """The kernel's tables, forward and adjoint."""
        lines: Array = np.zeros((), np.int64)
        for size, source in zip(self.in_shape, self._sources[:-1], strict=False):
            lines = lines[..., None]
            lines = np.where((lines < 0) | (source < 0), -1, lines * size + source)
        lines, last = lines.ravel(), self._sources[-1]
        used = np.flatnonzero(lines >= 0)
        places = np.flatnonzero(last >= 0)
        breaks = (np.diff(places, prepend=-2) != 1) | (np.diff(last[places], prepend=-2) != 1)
        starts = places[breaks]
        runs = np.stack([starts, last[starts], np.diff(np.flatnonzero(breaks), append=len(places))])
        counts = np.bincount(lines[used], minlength=math.prod(self.in_shape[:-1]))
        readers = used[np.argsort(lines[used], kind="stable")]
        return [
            (np.append(0, np.cumsum(lines >= 0)), lines[used], runs.T.copy()),
            (np.append(0, counts.cumsum()), readers, runs[[1, 0, 2]].T.copy()),
        ]

    def _fill(self, x: Array, out: Array, adjoint: bool, factor: float, add: bool) -> None:
        (source, target), plan = self._sides(adjoint), self._plans[adjoint]
        x, out, inner = as_reals(x, out, self.shape[adjoint])
        arguments = *plan, x, source[-1], target[-1], inner, factor, add, out
        parallel(kernels.copy_runs, len(plan[0]) - 1, target[-1] * inner, *arguments)


def extended(size: int, before: int, after: int, boundary: str) -> Array:
    """The cell that stands for each index from `-before` to `size + after`; -1 for a zero."""
    index = np.arange(-before, size + after)
    if boundary == "constant":
        return np.where((index >= 0) & (index < size), index, -1)
    return np.asarray(extend(index, size, boundary))


def _as_widths(width: ArrayLike, shape: Shape) -> list[list[int]]:
    widths = as_numbers(width, "width")
    fits = widths.shape in ((), (1,), (2,), (1, 2), (len(shape), 1), (len(shape), 2))
    if not fits or widths.dtype.kind not in "iu" or (widths < 0).any():
        raise ValueError(
            "width must be a whole number >= 0, a pair (before, after), or a pair for each of "
            f"the {len(shape)} axes; got {width!r}"
        )
    return np.broadcast_to(widths, (len(shape), 2)).tolist()


class Pad(Reindexed):
    """Extend a grid at its borders.

    Parameters
    ----------
    shape
        The grid's shape.
    width
        As in `numpy.pad`: one number, a pair `(before, after)`, or a pair for each axis.
    boundary
        What the new cells hold, named as in `Stencil`. The default is zeros.

    Examples
    --------
    >>> Pad(3, (1, 2), boundary="wrap") @ [1, 2, 3]
    array([3., 1., 2., 3., 1., 2.])
    """

    _injective = True

    def __init__(self, shape: ShapeLike, width: ArrayLike, boundary: str = "constant") -> None:
        shape, boundary = as_grid(shape), as_choice(boundary, "boundary", BOUNDARIES)
        pairs = zip(shape, _as_widths(width, shape), strict=True)
        super().__init__(shape, [extended(n, low, high, boundary) for n, (low, high) in pairs])


class Crop(Reindexed):
    """Cut `width` cells off the borders of a grid; `width` is as in `Pad`.

    Examples
    --------
    >>> Crop(4, (1, 0)) @ [1, 2, 3, 4]
    array([2., 3., 4.])
    """

    def __init__(self, shape: ShapeLike, width: ArrayLike) -> None:
        shape = as_grid(shape)
        pairs = zip(shape, _as_widths(width, shape), strict=True)
        super().__init__(shape, [np.arange(low, size - high) for size, (low, high) in pairs])
        if 0 in self.out_shape:
            raise ValueError(f"width {width!r} leaves nothing of {shape}")


class Reshape(Operator, native=True):
    """See the same entries, in C order, in another shape. One new size may be -1.

    Examples
    --------
    >>> Reshape((2, 2), -1) @ [[1, 2], [3, 4]]
    array([1., 2., 3., 4.])
    """

    _picks_entries = _injective = True

    def __init__(self, shape: ShapeLike, out_shape: ShapeLike) -> None:
        shape = as_shape(shape)
        try:
            out_shape = np.broadcast_to(False, shape).reshape(out_shape).shape
        except (TypeError, ValueError):
            raise ValueError(f"out_shape {out_shape} does not have the size of {shape}") from None
        super().__init__(shape, out_shape)

    def forward(self, x: Array) -> Array:
        return vectors.copy(x).reshape(self.out_shape + x.shape[len(self.in_shape) :])

    def adjoint(self, y: Array) -> Array:
        return vectors.copy(y).reshape(self.in_shape + y.shape[len(self.out_shape) :])


class Transpose(Operator, native=True):
    """Reorder the axes, as `numpy.transpose` does; by default, reverse them.

    Examples
    --------
    >>> Transpose((1, 2)) @ [[1, 2]]
    array([[1.],
           [2.]])
    """

    _picks_entries = _injective = True

    def __init__(self, shape: ShapeLike, axes: AxesLike = None) -> None:
        shape = as_grid(shape)
        order = as_axes(axes, len(shape))[:: -1 if axes is None else 1]
        if len(order) != len(shape):
            raise ValueError(f"axes must name each axis of {shape} once, got {axes}")
        super().__init__(shape, [shape[axis] for axis in order])
        self._orders = order, tuple(map(order.index, range(len(order))))

    def forward(self, x: Array) -> Array:
        return transposed(x, self._orders[0])

    def adjoint(self, y: Array) -> Array:
        return transposed(y, self._orders[1])


def transposed(x: Array, order: Sequence[int]) -> Array:
    """A new array with the leading axes of x in that order."""
    view = x.transpose(order if len(order) == x.ndim else (*order, *range(len(order), x.ndim)))
    return arranged(view, view.shape)


class Flip(Operator, native=True):
    """Reverse the order of the entries along some axes, all by default.

    Examples
    --------
    >>> Flip(3) @ [1, 2, 3]
    array([3., 2., 1.])
    """

    _picks_entries = _injective = True

    def __init__(self, shape: ShapeLike, axes: AxesLike = None) -> None:
        shape = as_grid(shape)
        super().__init__(shape, shape)
        axes = as_axes(axes, len(shape))
        self._index = tuple(slice(None, None, -1 if a in axes else 1) for a in range(len(shape)))

    def forward(self, x: Array) -> Array:
        return arranged(x[self._index], x.shape)

    def adjoint(self, y: Array) -> Array:
        return arranged(y[self._index], y.shape)
