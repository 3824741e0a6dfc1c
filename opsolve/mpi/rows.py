"""Problems whose rows are split over ranks, while every rank holds the whole x."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opsolve import solving
from opsolve.core import team
from opsolve.core.checks import as_finite
from opsolve.core.foreign import asoperator
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.mpi import failure, ranks
from opsolve.mpi.checks import match_options
from opsolve.mpi.front import alike
from opsolve.selection.rules import Validation
from opsolve.solvers.result import Result


class SharedColumns(Operator, native=True):
    """A rank's rows of a tall operator, on copies of `x / sqrt(ranks)`.

    With that factor, a sum over the ranks' copies is the same sum over x.
    """

    def __init__(self, rows: Operator, members: team.Team) -> None:
        dtypes = [dtype for dtype in members.collect(rows._own_dtype) if dtype is not None]
        super().__init__(rows.in_shape, rows.out_shape, np.result_type(*dtypes) if dtypes else None)
        self._rows, self._team, self._root = rows, members, members.size**0.5
        self._real_linear, self._adopts = members.any(rows._real_linear), rows._adopts
        self._parts, self._tabulated = (rows,), members.any(rows._tabulated)

    def forward(self, x: Array) -> Array:
        return self._rows._apply(self._root * x)

    def adjoint(self, y: Array) -> Array:
        return self._team.total(self._rows._apply(y, adjoint=True)) / self._root

    def _column_squares(self, row_weights: Array | None = None) -> Array | None:
        squares: Any = self._rows._column_squares(row_weights)
        if self._team.any(squares is None):
            return None
        return self._team.total(np.broadcast_to(squares, self.in_shape).astype(float))

    def _combine_rows(self, mixer: Any) -> Any:
        combined = self._rows._combine_rows(mixer)
        return None if combined is None else self._root * combined

    def _expression(self) -> str:
        return self._rows._expression()


def solve_rows(A: Any, data: ArrayLike, *, comm: Any = None, **options: Any) -> Result:
    """`opsolve.solve` for the stack of every rank's A and data; each rank gets the whole x.

    `weights`, and the A and data of a `Validation`, belong to this rank's rows. The regulariser,
    `prior` and `x0` are whole, and the same on every rank.
    """
    members = ranks.everyone(comm)
    root = members.size**0.5

    def shared(thing: Any, name: str) -> Operator:
        rows = asoperator(thing, name=name)
        if len(set(members.collect(rows.shape[1]))) > 1:
            raise ValueError(f"{name} must have the same number of columns on every rank")
        return SharedColumns(rows, members) if members.size > 1 else rows

    with failure.together(members):
        for name in ("prior", "x0"):
            if options.get(name) is not None:
                options[name] = as_finite(options[name], name) / root
        match_options(options, whole=("prior", "x0"))
        for name in ("lam", "stop"):
            if isinstance(rule := options.get(name), Validation):
                options[name] = replace(rule, A=shared(rule.A, "Validation's A"))
        if callable(callback := options.get("callback")):
            options["callback"] = lambda state: callback(replace(state, x=root * state.x))
        result = solving.solve(shared(A, "A"), alike(data, "data"), **options)
    return replace(result, x=root * result.x)
