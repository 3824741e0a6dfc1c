"""Choosing lam where x is not linear in the data: under Huber's loss or a reweighting rule."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opsolve.kernels.jit import Array
from opsolve.selection import scores
from opsolve.selection.record import Selection
from opsolve.selection.rules import GCV, Auto, LCurve, Rule
from opsolve.selection.scan import Measures, Scan, Score, least
from opsolve.selection.subject import Subject, squares
from opsolve.solvers.driver import Controls, finished
from opsolve.solving.losses import Huber
from opsolve.solving.nonlinear import Nonlinear
from opsolve.solving.request import Request
from opsolve.solving.tuning import choose_lam, subject_of

# From subjects that are fitted together, and a lam, to each one's flat x with an axis of columns.
Fit = Callable[[Sequence[Subject], float], list[Array]]

TRIAL_TOL = 3e-3
_OUTLYING = 5 / 0.6745  # Five robust deviations, in medians of the magnitude.
_NUDGE = 0.5  # The probes' size, in deviations of the noise; it must exceed the fits' errors.
_MOST_FITS = 16
_SURCHARGE = 1.01


def without_outliers(requests: Sequence[Request]) -> list[Request]:
    """Give no weight to the rows that a robust fit misses by far; they would pass for noise."""
    robust = {"nonlinear": Nonlinear(None, Huber(), None), "rule": None, "tol": TRIAL_TOL}
    quick: Any = {**robust, "controls": Controls(20, progress=False)}
    screened = list(requests)
    for _ in range(2):  # The first lam is too large, as the outliers are still in.
        lam, screened = _pilot(screened, Auto()).value, []
        for request in requests:
            subject, x = subject_of(request), finished(replace(request, lam=lam, **quick).steps()).x
            sizes = np.abs(subject.weighted(subject.data) - subject.fit.matmat(_flat(subject, x)))
            kept = subject.used.copy()
            # Rows that an exact fit leaves out of line are not outliers, but its edges.
            typical = np.maximum(np.median(sizes, axis=0), 1e-3 * sizes.max(axis=0))
            kept[subject.used] = (sizes <= _OUTLYING * typical).all(axis=1)
            screened.append(replace(request, weights=subject.within(kept).weights))
    return screened


def _flat(subject: Subject, x: Array) -> Array:
    return x.reshape(subject.unknowns, -1)


def _pilot(requests: Sequence[Request], rule: Rule) -> Selection:
    """A choice for the plain problem."""
    return choose_lam([replace(r, rule=rule, noise=None, nonlinear=None) for r in requests])[0]


def by_refitting(
    requests: Sequence[Request], fit: Fit, guess: Callable[[float, float], float]
) -> Selection:
    """Run the first request's rule on whole fits.

    `guess` gives the first lam to try, from the plain problem's lam and a rough noise level.
    """
    rule = requests[0].rule
    assert isinstance(rule, Rule)
    if isinstance(rule, LCurve):
        raise ValueError("a regularizer that adapts to x has no L-curve; use 'auto', 'gcv' or 'cv'")
    pilot, subjects = _pilot(requests, GCV()), [subject_of(request) for request in requests]
    # GCV's estimate of the noise collapses if it all but interpolates; its score does not.
    least_error = math.sqrt(np.nan_to_num(pilot.scores[least(pilot.scores)]))
    noise = requests[0].noise or max(pilot.noise or 0, 0.3 * least_error)
    if not least_error > 1e-10 * max(np.abs(subject.b).max() for subject in subjects):
        return pilot  # Every lam fits the data exactly.
    search: Any = partial(Refits, fit, len(requests), guess(pilot.value, noise), _NUDGE * noise)
    if isinstance(rule, Auto):
        rule = _Predictive(probes=rule.probes, seed=rule.seed)
    return rule.choose(search, subjects, requests[0].noise)[0]


class _Predictive(Auto):
    """`Auto` without the shortcuts that rest on linearity."""

    def choose(self, search: Any, subjects: Sequence[Subject], noise: float | None) -> Any:
        scan = self._scan(search, subjects, noise)
        score = _guarded_gcv if noise is None else partial(scores.upre, noise=noise)
        return scan.record("upre" if noise else "guarded gcv", scan.best(score), score, noise), []


def _guarded_gcv(m: Measures) -> Array:
    """Plain GCV favours fits that nearly interpolate; each degree of freedom here costs more."""
    return scores.gcv(replace(m, freedom=m.count - _SURCHARGE * (m.count - m.freedom)))


class Refits(Scan):
    """Walks downhill over lam. A trace comes from a second fit, to slightly changed data.

    Parameters
    ----------
    together
        How many subjects make one fit; the subjects are each one's folds in turn.
    """

    parameter = "lam"

    def __init__(
        self,
        fit: Fit,
        together: int,
        first: float,
        nudge: float,
        subjects: Sequence[Subject],
        held: Sequence[Subject] | None = None,
        probes: Sequence[Array] | None = None,
    ) -> None:
        super().__init__(subjects, held, probes)
        self._fit, self._folds = fit, len(subjects) // together
        self._first, self._nudge = first, nudge

    def _begin(self, factored: Any) -> None:
        self._rows: dict[float, Array] = {}

    def _solutions(self, subjects: Sequence[Subject], lam: float) -> list[Array]:
        folds = [self._fit(subjects[k :: self._folds], lam) for k in range(self._folds)]
        return [x for parts in zip(*folds, strict=True) for x in parts]

    def _measure(self, lam: float) -> None:
        """Record the residual, the roughness, the trace of I - H and the held-out error."""
        xs, row = self._solutions(self.subjects, lam), np.zeros(4)
        for subject, held, x in zip(self.subjects, self._held, xs, strict=True):
            row[0] += squares(subject.weighted(subject.data) - subject.fit.matmat(x))
            row[1] += squares(subject.G.matmat(x if subject.prior is None else x - subject.prior))
            row[3] += 0 if held is None else squares(held.weighted(held.data) - held.fit.matmat(x))
        count = min(probes.shape[1] for probes in self._probes)
        for k in range(count):
            # Channels that moved alike would look like an edge that they share.
            moves = [np.roll(p[:, k : k + 1], n, axis=0) for n, p in enumerate(self._probes)]
            pairs = list(zip(self.subjects, moves, strict=True))
            moved = [replace(s, data=s.data + s.unweighted(self._nudge * p)) for s, p in pairs]
            for (s, p), x, y in zip(pairs, xs, self._solutions(moved, lam), strict=True):
                row[2] += (p.conj() * (p - s.fit.matmat(y - x) / self._nudge)).real.sum() / count
        self._rows[lam] = row

    def measures(self, value: float) -> Measures:
        lams = np.array(sorted(self._rows))
        residual, roughness, freedom, held = np.transpose([self._rows[lam] for lam in lams])
        terms = residual, roughness, freedom, math.nan * lams, held / self._held_count
        return Measures(lams, self.count, *terms, solutions=np.array([]).copy)

    def best(self, score: Score) -> float:
        self._measure(self._first)
        lam, is_bracketed = 3 * self._first, False
        while True:
            self._measure(lam)
            m = self.measures(lam)
            lams, values = m.values, score(m)
            last = len(lams) - 1
            k = last if np.isnan(values).all() else least(values)
            if 0 < k < last:
                is_bracketed = True
                wider = k + 1 if lams[k + 1] / lams[k] >= lams[k] / lams[k - 1] else k - 1
                lam = math.sqrt(lams[k] * lams[wider])
                # A score with a kink, such as the discrepancy's, needs a finer look.
                is_flat = abs(values[wider] - values[k]) < 0.1 * abs(values[k])
                if abs(math.log(lam / lams[k])) < (0.3 if is_flat else 0.05):
                    break
            else:
                lam, inner = (lams[0] / 3, 1) if k == 0 else (3 * lams[-1], k - 1)
                if last > 1 and abs(values[k] - values[inner]) < 2e-3 * abs(values[k]):
                    is_bracketed = True
                    break
            if len(lams) >= _MOST_FITS:
                break
        self.doubt = "" if is_bracketed or k == 0 else "the score still falls at the last lam tried"
        return float(lams[k])

    def surround(self, value: float) -> None:
        """Only the L-curve asks for this, and it is refused."""


def choose_nonlinear(request: Request) -> Selection:
    """Choose lam for a call of `solve` with Huber's loss or a `Reweighted` regulariser."""
    nonlinear = request.nonlinear
    assert nonlinear is not None
    (screened,) = without_outliers([request]) if nonlinear.loss else (request,)
    if nonlinear.reweighted is None:
        return choose_lam([replace(screened, nonlinear=None)])[0]
    trial = replace(request, rule=None, nonlinear=replace(nonlinear, loss=None), tol=TRIAL_TOL)
    trial = replace(trial, controls=Controls(100, progress=False), dtype=request.data.dtype)

    def fit(subjects: Sequence[Subject], lam: float) -> list[Array]:
        (subject,) = subjects
        data = subject.data.reshape(request.data.shape)
        run = replace(trial, lam=lam, data=data, weights=subject.weights)
        return [_flat(subject, finished(run.steps()).x)]

    return by_refitting([screened], fit, lambda lam, noise: lam)
