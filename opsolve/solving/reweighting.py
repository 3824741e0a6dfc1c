"""Fits that take several least-squares solves: a user's reweighting rule, bounds and losses."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from opsolve.core import team
from opsolve.core.checks import as_count
from opsolve.kernels.jit import Array
from opsolve.solvers.driver import QUIET, Controls, finished
from opsolve.solvers.result import Result, State
from opsolve.solving.bounds import Bounds
from opsolve.solving.convex import Penalty, check, convex_rounds, lone_cells, telling_rows
from opsolve.solving.losses import Fence, Huber
from opsolve.solving.problem import Problem
from opsolve.solving.rounds import Round, Trend, in_turn, relative, settle, together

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
    rule: Callable[[list[Array]], Iterable[Problem]] | None = None
    rounds: int | None = None

    def steps(
        self, tol: float, controls: Controls, stacked: bool = False
    ) -> Generator[State, None, list[Result]]:
        """Check at once, and return the run. `stacked` gives a `State`'s x an axis of columns."""
        if team.current().size > 1:
            raise ValueError("bounds, loss='huber' and reweighted regularizers run in one process")
        for column, problem in zip(self.columns, self.problems, strict=True):
            check(problem.objective, column.data, column.bounds, self.loss)
        starts = [column.x0 for column in self.columns]
        if self.rule is None:
            return self._fixed(self.problems, starts, tol, controls, stacked)
        return settle(self._rounds(starts, tol), tol, controls, stacked)

    def _rounds(self, xs: list, tol: float) -> Iterator[Round]:
        assert self.rule is not None
        problems: Iterable[Problem] = self.problems
        trend, accuracy, error = Trend(tol), _LOOSE, math.inf
        # A solve that only leads to the next weights is clipped, which is far quicker.
        free = replace(self, columns=[replace(column, bounds=None) for column in self.columns])
        for index in count():
            accuracy = tol if index == self.rounds else accuracy
            scheme = self if index == (self.rounds or index) else free
            results = finished(scheme._fixed(problems, xs, accuracy, QUIET))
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
            problems = self.rule(xs)

    def _fixed(
        self,
        problems: Iterable[Problem],
        starts: list,
        tol: float,
        controls: Controls,
        stacked: bool = False,
    ) -> Generator[State, None, list[Result]]:
        """The run while each column keeps its regulariser."""
        runs = map(partial(self._column, tol), self.columns, problems, starts)
        if controls.watched:
            return (yield from settle(together(list(runs), tol), tol, controls, stacked))
        return in_turn(runs, tol, controls)

    def _column(
        self, tol: float, column: Column, problem: Problem, x0: Array | None
    ) -> Iterator[Round]:
        """One column's rounds."""
        penalty, loss = column.penalty and column.penalty(), self.loss
        accuracy = max(tol, _LOOSE) if penalty or loss else tol

        def rounds(data: Array, centre: float, span: float | None) -> Iterator[Round]:
            first = problem.solve(data, accuracy, QUIET, x0, centre=centre, span=span)
            return convex_rounds(problem, data, first, tol, span, column.bounds, loss, penalty)

        # The span is part of a penalty's definition, and a complex outlier pulls in any direction.
        if loss is not None and penalty is None and column.data.dtype.kind != "c":
            objective = problem.objective
            fence = Fence(column.data, telling_rows(objective).reshape(column.data.shape))
            while fence.beyond.any():
                data, lone = fence.drawn_in(), lone_cells(objective)
                units = (fence.middle, float(np.ptp(data[fence.counted])))
                for round_ in rounds(data, *(units if column.span else (column.centre, None))):
                    x = round_.results[0].x
                    misfit = objective.misfit(data, x).reshape(data.shape)
                    if round_.error <= tol and fence.widened(misfit, round_.threshold):
                        break
                    if lone is not None and objective.picks is not None:
                        own = objective.picks.values(column.data)
                        x[lone] = np.clip(own, *column.bounds or (-np.inf, np.inf))[lone]
                    yield round_
        yield from rounds(column.data, column.centre, column.span)
