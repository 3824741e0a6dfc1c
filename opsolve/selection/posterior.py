"""The expected error of x.

Rules that predict data cannot see the directions that A damps most: on a few dozen data they
now and then fit the noise there, and with G = I they smooth too little on any number. These
scores model the decay of the data instead. Mode i, which lam = t_i would halve, is taken to hold
noise of variance s^2 and a signal of variance s^2 (t_i / mu)^p. Each (mu, p) is weighed by its
likelihood, and says where x lies and how surely. A candidate's score is its expected error, as
a multiple of the least one possible. Without models of a rough x, its roughness would pass for
noise, however clean the data.
"""

from collections.abc import Iterable

import numpy as np

from opsolve.kernels.jit import Array
from opsolve.selection.krylov import quadratures
from opsolve.selection.lams import LamScan
from opsolve.selection.modes import Modes
from opsolve.selection.scan import Measures
from opsolve.selection.subject import Subject

# At p = 1, G x would be white noise. With few data it is safer to assume a smoother x, though
# not a much smoother one without evidence.
_POWERS = {1: 0.1, 1.15: 1, 1.3: 1, 1.5: 1, 1.75: 1, 2.2: 0.1, 3: 0.03, 4: 0.01}  # With odds.
_WHITE = 0.2  # The odds that x itself is white noise, whatever G is.
_POWERS_OF_MANY = 1, 1.1, 1.2, 1.3, 1.45, 1.6, 1.8, 2, 2.5, 3
_PER_DECADE = 4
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


def _likeliest(
    data: tuple[Array, Array, float],
    modes: tuple[Array, Array],
    count: int,
    mus: Array,
    noise: float | None,
) -> tuple[tuple[Array, Array], float]:
    """The likeliest (mu, p) and its noise's variance, from two quadrature rules.

    `data` has turning points, the energy at each and the rest; `modes` has nodes and their counts.
    """
    (turns, energies, rest), (nodes, counts), powers = data, modes, np.array(_POWERS_OF_MANY)
    misfits = 1 / (1 + _ratios(turns, mus, powers)) @ energies + rest
    costs, variances = _costs(misfits, count, noise)
    k = int(np.argmin(costs + np.log1p(_ratios(nodes, mus, powers)) @ counts))
    return (mus[[k % len(mus)]], powers[[k // len(mus)]]), float(variances[k])


def best_residual(subject: Subject, probes: Array, steps: int) -> tuple[float, float, bool]:
    """The squared residual of the likeliest x, the noise, and whether both have settled.

    The quadrature rules start with so many nodes, and double.
    """
    count, columns, residual = subject.rows * subject.columns, subject.columns, np.inf
    for nodes, weights in quadratures(subject, probes, steps):
        turns, energies = nodes[:columns].ravel(), weights[:columns].ravel()
        modes = nodes[columns:].ravel(), weights[columns:].ravel() * columns / probes.shape[1]
        mus = nodes.max() * np.geomspace(1e-14, 1e2, 1 + 16 * _PER_DECADE)
        model, variance = _likeliest((turns, energies, 0), modes, count, mus, None)
        before, residual = residual, float((1 + _ratios(turns, *model)[0]) ** -2 @ energies)
        if settled := residual > 0.7 * before or residual < 1e-18 * energies.sum():
            break
    return residual, variance**0.5, settled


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
        costs = parts / 2 * costs - np.repeat(np.log([*_POWERS.values(), _WHITE]), len(mus))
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

    def chance_of(self, excess: float, x: Array) -> float:
        """The chance that x is off by a tenth, and by this many times the least error."""
        limits = np.maximum((excess**2 - 1) * self._floors, 0.01 * np.linalg.norm(x) ** 2)
        return float((self._gaps(x[None])[0] > limits) @ self._odds)

    def _gaps(self, solutions: Array) -> Array:
        """The squared distance from each x to each model's mean."""
        x, means = ((v - self.likeliest).reshape(len(v), -1) for v in (solutions, self._means))
        return (_squares(x)[:, None] - 2 * (x @ means.conj().T).real + _squares(means)).clip(0)


class RidgePosterior:
    """A score for G = I at any size, where mu is not far below `pilot` nor very far above.

    The error of x is then a sum over the modes, as is the likelihood, and the few modes that a
    search has found serve as a quadrature rule for both. With many data, one model is likeliest.
    """

    def __init__(self, scan: LamScan, pilot: float, noise: float | None) -> None:
        self._scan, (nodes, counts) = scan, scan.spectrum(of_probes=True)
        rest = sum(modes.rest for family in scan.families for modes in family.data)
        data, mus = (*scan.spectrum(), rest), pilot * np.geomspace(1e-2, 1e4, 49)
        self._model, variance = _likeliest(data, (nodes, counts), scan.count, mus, noise)
        (ratios,) = _ratios(nodes, *self._model)
        self._floor = variance * (ratios / (1 + ratios)) @ (counts / nodes)

    def __call__(self, measures: Measures) -> Array:
        turns, energies = self._scan.spectrum()
        lost = measures.values[:, None] / (turns + measures.values[:, None])
        gaps = (lost - 1 / (1 + _ratios(turns, *self._model))) ** 2 @ (energies / turns)
        return np.sqrt(1 + gaps / self._floor)


def _squares(rows: Array) -> Array:
    return np.linalg.norm(rows, axis=1) ** 2
