"""Matrices, and operators from SciPy and PyLops, as our own."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import scipy.sparse

from opsolve.core import algebra
from opsolve.core.checks import ShapeLike, as_finite, as_shape, float_type, frozen
from opsolve.core.operator import Operator
from opsolve.core.sparse import SparseOperator, column_squares
from opsolve.kernels.jit import Array

_BLOCK = 1 << 16


class Matrix(Operator, native=True):
    """A dense or sparse matrix. It is copied, unless it is an array that cannot be written."""

    _adopts = (True, True)
    _route: Operator | None = None
    _plain: np.dtype | None = None  # The type of the vectors that BLAS takes as they are.

    def __init__(self, matrix: Any, name: str) -> None:
        if is_sparse := scipy.sparse.issparse(matrix):
            matrix = scipy.sparse.csr_array(matrix, dtype=float_type(matrix.dtype), copy=True)
            as_finite(matrix.data, name)
            matrix.check_format()  # Compiled code trusts the indices.
        else:
            matrix = as_finite(matrix, name)
            matrix = frozen(matrix) if _can_change(matrix) else matrix
        if matrix.ndim != 2:
            raise ValueError(
                f"{name} must be an operator or a 2-D matrix, got shape {matrix.shape}"
            )
        super().__init__(matrix.shape[1], matrix.shape[0], matrix.dtype)
        self._matrix, is_real = matrix, matrix.dtype.kind == "f"
        if is_real and is_sparse:
            self._route = SparseOperator(matrix, self.in_shape, self.out_shape)
        elif is_real:
            self._plain = matrix.dtype

    def forward(self, x: Array) -> Array:
        return self._times(x, False) if self._route is None else self._route.forward(x)

    def adjoint(self, y: Array) -> Array:
        if self._route is not None:
            return self._route.adjoint(y)
        return self._times(y.conj(), True).conj()

    def _apply_flat(self, v: Array, adjoint: bool = False) -> Array:
        if v.dtype is self._plain and v.ndim == 1:  # On a small matrix, calls are the whole cost.
            return v.dot(self._matrix) if adjoint else self._matrix.dot(v)
        return self._apply(v, adjoint)

    def _times(self, x: Array, transposed: bool) -> Array:
        """M x or M^T x. NumPy would first convert all of M to x's type."""
        matrix, rows = self._matrix, self.shape[transposed]
        if np.can_cast(x.dtype, matrix.dtype) or scipy.sparse.issparse(matrix) or not x.size:
            if transposed and x.size < matrix.shape[0] * 64:
                # With few columns, BLAS is quicker with the matrix on the right.
                return np.asarray((x.T @ matrix).T, x.dtype, order="C")
            return np.asarray((matrix.T if transposed else matrix) @ x, x.dtype, order="C")
        if x.dtype.kind == "c" and matrix.dtype.kind != "c":
            parts = self._times(x.reshape(len(x), -1).view(x.real.dtype), transposed)
            return parts.view(x.dtype).reshape((rows, *x.shape[1:]))
        out = np.zeros((rows, *x.shape[1:]), x.dtype)
        for block, values in self._blocks(x.dtype, least=8 * x[0].size):
            if transposed:
                out += (x[block].T @ values).T
            else:
                out[block] = values @ x
        return out

    def _blocks(self, dtype: np.dtype, least: int = 1) -> Iterator[tuple[slice, Array]]:
        """Rows of a dense matrix in another type, as many at a time as the cache holds."""
        step = max(_BLOCK // max(self.shape[1], 1), least)
        for start in range(0, self.shape[0], step):
            block = slice(start, start + step)
            yield block, self._matrix[block].astype(dtype, copy=False)

    def _column_squares(self, row_weights: Array | None = None) -> Array | None:
        if scipy.sparse.issparse(self._matrix):
            return column_squares(self._matrix, row_weights)
        weights = np.ones(self.shape[0]) if row_weights is None else row_weights.ravel()
        squares = np.zeros(self.shape[1])
        for block, values in self._blocks(np.result_type(self.dtype, float)):
            squares += weights[block] @ (values * values.conj()).real
        return squares

    def _entries(self, rows: slice, columns: slice) -> Array | None:
        return self._matrix[rows, columns] if isinstance(self._matrix, np.ndarray) else None

    def _combine_rows(self, mixer: Any) -> Any:
        # Sums in single precision would hide the null space.
        mixer = mixer.astype(np.result_type(mixer.dtype, float), copy=False)
        if scipy.sparse.issparse(self._matrix) or self.dtype == mixer.dtype:
            return mixer @ self._matrix
        step = max(32 * _BLOCK // max(self.shape[0], 1), 32)  # Only these columns are converted.
        starts = range(0, self.shape[1] or 1, step)
        return np.hstack([mixer @ self._matrix[:, k : k + step] for k in starts])


class Foreign(Operator):
    """Anything with `shape`, `matvec` and `rmatvec`."""

    def __init__(self, operator: Any) -> None:
        rows, columns = operator.shape
        in_shape, out_shape = getattr(operator, "dims", columns), getattr(operator, "dimsd", rows)
        super().__init__(in_shape, out_shape, getattr(operator, "dtype", None))
        self._operator = operator
        self._adopts = (len(self.in_shape) == 1, len(self.out_shape) == 1)
        # One of a real type cannot take complex values, whatever it says of them.
        self._real_linear = self.dtype.kind == "c" and not getattr(operator, "clinear", True)

    def forward(self, x: Array) -> Array:
        return np.asarray(self._operator.matvec(x.reshape(-1))).reshape(self.out_shape)

    def adjoint(self, y: Array) -> Array:
        return np.asarray(self._operator.rmatvec(y.reshape(-1))).reshape(self.in_shape)

    def _expression(self) -> str:
        return type(self._operator).__name__.lstrip("_")


def _can_change(array: Any) -> bool:
    return isinstance(array, np.ndarray) and (array.flags.writeable or _can_change(array.base))


def is_operator(thing: Any) -> bool:
    """Whether `A @ thing` composes, rather than applies."""
    return hasattr(thing, "matvec") or scipy.sparse.issparse(thing)


def asoperator(
    thing: Any,
    in_shape: ShapeLike | None = None,
    out_shape: ShapeLike | None = None,
    *,
    name: str = "the operand",
) -> Operator:
    """Return a matrix, or a SciPy or PyLops operator, as an `Operator`.

    A PyLops operator's `dims` and `dimsd` become the shapes. A flat side adopts the shape of
    whatever it is combined with, if the sizes agree.

    Parameters
    ----------
    thing
        A 2-D array, a SciPy sparse matrix or `LinearOperator`, or a PyLops operator.
    in_shape, out_shape
        Shapes to use instead, of the same sizes.
    name
        What error messages call `thing`.

    Examples
    --------
    >>> asoperator(np.ones((1, 4)), in_shape=(2, 2)) @ [[1, 2], [3, 4]]
    array([10.])
    """
    if isinstance(thing, Operator):
        operator = thing
    elif hasattr(thing, "matvec") and not isinstance(thing, type):
        operator = Foreign(thing)
    elif callable(thing):
        raise TypeError(
            f"{name} must be an operator or a matrix, got {thing!r}; "
            "for functions, use Function(forward, adjoint, in_shape, out_shape)"
        )
    elif isinstance(thing, list | tuple) and any(map(is_operator, thing)):
        raise TypeError(f"{name} must be one operator; join several with stack([...])")
    elif thing is None or np.isscalar(thing):
        raise TypeError(f"{name} must be an operator or a 2-D matrix, got {thing!r}")
    else:
        operator = Matrix(thing, name)
    if in_shape is None and out_shape is None:
        return operator
    return algebra.Reshaped(
        operator,
        operator.in_shape if in_shape is None else as_shape(in_shape, "in_shape"),
        operator.out_shape if out_shape is None else as_shape(out_shape, "out_shape"),
    )


def asoperators(things: Iterable[Any]) -> list[Operator]:
    """Convert a list that must not be empty."""
    if is_operator(things):
        raise TypeError("operators must be a list of operators, got a single one")
    operators = [asoperator(thing, name="each of operators") for thing in things]
    if not operators:
        raise ValueError("operators must hold at least one operator")
    return operators
