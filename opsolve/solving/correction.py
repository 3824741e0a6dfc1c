"""One round's least-squares problem, solved for the change in x."""

import copy
from collections.abc import Callable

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
    stops before it could have found a direction that B barely sees.
    """

    def __init__(self, problem: Problem, damping: Array | None, careful: bool) -> None:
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
            chart, packed = copy.copy(chart), packing.pack(damping)
            chart.matrix = chart.matrix.plus(packed)
            chart.weights = packed if chart.weights is None else chart.weights + packed
            for stale in ("scale", "multigrid"):
                vars(chart).pop(stale, None)
        if grid._tied is None:
            self._system = chart.matrix, chart.multigrid, packing.forward, packing.adjoint
            return
        # The chart holds softened data, so it can only precondition.
        N, M = self._B.H @ self._B, grid.preconditioner
        if damping is not None:
            N, M = N + Diagonal(damping), packing.H @ chart.multigrid @ packing
        self._on_whole_grids(N, M)

    def _on_whole_grids(self, N: Operator, M: Operator) -> None:
        self._system = N, M, np.ravel, lambda v: v.reshape(N.in_shape)

    def solve(self, residual: Array, force: Array | None, tol: float) -> Array:
        """The change d, to a relative error of about tol."""
        if self._system is None:
            if force is not None:
                residual = np.concatenate([residual, vectors.ratio(force, self._roots).ravel()])
            result = self._plain.solve(residual, tol, QUIET)
            self.reliable = result.error < 0.5
            return result.x
        N, M, pack, unpack = self._system
        pull = self._B._apply_flat(residual, adjoint=True).reshape(self._B.in_shape)
        pull = pack(pull if force is None else pull + force)
        d = vectors.zeros(pull.shape, pull.dtype)
        outcome = driver.drive(
            lambda live: methods.cg(N, pull, M, d, live),
            d,
            Goal(tol, clustered=True, weakest=self._weakest),
            QUIET,
            d.copy,
        )
        self.reliable = outcome.error < 0.5
        return unpack(d)


def _jacobi(B: Operator, damping: Array) -> Operator:
    """The inverse of the damped normal operator's diagonal, or of an average in its place."""
    squares = B._column_squares()
    if squares is None:
        squares = np.asarray(vectors.norm(B.matvec(probe(B.shape[1]))) ** 2 / B.shape[1])
    return Diagonal(vectors.ratio(1.0, squares + damping))
