"""A second look at a choice on a large problem, where GCV takes a rough x for noise."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opsolve.kernels.jit import Array
from opsolve.selection import doubts, scores
from opsolve.selection.lams import LamScan
from opsolve.selection.posterior import WeakModes
from opsolve.selection.record import Selection
from opsolve.selection.scan import Measures, Scan
from opsolve.selection.steps import StepScan
from opsolve.selection.subject import Subject


def reviewed(scan: Scan, choice: Selection, probes: Callable[[Subject], Array]) -> Selection:
    """The choice, a later stop, or a doubt, where too few modes are left to show the noise."""
    m, (subject, *others) = scan.measures(choice.value), scan.subjects
    at = int(np.searchsorted(m.values, choice.value))
    fits_much = m.freedom[at] <= 0.75 * m.count
    if others or subject.A._tabulated or not m.residual[at]:
        return choice
    if isinstance(scan, LamScan) and subject.ridge and (fits_much or choice.doubt):
        return doubts.with_roughness(WeakModes.of_lams(scan), choice)
    if not (isinstance(scan, StepScan) and fits_much):
        return choice
    weak, settled = WeakModes.of_steps(subject, probes(subject), at + 10)
    if m.residual[at] >= 4 * max(weak.residual, weak.noise**2 * m.freedom[at]):
        choice = _later(subject, weak)
        if not settled:
            return replace(choice, doubt="no noise shows yet; give noise=, or no stop")
    return doubts.with_roughness(weak, choice)


def _later(subject: Subject, weak: WeakModes) -> Selection:
    def score(m: Measures) -> Array:
        return scores.just_under(m.residual, weak.residual)

    scan = StepScan([subject])
    return scan.record("likeliest fit", scan.best(score), score, weak.noise)
