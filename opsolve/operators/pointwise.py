"""Operators that treat each entry on its own."""

import math

import numpy as np
from numpy.typing import ArrayLike

from opsolve.core.checks import ShapeLike, as_finite, as_mask, as_shape, broadcast, frozen
from opsolve.core.filling import Filling, as_reals
from opsolve.core.operator import Operator
from opsolve.kernels import entries as kernels
from opsolve.kernels.jit import Array, flat
from opsolve.kernels.threads import parallel

_SHORT = 512
_FEW = 8192  # Up to this many entries, calls cost more than arithmetic.


def per_column(weights: Array, x: Array) -> Array:
    """Let an array of x's own shape broadcast over x's trailing axis of columns, if any."""
    return weights[..., None] if x.ndim > weights.ndim else weights


class Pointwise(Filling):
    """Cuts x into `_runs` equal runs, and multiplies them by weights that repeat in a `_cycle`."""

    _picks_entries = True
    _cycle: Array
    _runs: int
    _repeated: dict[int, Array]

    def _fill(self, x: Array, out: Array, adjoint: bool, factor: float, add: bool) -> None:
        weights, runs, kind = self._cycle, self._runs, self._cycle.dtype.kind
        if kind == "c":
            weights, inner = flat(weights.conj()) if adjoint else weights, x.size // runs
        else:
            x, out, inner = as_reals(x, out, runs)
        if kind == "b" and 1 < inner <= 4:  # A byte for each colour lets the loop vectorise.
            if inner not in self._repeated:
                self._repeated[inner] = flat(weights.repeat(inner))
            weights, runs, inner = self._repeated[inner], x.size, 1
        parallel(kernels.weigh, runs, inner, x, weights, inner, kind == "b", factor, add, out)

    def _apply_flat(self, v: Array, adjoint: bool = False) -> Array:
        weights = self._cycle
        if v.shape != weights.shape or v.size > _FEW or not v.dtype.kind == self.dtype.kind == "f":
            return super()._apply_flat(v, adjoint)
        out = np.empty(v.size, v.dtype)
        kernels.weigh_each(v, weights, out)
        return out

    @property
    def H(self) -> Operator:
        return super().H if self.dtype.kind == "c" else self


class Diagonal(Pointwise):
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

    def __init__(self, weights: ArrayLike, shape: ShapeLike | None = None) -> None:
        values = frozen(as_finite(weights, "weights"))
        shape = values.shape if shape is None else as_shape(shape)
        if shape != values.shape:
            broadcast(values, shape, "weights")
        super().__init__(shape, shape, values.dtype)
        self._weights = values.reshape((1,) * (len(shape) - values.ndim) + values.shape)
        self._injective = self._native and bool(values.all())
        # The kernel repeats the weights over leading and trailing axes, but not over inner ones.
        varying = [axis for axis, size in enumerate(self._weights.shape) if size != 1] or [-1]
        first, last = max(varying[0], 0), varying[-1] + 1
        cycle = (1,) * first + shape[first:last] + (1,) * (len(shape) - last)
        self._runs = math.prod(shape[:last])
        whole = cycle == self._weights.shape
        self._cycle = flat(self._weights if whole else np.broadcast_to(self._weights, cycle))
        if 0 < self._cycle.size < min(self._runs, _SHORT):  # Colours, say: too few to vectorise.
            self._cycle = flat(np.tile(self._cycle, _SHORT // self._cycle.size + 1))


class Mask(Pointwise):
    """Keep the entries where `known` is true, and set the others to zero.

    Examples
    --------
    >>> Mask([True, False]) @ [5, np.nan]
    array([5., 0.])
    """

    def __init__(self, known: ArrayLike) -> None:
        self._mask = np.asarray(as_mask(known, "known", "where a value is known"))
        super().__init__(self._mask.shape, self._mask.shape)
        self._cycle, self._runs, self._repeated = self._mask.ravel(), self.shape[0], {}

    def _known(self) -> Array | None:
        return self._mask
