"""Matrices, and operators from SciPy and PyLops, as our own."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse

from opsolve.core import algebra, vectors
from opsolve.core.checks import ShapeLike, as_finite, as_shape, float_type, frozen
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array


class Matrix(Operator, native=True):
    """A dense or sparse matrix. It is copied, unless it is an array that cannot be written."""

    _adopts = (True, True)

    def __init__(self, matrix: Any, name: str) -> None:
        if scipy.sparse.issparse(matrix):
            matrix = scipy.sparse.csr_array(matrix, dtype=float_type(matrix.dtype), copy=True)
            as_finite(matrix.data, name)
        else:
            matrix = as_finite(matrix, name)
            matrix = frozen(matrix) if _can_change(matrix) else matrix
        if matrix.ndim != 2:
            raise ValueError(
                f"{name} must be an operator or a 2-D matrix, got shape {matrix.shape}"
            )
        super().__init__(matrix.shape[1], matrix.shape[0], matrix.dtype)
        self._matrix = matrix

    def forward(self, x: Array) -> Array:
        return np.asarray(self._matrix @ x, x.dtype, order="C")

    def adjoint(self, y: Array) -> Array:
        return np.asarray((self._matrix.T @ y.conj()).conj(), y.dtype, order="C")


class Foreign(Operator):
    """Anything with `shape`, `matvec` and `rmatvec`."""

    def __init__(self, operator: Any) -> None:
        rows, columns = operator.shape
        in_shape, out_shape = getattr(operator, "dims", columns), getattr(operator, "dimsd", rows)
        super().__init__(in_shape, out_shape, getattr(operator, "dtype", None))
        self._operator = operator
        self._adopts = (len(self.in_shape) == 1, len(self.out_shape) == 1)
        self._real_linear = not getattr(operator, "clinear", True)

    def forward(self, x: Array) -> Array:
        return self._linearly(self._operator.matvec, x).reshape(self.out_shape)

    def adjoint(self, y: Array) -> Array:
        return self._linearly(self._operator.rmatvec, y).reshape(self.in_shape)

    def _linearly(self, function: Any, x: Array) -> Array:
        x = x.reshape(-1)
        if x.dtype.kind == "c" and self.dtype.kind != "c" and not self._real_linear:
            # Real PyLops operators write into real buffers, which would drop the imaginary part.
            return function(vectors.copy(x.real)) + 1j * function(vectors.copy(x.imag))
        return np.asarray(function(x))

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
    elif hasattr(thing, "matvec"):
        operator = Foreign(thing)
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
