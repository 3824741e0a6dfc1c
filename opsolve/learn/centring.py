"""The bias, without a centred or widened copy of the features.

The best bias for any coefficients makes the mean residual zero, so it leaves the problem once
features and targets are centred. It then counts in no penalty and no least norm.
"""

import math
from typing import Any

import numpy as np
import scipy.sparse

from opsolve.core import algebra, vectors
from opsolve.core.checks import float_type
from opsolve.core.filling import Filling, as_reals
from opsolve.core.operator import Operator
from opsolve.core.sparse import SparseOperator
from opsolve.core.tiles import Table
from opsolve.kernels import outer
from opsolve.kernels.jit import Array
from opsolve.kernels.threads import parallel
from opsolve.operators.pointwise import Diagonal

_SAMPLE, _PROBES = 64, 8


class Centred(algebra.Composite, Filling):
    """`part - mean`, row by row, between flat shapes."""

    _adopts = (True, True)

    def __init__(self, part: Operator, mean: Array) -> None:
        super().__init__([part], part.shape[1:], part.shape[:1])
        self._mean, self._ones = mean, np.ones(part.shape[0])

    def _fill(self, x: Array, out: Array, adjoint: bool, factor: float, add: bool) -> None:
        self._parts[0]._into(x, out, adjoint, factor, add)
        left, right = (self._mean, self._ones) if adjoint else (self._ones, self._mean)
        x, out, inner = as_reals(x, out, len(left))
        sums = np.zeros((-(-len(right) // outer.ROWS), inner))
        parallel(outer.row_sums, len(sums), outer.ROWS * inner, right, x.reshape(-1, inner), sums)
        _subtract_outer(left, factor * sums.sum(axis=0), out.reshape(-1, inner))

    def _column_squares(self, row_weights: Array | None = None) -> Array | None:
        part, mean = self._parts[0], self._mean
        weights = np.ones(self.shape[0]) if row_weights is None else row_weights.ravel()
        squares = part._column_squares(weights)
        if squares is None:
            return None
        return abs(squares.ravel() + mean * (mean * weights.sum() - 2 * part.rmatvec(weights)))

    def _entries(self, rows: slice, columns: slice) -> Array | None:
        block = self._parts[0]._entries(rows, columns)
        return None if block is None else block - self._mean[columns]

    def _combine_rows(self, mixer: Any) -> Any:
        combined = self._parts[0]._combine_rows(mixer)
        if combined is None:
            return None
        sums = mixer @ self._ones
        if scipy.sparse.issparse(combined):
            return combined - _sparse_outer(sums, self._mean)
        return _subtract_outer(sums, self._mean, np.ascontiguousarray(combined, sums.dtype))


def _subtract_outer(left: Array, right: Array, out: Array) -> Array:
    parallel(outer.subtract_outer, len(left), len(right), left, right, out)
    return out


def _sparse_outer(left: Array, right: Array) -> Any:
    return scipy.sparse.csr_array(left[:, None]) @ scipy.sparse.csr_array(right[None])


class Flat(algebra.Reshaped, native=True):
    """Any operator as a matrix, whose features take the shape of a regulariser."""

    def __init__(self, part: Operator) -> None:
        super().__init__(part, part.shape[1:], part.shape[:1])
        self._adopts = (True, True)


class SparseTable(SparseOperator, native=True):
    """A sparse matrix of features, on the caller's own arrays."""

    _adopts, _tabulated = (True, True), True

    def __init__(self, X: Any) -> None:
        X = scipy.sparse.csr_array(X, dtype=float_type(X.dtype))
        X.check_format()  # Compiled code trusts the indices.
        super().__init__(X, X.shape[1:], X.shape[:1])

    def _combine_rows(self, mixer: Any) -> Any:
        # Dense rows invite a sketch, which should not be much larger than the features.
        combined, (m, n) = mixer @ self._matrix, self.shape
        is_full = n * min(8 * n, m / 8) <= self._matrix.nnz
        return combined.toarray() if is_full and scipy.sparse.issparse(combined) else combined


def as_design(X: Any) -> Operator:
    """Checked features as an operator on flat shapes that shares their memory."""
    if isinstance(X, Operator):
        return Flat(X)
    return Table(X) if isinstance(X, np.ndarray) else SparseTable(X)


def centred(
    X: Any, targets: Array, weights: Array | None, scored: bool
) -> tuple[Operator, Array, Array | None, Array, Array]:
    """The A, data and weights of the problem without a bias; then the two weighted means.

    The m centred rows have only m - 1 degrees of freedom, which would mislead a rule that scores
    residuals. If `scored`, they are therefore reflected so that one row vanishes. That only moves
    the centre a little towards this row, which then gets weight 0; the minimiser is unchanged.
    """
    full = np.ones(len(targets)) if weights is None else weights
    shares, pivot = full / full.sum(), int(full.argmax())
    design, origin = _from_origin(X, shares)
    centres = shares[:, None]
    if scored:
        pull = 1 / (1 + 1 / math.sqrt(shares[pivot]))
        centres = np.column_stack([shares, (1 - pull) * shares])
        centres[pivot, 1] += pull
        weights = vectors.copy(full)
        weights[pivot] = 0
    data = targets - targets[pivot]  # Constant targets then become exact zeros.
    means, levels = design.rmatmat(centres).T, np.einsum("ic,i...->c...", centres, data)
    if not np.isfinite(means).all():
        raise ValueError("Input X contains NaN or infinity, or values too large for float64")
    A: Operator = Centred(design, means[-1].copy())
    if isinstance(X, Operator) or origin.any():
        A = _without_constants(A, means[0], np.finfo(float_type(X.dtype)).eps * abs(origin), shares)
    return A, data - levels[-1], weights, origin + means[0], targets[pivot] + levels[0]


def _from_origin(X: Any, shares: Array) -> tuple[Operator, Array]:
    """X less an origin, and the origin.

    Subtracting a mean after the product would cancel the digits of a column that lies far from
    zero, such as a time stamp. So one of its own values is subtracted first, which is exact.
    """
    if isinstance(X, Operator):
        return as_design(X), np.zeros(X.shape[1])
    sample = X[np.searchsorted(shares.cumsum(), (np.arange(_SAMPLE) + 0.5) / _SAMPLE)]
    low, high = (_flat(end(axis=0)) for end in (sample.min, sample.max))
    origin = np.where(abs(low) / 4 > high - low, low, 0.0)
    if not origin.any():
        return as_design(X), origin
    if isinstance(X, np.ndarray):
        return Table(X, origin), origin
    # Such columns are nearly full already.
    return as_design(X - _sparse_outer(np.sign(shares), origin)), origin


def _flat(row: Any) -> Array:
    return (row.toarray() if scipy.sparse.issparse(row) else row).astype(float).ravel()


def _without_constants(A: Operator, mean: Array, rounding: Array, shares: Array) -> Operator:
    """Zero the columns that vary only by their own `rounding`, or that of subtracting `mean`."""
    probes = np.random.default_rng(0).standard_normal((len(shares), _PROBES))
    probes *= np.sqrt(shares)[:, None]
    spread = vectors.norm(np.ascontiguousarray(A.rmatmat(probes).T)) / math.sqrt(_PROBES)
    noise = rounding + 16 * np.finfo(float).eps * abs(probes).sum() / _PROBES * abs(mean)
    constant = (spread < noise) & ((spread > 0) | (mean != 0))
    return Flat(A @ Diagonal(1.0 - constant)) if constant.any() else A
