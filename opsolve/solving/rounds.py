"""The one outer loop, around a sequence of weighted least-squares solves."""

import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from opsolve.kernels.jit import Array
from opsolve.solvers.driver import Controls, finished
from opsolve.solvers.progress import Progress
from opsolve.solvers.result import Result, State, as_history, summarised
from opsolve.solvers.stopping import Verdict

MOST_ROUNDS = 2000


class Round(NamedTuple):
    """The latest solve of each column, and their estimated distance from the final answer."""

    results: Sequence[Result]
    error: float
    threshold: float = 0.0  # Of one column's Huber loss.


def settle(
    rounds: Iterator[Round], tol: float, controls: Controls, columns: bool = False
) -> Generator[State, None, list[Result]]:
    """Run until the error is within tol. A result that is not `converged` ends it as a failure.

    `controls` count, limit and watch the rounds, and not the steps within them.
    """
    history: list[tuple[float, ...]] = []
    with closing(Progress(controls.progress, tol)) as progress:
        for count, (results, error, _) in enumerate(rounds, 1):
            history.append((error, math.nan, math.nan, math.nan))
            progress.update(count, error)
            if controls.watched:
                x = np.stack([r.x for r in results], -1) if columns else results[0].x.copy()
                state = State(x, count, *history[-1][:3])
                if controls.callback is not None:
                    controls.callback(state)
                if controls.stepwise:
                    yield state
            failure = next((r for r in results if not r.converged), None)
            limit = MOST_ROUNDS if controls.maxiter is None else controls.maxiter
            if failure or error <= tol or count >= limit:
                break
    converged = failure is None and error <= tol
    reason = failure.reason if failure else Verdict["CONVERGED" if converged else "MAXITER"].value
    error = max(error, *(r.error for r in results))
    ending: dict = {"converged": converged, "reason": reason, "error": error, "iterations": count}
    return [replace(result, **ending, history=as_history(history)) for result in results]


def together(runs: Sequence[Iterator[Round]], tol: float) -> Iterator[Round]:
    """Advance independent columns side by side; each rests once it is within tol."""
    latest = [next(run) for run in runs]
    while True:
        results = [result for round_ in latest for result in round_.results]
        yield Round(results, max(round_.error for round_ in latest))
        latest = [r if r.error <= tol else next(run) for r, run in zip(latest, runs, strict=True)]


def in_turn(runs: Iterable[Iterator[Round]], tol: float, controls: Controls) -> list[Result]:
    """Settle the columns one by one, holding the state of one. Each reports on the worst."""
    results = [finished(settle(run, tol, controls))[0] for run in runs]
    worst = summarised(results, results[0].x)
    return [replace(worst, x=result.x, note=result.note) for result in results]


class Trend:
    """Estimates the way still to go from the sizes of the steps, as a geometric series."""

    def __init__(self, tol: float) -> None:
        self._noise, self._sizes = 1e-3 * tol, [0.0]

    def remaining(self, size: float) -> float:
        """Take in the latest step's relative size."""
        sizes = self._sizes
        sizes.append(size)
        if size <= self._noise:
            return size
        lags = [lag for lag in (1, 4) if lag < len(sizes) - 1] or [1]
        rate = max((size / (sizes[-1 - lag] or size)) ** (1 / lag) for lag in lags)
        return 2 * size / (1 - rate) if rate < 1 else math.inf


def relative(change: Array, x: Array, span: float | None) -> float:
    """The size of a change in the terms of `tol`."""
    peak = float(np.abs(change).max(initial=0))
    if span or not peak:
        return peak / (span or 1)
    return float(np.linalg.norm(change / peak) / (np.linalg.norm(x / peak) + 1e-300))
