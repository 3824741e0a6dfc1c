"""Operators that read a grid at chosen places."""

import math

import numpy as np
from numpy.typing import ArrayLike

from opsolve.core import vectors
from opsolve.core.checks import Shape, ShapeLike, as_mask, as_numbers, as_shape
from opsolve.core.operator import Operator
from opsolve.kernels import vectors as kernels
from opsolve.kernels.jit import Array, flat
from opsolve.kernels.threads import parallel


class Sample(Operator, native=True):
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

    def _known(self) -> Array | None:
        return self._mask

    def _spread(self, width: int) -> Array:
        """The indices into an array with `width` numbers a grid point."""
        return (
            self._indices
            if width == 1
            else (self._indices[:, None] * width + np.arange(width)).ravel()
        )

    def forward(self, x: Array) -> Array:
        columns = x.shape[len(self.in_shape) :]
        y, indices = (
            vectors.allocate(self.out_shape + columns, x.dtype),
            self._spread(math.prod(columns)),
        )
        parallel(kernels.gather, indices.size, 2, flat(x), indices, y.reshape(-1))
        return y

    def adjoint(self, y: Array) -> Array:
        x, indices = (
            vectors.zeros(self.in_shape + y.shape[1:], y.dtype),
            self._spread(math.prod(y.shape[1:])),
        )
        cost = 0 if self._mask is None else 2  # Repeated indices must stay on one thread.
        parallel(kernels.scatter, indices.size, cost, flat(y), indices, x.reshape(-1))
        return x
