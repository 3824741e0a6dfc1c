"""Noise and signal, told apart by how the data's energy falls with A's singular values.

Noise is level across the modes of A, while even the roughest x, white noise, falls as A does. So
a mode of squared singular value a is taken to have the variance `s^2 + sum c_p a^p`, over powers
p from 1 up and with no c_p negative. That holds points, a smooth picture, and any sum of them.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from opsolve.core import vectors
from opsolve.kernels.jit import Array

# With the noise's 0. The steepest take up a mean or a smooth part, however mild A is.
_POWERS = np.array([0, 1, 1.15, 1.3, 1.5, 1.75, 2, 2.5, 3, 4, *6 * 2.0 ** np.arange(10)])
_QUIETEST = 1e-16  # The variance of clean data's noise, beside their mean square.
_ROUGH_STEPS, _MOST_STEPS, _SETTLED = 8, 50, 0.02
_PLAUSIBLE, _SHOWN = 4, 9  # Gains in cost of two and three standard deviations.


class Quadrature(NamedTuple):
    """Weights at A's squared singular values. What has not been resolved lies at zero."""

    nodes: Array
    weights: Array

    @classmethod
    def joined(cls, parts: Iterable[tuple[Array, Array]]) -> "Quadrature":
        return cls(*(np.concatenate(arrays, axis=None) for arrays in zip(*parts, strict=True)))

    @property
    def rest(self) -> float:
        return float(self.weights[self.nodes == 0].sum())


class Model(NamedTuple):
    """`cost` is minus twice the log-likelihood, and `sizes` has s^2 and then each c_p."""

    cost: float
    sizes: Array

    @property
    def variance(self) -> float:
        """The noise's."""
        return float(self.sizes[0])


class Spectrum:
    """From the data's energy at each node, and the number of modes at each.

    Where random probes count the modes, `scatter` is the data's columns over the probes'.
    """

    def __init__(self, data: Quadrature, modes: Quadrature, scatter: float = 0) -> None:
        self.data, self.modes, self._scatter = data, modes, scatter
        self._top = max(data.nodes.max(), modes.nodes.max())
        self._at_data, self._at_modes = self._powers(data.nodes), self._powers(modes.nodes)
        self._mean = data.weights.sum() / modes.weights.sum()
        self._energies, self._counts = (
            rule.weights * self._say(rule.nodes) for rule in (data, modes)
        )
        # The variance of a gain in cost, over what it is for exact rules.
        say = vectors.ratio(self._counts @ self._say(modes.nodes), self._counts.sum())
        self._dispersion = (1 + scatter) * say or 1

    @classmethod
    def joined(cls, parts: Iterable[tuple[Quadrature, Quadrature]], scatter: float) -> "Spectrum":
        """Of several subjects."""
        data, modes = map(Quadrature.joined, zip(*parts, strict=True))
        return cls(data, modes, scatter)

    @cached_property
    def likeliest(self) -> Model:
        return self.fit(None)

    @cached_property
    def clean(self) -> Model:
        """The model with as little noise as the nodes can resolve."""
        least = max(10 * self.data.rest, _QUIETEST * self._mean)
        return self.fit(least) if least < self.likeliest.variance else self.likeliest

    @cached_property
    def chosen(self) -> Model:
        """Noise too faint to show costs little if it is kept, while a guess at it would cost x."""
        return self.clean if self.gain(self.likeliest, self.clean) < _SHOWN else self.likeliest

    @property
    def weakest(self) -> float:
        """The variance of the weakest mode found, which noise alone cannot exceed."""
        nodes = self.modes.nodes
        return float((self._at_modes @ self.likeliest.sizes)[nodes > 0].min(initial=self._mean))

    def given(self, noise: float) -> Model:
        """The model for this noise. A little more would pass for a rough x, so that is believed."""
        is_more = noise**2 < self.chosen.variance < 4 * noise**2
        return self.chosen if is_more else self.fit(noise**2)

    @property
    def is_clean(self) -> bool:
        """Whether no noise shows, down to a thousandth of the data's energy."""
        return self.chosen is self.clean and self.clean.variance < 1e-3 * self._mean

    @property
    def is_moot(self) -> bool:
        """Whether the data may as well be all signal as all noise."""
        return self.is_clean and self.gain(self.clean, self.fit(self._mean)) < _PLAUSIBLE

    def gain(self, model: Model, other: Model) -> float:
        """How much less a model costs than another, allowing for the rules' own errors."""
        return (other.cost - model.cost) / self._dispersion

    def noise_share(self, model: Model, nodes: Array) -> Array:
        """Of the variance at these nodes. The best filter takes that share out."""
        return model.variance / (self._powers(nodes) @ model.sizes)

    def residual(self, model: Model) -> float:
        """The squared residual that the best filter leaves."""
        return float(self.noise_share(model, self.data.nodes) ** 2 @ self.data.weights)

    def excess(self, model: Model, lams: Array, unseen: int) -> Array:
        """For G = I: the expected error of x at each lam, as a multiple of the best filter's.

        Every filter loses the white part of x in the `unseen` directions, which A has no rows for.
        """
        least, gaps = unseen * model.sizes[1] / self._top, np.zeros(len(lams))
        for rule in (self.data, self.modes):
            nodes, weights = (values[rule.nodes > 0] for values in rule)
            share, say = self.noise_share(model, nodes), self._say(nodes)
            lost = lams[:, None] / (nodes + lams[:, None])
            # Where the model has no say, what damping takes from the noise is counted instead.
            if rule is self.data:
                gaps += (lost**2 + say * share * (share - 2 * lost)) @ (weights / nodes)
            else:
                gaps += model.variance * (share - 2 * lost) @ ((1 - say) * weights / nodes)
                least += model.variance * (1 - share) @ (weights / nodes)
        return np.sqrt((1 + gaps / max(least, 1e-16 * model.variance / self._top)).clip(0))

    def fit(self, variance: float | None) -> Model:
        """The likeliest model, with this variance of the noise if one is given."""
        least = np.zeros(len(_POWERS))
        least[0] = max(variance or 0, _QUIETEST * self._mean)
        free = np.arange(len(_POWERS)) >= (variance is not None)
        parts = self._mean * free
        for _ in range(_ROUGH_STEPS):  # These find the orders of magnitude.
            data, modes = self._slopes(least + parts)
            pull = self._energies / (self._at_data @ (least + parts)) @ data
            parts *= vectors.ratio(pull, self._counts @ modes)
        model = self._model(least + parts)
        for _ in range(_MOST_STEPS):
            step = np.zeros(len(_POWERS))
            step[free] = self._step(model.sizes, free, (model.sizes - least)[free])
            trials = (self._model(model.sizes + 0.99 / 2**k * step) for k in range(12))
            before, model = model, next((m for m in trials if m.cost < model.cost), model)
            if model.cost > before.cost - _SETTLED:
                break
        return model

    def _step(self, sizes: Array, free: Array, room: Array) -> Array:
        """Newton's, for the free sizes, none of which may fall by more than its room."""
        from scipy.optimize import nnls

        data, modes = (slopes[:, free] for slopes in self._slopes(sizes))
        seen, counts = self._energies / (self._at_data @ sizes), self._counts
        # The two agree on average. Their mean stays safe where the rules' nodes differ.
        curve = ((data.T * seen) @ data + (modes.T * counts) @ modes) / 2
        unit = np.sqrt(curve.diagonal()).clip(1e-150)
        root = np.linalg.cholesky(curve / unit / unit[:, None] + 1e-10 * np.eye(len(unit)))
        pull = np.linalg.solve(root, (seen @ data - counts @ modes) / unit)
        parts = nnls(root.T, root.T @ (unit * (room / self._mean)) + pull, maxiter=1000)[0]
        return self._mean * (parts / unit) - room

    def _slopes(self, sizes: Array) -> list[Array]:
        """Of the log variances at each rule's nodes, for sizes in units of the mean."""
        return [at / (at @ sizes / self._mean)[:, None] for at in (self._at_data, self._at_modes)]

    def _model(self, sizes: Array) -> Model:
        misfit = self._energies @ (1 / (self._at_data @ sizes))
        return Model(float(misfit + self._counts @ np.log(self._at_modes @ sizes)), sizes)

    def _powers(self, nodes: Array) -> Array:
        powers = (nodes[:, None] / self._top) ** _POWERS
        return np.where(powers > 1e-60, powers, 0)

    def _say(self, nodes: Array) -> Array:
        """A steep power could feed on the gap between two rules' top nodes, so those are muted."""
        return 1 - (nodes / self._top) ** 6 * (self._scatter > 0)
