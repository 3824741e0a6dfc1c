"""Operators that treat each entry on its own."""

import numpy as np
from numpy.typing import ArrayLike

from opsolve.core import vectors
from opsolve.core.checks import ShapeLike, as_finite, as_mask, as_shape, broadcast, frozen
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array


def per_column(weights: Array, x: Array) -> Array:
    """Let an array of x's own shape broadcast over x's trailing axis of columns, if any."""
    return weights[..., None] if x.ndim > weights.ndim else weights


class Diagonal(Operator, native=True):
    """Multiply each entry by its weight.

    Parameters
    ----------
    weights
        Finite numbers, real or complex.
    shape
        A shape to broadcast the weights to, such as `G.out_shape` for per-pixel weights.

    Examples
    --------
    >>> Diagonal([1, 2]) @ [3, 3]
    array([3., 6.])
    """

    _picks_entries = True

    def __init__(self, weights: ArrayLike, shape: ShapeLike | None = None) -> None:
        values = frozen(as_finite(weights, "weights"))
        shape = values.shape if shape is None else as_shape(shape)
        broadcast(values, shape, "weights")
        super().__init__(shape, shape, values.dtype)
        self._weights = values.reshape((1,) * (len(shape) - values.ndim) + values.shape)
        self._injective = bool(values.all())

    def forward(self, x: Array) -> Array:
        return np.multiply(x, per_column(self._weights, x), out=vectors.allocate(x.shape, x.dtype))

    def adjoint(self, y: Array) -> Array:
        weights = self._weights.conj() if self.dtype.kind == "c" else self._weights
        return np.multiply(y, per_column(weights, y), out=vectors.allocate(y.shape, y.dtype))

    @property
    def H(self) -> Operator:
        return super().H if self.dtype.kind == "c" else self


class Mask(Operator, native=True):
    """Keep the entries where `known` is true, and set the others to zero.

    Examples
    --------
    >>> Mask([True, False]) @ [5, np.nan]
    array([5., 0.])
    """

    _picks_entries = True

    def __init__(self, known: ArrayLike) -> None:
        self._mask = np.asarray(as_mask(known, "known", "where a value is known"))
        super().__init__(self._mask.shape, self._mask.shape)

    def forward(self, x: Array) -> Array:
        return np.where(per_column(self._mask, x), x, 0)

    adjoint = forward

    def _known(self) -> Array | None:
        return self._mask

    @property
    def H(self) -> Operator:
        return self
