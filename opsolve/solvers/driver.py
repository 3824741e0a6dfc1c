"""The one loop around every method: stopping, history, callbacks and progress."""

import math
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from opsolve.core import team, vectors
from opsolve.core.vectors import Scalars
from opsolve.kernels.jit import Array
from opsolve.solvers.methods import Step
from opsolve.solvers.progress import Progress
from opsolve.solvers.result import State, as_history
from opsolve.solvers.stopping import Goal, Judge, Verdict

T = TypeVar("T")
_ORDER = list(Verdict)
Method = Callable[[Scalars], Iterator[Step]]


@dataclass(frozen=True)
class Controls:
    """How a user limits and watches a solve."""

    maxiter: int | None = None
    callback: Callable[[State], object] | None = None
    progress: bool | None = None
    stop: int | None = None
    stepwise: bool = False  # Whether `steps` yields its states.
    earlier: tuple[tuple[float, ...], ...] = ()  # The history of the run that this one continues.

    @property
    def watched(self) -> bool:
        """Whether someone wants each iterate."""
        return self.stepwise or self.callback is not None


QUIET = Controls(progress=False)  # For the solves within another loop.


class Outcome(NamedTuple):
    verdict: Verdict
    error: float
    history: np.recarray


def steps(
    method: Method,
    x: Array,
    goal: Goal,
    controls: Controls,
    solution: Callable[[], Array],
    unit: Scalars = 1.0,
) -> Generator[State, None, Outcome]:
    """Run `method(live)`, which updates x in place, until every column has a verdict.

    `solution()` gives a new array of the user's x, and `unit` is what the data were divided by.
    """
    live = np.ones(x.shape[1]) if x.ndim == 2 else 1.0
    members = team.current()
    unknowns = int(members.total(len(x)))
    judges = [Judge(goal, unknowns) for _ in range(math.prod(x.shape[1:]))]
    # Here x only sets the rounding level, so one pass over it is enough.
    pointwise = goal.clustered and goal.span is not None
    measure = vectors.largest if pointwise else vectors.norm
    maxiter = controls.stop if controls.maxiter is None else controls.maxiter
    if maxiter is None:
        maxiter = 1000 if goal.clustered else min(max(100 * unknowns, 10_000), 100_000)
    history, size, watched = list(controls.earlier), None, controls.watched
    limits = maxiter, controls.stop
    with closing(Progress(members.rank == 0 and controls.progress, goal.tol)) as progress:
        iteration, moved = len(history), False
        for gradient, residual, step, rho, theta, factor, lost in method(live):
            if size is None or not pointwise:
                size = measure(x)
            z = abs(gradient) if step is None else factor * measure(step)
            last = iteration in limits
            if x.ndim == 2:
                _judge_columns(judges, live, size, z, gradient, residual, rho, theta, lost, last)
                error, done = max((judge.error for judge in judges), default=0.0), not np.any(live)
                gradient, residual, length = (
                    _overall(unit * v) for v in (gradient, residual, size)
                )
            else:
                judges[0].judge(size, z, gradient, residual, rho, theta, lost, last)
                error, done = judges[0].error, judges[0].verdict is not None
                gradient, residual, length = unit * gradient, unit * residual, unit * size
            if goal.polished and (last or done) and step is not None and error < math.inf:
                vectors.axpby(factor, step, 1, x)
            del step  # The method can then reuse its vector.
            if moved:
                history.append((error, abs(gradient), residual, math.nan if pointwise else length))
                progress.update(iteration, error)
            if moved and watched:
                state = State(solution(), iteration, *history[-1][:3])
                if controls.callback is not None:
                    controls.callback(state)
                if controls.stepwise:
                    yield state
            if last or done:
                break
            iteration, moved = iteration + 1, True
    unfinished = Verdict.STOPPED if iteration == controls.stop else Verdict.MAXITER
    verdicts = [judge.verdict or unfinished for judge in judges]
    return Outcome(worst(verdicts), error, as_history(history))


def drive(
    method: Method, x: Array, goal: Goal, controls: Controls, solution: Callable[[], Array]
) -> Outcome:
    """Run `steps` to the end."""
    return finished(steps(method, x, goal, controls, solution))


def finished(run: Generator[Any, None, T]) -> T:
    """Exhaust a generator, and return what it returns."""
    try:
        while True:
            next(run)
    except StopIteration as end:
        return end.value


def _judge_columns(judges: list[Judge], live: Scalars, *values: Scalars) -> None:
    table = np.empty((len(values), live.size))
    for row, value in zip(table, values, strict=True):
        row[:] = value
    columns: list = table.T.tolist()
    for k, (judge, column) in enumerate(zip(judges, columns, strict=True)):
        if judge.verdict is None:
            judge.judge(*column)
            live[k] = judge.verdict is None


def _overall(norms: Scalars) -> float:
    return math.hypot(*norms.tolist()) if isinstance(norms, np.ndarray) else abs(norms)


def worst(verdicts: list[Verdict]) -> Verdict:
    return max(verdicts, key=_ORDER.index, default=Verdict.CONVERGED)
