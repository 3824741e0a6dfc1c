"""Operators held as a real sparse matrix."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from opsolve.core.checks import Shape
from opsolve.core.filling import Filling, as_reals
from opsolve.kernels import sparse as kernels
from opsolve.kernels.jit import Array
from opsolve.kernels.threads import parallel


class SparseOperator(Filling):
    """Apply `_matrix`, a real `scipy.sparse.csr_array` that no one else holds."""

    def __init__(
        self, matrix: Any, in_shape: Shape, out_shape: Shape, dtype: DTypeLike | None = None
    ) -> None:
        super().__init__(in_shape, out_shape, dtype)
        self._matrix = matrix
        self._picks_entries = self._native and bool(np.diff(matrix.indptr).max(initial=0) <= 1)

    def _fill(self, x: Array, out: Array, adjoint: bool, factor: float, add: bool) -> None:
        x, out, inner = as_reals(x, out, count := self.shape[adjoint])
        rows = self._matrix.indptr, self._matrix.indices, self._matrix.data
        if adjoint:
            if not add:
                out.fill(0)
            kernels.add_transposed(*rows, x, inner, factor, out)
        else:
            cost = 2 * inner * (1 + rows[2].size // count)
            parallel(kernels.product, count, cost, *rows, x, inner, factor, add, out)

    def _column_squares(self, row_weights: Array | None = None) -> Array | None:
        return column_squares(self._matrix, row_weights).reshape(self.in_shape)

    def _combine_rows(self, mixer: Any) -> Any:
        return mixer @ self._matrix


def column_squares(matrix: Any, row_weights: Array | None) -> Array:
    """The diagonal of M^H W M for a sparse matrix, summed in double precision."""
    squares = abs(matrix.astype(np.result_type(matrix.dtype, float))).power(2)
    return squares.T @ (np.ones(matrix.shape[0]) if row_weights is None else row_weights.ravel())
