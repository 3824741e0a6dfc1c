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
        places, turns = _bins(fit[damped] / penalty[damped])
        counts = np.bincount(places)
        bins = np.flatnonzero(counts)

        def modes(lumps: Array, undamped: float, total: float) -> Modes:
            sizes = np.append(lumps[bins], undamped)
            weights = np.ones(len(bins))
            rest, no_basis = max(total - sizes.sum(), 0), np.empty((0, len(sizes)))
            return Modes(
                np.append(turns[bins], 1),
                np.append(weights, 0),
                sizes[:, None] ** 0.5,
                rest,
                no_basis,
            )

        lumps = np.bincount(places, energies[damped])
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

    def spectrum(self) -> tuple[Quadrature, Quadrature]:
        """The data's energy and the number of modes, over A's squared singular values."""
        subject, seen = self._subject, self._fit > 0
        fit = self._fit[seen]
        places, nodes = _bins(fit)
        energies = np.bincount(places, (abs(self._pull) ** 2).sum(axis=-1)[seen] / fit)
        counts = np.bincount(places)
        unseen = subject.rows - len(fit)
        rest = max(squares(subject.b) - energies.sum(), 0) if unseen else 0
        nodes = np.append(nodes[counts > 0], 0)
        return (
            Quadrature(nodes, np.append(energies[counts > 0], rest)),
            Quadrature(nodes, subject.columns * np.append(counts[counts > 0], unseen)),
        )

    def refine(self, lam: float) -> None:
        """There is nothing to refine."""

    def solution(self, lam: float) -> Array | None:
        gains = vectors.ratio(1.0, self._fit + lam * self._penalty)
        x = self._S.transformed(per_column(gains, self._pull) * self._pull, inverse=True)
        return x.reshape(-1, x.shape[-1])


def _bins(values: Array) -> tuple[Array, Array]:
    """The bin of each value, and the value of each bin."""
    places = np.rint(_BINS * np.log(values)).astype(np.intp)
    first = places.min(initial=0)
    return places - first, np.exp(np.arange(first, places.max(initial=first) + 1) / _BINS)
