"""Block matrices of operators."""

from collections.abc import Iterable, Sequence
from typing import Any

from opsolve.core import algebra
from opsolve.core.checks import ShapeLike
from opsolve.core.filling import Filling
from opsolve.core.foreign import asoperator, asoperators, is_operator
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array


class Zero(Filling):
    """The operator that gives zeros, of `out_shape` or by default of the input's shape.

    Examples
    --------
    >>> Zero(2, 3) @ [1, 2]
    array([0., 0., 0.])
    """

    _picks_entries = True

    def __init__(self, in_shape: ShapeLike, out_shape: ShapeLike | None = None) -> None:
        super().__init__(in_shape, in_shape if out_shape is None else out_shape)

    def _fill(self, x: Array, out: Array, adjoint: bool, factor: float, add: bool) -> None:
        if not add:
            out.fill(0)


class _Row(algebra.Composite, Filling):
    """Operators side by side: the adjoint of the stack of their adjoints."""

    def __init__(self, parts: Sequence[Operator]) -> None:
        parts = algebra.agree(parts, 1, "hstack")
        self._column = algebra.Stack([algebra.Adjoint(part) for part in parts])
        super().__init__(parts, self._column.out_shape, self._column.in_shape)
        self._adopts = (False, self._column._adopts[0])

    def _fill(self, x: Array, out: Array, adjoint: bool, factor: float, add: bool) -> None:
        self._column._into(x, out, not adjoint, factor, add)

    def _expression(self) -> str:
        return f"hstack([{', '.join(part._expression() for part in self._parts)}])"


class _BlockDiagonal(algebra.Composite, Filling):
    def __init__(self, parts: Sequence[Operator]) -> None:
        self._spans = algebra.spans(parts, 1), algebra.spans(parts, 0)
        super().__init__(parts, (self._spans[0][-1].stop,), (self._spans[1][-1].stop,))
        self._picks_entries = all(part._picks_entries for part in parts)
        self._injective = all(part._injective for part in parts)

    def _fill(self, x: Array, out: Array, adjoint: bool, factor: float, add: bool) -> None:
        sides, k = (self._spans[adjoint], self._spans[not adjoint]), out.size // self.shape[adjoint]
        x, out = x.reshape(-1, k), out.reshape(-1, k)
        for part, read, written in zip(self._parts, *sides, strict=True):
            part._into(x[read], out[written], adjoint, factor, add)

    def _expression(self) -> str:
        return f"block_diag([{', '.join(part._expression() for part in self._parts)}])"


def hstack(operators: Iterable[Any]) -> Operator:
    """Put operators side by side: their inputs lie flat and end to end, and their outputs add.

    Examples
    --------
    >>> from opsolve import Identity
    >>> hstack([Identity(2), 10 * Identity(2)]) @ [1, 2, 3, 4]
    array([31., 42.])
    """
    return _Row(asoperators(operators))


def block_diag(operators: Iterable[Any]) -> Operator:
    """Apply each operator to its own stretch of a flat input, and join the flat outputs.

    Examples
    --------
    >>> from opsolve import Identity
    >>> block_diag([Identity(1), 10 * Identity(2)]) @ [1, 2, 3]
    array([ 1., 20., 30.])
    """
    return _BlockDiagonal(asoperators(operators))


def block(rows: Iterable[Iterable[Any]]) -> Operator:
    """Make a block matrix from rows of operators, with None for zeros. Both sides are flat.

    Examples
    --------
    >>> from opsolve import Identity
    >>> block([[Identity(1), Identity(1)], [None, Identity(1)]]) @ [1, 2]
    array([3., 2.])
    """
    listed = [rows] if is_operator(rows) else list(rows)
    if any(is_operator(row) or not isinstance(row, Iterable) for row in listed):
        raise TypeError("rows must be a list of lists of operators")
    table = [
        [None if entry is None else asoperator(entry, name="each block") for entry in row]
        for row in listed
    ]
    if len({len(row) for row in table}) != 1 or not table[0]:
        raise ValueError("rows must be lists of one length, and not empty")
    heights = [_common_shape(row, 1) for row in table]
    widths = [_common_shape(column, 0) for column in zip(*table, strict=True)]
    return algebra.Stack(
        [
            _Row([Zero(w, height) if a is None else a for a, w in zip(row, widths, strict=True)])
            for row, height in zip(table, heights, strict=True)
        ]
    )


def _common_shape(line: Sequence[Operator | None], side: int) -> ShapeLike:
    present = [part for part in line if part is not None]
    if not present:
        raise ValueError("rows must have an operator in every row and in every column")
    return algebra.agree(present, side, "make a block matrix")[0]._sides(False)[side]
