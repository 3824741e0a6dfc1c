"""Random features that are made when needed."""

import math
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.sparsefuncs import mean_variance_axis
from sklearn.utils.validation import check_is_fitted, validate_data

from opsolve.core.checks import float_type
from opsolve.core.operator import Operator
from opsolve.core.tiles import Table, Tiled, Tiling
from opsolve.kernels.jit import Array

_BLOCK = 1 << 20


class RandomFeatures(
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    BaseEstimator,
    auto_wrap_output_keys=None,  # type: ignore[call-arg]
):
    """Random Fourier features, whose inner products approximate `exp(-gamma |a - b|^2)`.

    `transform` returns an operator that makes the features anew, a block of samples at a time, in
    every product. The least-squares estimators use it so; others turn it into an array.
    It refers to X, which must not change meanwhile. Float32 input is about twice as fast.

    Parameters
    ----------
    n_components
        How many features: the cosines and sines of half as many random projections.
    gamma
        The kernel's sharpness. "scale" is 1 over the sum of the features' variances.
    random_state
        The seed of the projections; None is the same as 0.

    Attributes
    ----------
    gamma_, projections_
        The gamma used, and the projections as the columns of a matrix.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from opsolve.learn import LeastSquaresClassifier
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> make_pipeline(RandomFeatures(100), LeastSquaresClassifier()).fit(X, y).predict(X)
    array([0, 1, 1, 0])
    """

    _parameter_constraints: ClassVar[dict] = {
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "gamma": [Interval(Real, 0, None, closed="neither"), StrOptions({"scale"})],
        "random_state": ["random_state"],
    }

    def __init__(
        self, n_components: int = 1000, *, gamma: float | str = "scale", random_state: Any = None
    ) -> None:
        self.n_components, self.gamma, self.random_state = n_components, gamma, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Draw the projections."""
        self._validate_params()
        X = validate_data(self, X, accept_sparse="csr")
        if scipy.sparse.issparse(X):
            self._centre, variances = (
                np.zeros(X.shape[1]),
                mean_variance_axis(X.astype(float), 0)[1],
            )
        else:
            self._centre = X.mean(axis=0, dtype=float)
            variances = Table(X, self._centre)._column_squares() / len(X)
        scaled = 1 / (float(variances.sum()) or 1.0)
        self.gamma_ = scaled if isinstance(self.gamma, str) else float(self.gamma)
        rng = check_random_state(self.random_state or 0)
        size = X.shape[1], (self.n_components + 1) // 2
        self.projections_ = rng.normal(scale=math.sqrt(2 * self.gamma_), size=size)
        self._n_features_out = self.n_components
        return self

    def transform(self, X: Any) -> Operator:
        """Return the operator that stands for the (samples, n_components) matrix of features."""
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        return FourierFeatures(X, self._centre, self.projections_, self._n_features_out)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Accept a pipeline's setting. The output stays an operator, which is not held whole."""
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class FourierFeatures(Tiled, native=True):
    """The first `width` columns of `[cos Z, sin Z] sqrt(2 / width)`; `Z = (X - centre) P`."""

    def __init__(self, X: Any, centre: Array, projections: Array, width: int) -> None:
        dtype = float_type(X.dtype)
        super().__init__(width, X.shape[0], dtype)
        self._X, self._centre = X, centre.astype(dtype)
        self._projections = projections.astype(dtype, copy=False)
        # So few take no more memory than making a block does.
        self._held = (
            self._made(slice(None)) if max(width, X.shape[1]) * X.shape[0] <= 2 * _BLOCK else None
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("the features are not stored, so an array of them is a copy")
        whole = np.empty(self.shape, dtype or self.dtype)
        for rows in self._cut(None)[0]:
            whole[rows] = self._tile(rows, slice(None))
        return whole

    def _tile(self, rows: slice, columns: slice) -> Array:
        return self._made(rows) if self._held is None else self._held[rows]

    def _made(self, rows: slice) -> Array:
        samples, width = self._X[rows], self.shape[1]
        if not scipy.sparse.issparse(samples):  # Small angles keep their digits in float32.
            samples = np.subtract(samples, self._centre, dtype=self.dtype)
        angles = np.asarray(samples @ self._projections, self.dtype)
        tile, half = np.empty((len(angles), width), self.dtype), angles.shape[1]
        np.cos(angles, out=tile[:, :half])
        np.sin(angles[:, : width - half], out=tile[:, half:])
        return np.multiply(tile, math.sqrt(2 / width), dtype=float)

    def _tiling(self, count: int | None) -> Tiling:
        # The same in every product, so that every product sees the same rounding.
        return Tiling(
            max(_BLOCK // max(self.shape[1], self._X.shape[1]), 128), self.shape[1], False
        )
