"""The DCT or FFT as a post-conditioner, for operators that act alike everywhere on a grid."""

from functools import reduce
from itertools import takewhile
from operator import matmul
from typing import Any

import numpy as np
import scipy  # Its submodules load when first used.
from numpy.typing import ArrayLike

from opsolve.core import algebra, vectors
from opsolve.core.checks import as_choice
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.kernels.threads import get_threads
from opsolve.operators.pointwise import per_column
from opsolve.preconditioners.terms import as_terms

_LOST = 1e-14  # Below this share of the largest, an eigenvalue is rounding error.


class Spectral(Operator, native=True):
    """The post-conditioner that evens out a problem's frequencies, for smoothing and blur.

    It reads the spectrum from the response to one impulse at the grid's centre. That is exact
    for symmetric kernels with reflecting borders (by the DCT) and for any kernels with periodic
    ones (by the FFT). Weights, and last factors of A that pick entries, count as their average.

    Parameters
    ----------
    A, regularizer, lam, weights
        As in `solve`.
    transform
        "dct", "fft", or "auto" for the one that fits better.

    Attributes
    ----------
    transform
        The one in use.
    mismatch
        How far the conditioned problem is from the identity on a random vector; 0 is exact.
    spread
        The ratio of the largest eigenvalue to the least.

    Examples
    --------
    >>> import opsolve as ops
    >>> S = Spectral(ops.Identity((32, 32)), ops.Laplacian((32, 32)), lam=100)
    >>> S.transform, S.mismatch < 1e-9
    ('dct', True)
    """

    spread: float
    _gain: Array

    def __init__(
        self,
        A: Any,
        regularizer: Any = None,
        lam: float | None = None,
        weights: ArrayLike | None = None,
        transform: str = "auto",
    ) -> None:
        as_choice(transform, "transform", ["auto", "dct", "fft"])
        terms = as_terms(A, regularizer, lam, weights)
        shape = terms[0].in_shape
        if not shape or 0 in shape:
            raise ValueError(f"A must act on a grid, but takes shape {shape}")
        response = np.asarray(sum(map(impulse_response, terms)))
        super().__init__(shape, shape, complex if response.dtype.kind == "c" else None)
        probe, tried = np.random.default_rng(0).uniform(-1, 1, shape), []
        for name in ("dct", "fft") if transform == "auto" else (transform,):
            self._adopt(name, response)
            x = self._apply(probe)
            normal = sum(t._apply(t._apply(x), adjoint=True) for t in terms)
            change = self._apply(np.asarray(normal), adjoint=True) - probe
            mismatch = vectors.norm(change.ravel()) / vectors.norm(probe.ravel())
            tried.append((mismatch, name, self.spread, self._gain))
            if mismatch < 1e-3:
                break
        self.mismatch, self.transform, self.spread, self._gain = min(tried)

    def _adopt(self, transform: str, response: Array) -> None:
        values = np.abs(_cosines(response) if transform == "dct" else _waves(response))
        high = values.max() or 1.0
        # Frequencies that the problem does not see are not amplified.
        values = np.where(values > _LOST * high, values, high)
        self.transform, self.spread = transform, float(high / values.min())
        self._gain = values**-0.5

    def forward(self, x: Array) -> Array:
        return self.transformed(self._weighted(x), inverse=True)

    def adjoint(self, y: Array) -> Array:
        return self._weighted(self.transformed(y, inverse=False))

    def _weighted(self, x: Array) -> Array:
        return np.multiply(x, per_column(self._gain, x), out=vectors.allocate(x.shape, x.dtype))

    def transformed(self, x: Array, inverse: bool) -> Array:
        """The coefficients of x in the transform's modes, or with `inverse` the way back."""
        options = {"axes": range(len(self.in_shape)), "norm": "ortho", "workers": get_threads()}
        if self.transform == "dct":
            return (scipy.fft.idctn if inverse else scipy.fft.dctn)(x, **options)
        if self.dtype.kind == "c":
            return (scipy.fft.ifftn if inverse else scipy.fft.fftn)(x, **options)
        if x.dtype.kind == "c":
            return self.transformed(x.real, inverse) + 1j * self.transformed(x.imag, inverse)
        waves = scipy.fft.fftn(x, **options)
        return waves.real - waves.imag  # Hartley's transform: real, and its own inverse.


def unweighted(term: Operator) -> tuple[Operator, list[Operator]]:
    """What acts first in a term, and the factors after it that only pick or weigh its entries."""
    parts = list(term._parts) if isinstance(term, algebra.Product) else [term]
    picking = list(takewhile(lambda part: part._picks_entries, parts))
    rest = parts[len(picking) :] or [algebra.Identity(term.in_shape)]
    return reduce(matmul, rest), picking


def impulse_response(term: Operator) -> Array:
    """The column of term^H term at the grid's centre, were all rows to weigh alike."""
    (core, picking), x = unweighted(term), np.zeros(term.in_shape)
    weight: Any = 1.0
    if picking:
        P = reduce(matmul, picking)
        weight = np.mean(np.abs(P._apply(P._apply(np.ones(P.in_shape)), adjoint=True)))
    x[tuple(n // 2 for n in term.in_shape)] = weight
    return core._apply(core._apply(x), adjoint=True)


def _waves(response: Array) -> Array:
    """The eigenvalues of the periodic convolution with this response."""
    return scipy.fft.fftn(scipy.fft.ifftshift(response)).real


def _cosines(response: Array) -> Array:
    """The eigenvalues of the reflecting convolution with this response's even part."""
    values = response.real
    for axis, size in enumerate(values.shape):
        values, centre = np.moveaxis(values, axis, 0), size // 2
        even = np.zeros((size + 1, *values.shape[1:]))
        even[: size - centre] = values[centre:] / 2
        even[: centre + 1] += values[centre::-1] / 2
        values = np.moveaxis(scipy.fft.dct(even, 1, axis=0)[:size], 0, axis)
    return np.ascontiguousarray(values)
