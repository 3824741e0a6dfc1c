"""A second look at a choice, as GCV and a smoothing G both take a rough x for noise."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from opsolve.core import team
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.selection import doubts, scores
from opsolve.selection.krylov import quadratures
from opsolve.selection.lams import LamScan
from opsolve.selection.record import Selection
from opsolve.selection.scan import Measures, Scan
from opsolve.selection.spectrum import Spectrum
from opsolve.selection.steps import StepScan
from opsolve.selection.subject import Subject, squares

Probes = Callable[[Subject], Array]

_EVIDENCE = 8  # The gain in a model's cost that overrules a choice which dropped every mode.
_MARGIN = 1.2  # Variances closer than this give much the same x.
_LOOSE = 4  # As do squared residuals, for steps.
_QUIET = 1e-6  # Of the variance first taken. Less noise than this changes no x visibly.
_FIRST_NODES, _MOST_FOR_LAM, _MOST_FOR_STOP = 12, 200, 4000
_ROUGH = 1e-3  # Of the residual's mean square.
_SPIKY = 0.4  # The squared mean size over the mean square. Gaussian noise has 0.64.


def closer_fit(scan: Scan, choice: Selection, probes: Probes) -> Selection | None:
    """A new choice, if the modes of A show less noise than this one takes out."""
    m, subjects, stops = scan.measures(choice.value), scan.subjects, isinstance(scan, StepScan)
    at = int(np.searchsorted(m.values, choice.value))
    stake = m.freedom[at] / m.count  # The share of the modes that was dropped.
    is_tall = sum(s.rows for s in subjects) > 2 * sum(s.unknowns for s in subjects)
    # A run that has fitted little leaves modes enough to measure the noise by.
    is_safe = stake > 0.75 if stops else stake < 0.01
    if is_tall or is_safe or not choice.noise or not (stops or _is_blur(subjects[0].A)):
        return None
    taken, doubt = choice.noise**2, ""
    variance, target = _QUIET * taken, _QUIET**2 * m.residual[at]
    for spectrum, settled in _views(scan, probes, at):
        model = spectrum.chosen
        variance, target = max(variance, model.variance), max(target, spectrum.residual(model))
        if taken < _MARGIN * variance or (stops and m.residual[at] < _LOOSE * target):
            return None
        # An early step is right only if the weakest modes hold nothing but noise.
        rival = spectrum.fit(max(taken, spectrum.weakest) if stops else taken)
        if spectrum.gain(model, rival) < max(_EVIDENCE * stake, 1):
            if not spectrum.is_clean:
                return None
            # Spikes are points of x or outliers. They are kept if there is no other noise.
            is_spiky, is_quiet = _spikes(scan, choice.value)
            doubt = doubts.UNTOLD if is_spiky and stake > 0.5 else ""
            if not (is_spiky and (is_quiet or stops)):  # A few steps smear each spike.
                return replace(choice, doubt=choice.doubt or doubt) if doubt else None
        if stops and not settled:
            doubt = "no noise shows yet; give noise=, or no stop"
    noise = math.sqrt(variance)

    def score(m: Measures) -> Array:
        if stops:  # The traces of a long run are not to be trusted.
            return scores.just_under(m.residual, target)
        return scores.upre(m, noise) * scores.guard(m)

    scan, name = (StepScan(subjects), "likeliest fit") if stops else (scan, "guarded upre")
    choice = scan.record(name, scan.best(score), score, noise)
    return replace(choice, doubt=choice.doubt or doubt)


def _is_blur(A: Operator) -> bool:
    """Scattered data are not: close points round alike, so their weakest modes look clean."""
    (rows, columns), ndim = team.current().total(np.array(A.shape)), len(A.in_shape)
    return rows == columns or len(A.out_shape) == ndim > 1


def _views(scan: Scan, probes: Probes, at: int) -> Iterator[tuple[Spectrum, bool]]:
    """The spectrum and whether it has settled: with even weights, and with the given ones.

    Weights that do not follow the noise make it fall with A, as if it were signal.
    """
    is_lam = isinstance(scan, LamScan)
    steps = (_FIRST_NODES, _MOST_FOR_LAM) if is_lam else (at + _FIRST_NODES, _MOST_FOR_STOP)
    evened = [_evened(subject) for subject in scan.subjects]
    if evened != list(scan.subjects):
        yield _resolved(evened, probes, *steps)
    if isinstance(scan, LamScan) and scan.has_spectrum:
        yield scan.spectrum(), True
    else:
        yield _resolved(scan.subjects, probes, *steps)


def _evened(subject: Subject) -> Subject:
    if subject.roots is None or not team.current().any(np.diff(subject.roots).any()):
        return subject
    return replace(subject, weights=subject.used * (squares(subject.roots) / subject.rows))


def _spikes(scan: Scan, value: float) -> tuple[bool, bool]:
    """Whether the residual lies mostly in a few data, and whether it is smooth at most others."""
    sizes = energy = rough = 0.0
    for subject, x in zip(scan.subjects, scan.start(value), strict=True):
        if isinstance(scan, StepScan):
            x = subject.iterate(int(value))
        if x is not None:
            residual = subject.b - subject.fit._apply_flat(np.ascontiguousarray(x))
            sizes, energy = sizes + squares(abs(residual) ** 0.5), energy + squares(residual)
            bends = abs(np.diff(residual, 2, axis=0)) ** 2
            rough += squares(1.0 * (bends > _ROUGH * squares(residual) / subject.rows))
    return sizes**2 < _SPIKY * scan.count * energy, rough < scan.count / 2


def _resolved(
    subjects: Sequence[Subject], probes: Probes, steps: int, most: int
) -> tuple[Spectrum, bool]:
    """From rules of so many nodes, doubled until finer ones would show no more; and if they are."""
    before, drawn = math.inf, [probes(subject) for subject in subjects]
    runs = [quadratures(s, z, steps, most) for s, z in zip(subjects, drawn, strict=True)]
    for parts in zip(*runs, strict=True):
        spectrum = Spectrum.joined(parts, len(subjects) * subjects[0].columns / drawn[0].shape[1])
        model, (nodes, energies) = spectrum.chosen, spectrum.data
        residual = spectrum.residual(model)
        is_level = spectrum.noise_share(model, nodes[nodes > 0]).max(initial=0) > 0.8
        if is_level or residual > 0.7 * before or residual < 1e-24 * energies.sum():
            return spectrum, True
        before = residual
    return spectrum, False
