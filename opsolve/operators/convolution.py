"""Correlation and convolution with a kernel, by stencil or by FFT."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from opsolve.core.checks import Shape, ShapeLike, as_choice, as_finite, as_grid
from opsolve.core.filling import Routed
from opsolve.core.operator import Operator
from opsolve.core.taps import BOUNDARIES, Taps, shift_boxes
from opsolve.kernels.jit import Array
from opsolve.operators.arranging import Reindexed, extended
from opsolve.operators.pointwise import per_column
from opsolve.operators.stencil import TapOperator
from opsolve.operators.transforms import workers

# Measured: the FFT is faster past about 17 x 17 taps, or on a small grid 10 x 10.
_MOST_TAPS, _MOST_TAPS_IF_SMALL, _SMALL_GRID = 300, 100, 1 << 15
_MOST_BORDER_BOXES = 1000  # A wide kernel cuts the border into many boxes, each with its own taps.


def correlation(shape: Shape, kernel: Array, origin: Shape, boundary: str) -> Taps:
    """The taps of y[i] = sum_k kernel[k] x[i + k - origin]."""
    places, weights = np.argwhere(kernel), kernel[kernel != 0]
    if boundary == "valid":
        out_shape = tuple(n - k + 1 for n, k in zip(shape, kernel.shape, strict=True))
        low = np.zeros_like(places)
        return Taps(shape, out_shape, places, low, low + out_shape, weights)
    # Along each axis in turn, every tap splits into one for the interior and some for the border.
    owners, table = np.arange(len(places)), np.zeros((len(places), 3, 0), np.int64)
    for axis, size in enumerate(shape):
        offsets = places[owners, axis] - origin[axis]
        distinct = sorted(set(offsets.tolist()))
        boxes = [(o, *box) for o in distinct for box in shift_boxes(size, o, boundary)]
        listed = np.array(boxes, np.int64).reshape(-1, 4)
        i, j = np.nonzero(offsets[:, None] == listed[:, 0])
        owners, table = owners[i], np.concatenate([table[i], listed[j, 1:, None]], axis=2)
    return Taps(shape, shape, table[:, 0], table[:, 1], table[:, 2], weights[owners])


class _Spectral(Operator, native=True):
    """`correlation` by FFT: extend the grid by the boundary rule, multiply spectra, crop."""

    def __init__(self, shape: Shape, kernel: Array, origin: Shape, boundary: str) -> None:
        from scipy.fft import next_fast_len

        sources, kept = [], []
        for size, length, centre in zip(shape, kernel.shape, origin, strict=True):
            source = np.arange(size)
            if boundary != "valid":
                source = extended(size, centre, length - 1 - centre, boundary)
            kept.append(np.arange(len(source) - length + 1))
            if boundary == "wrap" and length <= size == next_fast_len(size, real=True):
                source = source[:size]  # The FFT wraps round by itself.
            spare = next_fast_len(len(source), real=True) - len(source) if length > 1 else 0
            sources.append(np.append(source, np.full(spare, -1)))
        self._pad = Reindexed(shape, sources)
        self._crop = Reindexed(self._pad.out_shape, kept)
        super().__init__(shape, self._crop.out_shape)
        self._kernel = kernel
        self._axes = [axis for axis, length in enumerate(kernel.shape) if length > 1] or [0]
        self._sizes = [self._pad.out_shape[axis] for axis in self._axes]

    @cached_property
    def _spectra(self) -> tuple[Array, Array]:
        """The factors for the forward and for the adjoint."""
        import scipy.fft

        transform = scipy.fft.fftn if self._kernel.dtype.kind == "c" else scipy.fft.rfftn
        spectrum = transform(self._kernel.conj(), self._sizes, self._axes)
        return spectrum.conj(), spectrum

    def _filter(self, x: Array, factors: Array) -> Array:
        """Filter an array of our own, which may be overwritten."""
        import scipy.fft

        pair = scipy.fft.fftn, scipy.fft.ifftn
        if self._kernel.dtype.kind != "c":
            pair = scipy.fft.rfftn, scipy.fft.irfftn
            if x.dtype.kind == "c":  # The two parts pass as columns.
                parts = x.reshape(*self._pad.out_shape, -1).view(x.real.dtype)
                return self._filter(parts, factors).view(x.dtype).reshape(x.shape)
        options = {"axes": self._axes, "overwrite_x": True, "workers": workers(x)}
        spectrum = pair[0](x, **options)
        spectrum *= per_column(factors, spectrum)
        return np.ascontiguousarray(pair[1](spectrum, self._sizes, **options))

    def forward(self, x: Array) -> Array:
        return self._crop.forward(self._filter(self._pad.forward(x), self._spectra[0]))

    def adjoint(self, y: Array) -> Array:
        return self._pad.adjoint(self._filter(self._crop.adjoint(y), self._spectra[1]))


class _Filter(Routed):
    """What `Stencil` and `Convolve` share: the checks, and the choice of route."""

    _convolves: bool

    def __init__(
        self, shape: ShapeLike, kernel: ArrayLike, boundary: str = "reflect", method: str = "auto"
    ) -> None:
        shape, values = as_grid(shape), as_finite(kernel, "kernel")
        as_choice(boundary, "boundary", (*BOUNDARIES, "valid"))
        as_choice(method, "method", ("auto", "stencil", "fft"))
        if values.ndim != len(shape) or values.size == 0:
            raise ValueError(f"kernel has shape {values.shape}, but needs the axes of {shape}")
        if boundary == "valid" and any(np.greater(values.shape, shape)):
            raise ValueError(f"kernel of shape {values.shape} does not fit inside {shape}")
        weights = np.flip(values) if self._convolves else values.conj()
        weights = weights.astype(np.result_type(values, float))
        origin = tuple((length - self._convolves) // 2 for length in values.shape)
        narrow = math.prod(map(min, shape, values.shape)) <= _MOST_BORDER_BOXES
        if method == "auto":
            most = _MOST_TAPS if math.prod(shape) > _SMALL_GRID else _MOST_TAPS_IF_SMALL
            method = "stencil" if narrow and np.count_nonzero(values) <= most else "fft"
        if method == "stencil" and not narrow:
            raise ValueError(
                f'method="stencil" takes a kernel of up to {_MOST_BORDER_BOXES} entries, '
                f'got {values.size}; use "fft"'
            )
        if method == "fft":
            super().__init__(_Spectral(shape, weights, origin, boundary), values.dtype)
        else:
            taps = correlation(shape, weights, origin, boundary)
            super().__init__(TapOperator(taps, shape, taps.out_shape), values.dtype)


class Stencil(_Filter):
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
    method
        "stencil", "fft", or "auto" for whichever suits the kernel's size. They agree to rounding.

    Examples
    --------
    >>> Stencil(4, [1, -2, 1], boundary="valid") @ [0, 1, 4, 9]
    array([2., 2.])
    """

    _convolves = False


class Convolve(_Filter):
    """Convolve a grid with a kernel, as `scipy.ndimage.convolve` does. Options are `Stencil`'s.

    Examples
    --------
    >>> Convolve(5, [1, 2, 3]) @ [0, 0, 1, 0, 0]
    array([0., 1., 2., 3., 0.])
    """

    _convolves = True
