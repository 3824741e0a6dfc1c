"""The rules. Each serves `lam` and `stop` alike."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from opsolve.core import algebra
from opsolve.core.checks import as_amount, as_choice, as_count, as_finite, as_weights
from opsolve.core.foreign import asoperator
from opsolve.kernels.jit import Array
from opsolve.selection import doubts, scores, splits
from opsolve.selection.factored import Factored
from opsolve.selection.lams import DECADES_AROUND, LamScan
from opsolve.selection.posterior import MANY, Posterior, RidgePosterior
from opsolve.selection.record import Selection
from opsolve.selection.roughness import closer_fit
from opsolve.selection.scan import Measures, Scan, Score
from opsolve.selection.steps import StepScan
from opsolve.selection.subject import Subject

Search = type[LamScan] | type[StepScan]
Choice = tuple[Selection, list[Array | None]]  # With a start for each subject's final solve.

_FEWEST = 3  # Data from which the noise can be told from the signal.
_LEAST_BEND = 0.5


class Rule(ABC):
    """A way to choose `lam` or `stop`. Give an instance as either argument of `solve`."""

    @abstractmethod
    def choose(self, search: Search, subjects: Sequence[Subject], noise: float | None) -> Choice:
        """Choose one value for all the subjects."""


def _minimised(scan: Scan, name: str, score: Score, noise: float | None) -> Choice:
    value = scan.best(score)
    return scan.record(name, value, score, noise), scan.start(value)


def _checked(selection: Selection, subjects: Sequence[Subject], scan: Scan) -> Selection:
    """With a second opinion, for a rule that sees only how well data are fitted."""
    if selection.doubt or not isinstance(scan, LamScan | StepScan):
        return selection
    return replace(selection, doubt=doubts.fits_noise(selection, subjects, scan))


@dataclass(frozen=True, kw_only=True)
class _Probing(Rule):
    probes: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        as_count(self.seed, "seed")
        if self.probes is not None:
            as_count(self.probes, "probes", 1)

    def _scan(self, search: Search, subjects: Sequence[Subject], noise: float | None) -> Scan:
        _need_rows(subjects, noise)
        return search(subjects, probes=[s.probes(self.probes, self.seed) for s in subjects])


def _need_rows(subjects: Sequence[Subject], noise: float | None) -> None:
    if noise is None and (rows := max(subject.rows for subject in subjects)) < _FEWEST:
        raise ValueError(
            f"{rows} data are too few to tell noise from signal; give noise=, or a number"
        )


@dataclass(frozen=True, kw_only=True)
class GCV(_Probing):
    """Generalised cross-validation, "gcv": the least `m |r|^2 / trace(I - H)^2`.

    Here r is the residual of m data, and H takes the data to the fitted data.

    Parameters
    ----------
    probes, seed
        The number of random vectors that estimate the trace on large problems (by default 4,
        or 1 from 20,000 data), and their seed.

    Examples
    --------
    >>> import opsolve as ops
    >>> p = ops.gallery.scattered(24)
    >>> ops.solve(p.A, p.data, regularizer=p.regularizer, lam=GCV(probes=8)).selection.rule
    'gcv'
    """

    def choose(self, search: Search, subjects: Sequence[Subject], noise: float | None) -> Choice:
        scan = self._scan(search, subjects, None)
        selection, starts = _minimised(scan, "gcv", scores.gcv, noise)
        return _checked(selection, subjects, scan), starts


@dataclass(frozen=True, kw_only=True)
class Auto(_Probing):
    """The rule that measures best for the kind of problem, "auto". Its options are `GCV`'s.

    Where A picks entries, that is "fill gcv". Otherwise it is the "expected error" of x on small
    problems and for lam with G = I, and "guarded gcv" elsewhere, unless A's modes show less
    noise than GCV takes out. Given `noise=`, "upre" replaces GCV.

    Examples
    --------
    >>> import opsolve as ops
    >>> p = ops.gallery.shaw()
    >>> ops.solve(p.A, p.data, lam=Auto(seed=1)).selection.rule
    'expected error'
    """

    def choose(self, search: Search, subjects: Sequence[Subject], noise: float | None) -> Choice:
        name, risk = (
            ("gcv", scores.gcv) if noise is None else ("upre", partial(scores.upre, noise=noise))
        )
        if all(subject.A._picks_entries and not subject.ridge for subject in subjects):
            share = min(subjects[0].rows / subjects[0].unknowns, 1) * (noise is None)

            def leaning(m: Measures) -> Array:
                return risk(m) * scores.fill_guard(m, share)

            name = "fill gcv" if noise is None else name
            return _minimised(self._scan(search, subjects, noise), name, leaning, noise)
        _need_rows(subjects, noise)
        score: Score
        first, pilot = subjects[0], 0.0
        factored = Factored(first, None) if doubts.is_small(subjects) else None
        if factored and factored.modes.turning_points.size:
            scan: Scan = search(subjects, factored=factored)
            name, score = "expected error", Posterior(factored.modes, first.rows, noise)
            is_modelled = first.ridge or first.rows < MANY
        else:
            scan, is_modelled = self._scan(search, subjects, noise), False
            name, score = f"guarded {name}", lambda m: risk(m) * scores.guard(m)
            if isinstance(scan, LamScan) and all(subject.ridge for subject in subjects):
                pilot, is_modelled = scan.best(score), True
                if any(m.energies.any() for family in scan.families for m in family.data):
                    scan.surround(pilot, upwards=True)
                    name, score = "expected error", RidgePosterior(scan, noise)
        selection, starts = _minimised(scan, name, score, noise)
        if noise is not None:
            doubt = doubts.underrates_noise(scan, pilot or selection.value, noise)
            return replace(selection, doubt=doubt or selection.doubt), starts
        if first.A._tabulated:  # Of an estimator's features, only the predictions count.
            return selection, starts
        probes = partial(Subject.probes, count=self.probes, seed=self.seed)
        if not is_modelled and (closer := closer_fit(scan, selection, probes)):
            return closer, scan.start(closer.value)
        doubt = selection.doubt or doubts.hides_noise(score, scan, selection.value)
        return replace(selection, doubt=doubt), starts


@dataclass(frozen=True, kw_only=True)
class LCurve(_Probing):
    """The L-curve's corner, "lcurve": the sharpest bend of log |G x| against log |A x - data|.

    The score is minus the curvature. The options are `GCV`'s, which shows where to look.

    Examples
    --------
    >>> import opsolve as ops
    >>> p = ops.gallery.shaw()
    >>> p.error(ops.solve(p.A, p.data, lam=LCurve()).x) < 0.2
    True
    """

    def choose(self, search: Search, subjects: Sequence[Subject], noise: float | None) -> Choice:
        scan = self._scan(search, subjects, None)
        anchor = scan.best(lambda m: scores.gcv(m) * scores.guard(m))
        scan.surround(anchor)

        def bend(m: Measures) -> Array:
            # Far from there, single singular values make small corners of their own.
            near = abs(np.log10(m.values / anchor)) <= DECADES_AROUND
            return np.where(near, scores.bend(m, 1 if search is LamScan else -1), np.nan)

        selection, starts = _minimised(scan, "lcurve", bend, noise)
        at = np.searchsorted(selection.values, selection.value)
        around = np.pad(selection.scores, 1, constant_values=np.nan)[at : at + 3]
        if not around.min() <= -_LEAST_BEND:  # NaN says that a leg is missing.
            raise ValueError(
                "the L-curve has no corner; use 'auto', 'gcv', 'cv', or 'discrepancy' with noise="
            )
        return _checked(selection, subjects, scan), starts


@dataclass(frozen=True)
class Discrepancy(Rule):
    """The discrepancy principle, "discrepancy": the most regularised x that fits to the noise.

    It needs `noise=`. The score is the residual's root mean square over the noise.

    Parameters
    ----------
    factor
        The score to reach. A little above 1 guards against an underestimated noise.

    Examples
    --------
    >>> import opsolve as ops
    >>> result = ops.solve(ops.Identity(2), [1, 1], lam=Discrepancy(), noise=0.5)
    >>> round(result.lam, 1)
    1.0
    """

    factor: float = 1.0

    def __post_init__(self) -> None:
        as_amount(self.factor, "factor", positive=True)

    def choose(self, search: Search, subjects: Sequence[Subject], noise: float | None) -> Choice:
        if noise is None:
            raise ValueError(
                "the discrepancy principle needs noise=, the standard deviation of the data's "
                "errors; without it, use 'auto' or 'gcv'"
            )
        scan, ratio = search(subjects), partial(scores.discrepancy, noise=noise)
        value = scan.best(lambda m: scores.just_under(ratio(m), self.factor))
        selection = scan.record("discrepancy", value, ratio, noise)
        if (closest := selection.scores.min()) > 1.001 * self.factor:
            raise ValueError(
                f"no {scan.parameter} fits the data to noise={noise:.3g}: the residual stays above "
                f"{closest * noise:.3g}; raise noise or Discrepancy(factor), or use 'auto'"
            )
        return _checked(selection, subjects, scan), scan.start(value)


def _validated(
    search: Search, name: str, pairs: list[tuple[Subject, Subject]], folds: int, noise: float | None
) -> tuple[Selection, Scan]:
    training, held = zip(*pairs, strict=True)
    scan = search(training, held)
    return scan.record(name, scan.best(scores.held_out), scores.held_out, noise, folds), scan


@dataclass(frozen=True)
class CrossValidation(Rule):
    """K-fold cross-validation, "cv": the least mean squared error on each fold, fitted without it.

    Parameters
    ----------
    folds, seed
        The number of folds, and the seed that deals the rows.

    Examples
    --------
    >>> import opsolve as ops
    >>> p = ops.gallery.scattered(24)
    >>> ops.solve(p.A, p.data, regularizer=p.regularizer, lam=CrossValidation(3)).selection.rule
    'cv'
    """

    folds: int = 5
    seed: int = 0

    def __post_init__(self) -> None:
        as_count(self.folds, "folds", 2)
        as_count(self.seed, "seed")

    def choose(self, search: Search, subjects: Sequence[Subject], noise: float | None) -> Choice:
        pairs = [
            (subject.within(~fold), subject.within(fold))
            for subject in subjects
            for fold in splits.folds(subject.used, self.folds, self.seed)
        ]
        selection, scan = _validated(search, "cv", pairs, self.folds, noise)
        return _checked(selection, subjects, scan), [None] * len(subjects)


@dataclass(frozen=True)
class HoldOut(Rule):
    """The least mean squared error on one random part, "holdout". The final fit uses all data.

    Parameters
    ----------
    share, seed
        The share of the data to hold out, and the seed that picks them.
    like_gaps
        For an A that picks pixels: hold out moved copies of the real gaps.

    Examples
    --------
    >>> import opsolve as ops
    >>> p = ops.gallery.inpainting(48, known=1, holes=3)
    >>> rule = HoldOut(like_gaps=True)
    >>> ops.solve(p.A, p.data, regularizer=p.regularizer, lam=rule).selection.rule
    'holdout'
    """

    share: float = 0.2
    like_gaps: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        splits.as_share(self.share, "share")
        as_count(self.seed, "seed")

    def choose(self, search: Search, subjects: Sequence[Subject], noise: float | None) -> Choice:
        pairs = []
        for s in subjects:
            held, training = splits.parts(s.A, s.used, [self.share], self.like_gaps, self.seed)
            pairs.append((s.within(training), s.within(held)))
        selection, scan = _validated(search, "holdout", pairs, 1, noise)
        return _checked(selection, subjects, scan), [None] * len(subjects)


@dataclass(frozen=True, eq=False)
class Validation(Rule):
    """The least mean squared error on your own validation data, which the fit never sees.

    Parameters
    ----------
    A, data, weights
        As in `solve`, for the same x.

    Examples
    --------
    >>> import opsolve as ops
    >>> p = ops.gallery.shaw()
    >>> knowing = Validation(ops.Identity(64), p.x)  # The best lam there is.
    >>> p.error(ops.solve(p.A, p.data, lam=knowing).x) < 0.15
    True
    """

    A: Any
    data: Any = field(repr=False)
    weights: Any = field(default=None, repr=False)

    def choose(self, search: Search, subjects: Sequence[Subject], noise: float | None) -> Choice:
        if len(subjects) > 1:
            raise ValueError("Validation judges one x; for several channels, use 'cv' or HoldOut")
        pairs = [(subjects[0], self._beside(subjects[0]))]
        return _validated(search, "validation", pairs, 1, noise)[0], [None]

    def _beside(self, subject: Subject) -> Subject:
        A = algebra.adopt(asoperator(self.A, name="Validation's A"), 0, subject.A.in_shape)
        if A.in_shape != subject.A.in_shape:
            raise ValueError(
                f"Validation's A works on shape {A.in_shape}, but x has {subject.A.in_shape}"
            )
        data, columns = as_finite(self.data, "Validation's data"), subject.columns
        A = algebra.adopt(A, 1, data.shape if columns == 1 else data.shape[:-1])
        shape = (*A.out_shape, columns)
        if data.shape != shape and (*data.shape, 1) != shape:
            wanted = shape[:-1] if columns == 1 else shape
            raise ValueError(f"Validation's data has shape {data.shape}, but needs {wanted}")
        if (np.iscomplexobj(A) or np.iscomplexobj(data)) and subject.data.dtype.kind != "c":
            raise TypeError("Validation is complex, but the problem is real; make its data complex")
        weights = as_weights(self.weights, A.out_shape, "Validation's weights")
        held = replace(
            subject, A=A, data=data.astype(subject.data.dtype).reshape(shape), weights=weights
        )
        if not held.rows:
            raise ValueError("Validation has no data: its A or its weights are all zero")
        return held


_WORDS: dict[str, Any] = {
    "auto": Auto,
    "gcv": GCV,
    "cv": CrossValidation,
    "holdout": HoldOut,
    "lcurve": LCurve,
    "discrepancy": lambda seed: Discrepancy(),
}


def as_rule(rule: Rule | str, name: str, seed: int = 0) -> Rule:
    """A rule object as it is, or the one that a word stands for, with this seed."""
    return rule if isinstance(rule, Rule) else _WORDS[as_choice(rule, name, _WORDS)](seed=seed)
