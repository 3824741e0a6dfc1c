"""A problem, set up once and then solved for any data."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opsolve.core import algebra, vectors
from opsolve.core.dottest import verify_adjoints
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.operators.pointwise import Mask, per_column
from opsolve.solvers import methods
from opsolve.solvers.driver import Controls, Outcome, drive
from opsolve.solvers.result import Result
from opsolve.solvers.stopping import Goal, Verdict
from opsolve.solving.grids import GridPlan
from opsolve.solving.objective import Objective, Start
from opsolve.solving.picks import as_picks

METHODS = ("auto", "cgls", "cg")


class Problem:
    """An `Objective`, with the method and preconditioner chosen for it."""

    def __init__(
        self,
        A: Operator,
        G: Operator | None,
        lam: float,
        weights: Array | None = None,
        prior: Array | None = None,
        method: str = "auto",
        preconditioner: Operator | str | None = "auto",
    ) -> None:
        unit = max(verify_adjoints(A, "A"), 0 if G is None else verify_adjoints(G, "regularizer"))
        picks = None if G is None else as_picks(A, weights)
        self.objective = Objective(A, G, lam, weights, prior, picks, unit)
        if self.objective.exact and picks is None:
            raise ValueError(
                "lam=0 with a regularizer needs an A that picks entries, such as Sample or Mask; "
                "give a small positive lam, or leave the regularizer out"
            )
        plan = GridPlan(self.objective) if isinstance(preconditioner, str) else None
        self.grid = plan if plan and plan.applies else None
        self.note, self.unreached = (plan.note, plan.unreached) if plan else ("as asked", None)
        self._given = preconditioner if isinstance(preconditioner, Operator) else None
        self.method = ("cg" if self.grid else "cgls") if method == "auto" else method

    def solve(
        self,
        data: Array,
        tol: float,
        controls: Controls,
        x0: Array | None = None,
        *,
        centre: float = 0.0,
        span: float | None = None,
        finish: Callable[[Array], Array] = lambda x: x,
    ) -> Result:
        """Solve for float64 or complex128 data. Rows that a `Mask` drops are never read.

        Parameters
        ----------
        centre
            Of several minimisers, the one nearest this constant is found.
        span
            If given, `tol` bounds the largest error as a share of this.
        finish
            Turns a solution into what the user gets.
        """
        objective, grid = self.objective, self.grid
        fused = grid.fused(data, x0, centre) if grid and self.method == "cg" else None
        start = fused or self._plain(data, x0, centre)
        origin = centre if x0 is None else x0
        identity = isinstance(objective.G, algebra.Identity) and start.preconditioner is None
        goal = Goal(tol, span, objective.unit, grid is not None, objective.lam * identity)
        x, outcome = self._iterate(
            start, goal, controls, lambda x: finish(grid.least(x, origin) if grid else x)
        )
        return Result(
            x=x,
            converged=outcome.verdict is Verdict.CONVERGED,
            reason=outcome.verdict.value,
            error=outcome.error,
            iterations=len(outcome.history),
            lam=objective.lam,
            method=self.method,
            preconditioner="multigrid" if grid else "user" if self._given else "none",
            note=self.note,
            history=outcome.history,
        )

    def _iterate(
        self, start: Start, goal: Goal, controls: Controls, finish: Callable[[Array], Array]
    ) -> tuple[Array, Outcome]:
        x, residual = start.x, start.residual
        # Squares of very large or small data would leave float64's range.
        exponents = np.frexp(vectors.largest(residual))[1]
        unit = np.ldexp(1.0, np.where(np.abs(exponents) > 100, exponents, 0))
        if rescaled := bool((unit != 1).any()):
            x, residual = x / unit, residual / unit
            goal = replace(goal, span=goal.span and goal.span / float(unit))

        def solution() -> Array:
            return finish(start.grid(x * unit if rescaled else x))

        method = getattr(methods, self.method)
        outcome = drive(
            lambda live: method(start.operator, residual, start.preconditioner, x, live),
            *(x, goal, controls, solution),
        )
        outcome.history["gradient"] *= unit.max(initial=0)
        return solution(), outcome

    def _plain(self, data: Array, x0: Array | None, centre: float) -> Start:
        """Iterate on whole grids, with the user's own operators."""
        objective = self.objective
        A, G, picks, prior = objective.A, objective.G, objective.picks, objective.prior
        columns = data.shape[len(A.out_shape) :]
        if self.grid:
            x = self.grid.first(data, x0, centre)
        else:
            x = np.broadcast_to(centre if x0 is None else x0, A.in_shape + columns)
            x = vectors.copy(x, data.dtype)
            if picks and objective.exact:
                np.copyto(x, picks.values(data), where=per_column(picks.known, x))
        rows = []
        if not objective.exact:
            misfit = A._apply(data) if isinstance(A, Mask) else vectors.copy(data)
            misfit -= A._apply(x) if x.any() else 0
            if objective.weights is not None:
                misfit *= per_column(np.sqrt(objective.weights), misfit)
            rows.append(misfit.reshape(A.shape[0], *columns))
        if G is not None:
            penalty = G._apply(-x if prior is None else prior - x)
            rows.append(math.sqrt(objective.lam or 1) * penalty.reshape(G.shape[0], *columns))
        B, residual, M = objective.B, np.concatenate(rows), self._given
        if self.grid:
            M = self.grid.preconditioner
        elif M is not None and objective.exact:
            M = B._parts[-1] @ M @ B._parts[-1]
        if self.method == "cg":
            B, residual = B.H @ B, B._apply_flat(residual, adjoint=True)
        return Start(
            B, M, residual, x.reshape(A.shape[1], *columns), lambda v: v.reshape(x.shape).copy()
        )
