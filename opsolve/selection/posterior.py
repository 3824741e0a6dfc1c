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
_PLAUSIBLE = 6  # In twice the log-likelihood, below the likeliest model.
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


def _fits(
    data: tuple[Array, Array, float],
    modes: tuple[Array, Array],
    count: float,
    mus: Array,
    noise: float | None,
) -> tuple[Array, Array]:
    """For each (p, mu), minus twice the log-likelihood and the noise's variance, by quadrature.

    `data` has turning points, the energy at each and the rest; `modes` has nodes and their counts.
    """
    (turns, energies, rest), (nodes, counts) = data, modes
    misfits = 1 / (1 + _ratios(turns, mus, _POWERS_OF_MANY)) @ energies + rest
    costs, variances = _costs(misfits, count, noise)
    return costs + np.log1p(_ratios(nodes, mus, _POWERS_OF_MANY)) @ counts, variances


class WeakModes:
    """What the modes that A damps most say of the noise, for G = I at any size.

    Noise is level across them, while even the roughest x falls with A. The strongest modes get
    no say: a mean or a smooth part of x fits no power law there, and would decide the matter.

    `data` has squared singular values and the energy at each; `modes` has such nodes and counts.
    """

    def __init__(self, data: tuple[Array, Array], modes: tuple[Array, Array]) -> None:
        top = max(data[0].max(), modes[0].max())
        turns, nodes = ((t / top).clip(_TINY) for t in (data[0], modes[0]))
        energies, counts, mus = data[1], modes[1], np.geomspace(1e-14, 1e2, 1 + 32 * _PER_DECADE)
        heard, say = energies * (1 - turns) ** 4, counts * (1 - nodes) ** 4 + _TINY
        costs, variances = _fits((turns, heard, 0), (nodes, say), say.sum(), mus, None)
        costs = (costs - costs.min()) * say.sum() / (say @ (1 - nodes) ** 4 + _TINY)
        likely = np.argsort(costs)[: np.count_nonzero(costs < _PLAUSIBLE)]
        signals, ratios = (_ratios(t, mus, _POWERS_OF_MANY)[likely] for t in (turns, nodes))
        self._turns, self._energies, self._shares = turns, energies, signals / (1 + signals)
        self._floors = variances[likely] * (ratios / (1 + ratios) / nodes @ counts)
        self.noise = float(variances[likely[0]] ** 0.5)
        self.residual = float((1 + signals[0]) ** -2 @ energies)  # Squared, of the likeliest x.

    @classmethod
    def of_lams(cls, scan: LamScan) -> "WeakModes":
        """From the modes that a search has found. What they leave over lies at zero."""
        (turns, energies), (nodes, counts) = scan.spectrum(), scan.spectrum(of_probes=True)
        rest = sum(modes.rest for family in scan.families for modes in family.data)
        return cls(
            (np.append(turns, 0), np.append(energies, rest)),
            (np.append(nodes, 0), np.append(counts, max(scan.count - counts.sum(), 0))),
        )

    @classmethod
    def of_steps(cls, subject: Subject, probes: Array, steps: int) -> tuple["WeakModes", bool]:
        """From rules of so many nodes, doubled until the fit settles; and whether it has."""
        columns, before = subject.columns, np.inf
        for nodes, weights in quadratures(subject, probes, steps):
            energies, counts = weights[:columns], weights[columns:] * columns / probes.shape[1]
            weak = cls(
                (nodes[:columns].ravel(), energies.ravel()),
                (nodes[columns:].ravel(), counts.ravel()),
            )
            if weak.residual > 0.7 * before or weak.residual < 1e-18 * energies.sum():
                return weak, True
            before = weak.residual
        return weak, False

    def may_lose(self, residual: float, excess: float) -> bool:
        """Whether a plausible model has smoothing cost a tenth of x, and `excess` times the least.

        The damped fit that leaves the same squared residual stands for x.
        """
        turns, energies = self._turns, self._energies
        kept = turns / (turns + np.geomspace(1e-14, 1e2, 321)[:, None])
        kept = kept[np.argmin(abs((1 - kept) ** 2 @ energies - residual))]
        gaps = (self._shares - kept).clip(0) ** 2 / turns @ energies
        size = kept**2 / turns @ energies
        return bool((gaps > np.maximum((excess**2 - 1) * self._floors, 0.01 * size)).any())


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
        costs, variances = _fits(data, (nodes, counts), scan.count, mus, noise)
        power, mu = divmod(best := int(np.argmin(costs)), len(mus))
        self._model = mus[[mu]], [_POWERS_OF_MANY[power]]
        (ratios,) = _ratios(nodes, *self._model)
        self._floor = variances[best] * (ratios / (1 + ratios)) @ (counts / nodes)

    def __call__(self, measures: Measures) -> Array:
        turns, energies = self._scan.spectrum()
        lost = measures.values[:, None] / (turns + measures.values[:, None])
        gaps = (lost - 1 / (1 + _ratios(turns, *self._model))) ** 2 @ (energies / turns)
        return np.sqrt(1 + gaps / self._floor)


def _squares(rows: Array) -> Array:
    return np.linalg.norm(rows, axis=1) ** 2
