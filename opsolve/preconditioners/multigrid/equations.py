"""The normal equations `diag(weights) + factor * couplings`, on the active cells of a grid."""

from functools import cached_property

import numpy as np

from opsolve.core import algebra, vectors
from opsolve.core.checks import Shape
from opsolve.core.foreign import asoperator
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.operators.pointwise import Diagonal
from opsolve.preconditioners.multigrid.couplings import Couplings
from opsolve.preconditioners.multigrid.cycle import Multigrid
from opsolve.preconditioners.multigrid.layout import Packing
from opsolve.preconditioners.multigrid.matrix import GridMatrix


class Chart:
    """The equations in packed form, on cells whose stencils do not wrap around the grid."""

    def __init__(
        self,
        couplings: Couplings,
        factor: float,
        weights: Array | None,
        active: Array,
        shift: Shape | None = None,
    ) -> None:
        self.packing = Packing(active, couplings.offsets, shift)
        self.penalty = GridMatrix.packed(couplings, factor, self.packing)
        self.weights = None if weights is None else self.packing.pack(vectors.copy(weights, float))
        self.matrix = self.penalty if self.weights is None else self.penalty.plus(self.weights)
        self._typical = factor * couplings.typical()

    @cached_property
    def multigrid(self) -> Multigrid:
        scale = None
        if self.weights is not None:
            # Smooth errors are small where data outweigh the penalty; so should corrections be.
            smooth = np.maximum(self.penalty.diagonal(), 0)
            scale = np.maximum(vectors.ratio(smooth, smooth + self.weights), 1e-20)
            scale *= self.packing.layout.active()
        return Multigrid(self.matrix, self._typical, scale)


class GridEquations:
    """The equations as one chart, or as several that overlap if the grid is periodic.

    Each chart leaves out the cells at its own seams, which the other charts cover.
    """

    def __init__(
        self, couplings: Couplings, factor: float, weights: Array | None, active: Array
    ) -> None:
        self.couplings, self.factor, self.weights, self.active = couplings, factor, weights, active
        self._uncovered = None
        seams = [axis for axis, periodic in enumerate(couplings.periodic) if periodic]
        if not seams:
            self.charts = [Chart(couplings, factor, weights, active)]
            return
        self.charts, self._uncovered = [], active.copy()
        reach = np.abs(couplings.offsets).max(axis=0)
        for k in range(len(seams) + 1):
            shift = tuple(
                k * n // (len(seams) + 1) * (a in seams) for a, n in enumerate(active.shape)
            )
            inside = active.copy()
            for axis in seams:
                np.moveaxis(inside, axis, 0)[np.arange(-reach[axis], reach[axis]) - shift[axis]] = (
                    False
                )
            self.charts.append(Chart(couplings, factor, weights, inside, shift))
            self._uncovered &= ~inside

    @cached_property
    def preconditioner(self) -> Operator:
        """Multigrid on whole grids: the sum of the charts' cycles."""
        terms = [chart.packing.H @ chart.multigrid @ chart.packing for chart in self.charts]
        if self._uncovered is not None and self._uncovered.any():  # Only on very short axes.
            size = self.factor * np.abs(self.couplings.values).sum(axis=0).max()
            terms.append(
                Diagonal(self._uncovered / (size + (0 if self.weights is None else self.weights)))
            )
        if (
            self._uncovered is not None
            and self.weights is not None
            and not self.couplings.sums.any()
        ):
            # Every chart holds its seams at zero, so none can shift the whole grid.
            mean = asoperator(self.active.reshape(1, -1), in_shape=self.active.shape)
            terms.append(mean.H @ mean / float(self.weights.sum(where=self.active)))
        return terms[0] if len(terms) == 1 else algebra.Sum(*terms)

    def unreached(self) -> Array:
        """The active cells that no chain of couplings joins to a weight or to an inactive cell."""
        reached = np.zeros_like(self.active) if self.weights is None else self.weights > 0
        for chart in self.charts:
            # A seam counts as inactive, so on a periodic grid this errs towards "reached".
            seeds = chart.packing.pack(reached.astype(float)) > 0
            reached = reached | (chart.packing.H @ chart.matrix.reached(seeds) > 0)
        return self.active & ~(reached if self._uncovered is None else reached | self._uncovered)
