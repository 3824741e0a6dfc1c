"""The two parts of the normal equations on a grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from opsolve.core import team
from opsolve.kernels.jit import Array
from opsolve.preconditioners.multigrid.couplings import Couplings


@dataclass(frozen=True, eq=False)
class Terms:
    """The matrix `data + factor * couplings`. An array as `data` is a diagonal."""

    couplings: Couplings
    factor: float
    data: Array | Couplings | None

    @cached_property
    def offsets(self) -> Array:
        if not isinstance(self.data, Couplings):
            return self.couplings.offsets
        return np.unique(np.vstack([self.couplings.offsets, self.data.offsets]), axis=0)

    @cached_property
    def seams(self) -> list[int]:
        """The periodic axes."""
        other = self.data if isinstance(self.data, Couplings) else self.couplings
        return np.flatnonzero(np.logical_or(self.couplings.periodic, other.periodic)).tolist()

    @property
    def weights(self) -> Array | None:
        """The diagonal of the data's part."""
        data = self.data
        if isinstance(data, Couplings):
            return team.current().narrow(data.spread(data.diagonal))
        return data

    @cached_property
    def stiffness(self) -> float:
        """How far data that tie cells together outweigh the penalty on waves of their width."""
        if not isinstance(self.data, Couplings):
            return 0.0
        waves = np.diag(np.pi / (np.abs(self.data.offsets).max(axis=0) + 1))
        energy = 2 * np.sin(waves @ self.couplings.offsets.T / 2) ** 2 @ -self.couplings.typical
        penalty = self.factor * (energy.max() + max(self.couplings.sums.min(), 0))
        ratio = float(self.data.magnitudes.max() / penalty) if penalty > 0 else np.inf
        return team.current().greatest(ratio)
