"""Operators given as stencil data."""

import math
from functools import cached_property, reduce

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from opsolve.core import vectors
from opsolve.core.checks import Shape, ShapeLike, as_choice, as_finite, as_grid
from opsolve.core.operator import Operator
from opsolve.core.taps import Taps
from opsolve.kernels import stencil as kernels
from opsolve.kernels.jit import Array, flat
from opsolve.kernels.threads import parallel

BOUNDARIES = ("reflect", "mirror", "nearest", "wrap", "constant")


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
        self.inner = int(strides[ndim - 1])
        self.edges = edges[ndim - 1]
        source = box = np.zeros((), np.int64)
        for axis in range(ndim - 1):
            widths = np.diff(edges[axis])
            source = source[..., None] + np.arange(widths.sum()) * (strides[axis] // self.inner)
            box = box[..., None] * widths.size + np.repeat(np.arange(widths.size), widths)
        self.rows = np.stack([source.ravel(), box.ravel() * (self.edges.size - 1)], axis=1)
        table = table.reshape(len(offsets), math.prod(table.shape[1:])).T
        boxes, used = np.nonzero(table)
        self.pointers = np.searchsorted(boxes, np.arange(len(table) + 1))
        self.offsets = (offsets @ strides // self.inner)[used]
        self.weights = table[boxes, used]
        self.taps = int(np.diff(self.pointers).max())

    def __call__(self, x: Array, out: Array, columns: int) -> Array:
        self._run(self.weights.real, x, out, columns)
        if self.weights.dtype.kind == "c":
            out += 1j * self._run(self.weights.imag, x, np.empty_like(out), columns)
        return out

    def _run(self, weights: Array, x: Array, out: Array, columns: int) -> Array:
        source, inner = flat(vectors.reals(x)), self.inner * columns * (1 + (x.dtype.kind == "c"))
        width = int(self.edges[-1]) * inner
        parallel(
            kernels.correlate,
            len(self.rows) * -(-width // kernels.PIECE),
            min(width, kernels.PIECE) * (1 + self.taps // 4),
            *(source, self.rows, self.edges, self.pointers, self.offsets),
            *(weights.astype(source.dtype), inner, vectors.reals(out)),
        )
        return out


class TapOperator(Operator, native=True):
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

    def forward(self, x: Array) -> Array:
        columns = x.shape[len(self.in_shape) :]
        out = vectors.allocate(self.out_shape + columns, x.dtype)
        return self._forward_plan(x, out, math.prod(columns))

    def adjoint(self, y: Array) -> Array:
        columns = y.shape[len(self.out_shape) :]
        out = vectors.allocate(self.in_shape + columns, y.dtype)
        return self._adjoint_plan(y, out, math.prod(columns))

    def _taps(self) -> Taps | None:
        return self._data


def correlation(shape: Shape, kernel: Array, origin: Shape, boundary: str) -> Taps:
    """The taps of y[i] = sum_k kernel[k] x[i + k - origin]."""
    places = np.argwhere(kernel)
    if boundary == "valid":
        out_shape = tuple(n - k + 1 for n, k in zip(shape, kernel.shape, strict=True))
        low = np.zeros_like(places)
        return Taps(shape, out_shape, places, low, low + out_shape, kernel[kernel != 0])
    shifts = [
        [Taps.along(size, k - centre, boundary) for k in range(length)]
        for size, length, centre in zip(shape, kernel.shape, origin, strict=True)
    ]
    terms = [
        reduce(Taps.kron, (shifts[axis][k] for axis, k in enumerate(place))).scaled(
            kernel[tuple(place)]
        )
        for place in places
    ]
    return Taps.sum(terms or [Taps.identity(shape).scaled(0)])


class Stencil(TapOperator):
    """Correlate a grid with a kernel, as `scipy.ndimage.correlate` does.

    Parameters
    ----------
    shape
        The grid's shape.
    kernel
        An array with as many axes as the grid. A complex one is conjugated, as in SciPy.
    boundary
        SciPy's mode ("reflect", "mirror", "nearest", "wrap" or "constant", with zeros outside),
        or "valid" for only the outputs whose stencil fits inside the grid.

    Examples
    --------
    >>> Stencil(4, [1, -2, 1], boundary="valid") @ [0, 1, 4, 9]
    array([2., 2.])
    """

    def __init__(self, shape: ShapeLike, kernel: ArrayLike, boundary: str = "reflect") -> None:
        shape, values = as_grid(shape), as_finite(kernel, "kernel")
        as_choice(boundary, "boundary", (*BOUNDARIES, "valid"))
        if values.ndim != len(shape) or values.size == 0:
            raise ValueError(f"kernel has shape {values.shape}, but needs the axes of {shape}")
        if boundary == "valid" and any(np.greater(values.shape, shape)):
            raise ValueError(f"kernel of shape {values.shape} does not fit inside {shape}")
        origin = tuple(length // 2 for length in values.shape)
        taps = correlation(
            shape, values.conj().astype(np.result_type(values, float)), origin, boundary
        )
        super().__init__(taps, shape, taps.out_shape, values.dtype)
