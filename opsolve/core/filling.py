"""Operators that write straight into their caller's array."""

import numpy as np
from numpy.typing import DTypeLike

from opsolve.core import vectors
from opsolve.core.operator import Operator
from opsolve.core.taps import Taps
from opsolve.kernels.jit import Array
from opsolve.kernels.threads import parallel

_FEW = 1 << 16


class Filling(Operator, native=True):
    """An operator defined by `_fill`, so that scaling, sums and stacks cost no further pass."""

    def _fill(self, x: Array, out: Array, adjoint: bool, factor: float, add: bool) -> None:
        """Do what `Operator._into` describes, on 1-D arrays; out is not empty."""
        raise NotImplementedError

    def _into(self, x: Array, out: Array, adjoint: bool, factor: float, add: bool) -> None:
        if out.size:
            self._fill(x.ravel(), out.ravel(), adjoint, factor, add)

    def _apply_flat(self, v: Array, adjoint: bool = False) -> Array:
        rows = self.shape[adjoint]
        if v.ndim > 1 or not rows or self.dtype.kind == "c":
            return super()._apply_flat(v, adjoint)
        out = vectors.allocate(rows, v.dtype)
        self._fill(v.ravel(), out, adjoint, 1.0, False)
        return out

    def forward(self, x: Array) -> Array:
        x = self._checked(x, False)  # Users call these too, and kernels check no bounds.
        out = vectors.allocate(self.out_shape + x.shape[len(self.in_shape) :], x.dtype)
        Filling._into(self, x, out, False, 1.0, False)
        return out

    def adjoint(self, y: Array) -> Array:
        y = self._checked(y, True)
        out = vectors.allocate(self.in_shape + y.shape[len(self.out_shape) :], y.dtype)
        Filling._into(self, y, out, True, 1.0, False)
        return out


class Routed(Filling):
    """An operator that goes by its own name, and leaves the work to built-in ones."""

    def __init__(self, route: Operator, dtype: DTypeLike | None = None) -> None:
        super().__init__(route.in_shape, route.out_shape, dtype)
        self._route = route

    def _fill(self, x: Array, out: Array, adjoint: bool, factor: float, add: bool) -> None:
        self._route._into(x, out, adjoint, factor, add)

    def _taps(self) -> Taps | None:
        return self._route._taps()

    def _column_squares(self, row_weights: Array | None = None) -> Array | None:
        return self._route._column_squares(row_weights)


def as_reals(x: Array, out: Array, entries: int) -> tuple[Array, Array, int]:
    """Real views of two 1-D arrays, and how many numbers each of out's `entries` holds."""
    if x.dtype.kind == "c":
        x, out = x.view(x.real.dtype), out.view(x.real.dtype)
    return x, out, out.size // entries


def arranged(view: Array, shape: tuple[int, ...]) -> Array:
    """A new contiguous array of that shape from a strided view, which may broadcast to it."""
    if view.nbytes < _FEW and view.shape == shape:
        return view.copy()
    out = vectors.allocate(shape, view.dtype)
    # Repeats of one long run are as quick as memory allows, and threads only slow them.
    if out.size < _FEW or (len(view) == 1 and view.shape[1:] == shape[1:] and view.size > 64):
        out[...] = view
    else:
        copy = _copy_colours if len(shape) > 2 and shape[-1] <= 4 else vectors.copy_rows
        parallel(copy, len(out), 2 * out[0].size, np.broadcast_to(view, shape), out)
    return out


def _copy_colours(start: int, stop: int, x: Array, out: Array) -> None:
    """One colour at a time, on rows that stay in cache: NumPy is slow on a short last axis."""
    step = 1 + _FEW // out[0].size
    for first in range(start, stop, step):
        rows = slice(first, min(first + step, stop))
        for colour in range(out.shape[-1]):
            out[rows, ..., colour] = x[rows, ..., colour]
