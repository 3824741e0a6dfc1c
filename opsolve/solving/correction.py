"""One round's least-squares problem, solved for the change in x."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from opsolve.core import algebra, vectors
from opsolve.core.dottest import probe
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.operators.pointwise import Diagonal
from opsolve.solvers import driver, methods
from opsolve.solvers.driver import QUIET
from opsolve.solvers.stopping import Goal
from opsolve.solving import dense
from opsolve.solving.problem import Problem

_SVD_WORK = 1e8


class Correction:
    """Minimises `|B d - residual|^2 + sum damping d^2 - 2 <force, d>` for a problem's B.

    Unless it is `careful`, a large damped problem without multigrid is solved in haste: CG then
    stops before it could have found a direction that B barely sees. It is `easy` if one multigrid
    cycle already gives most of the answer.
    """

    def __init__(
        self, problem: Problem, residual: Array, damping: Array | None, careful: bool
    ) -> None:
        self._residual, self.easy = residual, False
        self._B, grid = problem.objective.B, problem.grid if damping is None else problem.any_grid
        self._system: tuple[Operator, Operator, Callable, Callable] | None = None
        self.hasty, self._weakest = False, grid.weakest if grid else np.inf
        self.reliable = True  # Whether the last solve got at least its leading digit right.
        if damping is None and (choice := problem.transform) and choice.M:
            self._weakest = choice.weakest
            self._on_whole_grids(self._B.H @ self._B, choice.M)
            return
        if grid is None or grid.setup.pinned is not None or len(grid.setup.equations.charts) > 1:
            if damping is not None and not careful and dense.work(problem.objective) > _SVD_WORK:
                self.hasty = True
                N, M = self._B.H @ self._B + Diagonal(damping), _jacobi(self._B, damping)
                self._on_whole_grids(N, M)
                return
            self._roots = None if damping is None else np.sqrt(damping)
            rows = [self._B] if self._roots is None else [self._B, Diagonal(self._roots)]
            self._plain = Problem(algebra.stack(rows), None, 0.0)
            return
        (chart,) = grid.setup.equations.charts
        packing = chart.packing
        if damping is not None:
            chart = chart.damped(damping)
        if grid._tied is None:
            self._system = chart.matrix, chart.multigrid, packing.forward, packing.adjoint
            self.easy = bool(problem.objective.picks) and grid.clustered and grid.weakest > 0.05
            return
        # The chart holds softened data, so it can only precondition.
        N, M = self._B.H @ self._B, grid.preconditioner
        if damping is not None:
            N, M = N + Diagonal(damping), packing.H @ chart.multigrid @ packing
        self._on_whole_grids(N, M)

    def _on_whole_grids(self, N: Operator, M: Operator) -> None:
        self._system = N, M, np.ravel, lambda v: v.reshape(N.in_shape)

    @cached_property
    def _pull(self) -> Array:
        assert self._system is not None
        pull = self._B._apply_flat(self._residual, adjoint=True)
        return self._system[2](pull.reshape(self._B.in_shape))

    def solve(self, force: Array | None, tol: float) -> Array:
        """The change d, to a relative error of about tol. If it is `easy`, 1 means one cycle."""
        if self._system is None:
            residual = self._residual
            if (roots := self._roots) is not None:
                residual = np.append(
                    residual, 0 * roots if force is None else vectors.ratio(force, roots)
                )
            result = self._plain.solve(residual, tol, QUIET)
            self.reliable = result.error < 0.5
            return result.x
        N, M, pack, unpack = self._system
        pull = self._pull.copy() if force is None else self._pull + pack(force)
        if tol >= 1:
            return unpack(M._apply_flat(pull))
        d = vectors.zeros(pull.shape, pull.dtype)
        goal = Goal(tol, clustered=True, weakest=self._weakest, polished=self.easy)
        outcome = driver.drive(lambda live: methods.cg(N, pull, M, d, live), d, goal, QUIET, d.copy)
        self.reliable = outcome.error < 0.5
        return unpack(d)


def _jacobi(B: Operator, damping: Array) -> Operator:
    """The inverse of the damped normal operator's diagonal, or of an average in its place."""
    squares = B._column_squares()
    if squares is None:
        squares = np.asarray(vectors.norm(B.matvec(probe(B.shape[1]))) ** 2 / B.shape[1])
    return Diagonal(vectors.ratio(1.0, squares + damping))
