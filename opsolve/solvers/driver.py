"""The one loop around every method: stopping, history, callbacks and progress."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from opsolve.core import vectors
from opsolve.core.vectors import Scalars
from opsolve.kernels.jit import Array
from opsolve.solvers.methods import Step
from opsolve.solvers.progress import Progress
from opsolve.solvers.result import State
from opsolve.solvers.stopping import Goal, Judge, Verdict

HISTORY = np.dtype([("error", float), ("gradient", float)])


@dataclass(frozen=True)
class Controls:
    """How a user limits and watches a solve."""

    maxiter: int | None = None
    callback: Callable[[State], object] | None = None
    progress: bool | None = None


class Outcome(NamedTuple):
    verdict: Verdict
    error: float
    history: np.recarray


def drive(
    method: Callable[[Scalars], Iterator[Step]],
    x: Array,
    goal: Goal,
    controls: Controls,
    solution: Callable[[], Array],
) -> Outcome:
    """Run `method(live)`, which updates x in place, until every column has a verdict.

    `solution()` gives a new array of the user's x.
    """
    live = np.ones(x.shape[1]) if x.ndim == 2 else 1.0
    judges = [Judge(goal) for _ in range(np.size(live))]
    measure = vectors.norm if goal.span is None else vectors.largest
    maxiter = controls.maxiter
    if maxiter is None:
        maxiter = 1000 if goal.clustered else min(max(100 * len(x), 2000), 100_000)
    history, error, size = [], math.inf, None
    with closing(Progress(controls.progress, goal.tol)) as progress:
        for iteration, step in enumerate(method(live)):
            if size is None or goal.span is None:  # With a span, x only sets the rounding level.
                size = measure(x)
            columns = _by_column(live, measure(step.z), step.gamma, step.residual, size, *step[3:])
            for k, (judge, (*sizes, diagonal, coupling)) in enumerate(
                zip(judges, columns, strict=True)
            ):
                if judge.verdict is None:
                    if iteration:
                        judge.extend(diagonal, coupling)
                    judge.judge(*sizes)
                if judge.verdict is not None and isinstance(live, np.ndarray):
                    live[k] = 0
            error = max((judge.error for judge in judges), default=0.0)
            if iteration:
                history.append((error, max(abs(column[1]) for column in columns) ** 0.5))
                progress.update(iteration, error)
                if controls.callback is not None:
                    controls.callback(State(solution(), iteration, error))
            if iteration == maxiter or all(judge.verdict for judge in judges):
                break
            del step
    verdict = worst([judge.verdict or Verdict.MAXITER for judge in judges])
    return Outcome(verdict, error, np.array(history, HISTORY).view(np.recarray))


def _by_column(live: Scalars, *values: Scalars) -> list[tuple]:
    if not isinstance(live, np.ndarray):
        return [values]
    return list(zip(*(np.broadcast_to(v, live.shape).tolist() for v in values), strict=True))


def worst(verdicts: list[Verdict]) -> Verdict:
    return max(verdicts, key=list(Verdict).index, default=Verdict.CONVERGED)
