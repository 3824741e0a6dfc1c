"""The search over the steps of an iteration."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from opsolve.core import vectors
from opsolve.kernels.jit import Array
from opsolve.selection.factored import Factored
from opsolve.selection.scan import Measures, Scan, Score, least
from opsolve.selection.subject import Subject, squares

MOST_STEPS = 10_000
_NUDGE = 1e-4  # The size of the change that measures a trace, beside the data.


class StepScan(Scan):
    """Runs to twice the best step so far.

    An iterate is not linear in the data, so traces come from further runs on nudged data.
    With `factored`, which says that the problem is small, the iterates are kept.
    """

    parameter = "stop"

    def _begin(self, factored: Factored | None) -> None:
        self._kept: list[Array] | None = [] if factored else None
        parts = zip(self.subjects, self._held, self._probes, strict=True)
        self._runs = _together([self._run(*part) for part in parts])
        self._table: list[Array] = []

    def _run(self, subject: Subject, held: Subject | None, probes: Array) -> Iterator[Array]:
        """For each step: the residual, roughness, traces of H and H^2, and held-out error."""
        b, fit = subject.b, subject.fit
        nudge = _NUDGE * math.sqrt(squares(b) / (subject.rows * subject.columns)) or 1.0
        changes = [np.repeat(z[:, None], subject.columns, axis=1) for z in probes.T]
        inputs = [b, *(b + nudge * z for z in changes)]
        for x, *others in _in_step(
            [subject.solver.iterates(subject.unweighted(v)) for v in inputs]
        ):
            if self._kept is not None:
                self._kept.append(x)
            responses = [fit._apply_flat(other - x) / nudge for other in others]
            pairs = zip(changes, responses, strict=True)
            traces = [(vectors.dot(z.ravel(), r.ravel()), squares(r)) for z, r in pairs]
            yield np.array(
                [
                    squares(b - fit._apply_flat(x)),
                    squares(x),
                    *np.mean(traces or [(math.nan, math.nan)], axis=0),
                    squares(held.b - held.fit._apply_flat(x)) if held else math.nan,
                ]
            )

    def _reach(self, steps: int) -> bool:
        """Run to that step; say whether it was new."""
        known = len(self._table)
        self._table += islice(self._runs, max(min(steps, MOST_STEPS) - known, 0))
        return len(self._table) > known

    def measures(self, value: float) -> Measures:
        residual, roughness, trace, spread, held = np.array(self._table).T
        # A response far larger than the nudge means that rounding has put the runs out of step.
        trace[spread > 100 * self.count] = 0
        # More steps never fit less of the noise, though rounding can make it look so.
        freedom = (self.count - np.maximum.accumulate(trace)).clip(0)
        return Measures(
            np.arange(1, len(residual) + 1),
            self.count,
            residual,
            roughness,
            freedom,
            spread,
            held / self._held_count,
            lambda: np.array(self._kept),
        )

    def best(self, score: Score) -> int:
        best = 1
        while self._reach(2 * best + 10):
            best = 1 + least(score(self.measures(best)))
        best = 1 + least(score(self.measures(best)))
        self.doubt = f"the score still falls after {best} steps" if best == MOST_STEPS else ""
        return best

    def surround(self, value: float) -> None:
        self._reach(30 * int(value) + 30)


def _in_step(runs: list[Iterator[Array]]) -> Iterator[list[Array]]:
    """The runs' items side by side, until all have ended. One that ends repeats its last."""
    latest = [next(run) for run in runs]
    while True:
        yield latest
        fresh = [next(run, None) for run in runs]
        if all(item is None for item in fresh):
            return
        latest = [old if new is None else new for old, new in zip(latest, fresh, strict=True)]


def _together(runs: list[Iterator[Array]]) -> Iterator[Array]:
    return (np.sum(rows, axis=0) for rows in _in_step(runs))
