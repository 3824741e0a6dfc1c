"""CG on the unknown cells alone, with B^H B in one pass, and in float32 where that suffices."""

import math

import numpy as np

from opsolve.core import team, vectors
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.preconditioners.multigrid.layout import PLAIN_FRAME, Frame
from opsolve.preconditioners.multigrid.matrix import GridMatrix
from opsolve.solvers.stopping import Goal
from opsolve.solving.grids import GridPlan
from opsolve.solving.objective import Start

_SINGLE_ERROR = 2.5e-7  # Twice the worst seen on random grids, masks and stencils.


def start(
    plan: GridPlan,
    data: Array,
    x0: Array | None,
    centre: float,
    goal: Goal | None = None,
    preconditioner: Operator | None = None,
) -> Start | None:
    """A start on packed vectors, if they are exact.

    A `goal` frees the solve from the textbook: it may run in float32, begin with a guess from the
    coarse levels, and end by adding its last correction.
    """
    objective = plan.objective
    if not plan.fusable or data.dtype != float or data.shape != objective.A.out_shape:
        return None
    picks, G, (chart,) = objective.picks, objective.G, plan.setup.equations.charts
    assert picks is not None and G is not None
    packing, values = chart.packing, picks.values(data)
    N, penalty, M = chart.matrix, chart.penalty, preconditioner or chart.multigrid
    frame = _frame(plan, data, centre, goal) if goal and x0 is None else PLAIN_FRAME
    if frame is not PLAIN_FRAME:
        M, N = chart.multigrid.cycle, chart.multigrid.cycle.matrix
        penalty = GridMatrix(N.layout, N.kinds, N.table, None) if N.mass.size else N
    if objective.exact and x0 is None and plan.unreached is plan.setup.pinned is None:
        base, x = values, packing.pack(values, centre, frame)
    else:
        base = plan.first_from(values, x0, centre)
        x = packing.pack(base, frame.origin, frame) + packing.pack(base, None, frame)
    pull = N.nothing
    if chart.weights is not None:
        pull = packing.pack(np.where(picks.known, values, base), None, frame) - x
        pull *= chart.weights
    if objective.prior is not None:
        push = G._apply(G._apply(objective.prior), adjoint=True).real
        push = (objective.lam or 1) * packing.pack(push)
        pull = pull + push if pull.size else push
    residual, is_free = penalty.residual(x, pull), goal is not None and plan.clustered
    if is_free and x0 is None and chart.multigrid.guesses:
        guess = (chart.multigrid if frame is PLAIN_FRAME else chart.multigrid.cycle).guess(residual)
        residual, x = N.residual(guess, residual), vectors.axpby(1, guess, 1, x)
    residual, x = map(packing.layout.margins.clear, (residual, x))

    def on_grid(x: Array) -> Array:
        return packing.unpack(x, vectors.copy(base), frame)

    return Start(N, M, residual, x, on_grid, frame.unit, is_free)


def kept_accuracy(plan: GridPlan, end: Start, goal: Goal) -> bool:
    """Whether a float32 solve met its goal, now that the size of its x is known."""
    cells = team.current().total(len(end.x))
    size = 1.0 if goal.span else vectors.norm(end.x) / math.sqrt(cells)
    return _single_error(plan) * max(vectors.largest(end.x), 1.0) <= goal.tol * size


def _frame(plan: GridPlan, data: Array, centre: float, goal: Goal) -> Frame:
    """Centred float32, if its rounding is likely to stay within the goal."""
    equations = plan.setup.equations
    is_plain = plan.objective.prior is plan.unreached is plan.setup.pinned is None
    if not (is_plain and plan.clustered) or equations.terms.couplings.sums.any():
        return PLAIN_FRAME
    # A norm is a few times smaller than the peak that it stands for.
    if _single_error(plan) > goal.tol / (1 if goal.span else 5):
        return PLAIN_FRAME
    unit = goal.span or vectors.largest(np.ravel(data))
    is_held = 1e-300 < unit < 1e300 and goal.unit * abs(centre) < goal.tol * unit
    return Frame(centre, unit, np.float32) if is_held else PLAIN_FRAME


def _single_error(plan: GridPlan) -> float:
    """The error that float32 may leave, as a share of the largest centred value."""
    equations = plan.setup.equations
    multigrid = equations.charts[0].multigrid
    if multigrid.cycle.dtype != np.float32 or multigrid.factor != 1:
        return math.inf
    # It grows as the condition number's square root for curvature, and as its fourth for slope.
    return _SINGLE_ERROR * multigrid.condition ** (
        np.abs(equations.terms.offsets).max(initial=1) / 4
    )
