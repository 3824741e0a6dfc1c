"""The normal equations `data + factor * couplings`, on the active cells of a grid."""

from functools import cached_property

import numpy as np

from opsolve.core import algebra, vectors
from opsolve.core.checks import Shape
from opsolve.core.foreign import asoperator
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.operators.pointwise import Diagonal
from opsolve.preconditioners.multigrid.coarsening import Halving, schedule
from opsolve.preconditioners.multigrid.couplings import Couplings
from opsolve.preconditioners.multigrid.cycle import Multigrid
from opsolve.preconditioners.multigrid.layout import Packing
from opsolve.preconditioners.multigrid.matrix import GridMatrix
from opsolve.preconditioners.multigrid.terms import Terms


class Chart:
    """The equations in packed form, on cells whose stencils do not wrap around the grid."""

    def __init__(self, terms: Terms, active: Array, shift: Shape | None = None) -> None:
        self.terms, self.active, self.packing = terms, active, Packing(active, terms.offsets, shift)
        self.matrix = self.penalty = GridMatrix.packed(terms.couplings, terms.factor, self.packing)
        self.weights = None
        if isinstance(terms.data, Couplings):
            self.matrix = self.penalty.added(GridMatrix.packed(terms.data, 1.0, self.packing))
        elif terms.data is not None:
            self.weights = self.packing.pack(vectors.copy(terms.data, float))
            self.matrix = self.penalty.plus(self.weights)

    @cached_property
    def scale(self) -> Array | None:
        """Smooth errors are small where data outweigh the penalty; so should corrections be."""
        if self.weights is None:
            return None
        smooth = np.maximum(self.penalty.diagonal(), 0)
        scale = np.maximum(vectors.ratio(smooth, smooth + self.weights), 1e-20)
        return np.multiply(scale, self.packing.layout.active(), out=scale)

    @cached_property
    def halvings(self) -> tuple[Halving, ...]:
        """How each level is coarsened."""
        couplings = self.terms.couplings
        offsets = couplings.offsets[:, self.packing.order]
        return schedule(self.packing.layout.whole, offsets, couplings.typical)

    @cached_property
    def multigrid(self) -> Multigrid:
        return Multigrid(self.matrix, self.scale, self.halvings, self.terms)

    def damped(self, damping: Array) -> "Chart":
        """The same equations with a diagonal added."""
        chart, packed = Chart.__new__(Chart), self.packing.pack(damping)
        chart.terms, chart.packing, chart.penalty = self.terms, self.packing, self.penalty
        chart.matrix = self.matrix.plus(packed)
        chart.weights = packed if self.weights is None else self.weights + packed
        return chart


class GridEquations:
    """The equations as one chart, or as several that overlap if the grid is periodic.

    Each chart leaves out the cells at its own seams, which the other charts cover.
    """

    def __init__(self, terms: Terms, active: Array) -> None:
        self.terms, self.active = terms, active

    @cached_property
    def charts(self) -> list[Chart]:
        terms, active, charts = self.terms, self.active, []
        if not (seams := terms.seams):
            return [Chart(terms, active)]
        reach, count = np.abs(terms.offsets).max(axis=0), len(seams) + 1
        for k in range(count):
            shift = tuple(k * n // count * (a in seams) for a, n in enumerate(active.shape))
            inside = active.copy()
            for axis in seams:
                seam = np.arange(-reach[axis], reach[axis]) - shift[axis]
                np.moveaxis(inside, axis, 0)[seam % active.shape[axis]] = False
            charts.append(Chart(terms, inside, shift))
        return charts

    @cached_property
    def _uncovered(self) -> Array | None:
        """On a periodic grid, the active cells that no chart holds."""
        if len(self.charts) == 1:
            return None
        return self.active & ~np.any([chart.active for chart in self.charts], axis=0)

    @cached_property
    def preconditioner(self) -> Operator:
        """Multigrid on whole grids: the sum of the charts' cycles."""
        parts = [chart.packing.H @ chart.multigrid @ chart.packing for chart in self.charts]
        if self._uncovered is None:
            return parts[0]
        terms, weights = self.terms, self.terms.weights
        if self._uncovered.any():  # Only on very short axes.
            size = terms.factor * terms.couplings.magnitudes.max()
            parts.append(Diagonal(self._uncovered / (size + (0 if weights is None else weights))))
        if weights is not None and weights.any() and not terms.couplings.sums.any():
            # Every chart holds its seams at zero, so none can shift the whole grid.
            if isinstance(terms.data, Couplings):
                weights = np.maximum(terms.data.spread(terms.data.sums), weights)
            mean = asoperator(self.active.reshape(1, -1), in_shape=self.active.shape)
            parts.append(mean.H @ mean / float(weights.sum()))
        return algebra.Sum(*parts)

    def unreached(self) -> Array:
        """The active cells that no chain of couplings joins to a datum or to an inactive cell."""
        weights = self.terms.weights
        reached = np.zeros_like(self.active) if weights is None else weights > 0
        for chart in self.charts:
            # A seam counts as inactive, so on a periodic grid this errs towards "reached".
            seeds = chart.packing.pack(reached.astype(float)) > 0
            reached = reached | (chart.packing.H @ chart.matrix.reached(seeds) > 0)
        return self.active & ~(reached if self._uncovered is None else reached | self._uncovered)
