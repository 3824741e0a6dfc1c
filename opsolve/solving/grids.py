"""Multigrid for an objective: whether it applies, and how a solve under it starts and ends."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from opsolve.core import algebra, team, vectors
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.operators.pointwise import Mask, per_column
from opsolve.preconditioners.multigrid import stiff
from opsolve.preconditioners.multigrid.couplings import Couplings
from opsolve.preconditioners.multigrid.probing import couplings_of
from opsolve.preconditioners.multigrid.terms import Terms
from opsolve.solving.objective import Objective
from opsolve.solving.uniqueness import nonsingular, tried

_LOPSIDED = 1e-3
_STIFF = 300  # From this stiffness, factorising the cells that data tie together pays.
_SMOOTHABLE = 3000  # Up to this stiffness, more smoothing leaves no eigenvalue far below the rest.


class GridPlan:
    """What multigrid offers for one objective.

    Parameters
    ----------
    earlier
        A plan for the same objective but another positive lam, whose stencils are reused.

    Attributes
    ----------
    applies, note
        Whether multigrid can run, and why.
    clustered, weakest
        Whether it leaves no eigenvalue far below both `weakest` and those that a solve meets.
    unreached
        The cells that no chain of couplings joins to a datum, if there are any.
    """

    def __init__(self, objective: Objective, earlier: "GridPlan | None" = None) -> None:
        self.objective, self.applies, self.clustered = objective, False, False
        self.unreached: Array | None = None
        self.stencils: Terms | str = earlier.stencils if earlier else self._find_stencils()
        self._tied: tuple[Array, Array, Any] | None = None
        self.weakest = math.inf
        if isinstance(self.stencils, str):
            self.note = self.stencils
            return
        terms = replace(self.stencils, factor=objective.lam or 1.0)
        self.setup = nonsingular(objective, self._softened(terms))
        self.unreached, unique = self.setup.unreached, self.setup.proven
        soft = self._tied is not None or terms.stiffness < _SMOOTHABLE
        self.clustered = unique and soft and terms.couplings.is_mild
        if self.clustered:
            # A region that weak couplings enclose has an eigenvalue as weak, which CG meets late.
            self.weakest = 2 / terms.couplings.contrast
        elif (weakest := self._trial()) is not None:
            self.clustered, self.weakest, unique = True, weakest, True
        self.applies = unique and (self.unreached is None or objective.prior is None)
        self.note = (
            "A and the regularizer act locally on a grid"
            if self.applies
            else "the minimiser may not be unique, and multigrid would not give the least"
        )

    def _find_stencils(self) -> Terms | str:
        """The normal equations' two parts, or why there are none."""
        objective = self.objective
        if objective.G is None:
            return "multigrid needs a regularizer"
        alone = "the regularizer joins no neighbours, so coarser grids would not help"
        if objective.ridge and objective.picks is None:
            return alone
        penalty = couplings_of(objective.G, objective.unit)
        if penalty is None:
            return "the regularizer does not act locally on the grid"
        if objective.picks is not None:
            return Terms(penalty, 1.0, None if objective.exact else objective.picks.weights)
        if not len(penalty.offsets):
            return alone
        data = couplings_of(objective.fit, objective.unit)
        return "A does not act locally on the grid" if data is None else Terms(penalty, 1.0, data)

    def _softened(self, terms: Terms) -> Terms:
        """Cap the weights of stiff data, if the cells that they tie can be factorised."""
        data, objective = terms.data, self.objective
        if not isinstance(data, Couplings) or terms.stiffness < _STIFF:
            return terms
        if team.current().size > 1:
            return terms
        if np.abs(data.offsets).max(initial=0) > 1 or (tied := stiff.tied_cells(data)) is None:
            return terms
        sizes = terms.factor * terms.couplings.magnitudes
        diagonal = terms.couplings.spread(np.maximum(sizes, 1e-12 * sizes.max())).ravel()
        if not diagonal.any():
            return terms
        softer = couplings_of(stiff.capped(objective.fit, data, diagonal), objective.unit, data)
        self._tied = None if softer is None else (diagonal, *tied)
        return replace(terms, data=softer or data)

    def _trial(self) -> float | None:
        is_packed = len(self.setup.equations.charts) == 1 and self._tied is None
        self.setup = tried(self.setup, self.objective, None if is_packed else self.preconditioner)
        return self.setup.weakest

    @cached_property
    def preconditioner(self) -> Operator:
        """The multigrid cycle, on whole grids."""
        equations, G = self.setup.equations, self.objective.G
        if self._tied is None or G is None:
            return equations.preconditioner
        M = stiff.Sandwich(equations.preconditioner, self.objective.lam * G.H @ G, *self._tied)
        # With pinned cells it stays whole: any null vector that it adds is removed afterwards.
        return M if self.unreached is None else Mask(equations.active) @ M @ Mask(equations.active)

    @property
    def magnification(self) -> float:
        """How far a huge lam magnifies the rounding of the stencil's coefficients."""
        if self.objective.exact:
            return 1.0
        # Measured: the error is 1e-5 of the worst case, as a smooth x has small differences.
        return max(1e-5 * self.setup.equations.charts[0].multigrid.condition, 1.0)

    @property
    def is_lopsided(self) -> bool:
        """Whether one axis is so weak that rounding along the others can swamp its couplings."""
        return self.setup.equations.terms.couplings.balance < _LOPSIDED

    @property
    def slowest(self) -> float:
        """As `weakest`, with what the cycle knows of itself once it is built."""
        return min(self.weakest, self.setup.equations.charts[0].multigrid.cycle.weakest)

    def first(self, data: Array, x0: Array | None, centre: float) -> Array:
        """A new starting x on the grid."""
        objective, picks = self.objective, self.objective.picks
        values = picks.values(data) if picks else objective.first(data, x0, centre)
        return self.first_from(values, x0, centre)

    def first_from(self, values: Array, x0: Array | None, centre: float) -> Array:
        """As `first`, from each known cell's best fit to the data."""
        picks, x = self.objective.picks, centre if x0 is None else x0
        if self.unreached is not None:
            x = np.where(per_column(self.unreached, values), centre, x)
        if picks and (self.objective.exact or (x0 is None and self._follows_data)):
            return np.where(per_column(picks.known, values), values, x)
        return vectors.copy(np.broadcast_to(x, values.shape), values.dtype)

    @cached_property
    def _follows_data(self) -> bool:
        """Whether the data outweigh the penalty where they are, and so make a good start."""
        terms = self.setup.equations.terms
        assert terms.weights is not None
        return terms.factor * abs(terms.couplings.typical.sum()) < team.current().greatest(
            float(terms.weights.max())
        )

    def least(self, x: Array, origin: Array | float) -> Array:
        """Remove from a solution, in place, the null vectors that pinning brought in."""
        basis, picks = self.setup.null_basis, self.objective.picks
        if basis is not None:
            change = (basis @ (basis.T @ (x - origin).reshape(basis.shape[0], -1))).reshape(x.shape)
            x -= np.where(per_column(picks.known, x), 0, change) if picks else change
        return x

    @cached_property
    def fusable(self) -> bool:
        """Whether the packed matrix is the operators' own stencil data, and not a probed guess."""
        objective = self.objective
        if objective.picks is None or objective.G is None or self.setup.equations.terms.seams:
            return False
        ours = objective.exact or all(leaf._native for leaf in algebra.leaves(objective.A))
        return ours and not self.setup.equations.terms.couplings.probed
