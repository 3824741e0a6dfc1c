"""Multigrid for an objective: whether it applies, and how a solve under it starts and ends."""

from functools import cached_property

import numpy as np

from opsolve.core import vectors
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.operators.pointwise import per_column
from opsolve.preconditioners.multigrid.couplings import Couplings
from opsolve.solving.objective import Objective, Start
from opsolve.solving.uniqueness import Setup, nonsingular


class GridPlan:
    """What multigrid offers for one objective. If it does not `apply`, `note` says why."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self.setup, self.note = self._set_up()
        self.applies = self.setup.equations is not None
        self.unreached = self.setup.unreached

    def _set_up(self) -> tuple[Setup, str]:
        objective = self.objective
        G, picks = objective.G, objective.picks
        if G is None or picks is None:
            return Setup(None), "multigrid needs an A that picks entries, and a regularizer"
        taps = G._normal_taps()
        couplings = None if taps is None else Couplings.from_taps(taps)
        if couplings is None:
            return Setup(None), "the regularizer is not a small real stencil"
        setup = nonsingular(
            *(couplings, G, objective.lam, picks.weights, picks.known),
            lambda: objective.B.H @ objective.B,
        )
        if setup.equations is None or (setup.unreached is not None and objective.prior is not None):
            note = "the minimiser may not be unique, and multigrid would not give the least"
            return Setup(None, setup.unreached), note
        return setup, "A picks entries of a grid and the regularizer is a stencil"

    @property
    def preconditioner(self) -> Operator:
        """The multigrid cycle, on whole grids."""
        assert self.setup.equations is not None
        return self.setup.equations.preconditioner

    def first(self, data: Array, x0: Array | None, centre: float) -> Array:
        """A new starting x on the grid."""
        picks = self.objective.picks
        assert picks is not None
        return self._first(picks.values(data), x0, centre)

    def _first(self, values: Array, x0: Array | None, centre: float) -> Array:
        picks = self.objective.picks
        assert picks is not None
        x = centre if x0 is None else x0
        if self.unreached is not None:
            x = np.where(per_column(self.unreached, values), centre, x)
        if self.objective.exact or (x0 is None and self._follows_data):
            return np.where(per_column(picks.known, values), values, x)
        return vectors.copy(np.broadcast_to(x, values.shape), values.dtype)

    @cached_property
    def _follows_data(self) -> bool:
        """Whether the data outweigh the penalty where they are, and so make a good start."""
        objective, equations = self.objective, self.setup.equations
        assert objective.picks is not None and equations is not None
        penalty = objective.lam * abs(equations.couplings.typical().sum())
        return penalty < objective.picks.weights.max()

    def least(self, x: Array, origin: Array | float) -> Array:
        """Remove from a solution, in place, the null vectors that pinning brought in."""
        basis, picks = self.setup.null_basis, self.objective.picks
        if basis is not None and picks is not None:
            change = basis @ (basis.T @ (x - origin).reshape(len(basis), -1))
            x -= np.where(per_column(picks.known, x), 0, change.reshape(x.shape))
        return x

    def fused(self, data: Array, x0: Array | None, centre: float) -> Start | None:
        """A start for CG on the unknown cells alone, with B^H B in one pass, if that is exact."""
        objective, equations = self.objective, self.setup.equations
        picks, G = objective.picks, objective.G
        assert equations is not None and picks is not None and G is not None
        if len(equations.charts) > 1 or data.dtype != float or data.shape != objective.A.out_shape:
            return None
        (chart,) = equations.charts
        packing, matrix, values = chart.packing, chart.matrix, picks.values(data)
        if objective.exact and x0 is None and self.unreached is self.setup.pinned is None:
            base, x = values, packing.pack(values, fill=centre)
        else:
            base = self._first(values, x0, centre)
            x = packing.pack(base, fill=0) + packing.pack(base)
        pull = matrix.nothing
        if chart.weights is not None:
            pull = chart.weights * (packing.pack(np.where(picks.known, values, base)) - x)
        if objective.prior is not None:
            push = G._apply(G._apply(objective.prior), adjoint=True).real
            push = (objective.lam or 1) * packing.pack(push)
            pull = pull + push if pull.size else push
        residual = chart.penalty.sweep(x, pull, matrix.nothing, 1.0, False, matrix.vector())
        return Start(
            matrix, chart.multigrid, residual, x, lambda v: packing.unpack(v, vectors.copy(base))
        )
