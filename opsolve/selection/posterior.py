"""The expected error of x, for small problems.

Rules that predict data cannot see the directions that A damps most, and on a few dozen data
they now and then fit the noise there. This one models the decay of the data instead. Mode i,
which lam = t_i would halve, is taken to hold noise of variance s^2 and a signal of variance
s^2 (t_i / mu)^p. Each (mu, p) is weighed by its likelihood, and says where x lies and how
surely. A candidate's score is its expected error, as a multiple of the least one possible.
"""

import numpy as np

from opsolve.kernels.jit import Array
from opsolve.selection.modes import Modes
from opsolve.selection.scan import Measures

# At p = 1, G x would be white noise. Real solutions are smoother than that.
_POWERS = 1.15, 1.3, 1.5, 1.75
_PER_DECADE = 4
_UNLIKELY = 1e-3


class Posterior:
    """A score, from complete modes of `rows` data. `noise` is s, if known."""

    def __init__(self, modes: Modes, rows: int, noise: float | None) -> None:
        damped, turns = modes.penalty > 0, modes.turning_points
        columns, parts = modes.amplitudes.shape[1], 1 + (modes.amplitudes.dtype.kind == "c")
        count = columns * (rows - np.count_nonzero(~damped))
        low, high = np.log10(turns.min()) - 12, np.log10(turns.max()) + 4
        logs = np.log(turns) - np.log(10) * np.arange(high, low, -1 / _PER_DECADE)[:, None]
        ratios = np.exp(np.concatenate([power * logs for power in _POWERS]))
        misfits = (modes.energies[damped] / (1 + ratios)).sum(axis=1) + modes.rest
        misfits = np.maximum(misfits, np.finfo(float).tiny)
        variances = misfits / count if noise is None else np.full(len(misfits), noise**2)
        costs = count * np.log(variances) + misfits / variances
        costs += columns * np.log1p(ratios).sum(axis=1)
        odds = np.exp(parts / 2 * (costs.min() - costs))
        likely = odds > _UNLIKELY
        shares = np.ones((np.count_nonzero(likely), len(damped)))
        shares[:, damped] = ratios[likely] / (1 + ratios[likely])
        inverse = modes.basis / np.sqrt(modes.fit)
        self._odds = odds[likely] / odds[likely].sum()
        self._means = np.array([inverse @ (s[:, None] * modes.amplitudes) for s in shares])
        self._floors = columns * variances[likely] * (shares @ (abs(inverse) ** 2).sum(axis=0))

    def __call__(self, measures: Measures) -> Array:
        centre = self._means[np.argmax(self._odds)]
        x, means = ((v - centre).reshape(len(v), -1) for v in (measures.solutions(), self._means))
        gaps = _squares(x)[:, None] - 2 * (x @ means.conj().T).real + _squares(means)
        return np.sqrt(1 + gaps.clip(0) / self._floors) @ self._odds


def _squares(rows: Array) -> Array:
    return np.linalg.norm(rows, axis=1) ** 2
