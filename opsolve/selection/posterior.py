"""The expected error of x.

Rules that predict data cannot see the directions that A damps most: on a few dozen data they
now and then fit the noise there, and with G = I they smooth too little on any number. These
scores model the decay of the data instead. Mode i, which lam = t_i would halve, is taken to hold
noise of variance s^2 and a signal of variance s^2 (t_i / mu)^p. Each (mu, p) is weighed by its
likelihood, and says where x lies and how surely. A candidate's score is its expected error, as
a multiple of the least one possible. Without models of a rough x, its roughness would pass for
noise, however clean the data. With many modes, a `Spectrum` is fitted to them too.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from opsolve.kernels.jit import Array
from opsolve.selection.lams import LamScan
from opsolve.selection.modes import Modes
from opsolve.selection.scan import Measures
from opsolve.selection.spectrum import Quadrature, Spectrum

# At p = 1, G x would be white noise. With few data it is safer to assume a smoother x, though
# not a much smoother one without evidence.
_POWERS = {1: 0.1, 1.15: 1, 1.3: 1, 1.5: 1, 1.75: 1, 2.2: 0.1, 3: 0.03, 4: 0.01}  # With odds.
_WHITE = 0.2  # The odds that x itself is white noise, whatever G is.
_PER_DECADE = 4
MANY = 100  # Modes from which a `Spectrum` can be fitted.
# The odds of its likeliest model, and of its clean one. They are low as these are fitted freely.
_FITTED = 1e-3, 1e-5
_UNLIKELY = 1e-3
_TINY = np.finfo(float).tiny


def _ratios(turns: Array, mus: Array, powers: Iterable[float]) -> Array:
    """The signal's variance over the noise's: a row for each model, and a column for each mode."""
    logs = np.log(turns) - np.log(mus)[:, None]
    return np.exp(np.concatenate([power * logs for power in powers]).clip(max=600))


def _costs(misfits: Array, count: float, noise: float | None) -> tuple[Array, Array]:
    """The misfits' part of minus twice the log-likelihood; and the noise's variances."""
    misfits = np.maximum(misfits, _TINY)
    variances = misfits / count if noise is None else np.full(len(misfits), noise**2)
    return count * np.log(variances) + misfits / variances, variances


def _spectrum(modes: Modes, nodes: Array, count: int) -> Spectrum:
    """With these nodes for the penalised modes, of `count` data."""
    columns, at = modes.amplitudes.shape[1], np.append(nodes, 0)
    counts = np.append(np.full(len(nodes), columns), count - columns * len(nodes))
    return Spectrum(Quadrature(at, modes.quadrature(1)[1]), Quadrature(at, counts))


class Posterior:
    """A score for small problems, from complete modes of `rows` data. `noise` is s, if known."""

    def __init__(self, modes: Modes, rows: int, noise: float | None) -> None:
        damped, turns = modes.penalty > 0, modes.turning_points
        columns, parts = modes.amplitudes.shape[1], 1 + (modes.amplitudes.dtype.kind == "c")
        count = columns * (rows - np.count_nonzero(~damped))
        low, high = np.log10(turns.min()) - 12, np.log10(turns.max()) + 4
        mus = 10 ** np.arange(high, low, -1 / _PER_DECADE)
        inverse = modes.basis / np.sqrt(modes.fit)
        amplified = (abs(inverse) ** 2).sum(axis=0)  # What x gets of a unit of noise in each mode.
        white = turns.min() * amplified[damped].max() / amplified[damped]
        ratios = np.vstack([_ratios(turns, mus, _POWERS), _ratios(white, mus, [1])])
        misfits = (modes.energies[damped] / (1 + ratios)).sum(axis=1) + modes.rest
        costs, variances = _costs(misfits, count, noise)
        costs += columns * np.log1p(ratios).sum(axis=1)
        priors = np.repeat([*_POWERS.values(), _WHITE], len(mus))
        # No one power holds a mean, a picture and points together.
        if len(turns) >= MANY and noise is None and modes.energies[damped].any():
            spectrum = _spectrum(modes, nodes := 1 / amplified[damped], count)
            models = spectrum.likeliest, spectrum.clean
            ratios = np.vstack([ratios, *(1 / spectrum.noise_share(m, nodes) - 1 for m in models)])
            variances = np.append(variances, [m.variance for m in models])
            costs = np.append(costs, [m.cost for m in models])
            priors = np.append(priors, _FITTED)
        costs = parts / 2 * costs - np.log(priors)
        odds = np.exp(costs.min() - costs)
        likely = odds > _UNLIKELY
        shares = np.ones((np.count_nonzero(likely), len(damped)))
        shares[:, damped] = ratios[likely] / (1 + ratios[likely])
        self._odds = odds[likely] / odds[likely].sum()
        self._means = np.array([inverse @ (s[:, None] * modes.amplitudes) for s in shares])
        self._floors = columns * variances[likely] * (shares @ amplified)
        self._floors = self._floors.clip(_TINY)
        self.likeliest = self._means[np.argmax(self._odds)]

    def __call__(self, measures: Measures) -> Array:
        return self.excess(measures.solutions())

    def excess(self, solutions: Array) -> Array:
        """The score of each x. It averages logarithms, or any chance of clean data would decide."""
        return np.expm1(np.log1p(np.sqrt(1 + self._gaps(solutions) / self._floors)) @ self._odds)

    def chances(self, solutions: Array, at: int, excesses: Sequence[float]) -> Array:
        """That this one is off by a tenth, and by so many times the error of the best."""
        gaps = self._gaps(solutions)
        errors, least = (np.sqrt(self._floors + g) for g in (gaps[at], gaps.min(axis=0)))
        is_off = gaps[at] > 0.01 * np.linalg.norm(solutions[at]) ** 2
        return (errors > np.outer(excesses, least)) @ (is_off * self._odds)

    def _gaps(self, solutions: Array) -> Array:
        """The squared distance from each x to each model's mean."""
        x, means = ((v - self.likeliest).reshape(len(v), -1) for v in (solutions, self._means))
        return (_squares(x)[:, None] - 2 * (x @ means.conj().T).real + _squares(means)).clip(0)


class RidgePosterior:
    """A score for G = I at any size, where the error of x is a sum over the modes.

    The few modes that a search has found serve as a quadrature rule, and the model follows them
    as the search goes on. With many data, one model is likeliest.
    """

    def __init__(self, scan: LamScan, noise: float | None) -> None:
        self._scan, self._noise, self._solves = scan, noise, -1

    def __call__(self, measures: Measures) -> Array:
        if self._solves != len(self._scan.solved):
            self._solves, self._spectrum = len(self._scan.solved), self._scan.spectrum()
            self._model = (
                self._spectrum.given(self._noise) if self._noise else self._spectrum.chosen
            )
        unseen = sum(max(s.unknowns - s.rows, 0) * s.columns for s in self._scan.subjects)
        # Of values that do equally well, the largest is the quickest to solve for.
        lean = (measures.values / self._scan.scale) ** -1e-4
        return self._spectrum.excess(self._model, measures.values, unseen) * lean

    @property
    def is_moot(self) -> bool:
        """Whether the data, as last scored, may as well be all signal as all noise."""
        return self._spectrum.is_moot


def _squares(rows: Array) -> Array:
    return np.linalg.norm(rows, axis=1) ** 2
