"""Fits that take several least-squares solves: a user's reweighting rule, bounds and losses."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from opsolve.core import team
from opsolve.core.checks import as_count
from opsolve.kernels.jit import Array
from opsolve.solvers.driver import Controls, finished
from opsolve.solvers.result import Result, State
from opsolve.solving.bounds import Bounds
from opsolve.solving.convex import Penalty, check, convex_rounds
from opsolve.solving.losses import Huber
from opsolve.solving.problem import Problem
from opsolve.solving.rounds import Round, Trend, relative, settle, together

_QUIET = Controls(progress=False)
_LOOSE = 1e-2  # Enough for a solution that only serves to find the next weights.


@dataclass(frozen=True)
class Reweighted:
    """A regulariser that follows the solution: solve, call `rule(x)` for a new G, and repeat.

    Parameters
    ----------
    rule
        Takes the current solution, in double precision and with all its columns or channels,
        and returns the next regulariser: an operator on the grid.
    start
        The first solve's regulariser: by default the identity in `solve`, and "tension" in
        `inpaint`.
    rounds
        How often to apply the rule; by default until x has settled to within `tol`.

    Examples
    --------
    >>> import numpy as np, opsolve as ops
    >>> def sparse(x):  # Tends to the penalty lam * sum(abs(x)).
    ...     return ops.Diagonal((np.abs(x) + 1e-9) ** -0.5)
    >>> ops.solve(np.eye(2), [3, 0.5], regularizer=ops.Reweighted(sparse), lam=1).x.round(4)
    array([2., 0.])
    """

    rule: Callable[[Array], Any]
    start: Any = None
    rounds: int | None = None

    def __post_init__(self) -> None:
        if not callable(self.rule):
            raise TypeError(f"rule must be a function from x to an operator, got {self.rule!r}")
        if self.rounds is not None:
            as_count(self.rounds, "rounds", 1)


@dataclass(frozen=True, eq=False)
class Column:
    """One right-hand side or channel. `centre` and `span` are as in `Problem.steps`."""

    data: Array
    bounds: Bounds | None = None
    x0: Array | None = None
    centre: float = 0.0
    span: float | None = None
    penalty: Callable[[], Penalty] | None = None


@dataclass(frozen=True, eq=False)
class Scheme:
    """Columns that are fitted together.

    Parameters
    ----------
    problems
        Each column's first problem.
    rule, rounds
        Gives each column's next problem from all their solutions, so many times.
    """

    columns: Sequence[Column]
    problems: Sequence[Problem]
    loss: Huber | None = None
    rule: Callable[[list[Array]], Sequence[Problem]] | None = None
    rounds: int | None = None

    def steps(
        self, tol: float, controls: Controls, stacked: bool = False
    ) -> Generator[State, None, list[Result]]:
        """Check at once, and return the run. `stacked` gives a `State`'s x an axis of columns."""
        if team.current().size > 1:
            raise ValueError("bounds, loss='huber' and reweighted regularizers run in one process")
        for column, problem in zip(self.columns, self.problems, strict=True):
            check(problem.objective, column.data, column.bounds, self.loss)
        return settle(self._rounds(tol), tol, controls, stacked)

    def _rounds(self, tol: float) -> Iterator[Round]:
        problems, xs = self.problems, [column.x0 for column in self.columns]
        if self.rule is None:
            yield from self._fixed(problems, xs, tol)
            return
        trend, accuracy, error = Trend(tol), _LOOSE, math.inf
        # A solve that only leads to the next weights is clipped, which is far quicker.
        free = replace(self, columns=[replace(column, bounds=None) for column in self.columns])
        for index in count():
            accuracy = tol if index == self.rounds else accuracy
            scheme = self if index == (self.rounds or index) else free
            results = finished(settle(scheme._fixed(problems, xs, accuracy), accuracy, _QUIET))
            for result, column in zip(results, self.columns, strict=True):
                if column.bounds is not None:
                    np.clip(result.x, *column.bounds, out=result.x)
            if index and self.rounds is None:
                triples: Any = zip(results, xs, self.columns, strict=True)
                change = max(relative(r.x - x, r.x, column.span) for r, x, column in triples)
                # A step says nothing unless it is well above its own solve's error.
                error = max(trend.remaining(change), accuracy)
                accuracy = min(accuracy, max(0.03 * change, 0.01 * tol))
            yield Round(results, 0.0 if index == self.rounds else error)
            xs = [result.x for result in results]
            problems = self.rule([result.x for result in results])

    def _fixed(self, problems: Sequence[Problem], starts: list, tol: float) -> Iterator[Round]:
        """The rounds while each column keeps its regulariser."""
        runs = []
        for column, problem, x0 in zip(self.columns, problems, starts, strict=True):
            data, span, penalty = column.data, column.span, column.penalty and column.penalty()
            accuracy = max(tol, _LOOSE) if penalty or self.loss else tol
            first = problem.solve(data, accuracy, _QUIET, x0, centre=column.centre, span=span)
            terms: Any = column.bounds, self.loss, penalty
            runs.append(convex_rounds(problem, data, first, tol, span, *terms))
        return together(runs, tol)
