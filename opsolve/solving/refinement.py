"""Iterative refinement, for grids with an axis so weak that the normal stencil rounds it away."""

from collections.abc import Callable, Generator

import numpy as np

from opsolve.core import vectors
from opsolve.kernels.jit import Array
from opsolve.solvers.driver import Outcome
from opsolve.solvers.result import State
from opsolve.solvers.stopping import Goal, Verdict
from opsolve.solving.grids import GridPlan

WEAKEST = 1e-3  # An eigenvalue to allow for, as the errors left are the slowest.
_ROUNDS = 3
# Past both this balance and this condition number, a correction can miss the error altogether.
_LEAST_BALANCE, _MOST_CONDITION = 1e-17, 1e13

Run = Generator[State, None, tuple[Array, Outcome]]


def refined(
    plan: GridPlan, goal: Goal, x: Array, outcome: Outcome, again: Callable[[Array, Outcome], Run]
) -> Run:
    """Solve `again`, from a residual that A and G give themselves, until x stays within tol."""
    equations, flat = plan.setup.equations, plan.objective.flat
    balance, condition = equations.terms.couplings.balance, equations.charts[0].multigrid.condition
    if goal.unit * condition < goal.tol / 10:
        return x, outcome
    measure, error = vectors.largest if goal.span else vectors.norm, np.inf
    for _ in range(_ROUNDS * (balance > _LEAST_BALANCE or condition < _MOST_CONDITION)):
        last = flat(x)
        x, outcome = yield from again(x, outcome)
        error = float(np.max(vectors.ratio(measure(flat(x) - last), goal.span or measure(last))))
        if error <= goal.tol / 2 or outcome.verdict is not Verdict.CONVERGED:
            return x, outcome
    return x, outcome._replace(verdict=Verdict.ROUNDING, error=error)
