"""The direct route: an objective solved by the SVD, and which objectives are small enough."""

import math
from functools import partial

import numpy as np

from opsolve.core import team, vectors
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.solvers.direct import Pseudoinverse, dense, joined, norms, split
from opsolve.solvers.driver import Outcome
from opsolve.solvers.result import as_history
from opsolve.solvers.stopping import LEEWAY, Goal, Verdict
from opsolve.solving.objective import Objective

# Limits on the work of an SVD: where it beats iterating, where it is a fair last resort, and
# where it is refused.
SMALL, AFFORDABLE, LARGEST = 3e7, 2e10, 2e11


def work(objective: Objective) -> float:
    """About how many operations the SVD takes. Thin matrices are charged for their memory."""
    if team.current().size > 1:  # No process holds the whole matrix.
        return math.inf
    A, G = objective.A, objective.G
    rows, columns = A.shape
    if G is not None and not objective.ridge:
        rows += G.shape[0]
    if objective.real_linear:
        rows, columns = 2 * max(rows, columns), 2 * columns
    elif objective.exact:
        rows = max(rows, columns)
    entries = rows * columns
    return max(entries * min(rows, columns), entries * (30 if entries < 2**20 else 1500))


def worth(objective: Objective) -> int:
    """About how many iterations cost as much as the SVD."""
    return max(min(objective.A.shape), 200)


class DensePlan:
    """The factors of one objective, for any data. `keep` truncates the SVD."""

    def __init__(self, objective: Objective, keep: int | None = None) -> None:
        self.objective, self._damped, self._second = objective, False, None
        unit, G = objective.unit, objective.G
        invert = partial(Pseudoinverse, unit=unit, keep=keep, tabulated=objective.A._tabulated)
        if G is not None and objective.exact and objective.picks is None:
            # The limit: of all the best fits, the one with the least penalty.
            self.inverse = invert(self._dense(objective.fit))
            self._free, penalty = self.inverse.null_space(), self._dense(G)
            size = norms(penalty).max(initial=0) * self.inverse.condition
            self._second = Pseudoinverse(penalty @ self._free, unit, size=size)
            return
        if objective.ridge:
            matrix = self._dense(objective.fit)
            lengths = np.hypot(norms(matrix), math.sqrt(objective.lam))
            # Tikhonov's filter needs only A's SVD, but rules out scaling the columns.
            even = lengths.max(initial=0) < 1e4 * lengths.min(initial=math.inf)
            self._damped = even or keep is not None or len(matrix) < len(lengths)
            if self._damped:
                self.inverse = Pseudoinverse(matrix, unit, objective.lam, keep)
                return
        self.inverse = invert(self._dense(objective.B))

    def solve(
        self, data: Array, x0: Array | None, centre: float, goal: Goal
    ) -> tuple[Array, Outcome]:
        """The solution on the grid, and how far to trust it."""
        x, errors = self._minimise(data, x0, centre)
        # For data that A cannot fit at all, x is zero to rounding, and has no relative error.
        reach = vectors.norm(self.objective.misfit(data, np.zeros_like(x)))
        least = 1e-9 * reach * np.abs(self.inverse.root).max(initial=0) + math.ulp(0)
        sizes = goal.span or np.maximum(vectors.norm(self.objective.flat(x)), least)
        with np.errstate(over="ignore"):
            error = float((errors / sizes).max(initial=0))
        verdict = Verdict.STOPPED if self.inverse.truncated else Verdict.CONVERGED
        if not error <= LEEWAY * goal.tol:
            verdict = Verdict.ROUNDING
        return x, Outcome(verdict, error, as_history([]))

    def _minimise(self, data: Array, x0: Array | None, centre: float) -> tuple[Array, Array]:
        """The solution on the grid, and each column's estimated absolute error."""
        objective = self.objective
        if self._damped:
            x = objective.first(data, objective.prior, 0.0)
            return x, self._correct(x, self.inverse, objective.misfit(data, x))
        x = objective.first(data, None, centre)
        if self._second is None:
            error = self._correct(x, self.inverse, objective.residual(data, x))
        else:
            error = self._correct(x, self.inverse, objective.misfit(data, x))
            error += self._correct(x, self._second, objective.penalty(x), self._free)
        if x0 is not None:  # As in an iteration, x0 decides only what the objective leaves open.
            offset = self._columns(objective.flat(objective.first(data, x0, centre) - x))
            if self._second is None:
                self._add(x, self.inverse.null_part(offset))
            else:
                self._add(x, self._free @ self._second.null_part(self._free.conj().T @ offset))
        if objective.exact and objective.picks is not None:
            objective.interpolate(data, x)
        return x, error

    def _dense(self, operator: Operator) -> Array:
        return dense(operator, self.objective.real_linear)

    def _columns(self, v: Array) -> Array:
        v = v if v.ndim == 2 else v[:, None]
        return split(v) if self.objective.real_linear else v

    def _add(self, x: Array, change: Array) -> None:
        if self.objective.real_linear:
            change = joined(change) if x.dtype.kind == "c" else change[::2]
        x += change.reshape(x.shape)

    def _correct(
        self, x: Array, inverse: Pseudoinverse, residual: Array, basis: Array | None = None
    ) -> Array:
        stored = (
            self.objective.unit * norms(self._columns(self.objective.flat(x))) if x.any() else 0
        )
        change, error = inverse.solve(self._columns(residual))
        self._add(x, change if basis is None else basis @ change)
        return error + stored
