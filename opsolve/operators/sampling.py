"""Operators that read a grid at chosen places."""

import math

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from opsolve.core.checks import (
    Shape,
    ShapeLike,
    as_finite,
    as_grid,
    as_mask,
    as_numbers,
    as_shape,
)
from opsolve.core.filling import Filling, as_reals
from opsolve.core.sparse import SparseOperator
from opsolve.kernels import entries as kernels
from opsolve.kernels.jit import Array
from opsolve.kernels.threads import parallel


class Sample(Filling):
    """Pick the entries where the boolean array `known` is true: `A @ x` is `x[known]`.

    Examples
    --------
    >>> Sample([True, False, True, False]) @ [10, 20, 30, 40]
    array([10., 30.])
    >>> Sample.at((2, 2), [3, 3, 0]) @ [[1, 2], [3, 4]]
    array([4., 4., 1.])
    """

    _picks_entries = True

    def __init__(self, known: ArrayLike) -> None:
        mask = as_mask(known, "known", "where a value is known (for indices, use Sample.at)")
        self._set_up(mask.shape, np.flatnonzero(mask), mask=mask)

    @classmethod
    def at(cls, shape: ShapeLike, flat_indices: ArrayLike) -> "Sample":
        """Pick entries by their indices into the flattened grid. Repeats are allowed."""
        shape, indices = as_shape(shape), as_numbers(flat_indices, "flat_indices")
        if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
            raise TypeError("flat_indices must be a 1-D array of integers; a mask goes to Sample()")
        if indices.size and not 0 <= indices.min() <= indices.max() < math.prod(shape):
            raise ValueError(f"flat_indices must lie in 0 to {math.prod(shape) - 1} for {shape}")
        sample = cls.__new__(cls)
        sample._set_up(shape, indices.astype(np.intp), mask=None)
        return sample

    def _set_up(self, shape: Shape, indices: Array, mask: Array | None) -> None:
        super().__init__(shape, indices.shape)
        self._indices, self._mask = indices, mask
        self._ascending = mask is not None or bool((indices[1:] >= indices[:-1]).all())

    def _known(self) -> Array | None:
        return self._mask

    def _fill(self, x: Array, out: Array, adjoint: bool, factor: float, add: bool) -> None:
        x, out, inner = as_reals(x, out, count := self.shape[adjoint])
        indices, ascending = self._indices, self._ascending
        if adjoint:
            cost = inner * ascending  # In any other order, two threads could meet.
            parallel(kernels.scatter, count, cost, x, indices, ascending, inner, factor, add, out)
        else:
            parallel(kernels.gather, count, 4 * inner, x, indices, inner, factor, add, out)


class Interpolate(SparseOperator):
    """Read a grid at scattered points, by multilinear interpolation.

    Parameters
    ----------
    shape
        The grid's shape.
    points
        An array of shape `(k, ndim)`, with coordinates in the order of the grid's axes; in one
        dimension `(k,)` will do. Every point must lie within the grid.
    extent
        The coordinates of the first and the last node: one pair for all axes, such as `(0, 1)`
        for the unit square, or a pair for each. By default, coordinates are indices.

    Examples
    --------
    >>> Interpolate((2, 2), [[0.5, 0.5], [0, 0.25]]) @ [[0, 4], [8, 12]]
    array([6., 1.])
    >>> Interpolate(3, [0.75], extent=(0, 1)) @ [0, 10, 20]
    array([15.])
    """

    def __init__(
        self, shape: ShapeLike, points: ArrayLike, extent: ArrayLike | None = None
    ) -> None:
        shape = as_grid(shape)
        places = _as_places(shape, points, extent)
        count = len(places)
        kind = np.int32 if max(math.prod(shape), count << len(shape)) < 2**31 else np.int64
        # One row for each corner of the cell, so that NumPy's loops run along the points.
        nodes, weights = np.zeros((1, count), kind), np.ones((1, count))
        for size, place in zip(shape, places.T, strict=True):
            if size > 1:
                left = np.minimum(place.astype(kind), size - 2)
                share = place - left
                nodes = np.stack([nodes * size + left + k for k in (0, 1)], axis=1)
                weights = np.stack([weights * (1 - share), weights * share], axis=1)
                nodes, weights = (a.reshape(2 * len(a), count) for a in (nodes, weights))
        pointers = np.arange(count + 1, dtype=kind) * len(nodes)
        matrix = scipy.sparse.csr_array(
            (weights.T.ravel(), nodes.T.ravel(), pointers), shape=(count, math.prod(shape))
        )
        matrix.eliminate_zeros()
        super().__init__(matrix, shape, (count,))


def _as_places(shape: Shape, points: ArrayLike, extent: ArrayLike | None) -> Array:
    """The points in index units."""
    given, last = as_finite(points, "points", real=True), np.subtract(shape, 1.0)
    given = given[:, None] if given.ndim == len(shape) == 1 else given
    if given.ndim != 2 or given.shape[1] != len(shape):
        raise ValueError(f"points must have shape (k, {len(shape)}) for {shape}, got {given.shape}")
    if extent is None:
        ends = np.stack([0 * last, last], axis=1)
    else:
        ends = as_finite(extent, "extent", real=True).astype(float)
        if ends.shape not in ((2,), (len(shape), 2)):
            raise ValueError("extent must be one pair (first, last), or a pair for each axis")
        ends = np.broadcast_to(ends, (len(shape), 2))
        if ((ends[:, 0] == ends[:, 1]) & (last > 0)).any():
            raise ValueError(f"extent must have two different ends, got {ends.tolist()}")
    # A point on the border may have been rounded to just beyond it.
    slack = np.finfo(given.dtype).eps * (np.abs(ends).max(axis=1) + 3 * np.ptp(ends, axis=1))
    outside = (given < ends.min(axis=1) - slack) | (given > ends.max(axis=1) + slack)
    if outside.any():
        rows = np.flatnonzero(outside.any(axis=1))
        raise ValueError(
            f"points must lie within the grid, which spans {ends.tolist()}; {rows.size} do not, "
            f"such as points[{rows[0]}] = {given[rows[0]].tolist()}"
        )
    span = np.where(last > 0, ends[:, 1] - ends[:, 0], 1)
    return np.clip((given - ends[:, 0]) * (last / span), 0, last)
