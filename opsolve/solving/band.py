"""A direct route for exact fills of few cells, where multigrid's time would all be Python's."""

import math

import numpy as np
from scipy.linalg.lapack import dpbtrf, dpbtrs

from opsolve.core import team, vectors
from opsolve.kernels.jit import Array
from opsolve.preconditioners.multigrid.couplings import Couplings
from opsolve.solvers.driver import Outcome
from opsolve.solvers.result import as_history
from opsolve.solvers.stopping import Goal, Verdict
from opsolve.solving.grids import GridPlan

# Multigrid is quicker beyond this many entries; assembling a row costs as much as a few more.
_MOST_ENTRIES, _ROW = 200_000, 30
_MOST_CONDITION = 1e11  # Up to this, a correction measures the error that it removes.
_PASSES = 3


class Band:
    """The Cholesky factor of the stencil among the unknown cells; x is corrected by it."""

    def __init__(self, plan: GridPlan) -> None:
        self.objective, self._factor = plan.objective, None
        couplings, active = plan.setup.equations.terms.couplings, plan.setup.equations.active
        # A subclass holds some of its coefficients outside the table.
        is_listed = plan.fusable and type(couplings) is Couplings and team.current().size == 1
        is_plain = plan.objective.prior is plan.unreached is plan.setup.pinned is None
        if not (is_listed and is_plain and plan.objective.exact and plan.setup.proven):
            return
        if not 0 < (count := np.count_nonzero(active)) * _ROW <= _MOST_ENTRIES:
            return
        self._cells = cells = np.flatnonzero(active)
        shifts = couplings.offsets @ np.cumprod((1, *active.shape[:0:-1]))[::-1]
        order = np.arange(count)
        width = (cells.searchsorted(cells + shifts.max(initial=0), "right") - order).max()
        if count * (width + _ROW) > _MOST_ENTRIES:
            return
        places = np.unravel_index(cells, active.shape)
        kinds = tuple(map(np.take, couplings.classes, places))
        self._values, self._sums = couplings.values[kinds], couplings.sums[kinds]
        # Taps that leave the grid have zero coefficients, so they may read any cell.
        self._others = (cells[:, None] + shifts).clip(0, active.size - 1)
        numbers = np.zeros(active.size, np.int32)
        numbers[cells] = order
        below = numbers.take(self._others) - order[:, None]
        columns, taps = np.nonzero((below > 0) & (self._values != 0))
        band = np.zeros((width, count), order="F")
        band[0] = couplings.diagonal[kinds]
        band[below[columns, taps], columns] = self._values[columns, taps]
        factor, failed = dpbtrf(band, lower=True, overwrite_ab=True)
        if not failed:
            magnified = dpbtrs(factor, couplings.magnitudes[kinds], lower=True)[0]
            self._factor = factor if np.abs(magnified).max() < _MOST_CONDITION else None

    @np.errstate(all="ignore")
    def solve(self, data: Array, centre: float, goal: Goal) -> tuple[Array, Outcome] | None:
        """The solution on the grid, unless the route does not suit or rounding keeps it off."""
        if self._factor is None or data.dtype != float or not data.size:
            return None
        assert self.objective.picks is not None
        x = vectors.copy(self.objective.picks.values(data))
        flat, cells = self.objective.flat(x), self._cells
        flat[cells] = centre
        for index in range(_PASSES):
            # Differences keep constants exactly in the null space, which the factor does not.
            here = flat[cells]
            slopes = flat.take(self._others, axis=0) - here[:, None]
            pull = np.einsum("it,it...->i...", self._values, slopes) + (self._sums * here.T).T
            step = dpbtrs(self._factor, pull, lower=True)[0]
            flat[cells] = here - step
            if index:
                sizes = goal.span or vectors.norm(flat) / math.sqrt(len(cells)) + math.ulp(0)
                error = float((np.abs(step).max(axis=0) / sizes).max())
                if error <= goal.tol / 4:
                    return x, Outcome(Verdict.CONVERGED, error, as_history([]))
        return None
