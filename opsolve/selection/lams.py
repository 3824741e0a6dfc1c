"""The search over lam."""

import math
from collections.abc import Callable

import numpy as np

from opsolve.kernels.jit import Array
from opsolve.selection.factored import Factored
from opsolve.selection.krylov import Exhausted, Krylov
from opsolve.selection.modes import Modes
from opsolve.selection.scan import Measures, Scan, Score, least
from opsolve.selection.snapshots import Snapshots
from opsolve.selection.spectrum import Quadrature, Spectrum
from opsolve.selection.subject import Subject, squares
from opsolve.selection.waves import Waves

Family = Factored | Waves | Krylov | Snapshots

DECADES_AROUND = 3  # What `surround` covers on each side.
_PER_DECADE = 8
_STEP = 10.0  # How far the search reaches beyond the values solved for.
_NEAR = 2.0  # Scores are trusted within this factor of a value solved for.
_CLOSE = 1.6
_RANGE = 1e14  # How far from the operators' own scale an iterative search goes.
_SMOOTHEST = (
    "the score still falls at the largest lam that matters, so x is as smooth as the "
    "regularizer can make it: the data look like noise around that"
)
_COSTLIEST = (
    "the score still falls, as for data without noise, but a smaller lam would take "
    "long to try; give lam as a number, or give maxiter to go on"
)


class LamScan(Scan):
    """Solves for few values of lam, and scores all the others on what those solves revealed."""

    parameter = "lam"

    def _begin(self, factored: Factored | None) -> None:
        subjects = self.subjects
        self.scale = math.exp(np.mean([math.log(subject.scale) for subject in subjects]))
        parts = zip(subjects, self._held, self._probes, strict=True)
        self.families: list[Family] = [factored or self._family(*part) for part in parts]
        self.solved: list[float] = []
        floors = [f.floor for f in self.families if isinstance(f, Factored | Waves)]
        self._exact, self._floor = len(floors) == len(self.families), max(floors, default=0)

    def _family(self, subject: Subject, held: Subject | None, probes: Array) -> Family:
        if Factored.suits(subject) and (held is None or Factored.suits(held)):
            return Factored(subject, held)
        if held is None and (waves := Waves.of(subject)):
            return waves
        if subject.ridge and held is None and subject.solver.is_plain(self.scale):
            return Krylov(subject, probes)
        return Snapshots(subject, probes, held)

    def refine(self, lam: float) -> None:
        """Make the scores accurate at this lam."""
        self.solved = sorted([*self.solved, lam])
        for k, family in enumerate(self.families):
            try:
                family.refine(lam)
            except Exhausted:
                self.families[k] = family = Snapshots(self.subjects[k], self._probes[k], None)
                for earlier in reversed(self.solved):
                    family.refine(earlier)

    def _span(self) -> tuple[float, float]:
        if not self._exact:
            return self.solved[0], self.solved[-1]
        turns = np.concatenate([family.data[0].turning_points for family in self.families])
        low, high = turns.min(initial=self.scale), turns.max(initial=self.scale)
        return max(1e-7 * low, self._floor), 1e4 * high

    def at(self, lams: Array) -> Measures:
        """The measures of rising values of lam."""

        def over_data(measure: Callable[[Modes, Array], Array]) -> Array:
            return np.sum([measure(m, lams) for f in self.families for m in f.data], axis=0)

        def over_probes(measure: Callable[[Modes, Array], Array]) -> Array:
            total = np.zeros(len(lams))
            for subject, family in zip(self.subjects, self.families, strict=True):
                traces = [measure(modes, lams) for modes in family.probes]
                total += subject.columns * np.mean(traces, axis=0) if traces else math.nan
            return total

        return Measures(
            lams,
            self.count,
            over_data(Modes.residual),
            over_data(Modes.roughness),
            over_probes(Modes.objective),
            over_probes(Modes.fitted),
            over_data(Modes.held_error) / self._held_count,
            lambda: self.families[0].data[0].solutions(lams),
        )

    @property
    def has_spectrum(self) -> bool:
        """Whether the search's modes are A's own: with G = I, or from a transform."""
        pairs = zip(self.subjects, self.families, strict=True)
        return all(subject.ridge or isinstance(family, Waves) for subject, family in pairs)

    def spectrum(self) -> Spectrum:
        """As far as the search has found it."""
        parts, scatter = [], 0.0
        for subject, family in zip(self.subjects, self.families, strict=True):
            if isinstance(family, Waves):
                parts.append(family.quadratures())
                continue
            share = subject.columns / len(family.probes)
            data = Quadrature.joined(m.quadrature(1) for m in family.data)
            parts.append((data, Quadrature.joined(m.quadrature(share) for m in family.probes)))
            scatter += 0 if isinstance(family, Factored) else share
        return Spectrum.joined(parts, scatter)

    def measures(self, value: float) -> Measures:
        low, high = self._span()
        return self.at(np.union1d(_grid(min(low, value), max(high, value)), value))

    def _minimum(self, score: Score, low: float, high: float) -> float:
        lams = _grid(low, high)
        for _ in range(3):
            k = least(score(self.at(lams)))
            best, around = lams[k], lams[max(k - 1, 0) : k + 2]
            lams = np.union1d(lams, np.geomspace(around[0], around[-1], 10))
        return float(best)

    def best(self, score: Score) -> float:
        self.doubt = ""
        if not self.solved:
            self.refine(3 * self.scale)
        energy = sum(squares(subject.b) for subject in self.subjects)
        if self.at(np.array(self._span()[1:])).residual <= 1e-20 * energy:
            return self.scale  # The data are fitted at no penalty, whatever lam is.
        if self._exact:
            best = self._minimum(score, *self._span())
            self.doubt = _SMOOTHEST if best > self._span()[1] / _STEP else ""
            return best
        if len(self.solved) == 1:  # Two values give only a rough curve, so go for three.
            second = self._second(first := self.solved[0])
            self.refine(second)
            self.refine(second * 6 if second > first else second / 6)
            # Between the scales of long and short columns the score is flat, as if at its end.
            lowest = max(
                min(subject.low_scale for subject in self.subjects), self.scale / _RANGE**2
            )
            while self.solved[0] > _STEP**2 * lowest and not any(
                s.solver.is_strained for s in self.subjects
            ):
                self.refine(max(self.solved[0] / _STEP**3, lowest))
        while True:
            low, high = self._span()
            best = self._minimum(score, low / _STEP, high * _STEP)
            # The curve can have a false minimum right by the outermost value.
            if best < _CLOSE * low and not self._ends(score, low, low * _STEP):
                if any(subject.solver.is_strained for subject in self.subjects):
                    self.doubt = _COSTLIEST if best < low else ""
                    return max(best, low)
                self.refine(low / (_STEP if best < low else 4))
            elif best > high / _CLOSE and not self._ends(score, high, high / _STEP):
                self.refine(max(best, high * 4))
            elif low < best < high and not self.trusts(best):
                self.refine(best)
            else:
                self.doubt = _SMOOTHEST if best > high else ""
                return min(max(best, low), high)

    def _second(self, first: float) -> float:
        """A step towards the lam at which the penalty and the residual show the same variance."""
        m = self.at(np.array([first]))
        above, below = m.residual * (m.count - m.freedom), m.freedom * m.roughness * first
        if not (above > 0 and below > 0):  # There is no trace to go by.
            return first / _STEP
        step = 2 * math.log((above / below).item())  # A plain step falls short.
        return first * math.exp(math.copysign(min(max(abs(step), 1.3), 3), step))

    def trusts(self, lam: float) -> bool:
        """Whether the scores are accurate at this lam."""
        return any(1 / _NEAR < lam / solved < _NEAR for solved in self.solved)

    def _ends(self, score: Score, edge: float, inner: float) -> bool:
        """Whether nothing is to be gained beyond an edge."""
        if (
            not min(subject.low_scale for subject in self.subjects) / _RANGE
            < edge
            < self.scale * _RANGE
        ):
            return True
        scores = score(self.at(np.sort([edge, inner])))
        # Upwards, a small part of one degree of freedom; downwards, of all that x has.
        share = min(1, *(subject.unknowns / subject.rows for subject in self.subjects))
        flat = 0.1 / self.count if edge > inner else 1e-2 * share
        return bool(abs(scores[0] - scores[1]) <= flat * abs(scores[0]))

    def surround(self, value: float, upwards: bool = False) -> None:
        for power in sorted(range(0 if upwards else -DECADES_AROUND, DECADES_AROUND + 1), key=abs):
            if not self.trusts(lam := value * _STEP**power):
                self.refine(lam)

    def start(self, value: float) -> list[Array | None]:
        return [family.solution(value) for family in self.families]


def _grid(low: float, high: float) -> Array:
    return np.geomspace(low, high, 1 + math.ceil(_PER_DECADE * math.log10(high / low)))
