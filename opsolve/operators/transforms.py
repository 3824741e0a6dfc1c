"""Orthonormal transforms, on SciPy and PyWavelets."""

from itertools import product
from typing import Any

import numpy as np

from opsolve.core import vectors
from opsolve.core.checks import AxesLike, ShapeLike, as_axes, as_count, as_grid
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.kernels.threads import get_threads


def workers(x: Array) -> int:
    """How many threads a transform of x is worth."""
    return get_threads() if x.size >= 1 << 15 else 1


class _Fourier(Operator, native=True):
    """A unitary pair of functions from `scipy.fft`."""

    _injective = True
    _names: tuple[str, str]

    def __init__(self, shape: ShapeLike, axes: AxesLike, dtype: Any, **options: Any) -> None:
        shape = as_grid(shape)
        super().__init__(shape, shape, dtype)
        self._options = {"axes": as_axes(axes, len(shape)), "norm": "ortho", **options}

    def _run(self, name: str, x: Array) -> Array:
        import scipy.fft

        options = self._options
        if len(options["axes"]) == x.ndim:  # SciPy is slow to check a list of axes.
            options = {**options, "axes": None}
        return np.ascontiguousarray(getattr(scipy.fft, name)(x, workers=workers(x), **options))

    def forward(self, x: Array) -> Array:
        return self._run(self._names[0], x)

    def adjoint(self, y: Array) -> Array:
        return self._run(self._names[1], y)


class DCT(_Fourier):
    """The orthonormal discrete cosine transform along some axes, all by default.

    `type` is 1, 2, 3 or 4, as in `scipy.fft.dct`. The adjoint is the inverse.

    Examples
    --------
    >>> DCT(4) @ [1, 1, 1, 1]
    array([2., 0., 0., 0.])
    """

    _names = ("dctn", "idctn")

    def __init__(self, shape: ShapeLike, axes: AxesLike = None, type: int = 2) -> None:
        if type not in (1, 2, 3, 4):
            raise ValueError(f"type must be 1, 2, 3 or 4, got {type!r}")
        super().__init__(shape, axes, None, type=int(type))
        if type == 1 and any(self.in_shape[axis] < 2 for axis in self._options["axes"]):
            raise ValueError(f"type 1 needs two entries along each of axes, got {self.in_shape}")


class FFT(_Fourier):
    """The unitary discrete Fourier transform along some axes, all by default.

    Frequencies are in the order of `numpy.fft.fftfreq`. The adjoint is the inverse.

    Examples
    --------
    >>> (FFT(4) @ [1, 1, 1, 1]).real
    array([2., 0., 0., 0.])
    """

    _names = ("fftn", "ifftn")

    def __init__(self, shape: ShapeLike, axes: AxesLike = None) -> None:
        super().__init__(shape, axes, complex)


class Wavelet(Operator, native=True):
    """An orthogonal wavelet transform, periodic at the borders, with coefficients in one array.

    The coarsest ones come first along each axis. Each of `axes` is first extended with zeros to a
    multiple of `2 ** level`, so the output can be larger than the input; `W.H @ W` is the identity.

    Parameters
    ----------
    shape
        The grid's shape.
    wavelet
        The name of an orthogonal wavelet in PyWavelets, such as "haar", "db4" or "sym8".
    level
        How many times to halve. By default up to 4, as far as the shortest axis allows.
    axes
        The axes to transform along; all by default.

    Examples
    --------
    >>> (Wavelet(4, "haar", level=2) @ [1, 1, 3, 3]).round(12)
    array([ 4., -2.,  0.,  0.])
    """

    _injective = True

    def __init__(
        self,
        shape: ShapeLike,
        wavelet: str = "db4",
        level: int | None = None,
        axes: AxesLike = None,
    ) -> None:
        import pywt

        shape = as_grid(shape)
        # The discrete Meyer filter is only an approximation, and far from orthogonal.
        if wavelet == "dmey" or not (
            wavelet in pywt.wavelist(kind="discrete") and pywt.Wavelet(wavelet).orthogonal
        ):
            raise ValueError(f"wavelet must name a haar, db, sym or coif wavelet, got {wavelet!r}")
        self._wavelet, self._axes = wavelet, as_axes(axes, len(shape))
        sizes = [shape[axis] for axis in self._axes]
        if level is None:
            level = min(max(pywt.dwt_max_level(min(sizes), wavelet), 1), 4)
        self._level = as_count(level, "level", least=1)
        if self._level > (most := max(sizes).bit_length()):
            raise ValueError(f"level must be at most {most} for {shape}, got {level}")
        step = 2**self._level
        super().__init__(shape, [n + -n % step * (a in self._axes) for a, n in enumerate(shape)])

    def _band(self, level: int, key: str) -> tuple[slice, ...]:
        """Where the coefficients lie that are "a"pproximations or "d"etails along each axis."""
        index = [slice(None)] * len(self.in_shape)
        for axis, letter in zip(self._axes, key, strict=True):
            size = self.out_shape[axis] >> level
            index[axis] = slice(0, size) if letter == "a" else slice(size, 2 * size)
        return tuple(index)

    def forward(self, x: Array) -> Array:
        import pywt

        shape = self.out_shape + x.shape[len(self.in_shape) :]
        if shape != x.shape:
            x = np.pad(x, [(0, wide - size) for wide, size in zip(shape, x.shape, strict=True)])
        out, coarse = vectors.allocate(shape, x.dtype), "a" * len(self._axes)
        for level in range(1, self._level + 1):
            bands = pywt.dwtn(x, self._wavelet, "periodization", self._axes)
            x = bands.pop(coarse)
            for key, band in bands.items():
                out[self._band(level, key)] = band
        out[self._band(self._level, coarse)] = x
        return out

    def adjoint(self, y: Array) -> Array:
        import pywt

        coarse, *details = map("".join, product("ad", repeat=len(self._axes)))
        x = y[self._band(self._level, coarse)]
        for level in range(self._level, 0, -1):
            bands = {coarse: x} | {key: y[self._band(level, key)] for key in details}
            x = pywt.idwtn(bands, self._wavelet, "periodization", self._axes)
        return np.ascontiguousarray(x[tuple(map(slice, self.in_shape))])
