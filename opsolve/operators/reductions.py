"""Averages and sums over parts of a grid."""

import math
from collections.abc import Iterable

import numpy as np

from opsolve.core import vectors
from opsolve.core.checks import AxesLike, ShapeLike, as_axes, as_count, as_grid
from opsolve.core.filling import arranged, as_reals
from opsolve.core.operator import Operator
from opsolve.kernels import blocks as kernels
from opsolve.kernels.jit import Array, Kernel
from opsolve.kernels.threads import parallel


class BlockAverage(Operator, native=True):
    """The mean of each block of a grid, as a coarser sensor would see it.

    Parameters
    ----------
    shape
        The fine grid's shape.
    block
        The blocks' side: one number, or one for each axis. Where it does not divide the grid,
        the last block is smaller.

    Examples
    --------
    >>> BlockAverage(5, 2) @ [1, 3, 5, 7, 9]
    array([2., 6., 9.])
    """

    def __init__(self, shape: ShapeLike, block: ShapeLike) -> None:
        shape = as_grid(shape)
        sides = tuple(block) if isinstance(block, Iterable) else (block,) * len(shape)
        if len(sides) != len(shape):
            raise ValueError(f"block must be one number, or {len(shape)}; got {block}")
        self._block = tuple(as_count(side, "block", least=1) for side in sides)
        super().__init__(shape, tuple(-(-n // b) for n, b in zip(shape, self._block, strict=True)))
        owners = np.zeros((), np.intp)
        for size, side, coarse in zip(shape[:-1], self._block, self.out_shape, strict=False):
            owners = owners[..., None] * coarse + np.arange(size) // side
        self._members = np.argsort(owners, axis=None, kind="stable")
        self._pointers = np.append(0, np.bincount(owners.ravel()).cumsum())

    def _run(self, kernel: Kernel, x: Array, adjoint: bool) -> Array:
        x = self._checked(x, adjoint)
        ndim, lines = len(self.in_shape), len(self._pointers) - 1
        out = vectors.allocate(self._sides(adjoint)[1] + x.shape[ndim:], x.dtype)
        source, target, inner = as_reals(x.ravel(), out.ravel(), self.shape[adjoint])
        layout = self._pointers, self._members, self.in_shape[-1], self._block[-1], inner
        parallel(kernel, lines, inner * self.shape[1] // lines, *layout, source, target)
        return out

    def forward(self, x: Array) -> Array:
        return self._run(kernels.average, x, False)

    def adjoint(self, y: Array) -> Array:
        return self._run(kernels.spread, y, True)


class Sum(Operator, native=True):
    """The sum over some axes, all by default, as `numpy.sum` gives it.

    Examples
    --------
    >>> Sum((2, 3), axes=1) @ [[1, 2, 3], [4, 5, 6]]
    array([ 6., 15.])
    """

    def __init__(self, shape: ShapeLike, axes: AxesLike = None) -> None:
        shape = as_grid(shape)
        self._axes = as_axes(axes, len(shape))
        super().__init__(shape, [n for axis, n in enumerate(shape) if axis not in self._axes])
        self._kept = tuple(1 if axis in self._axes else n for axis, n in enumerate(shape))

    def forward(self, x: Array) -> Array:
        return np.asarray(np.add.reduce(x, self._axes), order="C")

    def adjoint(self, y: Array) -> Array:
        columns = y.shape[len(self.out_shape) :]
        return arranged(y.reshape(self._kept + columns), self.in_shape + columns)


class CumulativeSum(Operator, native=True):
    """The running sum along one axis, as `numpy.cumsum` gives it.

    Examples
    --------
    >>> CumulativeSum(3) @ [1, 2, 3]
    array([1., 3., 6.])
    """

    _injective = True

    def __init__(self, shape: ShapeLike, axis: int = -1) -> None:
        shape = as_grid(shape)
        super().__init__(shape, shape)
        self._axis = np.lib.array_utils.normalize_axis_index(axis, len(shape), "axis")

    def _run(self, x: Array, backwards: bool) -> Array:
        x = self._checked(x, backwards)
        out, size = vectors.allocate(x.shape, x.dtype), self.in_shape[self._axis]
        lines = math.prod(self.in_shape[: self._axis])
        source, target, inner = as_reals(x.ravel(), out.ravel(), lines * size)
        parallel(kernels.accumulate, lines, size * inner, source, size, inner, backwards, target)
        return out

    def forward(self, x: Array) -> Array:
        return self._run(x, False)

    def adjoint(self, y: Array) -> Array:
        return self._run(y, True)
