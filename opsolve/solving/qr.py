"""A direct route for dense matrices of clear rank, which keeps only the triangle of a QR."""

import math

import numpy as np
import scipy

from opsolve.core import team, vectors
from opsolve.core.dottest import probe
from opsolve.kernels.jit import Array
from opsolve.solvers.direct import equilibration, norms, streamed_triangle
from opsolve.solvers.driver import Outcome
from opsolve.solvers.result import as_history
from opsolve.solvers.stopping import Goal, Verdict
from opsolve.solving.objective import Objective

_LEAST_ENTRIES, _LONGEST_SIDE = 4000, 4096
_SKETCHED = 340  # From this many unknowns, a sketch of a very tall matrix is quicker.
_CORRECTIONS, _PROBES, _SAFETY = 4, 4, 4
_RANGE = 1e100  # Within this, no square leaves float64's range.


def patience(objective: Objective) -> int | None:
    """How many iterations to try first, or None if the route does not suit."""
    A, side = objective.A, min(objective.A.shape)
    if objective.G is not None and not objective.ridge:
        return None
    if team.current().size > 1 or math.prod(A.shape) < _LEAST_ENTRIES or side > _LONGEST_SIDE:
        return None
    if A._entries(slice(0), slice(0)) is None or (side > _SKETCHED and A.shape[0] > 12 * side):
        return None
    # The QR costs about side / 16 iterations, and an easy problem takes a few dozen.
    return side // 16 if side > 1200 else 0


class QRPlan:
    """R, with R^H R the normal matrix, or for a wide A that of the rows; x is corrected by it."""

    @np.errstate(all="ignore")
    def __init__(self, objective: Objective) -> None:
        A, self.objective = objective.A, objective
        self._wide = wide = A.shape[0] < A.shape[1]
        roots = None if objective.weights is None else np.sqrt(objective.weights).reshape(-1, 1)

        def read(part: slice) -> Array:
            rows, columns = (slice(None), part) if wide else (part, slice(None))
            block = A._entries(rows, columns)
            assert block is not None
            block = block if roots is None else roots[rows] * block
            return block.conj().T if wide else block

        top = math.sqrt(objective.lam) * np.eye(min(A.shape), dtype=np.result_type(A.dtype, float))
        self._triangle = streamed_triangle(top, read, max(A.shape))
        lengths = norms(self._triangle)
        # A short row may be mere rounding, whereas a short column is a matter of units.
        self._lengths = (np.full_like(lengths, lengths.max()) if wide else lengths)[:, None]
        in_range = 1 / _RANGE < lengths.min() <= lengths.max() < _RANGE
        self.usable = in_range and equilibration(lengths, tabulated=A._tabulated).all()
        if self.usable:
            # What R makes of rounding errors in a product with the adjoint.
            noise = self._divided(self._lengths * probe(_PROBES * len(top)).reshape(-1, _PROBES))
            self._noise = float(norms(noise).max())
            self.usable = norms(self._lengths * noise).max() < 1e20  # The squared condition.

    def _divided(self, v: Array) -> Array:
        return scipy.linalg.cho_solve((self._triangle, False), v, check_finite=False)

    @np.errstate(all="ignore")
    def solve(
        self, data: Array, x0: Array | None, centre: float, goal: Goal
    ) -> tuple[Array, Outcome] | None:
        """The solution on the grid, unless rounding could keep it from the goal."""
        if not self.usable:
            return None
        objective, fit, lam = self.objective, self.objective.fit, self.objective.lam
        x = objective.first(data, *((objective.prior, 0.0) if lam else (x0, centre)))
        flat, columns = objective.flat(x), (self._lengths.size, -1)
        total: Array | float = 0.0  # Of the corrections: to x, or if wide to y, where x = A^H y.
        for index in range(_CORRECTIONS):
            misfit = objective.misfit(data, x)
            if not index:
                tiny = misfit.any(axis=0) / _RANGE  # Products with a smaller x could underflow.
            pull = misfit if self._wide else fit._apply_flat(misfit, adjoint=True)
            step = np.ascontiguousarray(self._divided(pull - lam * total))
            total = total + step
            if self._wide:
                step = fit._apply_flat(step, adjoint=True)
                floor = norms(self._lengths * np.reshape(total, columns))
            else:
                floor = self._noise * vectors.norm(misfit)
            flat += step
            errors = vectors.norm(step) + _SAFETY * goal.unit * floor + tiny
            sizes = goal.span or vectors.norm(flat) + math.ulp(0)
            error = float(np.max(errors / sizes, initial=0))
            if index and error <= goal.tol:
                return x, Outcome(Verdict.CONVERGED, error, as_history([]))
        return None
