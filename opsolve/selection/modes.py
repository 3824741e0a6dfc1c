"""A least-squares problem on a small basis, diagonalised, so that any lam costs next to nothing."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from opsolve.kernels.jit import Array
from opsolve.solvers.direct import Pseudoinverse, rank_cut

_UNPENALISED = 1e-14  # The penalty's share of a mode, below which it is rounding error.


class Reduced(NamedTuple):
    """A misfit in the form `|matrix y - target|^2 + rest`, summed over the target's columns."""

    matrix: Array
    target: Array
    rest: float


@dataclass(frozen=True, eq=False)
class Modes:
    """The objective `rest + sum |sqrt(fit) y - amplitudes|^2 + lam penalty |y|^2`.

    `basis @ y` is the solution in the coordinates that were diagonalised, and `held` is the
    misfit of held-out data in those coordinates.
    """

    fit: Array
    penalty: Array
    amplitudes: Array
    rest: float
    basis: Array
    held: Reduced | None = None

    @classmethod
    def of(cls, data: Reduced, penalty: Array | None, held: Reduced | None = None) -> "Modes":
        """By the generalised SVD. No `penalty` matrix means the identity."""
        matrix, target, rest = data
        root = None
        if penalty is not None:
            sizes = np.linalg.norm(matrix), np.linalg.norm(penalty)
            balance = sizes[0] / sizes[1] if all(sizes) else 1.0
            both = Pseudoinverse(np.vstack([matrix, balance * penalty]))
            matrix, root = both.left[: len(matrix)], both.root
        left, values, right = np.linalg.svd(matrix, full_matrices=False)
        rank = np.count_nonzero(values > rank_cut(matrix.shape) * values.max(initial=0))
        left, basis, weights = left[:, :rank], right[:rank].conj().T, np.ones(rank)
        if penalty is not None:
            basis = root @ basis
            weights = np.linalg.norm(penalty @ basis, axis=0) ** 2
            weights[weights * balance**2 < _UNPENALISED] = 0
        amplitudes = left.conj().T @ target
        if rank < len(matrix):
            rest += float(np.linalg.norm(target - left @ amplitudes)) ** 2
        return cls(values[:rank] ** 2, weights, amplitudes, rest, basis, held)

    def of_white_noise(self, rows: int) -> "Modes":
        """What a random probe of that many rows gives on average, if the modes are complete."""
        return replace(self, amplitudes=np.ones((len(self.fit), 1)), rest=rows - len(self.fit))

    @cached_property
    def energies(self) -> Array:
        """Each mode's squared amplitude, summed over the columns."""
        return (abs(self.amplitudes) ** 2).sum(axis=1)

    @property
    def turning_points(self) -> Array:
        """For each penalised mode, the lam that halves it."""
        return self.fit[self.penalty > 0] / self.penalty[self.penalty > 0]

    def quadrature(self, share: float) -> tuple[Array, Array]:
        """The turning points and zero; and this share of the energy at each, and of the rest."""
        energies = np.append(self.energies[self.penalty > 0], self.rest)
        return np.append(self.turning_points, 0), share * energies

    def gains(self, lams: Array) -> Array:
        """For each lam, a row of the factors from amplitudes to y."""
        return np.sqrt(self.fit) / (self.fit + np.multiply.outer(lams, self.penalty))

    def _lost(self, lams: Array) -> Array:
        damping = np.multiply.outer(lams, self.penalty)
        return damping / (self.fit + damping)

    def solutions(self, lams: Array) -> Array:
        """An array of shape (lams, coordinates, columns)."""
        y = self.gains(lams)[:, None] * self.amplitudes.T
        flat = y.reshape(len(lams) * y.shape[1], y.shape[2]) @ self.basis.T
        return flat.reshape(*y.shape[:2], len(self.basis)).transpose(0, 2, 1)

    def residual(self, lams: Array) -> Array:
        """The squared misfit."""
        return self._lost(lams) ** 2 @ self.energies + self.rest

    def roughness(self, lams: Array) -> Array:
        """The penalty's squared norm."""
        return self.gains(lams) ** 2 @ (self.penalty * self.energies)

    def objective(self, lams: Array) -> Array:
        """For a probe z, this is z^H (I - H) z, where H takes data to fitted data."""
        return self._lost(lams) @ self.energies + self.rest

    def fitted(self, lams: Array) -> Array:
        """The fitted data's squared norm; for a probe z, that of H z."""
        return (self.gains(lams) ** 2 * self.fit) @ self.energies

    def held_error(self, lams: Array) -> Array:
        """The squared misfit of the held-out data."""
        if self.held is None:
            return np.full(len(lams), math.nan)
        matrix, target, rest = self.held
        images, gains = matrix @ self.basis, self.gains(lams)
        errors = (
            np.linalg.norm((gains * column) @ images.T - wanted, axis=1) ** 2
            for column, wanted in zip(self.amplitudes.T, target.T, strict=True)
        )
        return sum(errors, np.full(len(lams), rest))
