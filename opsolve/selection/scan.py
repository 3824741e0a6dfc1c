"""What a rule may ask of a search, be it over lam or over steps."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from opsolve.kernels.jit import Array
from opsolve.selection.factored import Factored
from opsolve.selection.record import Selection
from opsolve.selection.subject import Subject


@dataclass(frozen=True, eq=False)
class Measures:
    """Sums over all data, with one entry for each of some rising values of lam or stop.

    H is the matrix that takes the data to the fitted data.
    """

    values: Array
    count: int  # Of the data that were fitted.
    residual: Array  # Squared, as is the next.
    roughness: Array
    freedom: Array  # The trace of I - H.
    spread: Array  # The trace of H^2.
    held: Array  # The held-out data's mean squared error.
    solutions: Callable[[], Array]  # On small problems: (values, unknowns, columns).


Score = Callable[[Measures], Array]


class Scan(ABC):
    """A search over one parameter that several subjects share.

    Parameters
    ----------
    held
        For each subject, the data that judge it, if any do.
    probes
        For each subject, the random columns that measure traces, if those are needed.
    factored
        The only subject's factorisation, if the score needs `Measures.solutions`.
    """

    parameter: ClassVar[str]

    def __init__(
        self,
        subjects: Sequence[Subject],
        held: Sequence[Subject] | None = None,
        probes: Sequence[Array] | None = None,
        factored: Factored | None = None,
    ) -> None:
        self.subjects, self.doubt = subjects, ""
        self._held: Sequence[Subject | None] = held or [None] * len(subjects)
        self._probes = probes or [subject.b[:, :0] for subject in subjects]
        self.count = sum(subject.rows * subject.columns for subject in subjects)
        self._held_count = sum(part.rows * part.columns for part in held or ()) or 1
        self._begin(factored)

    @abstractmethod
    def _begin(self, factored: Factored | None) -> None:
        """Set the search up."""

    @abstractmethod
    def best(self, score: Score) -> float:
        """The value with the least score. The search widens while that lies at its edge."""

    @abstractmethod
    def surround(self, value: float) -> None:
        """Widen the search until it shows the whole bend of the curves around a value."""

    @abstractmethod
    def measures(self, value: float) -> Measures:
        """Over all that has been searched, and at this value."""

    def start(self, value: float) -> list[Array | None]:
        """For each subject, a good first x for the final solve, if there is one."""
        return [None] * len(self.subjects)

    def record(
        self, rule: str, value: float, score: Score, noise: float | None, folds: int = 1
    ) -> Selection:
        """The choice and the curves behind it. Without a given noise, it is estimated."""
        m = self.measures(value)
        at = np.searchsorted(m.values, value)
        if noise is None and m.freedom[at] > 0:
            noise = float(np.sqrt(m.residual[at] / m.freedom[at]))
        failure = max(subject.solver.failure for subject in self.subjects)
        doubt = f"a trial solve fell short: {failure}" if failure else self.doubt
        norms = np.sqrt(m.residual / folds), np.sqrt(m.roughness / folds)
        return Selection(self.parameter, value, rule, m.values, score(m), *norms, noise, doubt)


def least(scores: Array) -> int:
    """The index of the least score. NaN marks a value that cannot be judged."""
    return int(np.argmin(np.where(np.isnan(scores), np.inf, scores)))
