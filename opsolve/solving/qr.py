"""A direct route for problems of clear rank, which keeps only the triangle of a QR."""

import math

import numpy as np
import scipy

from opsolve.core import team, vectors
from opsolve.core.dottest import probe
from opsolve.kernels.jit import Array
from opsolve.solvers.direct import dense, equilibration, norms, streamed_triangle
from opsolve.solvers.driver import Outcome
from opsolve.solvers.result import as_history
from opsolve.solvers.stopping import Goal, Verdict
from opsolve.solving.dense import SMALL, work
from opsolve.solving.objective import Objective

_LEAST_ENTRIES, _LONGEST_SIDE = 4000, 4096
_SKETCHED = 340  # From this many unknowns, a sketch of a very tall matrix is quicker.
_CORRECTIONS, _PROBES, _SAFETY = 4, 4, 4
_RANGE = 1e100  # Within this, no square leaves float64's range.


def patience(objective: Objective) -> int | None:
    """How many iterations to try first, or None if the route does not suit."""
    (rows, columns), side = objective.A.shape, min(objective.A.shape)
    if objective.exact or objective.real_linear or rows * columns < _LEAST_ENTRIES:
        return None
    if not _is_stored(objective):
        return 0 if work(objective) <= 5 * SMALL else None  # It takes a fifth of the SVD's time.
    if team.current().size > 1 or side > _LONGEST_SIDE or (side > _SKETCHED and rows > 12 * side):
        return None
    # The QR costs about side / 16 iterations, and an easy problem takes a few dozen.
    return side // 16 if side > 1200 else 0


def _is_stored(objective: Objective) -> bool:
    return objective.plain and objective.A._entries(slice(0), slice(0)) is not None


class QRPlan:
    """R, with R^H R the normal matrix, or for a wide A that of the rows; x is corrected by it."""

    @np.errstate(all="ignore")
    def __init__(self, objective: Objective) -> None:
        A, self.objective, unit = objective.A, objective, objective.unit
        # A ridge stays out of the matrix, so that either side of it can be factorised.
        self._B, self._lam = (
            (objective.fit, objective.lam) if objective.plain else (objective.B, 0.0)
        )
        self._wide = wide = self._B.shape[0] < self._B.shape[1]
        whole = None if _is_stored(objective) else dense(self._B)

        def read(part: slice) -> Array:
            rows, columns = (slice(None), part) if wide else (part, slice(None))
            block = A._entries(rows, columns) if whole is None else whole[rows, columns]
            assert block is not None
            if whole is None and objective.weights is not None:
                block = np.sqrt(objective.weights.reshape(-1, 1)[rows]) * block
            return block.conj().T if wide else block

        side, height = sorted(self._B.shape)
        top = math.sqrt(self._lam) * np.eye(side, dtype=np.result_type(self._B.dtype, float))
        self._triangle = streamed_triangle(top, read, height)
        lengths = norms(self._triangle)
        # A short row may be mere rounding, whereas a short column is a matter of units.
        self._lengths = (np.full_like(lengths, lengths.max()) if wide else lengths)[:, None]
        in_range = 1 / _RANGE < lengths.min() <= lengths.max() < _RANGE
        self.usable = in_range and equilibration(lengths, unit, A._tabulated).all()
        if self.usable:
            # What R makes of rounding errors in a product with the adjoint.
            noise = self._divided(self._lengths * probe(_PROBES * side).reshape(-1, _PROBES))
            self._noise = float(norms(noise).max())
            condition = math.sqrt(norms(self._lengths * noise).max())
            self.usable = condition < unit**-0.6  # Well short of where the SVD drops a direction.

    def _divided(self, v: Array) -> Array:
        return scipy.linalg.cho_solve((self._triangle, False), v, check_finite=False)

    @np.errstate(all="ignore")
    def solve(
        self, data: Array, x0: Array | None, centre: float, goal: Goal
    ) -> tuple[Array, Outcome] | None:
        """The solution on the grid, unless rounding could keep it from the goal."""
        if not self.usable:
            return None
        objective, B, lam = self.objective, self._B, self._lam
        x = objective.first(data, *((objective.prior, 0.0) if lam else (x0, centre)))
        flat = objective.flat(x)
        total: Array | float = 0.0  # Of the corrections: to x, or if wide to y, where x = B^H y.
        for index in range(_CORRECTIONS):
            r = objective.misfit(data, x) if lam else objective.residual(data, x)
            if not index:
                tiny = r.any(axis=0) / _RANGE  # Products with a smaller x could underflow.
            pull = r if self._wide else B._apply_flat(r, adjoint=True)
            step = np.ascontiguousarray(self._divided(pull - lam * total))
            total = total + step
            if self._wide:
                step = B._apply_flat(step, adjoint=True)
                floor = norms(self._lengths * np.reshape(total, (len(r), -1)))
            else:
                floor = self._noise * vectors.norm(r)
            flat += step
            errors = vectors.norm(step) + _SAFETY * goal.unit * floor + tiny
            sizes = goal.span or vectors.norm(flat) + math.ulp(0)
            error = float(np.max(errors / sizes, initial=0))
            if index and error <= goal.tol:
                return x, Outcome(Verdict.CONVERGED, error, as_history([]))
        return None
