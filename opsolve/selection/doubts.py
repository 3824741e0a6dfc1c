"""Second opinions on a choice. Each finds the reason for a warning, or nothing."""

import math
from collections.abc import Sequence

import numpy as np

from opsolve.selection.factored import Factored
from opsolve.selection.lams import LamScan
from opsolve.selection.posterior import Posterior, RidgePosterior
from opsolve.selection.record import Selection
from opsolve.selection.scan import Scan, Score
from opsolve.selection.subject import Subject, squares

_MOST_MODELLED = 20_000  # Numbers in x, for the posterior.
_MOST_FOR_STEPS = 500  # Modes up to which a factorisation costs about as much as a run.
_ILL = 1e3  # Unless the turning points span this much, noise cannot grow far.
_EXCESS = 3  # A multiple of the least error.
_LUCK = 30  # Variances of the noise that a few modes can hold by chance.
_EXACT = 1e-10  # If every value fits this well, the curve shows only the solves' errors.
_UNDERRATED, _LEVEL, _RISEN = 1.25, 1.03, 1.5
UNTOLD = "these data cannot tell how noisy they are, and x depends on that; give noise="


def is_small(subjects: Sequence[Subject]) -> bool:
    """Whether `Posterior` is affordable."""
    first = subjects[0]
    is_short = len(subjects) == 1 and first.unknowns * first.columns <= _MOST_MODELLED
    return is_short and Factored.suits(first)


def fits_noise(selection: Selection, subjects: Sequence[Subject], scan: Scan) -> str:
    """Whether x is spoilt by amplified noise."""
    first, stops = subjects[0], selection.parameter == "stop"
    if first.A._tabulated:  # An estimator's features, on which only predictions count.
        return ""
    if not is_small(subjects) or (stops and min(first.rows, first.unknowns) > _MOST_FOR_STEPS):
        return _stands_on_noise(selection, scan)
    family = scan.families[0] if isinstance(scan, LamScan) and scan.subjects is subjects else None
    modes = (family if isinstance(family, Factored) else Factored(first, None)).modes
    turns = modes.turning_points
    if not (turns.size and turns.max() > _ILL * turns.min() and first.b.any()):
        return ""
    if stops:
        x = first.iterate(int(selection.value))
    else:
        (x,) = modes.solutions(np.array([selection.value]))
    posterior = Posterior(modes, first.rows, None)
    (excess,) = posterior.excess(x[None])
    roughness, expected = (squares(first.G._apply_flat(v.copy())) for v in (x, posterior.likeliest))
    if excess < _EXCESS or roughness <= expected:
        return ""
    return (
        f"it seems to fit the noise, which makes the error of x about {excess:.2g} times what "
        "it could be; use 'auto'"
    )


def _stands_on_noise(selection: Selection, scan: Scan) -> str:
    """The same from the L-curve alone: whether a gain in fit that luck explains made x rough.

    Where the last modes fitted are signal, giving up ten times as much fit smooths x far more.
    """
    m = scan.measures(selection.value)
    if m.residual.max() <= _EXACT * sum(squares(subject.b) for subject in scan.subjects):
        return ""
    order = np.argsort(m.residual)
    residual, roughness = m.residual[order], m.roughness[order]
    at = int(np.flatnonzero(m.values[order] == selection.value)[0])
    luck = _LUCK * residual[at] / m.count
    near, far = np.searchsorted(residual, residual[at] + luck * np.array([1, 10]), "right")
    far = min(far, len(residual) - 1)
    first, next_ = roughness[at] - roughness[near - 1], roughness[near - 1] - roughness[far]
    if first <= max(1.6 * next_, 0.003 * roughness[at]) or near == len(residual):
        return ""
    return "it seems to fit the noise: a smoother x fits about as well; use 'auto'"


def hides_noise(score: Score, scan: Scan, value: float) -> str:
    """Whether clean and noisy data explain the problem alike, so that no x suits both."""
    if not isinstance(score, Posterior):
        return UNTOLD if isinstance(score, RidgePosterior) and score.is_moot else ""
    m = scan.measures(value)
    at = int(np.searchsorted(m.values, value))
    return UNTOLD if (score.chances(m.solutions(), at, [_EXCESS, 100]) >= [0.3, 0.02]).any() else ""


def underrates_noise(scan: Scan, value: float, noise: float) -> str:
    """Whether the modes around the choice hold white noise well above the given one."""
    m = scan.measures(value)
    kept = 2 * m.freedom - m.count + m.spread  # The trace of (I - H)^2.
    at = np.searchsorted(m.values, value)
    smoother = np.flatnonzero(kept >= kept[at] + 0.1 * (m.count - m.freedom[at]))
    if not (smoother.size and kept[at] > 0):
        return ""
    levels = np.sqrt(m.residual / np.where(kept > 0, kept, np.inf))
    found, beyond = levels[at], levels[smoother[np.argmin(kept[smoother])]]
    whole = math.sqrt(sum(squares(subject.b) for subject in scan.subjects) / m.count)
    # Noise is a level floor, from which the signal rises in the smoother modes.
    is_floor = beyond < _LEVEL * found and whole > _RISEN * found
    if not is_floor or found < noise * (_UNDERRATED + 3 / math.sqrt(kept[at])):
        return ""
    return f"the residual suggests a noise of {found:.2g}, not {noise:.2g}; leave noise out"
