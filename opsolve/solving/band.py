"""Multigrid of a single level, for exact fills so small that a cycle's time would be Python's."""

import numpy as np
from scipy.linalg.lapack import dpbtrf, dpbtrs

from opsolve.core import team, vectors
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.preconditioners.multigrid.couplings import Couplings
from opsolve.solving.grids import GridPlan
from opsolve.solving.objective import Start

# A cycle is quicker beyond this many entries; setting up a row costs as much as a few more.
_MOST_ENTRIES, _ROW = 200_000, 30
_MOST_CONDITION = 1e11  # Up to this, rounding leaves the factor a near inverse.


class Rows(Operator, native=True):
    """The stencil among some cells, for one real vector."""

    def __init__(self, couplings: Couplings, cells: Array, shifts: Array) -> None:
        super().__init__(len(cells), len(cells))
        self.cells, shape = cells, couplings.shape
        self.kinds = tuple(map(np.take, couplings.classes, np.unravel_index(cells, shape)))
        self.values, self._sums = couplings.values[self.kinds], couplings.sums[self.kinds]
        numbers = np.zeros(shape, np.int32).ravel()
        numbers[cells] = np.arange(1, len(cells) + 1)
        # Taps that leave the grid have zero coefficients, so they may read any cell.
        self._others = cells[:, None] + shifts
        self.numbers = numbers.take(self._others, mode="clip") - 1  # Known cells are at -1.

    def _product(self, here: Array, others: Array) -> Array:
        """By differences, which keep constants exactly in the null space."""
        return np.einsum("it,it->i", self.values, others - here[:, None]) + self._sums * here

    def on_grid(self, x: Array) -> Array:
        """These rows' product with a whole grid."""
        return self._product(x.take(self.cells), x.take(self._others, mode="clip"))

    def forward(self, x: Array) -> Array:
        return self._product(x, np.append(x, 0.0).take(self.numbers))


class Band(Operator, native=True):
    """The preconditioner: a banded Cholesky factor of `rows`, for one real vector."""

    def __init__(self, rows: Rows, factor: Array) -> None:
        super().__init__(rows.in_shape, rows.in_shape)
        self._rows, self._factor = rows, factor

    def forward(self, x: Array) -> Array:
        return dpbtrs(self._factor, x, lower=True)[0]

    def start(self, values: Array, centre: float) -> Start:
        """Where CG begins, given the known cells' values."""
        base, cells = vectors.copy(values), self._rows.cells

        def on_grid(x: Array) -> Array:
            base.put(cells, x)
            return base  # Nobody watches this solve, so only the last x is asked for.

        x = np.full(len(cells), centre, float)
        return Start(self._rows, self, -self._rows.on_grid(on_grid(x)), x, on_grid)


def factorised(plan: GridPlan) -> Band | None:
    """The factor, if the fill is exact, unique and small, under the operators' own stencil."""
    objective, couplings = plan.objective, plan.setup.equations.terms.couplings
    active = plan.setup.equations.active
    is_plain = objective.exact and objective.prior is plan.unreached is plan.setup.pinned is None
    # A subclass holds some of its coefficients outside the table.
    is_listed = plan.fusable and type(couplings) is Couplings and team.current().size == 1
    if not (is_plain and is_listed and plan.setup.proven) or plan.is_lopsided:
        return None
    if not 0 < (count := np.count_nonzero(active)) * _ROW <= _MOST_ENTRIES:
        return None
    cells, order = np.flatnonzero(active), np.arange(count)
    shifts = couplings.offsets @ np.cumprod((1, *active.shape[:0:-1]))[::-1]
    width = (cells.searchsorted(cells + shifts.max(initial=0), "right") - order).max()
    if count * (width + _ROW) > _MOST_ENTRIES:
        return None
    rows, band = Rows(couplings, cells, shifts), np.zeros((width, count), order="F")
    below = rows.numbers - order[:, None]
    columns, taps = np.nonzero((below > 0) & (rows.values != 0))
    band[0] = couplings.diagonal[rows.kinds]
    band[below[columns, taps], columns] = rows.values[columns, taps]
    factor, failed = dpbtrf(band, lower=True, overwrite_ab=True)
    M, load = Band(rows, factor), couplings.magnitudes[rows.kinds]
    return M if not failed and np.abs(M.forward(load)).max() < _MOST_CONDITION else None
