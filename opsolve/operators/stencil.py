"""Operators given as stencil data."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from opsolve.core.checks import Shape
from opsolve.core.filling import Filling, as_reals
from opsolve.core.taps import Taps
from opsolve.kernels import stencil as kernels
from opsolve.kernels.jit import Array
from opsolve.kernels.threads import parallel


class _Plan:
    """Taps in the form that the kernel reads."""

    def __init__(self, taps: Taps) -> None:
        edges, offsets, table = taps.tabulate()
        strides = np.cumprod((1, *taps.in_shape[:0:-1]))[::-1]
        # Trailing axes that the stencil ignores, such as colours, join the last one that it uses.
        ndim = len(edges)
        while ndim > 1 and len(edges[ndim - 1]) == 2 and not offsets[:, ndim - 1].any():
            if taps.in_shape[ndim - 1] != taps.out_shape[ndim - 1]:
                break
            ndim -= 1
        inner = int(strides[ndim - 1])
        self.edges, self.width = edges[ndim - 1], taps.out_shape[ndim - 1]
        source = box = np.zeros((), np.int64)
        for axis in range(ndim - 1):
            widths = np.diff(edges[axis])
            source = source[..., None] + np.arange(widths.sum()) * (strides[axis] // inner)
            box = box[..., None] * widths.size + np.repeat(np.arange(widths.size), widths)
        self.rows = np.stack([source.ravel(), box.ravel() * (self.edges.size - 1)], axis=1)
        table = table.reshape(len(offsets), math.prod(table.shape[1:])).T
        boxes, used = np.nonzero(table)
        self.pointers = np.searchsorted(boxes, np.arange(len(table) + 1))
        self.offsets = (offsets @ strides // inner)[used]
        weights = table[boxes, used]
        self.real = weights.real.copy()
        self.imag = weights.imag.copy() if weights.dtype.kind == "c" else None
        self.cost = 1 + int(np.diff(self.pointers).max()) // 4

    def run(self, weights: Array, x: Array, out: Array, factor: float, add: bool) -> None:
        """Apply the taps with these real weights to a 1-D array."""
        x, out, inner = as_reals(x, out, len(self.rows) * self.width)
        length = self.width * inner
        parallel(
            kernels.correlate,
            len(self.rows) * -(-length // kernels.PIECE),
            min(length, kernels.PIECE) * self.cost,
            *(x, self.rows, self.edges, self.pointers, self.offsets),
            *(weights, inner, factor, add, out),
        )


class TapOperator(Filling):
    """An operator whose action, adjoint and structure all come from its `Taps`."""

    def __init__(
        self, taps: Taps, in_shape: Shape, out_shape: Shape, dtype: DTypeLike | None = None
    ) -> None:
        super().__init__(in_shape, out_shape, dtype)
        self._data = taps

    @cached_property
    def _forward_plan(self) -> _Plan:
        return _Plan(self._data)

    @cached_property
    def _adjoint_plan(self) -> _Plan:
        return _Plan(self._data.adjoint())

    def _fill(self, x: Array, out: Array, adjoint: bool, factor: float, add: bool) -> None:
        plan = self._adjoint_plan if adjoint else self._forward_plan
        plan.run(plan.real, x, out, factor, add)
        if plan.imag is not None:
            plan.run(plan.imag, 1j * x, out, factor, True)

    def _taps(self) -> Taps | None:
        return self._data

    def _column_squares(self, row_weights: Array | None = None) -> Array | None:
        plan, out = self._adjoint_plan, np.empty(self.in_shape)
        weights = np.ones(self.out_shape) if row_weights is None else row_weights.astype(float)
        squares = plan.real**2 + (0 if plan.imag is None else plan.imag**2)
        plan.run(squares, weights.ravel(), out.ravel(), 1.0, False)
        return out
