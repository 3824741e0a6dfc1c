"""One DCT or FFT for all lam, where it diagonalises both A and G, as for most blurs."""

import numpy as np

from opsolve.core import team, vectors
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.operators.pointwise import per_column
from opsolve.preconditioners.spectral import Spectral
from opsolve.selection.modes import Modes
from opsolve.selection.spectrum import Quadrature
from opsolve.selection.subject import Subject, squares

_LOST = 1e-13  # Below this share of the largest, an eigenvalue is rounding error.
_BINS = 100  # To each factor of e. Frequencies that one lam halves are lumped together.


class Waves:
    """Exact for every lam above `floor`."""

    def __init__(self, subject: Subject, S: Spectral) -> None:
        self._subject, self._S, self.floor = subject, S, 1e3 * _LOST * subject.scale
        flat = S.transformed(np.ones(S.in_shape, subject.b.dtype), inverse=True)
        self._fit, self._penalty = (
            self._eigenvalues(term, flat) for term in (subject.fit, subject.G)
        )
        self._pull = S.transformed(subject.fit._apply(subject.b, adjoint=True), inverse=False)
        seen = self._fit > 0
        fit, penalty = self._fit[seen], self._penalty[seen]
        energies = (abs(self._pull) ** 2).sum(axis=-1)[seen] / fit
        damped = penalty > 0
        places = np.rint(_BINS * np.log(fit[damped] / penalty[damped])).astype(np.intp)
        first = places.min(initial=0)
        counts = np.bincount(places - first)
        bins = np.flatnonzero(counts)

        def modes(lumps: Array, undamped: float, total: float) -> Modes:
            sizes = np.append(lumps[bins], undamped)
            turns, weights = np.exp((bins + first) / _BINS), np.ones(len(bins))
            rest, no_basis = max(total - sizes.sum(), 0), np.empty((0, len(sizes)))
            return Modes(
                np.append(turns, 1), np.append(weights, 0), sizes[:, None] ** 0.5, rest, no_basis
            )

        lumps = np.bincount(places - first, energies[damped])
        self.data = [modes(lumps, energies[~damped].sum(), squares(subject.b))]
        self.probes = [modes(counts, int((~damped).sum()), subject.rows)]

    @classmethod
    def of(cls, subject: Subject) -> "Waves | None":
        """The transform for this problem, if there is one."""
        real_linear = subject.A._real_linear or subject.G._real_linear
        if subject.rows != subject.unknowns or real_linear or team.current().size > 1:
            return None
        S = Spectral(subject.fit, subject.G, subject.scale)
        return cls(subject, S) if S.mismatch < 1e-9 else None

    def _eigenvalues(self, term: Operator, flat: Array) -> Array:
        """Those of term^H term, from a vector that holds one of each wave."""
        image = term._apply(term._apply(flat), adjoint=True)
        values = self._S.transformed(image, inverse=False).real
        return np.where(values > _LOST * values.max(), values, 0)

    def quadratures(self) -> tuple[Quadrature, Quadrature]:
        """For the data's energy, and for counting modes."""
        subject, seen = self._subject, self._fit > 0
        fit, unseen = self._fit[seen], np.count_nonzero(~seen)
        # A few hundred lumps, finest at the top, where a mild blur has all of its modes.
        places = (50 * np.sqrt(np.log(fit.max() / fit))).astype(np.intp)
        counts = np.bincount(places)
        energies, sums = (
            np.bincount(places, v)[counts > 0]
            for v in ((abs(self._pull) ** 2).sum(axis=-1)[seen] / fit, fit)
        )
        counts = counts[counts > 0]
        nodes = np.append(sums / counts, 0)
        rest = max(squares(subject.b) - energies.sum(), 0) if unseen else 0
        return (
            Quadrature(nodes, np.append(energies, rest)),
            Quadrature(nodes, subject.columns * np.append(counts, unseen)),
        )

    def refine(self, lam: float) -> None:
        """There is nothing to refine."""

    def solution(self, lam: float) -> Array | None:
        gains = vectors.ratio(1.0, self._fit + lam * self._penalty)
        x = self._S.transformed(per_column(gains, self._pull) * self._pull, inverse=True)
        return x.reshape(-1, x.shape[-1])
