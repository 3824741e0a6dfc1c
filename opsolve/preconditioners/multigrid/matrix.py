"""A symmetric stencil matrix on packed vectors. See `kernels.sweeps`."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from opsolve.core import team, vectors
from opsolve.core.operator import Operator
from opsolve.kernels import surveys, sweeps
from opsolve.kernels.jit import Array
from opsolve.kernels.lanes import GROUP, LANES
from opsolve.kernels.layout import FIRST
from opsolve.kernels.threads import parallel, split
from opsolve.preconditioners.multigrid.couplings import Couplings
from opsolve.preconditioners.multigrid.layout import Layout, Packing, by_parts

_RESIDUAL, _PRODUCT = (np.array([[sweeps.RESIDUAL, step]]) for step in (1.0, -1.0))


class GridMatrix(Operator, native=True):
    """The rows of a stencil matrix for a layout's active cells."""

    def __init__(self, layout: Layout, kinds: Array, table: Array, mass: Array | None) -> None:
        super().__init__(layout.size, layout.size, table.dtype)
        self.layout, self.kinds, self.table = layout, kinds, table
        self.nothing = np.empty(0, table.dtype)
        self.mass = self.nothing if mass is None else mass
        self.arrays = layout.bits, layout.links, layout.taps, kinds, table, self.mass
        self.cost = LANES * (1 + len(layout.taps) // 4)

    @classmethod
    def packed(cls, couplings: Couplings, factor: float, packing: Packing) -> "GridMatrix":
        """`factor` times the couplings."""
        layout = packing.layout
        kinds, table, sums = (
            couplings.viewed(packing.order, packing.shift).on(layout.offsets).chunked()
        )
        kinds = kinds.ravel().take(layout.places[:, 0] * kinds.shape[1] + layout.places[:, 1])
        mass = (factor * sums[kinds]).ravel() if sums.any() else None
        kinds, table = couplings.refined(kinds, table, packing)
        return cls(layout, kinds, np.multiply(table, factor, out=table), mass)

    def plus(self, diagonal: Array) -> "GridMatrix":
        """Add a diagonal, given as a packed vector."""
        mass = self.mass + diagonal if self.mass.size else diagonal
        return GridMatrix(self.layout, self.kinds, self.table, mass)

    def added(self, other: "GridMatrix") -> "GridMatrix":
        """Add a matrix of the same layout. The commonest pair of kinds becomes kind 0."""
        used: Any = other.table.any(axis=(1, 2))
        theirs = np.where(used, np.arange(len(used)), used.argmin())[other.kinds]
        pairs, kinds, counts = np.unique(
            self.kinds * np.int64(len(used)) + theirs, return_inverse=True, return_counts=True
        )
        order = np.roll(np.arange(len(pairs)), -counts.argmax())
        table = self.table[pairs[order] // len(used)]
        table += other.table[pairs[order] % len(used)]
        renamed = np.argsort(order).astype(np.int32)
        total = GridMatrix(self.layout, renamed[kinds], table, self.mass)
        return total.plus(other.mass) if other.mass.size else total

    def scaled(self, factor: float, dtype: DTypeLike) -> "GridMatrix":
        """A multiple, in another precision."""
        mass = vectors.scaled(factor, self.mass, dtype) if self.mass.size else None
        return GridMatrix(self.layout, self.kinds, vectors.scaled(factor, self.table, dtype), mass)

    def vector(self) -> Array:
        """A new, uninitialised vector."""
        return vectors.allocate(self.layout.size, self.table.dtype)

    def sweep(
        self, stages: Array, b: Array, gain: Array, scale: Array, x: Array, spare: Array
    ) -> tuple[Array, Array]:
        """Run `kernels.sweeps.sweep`; return the last sweep's output, and its input."""
        layout, count = self.layout, len(stages)
        groups, lag, cost = layout.count // GROUP, layout.lag, GROUP * self.cost * count
        fixed, terms = (lag, *self.arrays, *layout.groups), (b, gain, scale)
        rest, (first, last) = (*fixed, stages, *terms, x, spare), layout.margins.interior
        cuts = split(last - first, cost)
        if count == 1 or (len(cuts) == 2 and layout.slabs is None):
            parallel(sweeps.sweep, groups, cost, lag, *rest)
            return (layout.margins.share(spare), x) if count % 2 else (x, spare)
        if cuts[1] < 3 * count * lag:  # Too narrow for sweeps to follow one another.
            for stage in stages:
                x, spare = self.sweep(stage[None], *terms, x, spare)
            return x, spare

        def bands(start: int, stop: int) -> None:
            sweeps.sweep(first + start, first + stop, lag, *rest)

        def wedges(start: int, stop: int) -> None:
            for cut in cuts[start + 1 : stop + 1]:  # What the threads left between them.
                sweeps.sweep(first + cut, first + cut, -lag, *rest)

        x[: FIRST * LANES] = spare[: FIRST * LANES] = 0  # Any band may read these first.
        parallel(bands, last - first, cost)
        parallel(wedges, len(cuts) - 2, cost * count * lag)
        for k in range(count):  # Beside other members, each sweep waits for their last one.
            if first > 0:
                sweeps.sweep(0, first + k * lag, 0, *fixed, stages[k : k + 1], *terms, x, spare)
            if last < groups:
                sweeps.sweep(last - k * lag, groups, 0, *fixed, stages[k : k + 1], *terms, x, spare)
            x, spare = layout.margins.share(spare), x
        return x, spare

    def residual(self, x: Array, b: Array) -> Array:
        """A new vector b - A x, which is zero on the cells that are not active."""
        return self.sweep(_RESIDUAL, b, self.nothing, self.nothing, x, self.vector())[0]

    def diagonal(self) -> Array:
        """The diagonal, as a packed vector."""
        out, layout = self.vector(), self.layout
        parallel(surveys.diagonal, layout.count, self.cost, layout.bits, *self.arrays[3:], out)
        return layout.margins.share(out)

    def reached(self, seeds: Array) -> Array:
        """Which active cells are coupled, through others, to a seed or to an inactive cell."""
        reached, growing = seeds.copy(), True
        while growing:
            surveys.flood(*self.arrays[:-1], reached)
            before = reached.copy()
            reached |= self.layout.margins.share(before.copy())
            growing = team.current().any((reached != before).any())
        return reached

    def _product(self, x: Array) -> Array:
        margins, none = self.layout.margins, self.nothing
        out, _ = self.sweep(_PRODUCT, none, none, none, margins.share(x), self.vector())
        margins.clear(x)
        return margins.clear(out)

    def forward(self, x: Array) -> Array:
        return by_parts(self._product, x, 1, self.dtype)

    def adjoint(self, y: Array) -> Array:
        return self.forward(y)
