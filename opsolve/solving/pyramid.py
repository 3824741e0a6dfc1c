"""An explicit post-conditioner from multigrid's levels."""

import copy
import itertools
import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opsolve.core import vectors
from opsolve.core.checks import as_amount
from opsolve.core.dottest import probe, verify_terms
from opsolve.core.foreign import asoperator
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.operators.pointwise import Diagonal
from opsolve.preconditioners.multigrid import hierarchy
from opsolve.preconditioners.multigrid.equations import Chart
from opsolve.preconditioners.multigrid.layout import by_parts
from opsolve.solving import packed
from opsolve.solving.grids import GridPlan
from opsolve.solving.objective import Objective, Start
from opsolve.solving.picks import as_picks
from opsolve.solving.request import as_request


def _inverse_root(diagonal: Array) -> Array:
    """In place; zero where the diagonal is not positive."""
    roots = np.sqrt(np.maximum(diagonal, 0, out=diagonal), out=diagonal)
    return np.reciprocal(roots, out=roots, where=roots > 0)


class _Coarse:
    """`[P1 D1^-1/2, P1 P2 D2^-1/2, ...]` for one chart."""

    def __init__(self, chart: Chart) -> None:
        levels, self.condition = hierarchy.build(
            chart.matrix, chart.scale, chart.halvings, math.inf, tied=True
        )
        self._packing, self._scale = chart.packing, levels[0].scale
        self._transfers = [level.transfer for level in levels if level.transfer is not None]
        self._roots = [_inverse_root(level.matrix.diagonal()) for level in levels[1:]]
        self.size, self.matrix = sum(map(len, self._roots)), chart.matrix

    def _pieces(self, z: Array) -> list[Array]:
        return np.split(z, list(itertools.accumulate(map(len, self._roots))))[:-1]

    def expand(self, z: Array) -> Array:
        x, pieces = None, self._pieces(z)
        for depth in reversed(range(len(pieces))):
            finer = pieces[depth] * self._roots[depth]
            if x is not None:
                self._transfers[depth + 1].prolong(x, self._scale[:0], finer)
            x = finer
        vector = vectors.zeros(self._packing.shape[0], float)
        if x is not None:
            self._transfers[0].prolong(x, self._scale, vector)
        return self._packing.adjoint(vector)

    def collapse(self, x: Array, out: Array) -> None:
        vector = self._packing.pack(x)
        if self._scale.size:
            vector *= self._scale
        for transfer, root, piece in zip(
            self._transfers, self._roots, self._pieces(out), strict=True
        ):
            vector = transfer.restrict(vector)
            np.multiply(vector, root, out=piece)


class _Gram(Operator, native=True):
    """`S S^H` on one chart's packed vectors, in one pass down the levels and one up."""

    def __init__(self, coarse: _Coarse) -> None:
        super().__init__(coarse.matrix.in_shape, coarse.matrix.in_shape)
        roots = [_inverse_root(coarse.matrix.diagonal()), *coarse._roots]
        self._inverses = [Diagonal(root * root) for root in roots]
        self._transfers, self._scale = coarse._transfers, coarse._scale
        self._scaling = Diagonal(self._scale) if self._scale.size else None

    def forward(self, x: Array, depth: int = 0) -> Array:
        z = self._inverses[depth]._apply(x)
        if depth < len(self._transfers):
            transfer, scaling = self._transfers[depth], None if depth else self._scaling
            coarser = transfer.restrict(x if scaling is None else scaling._apply(x))
            transfer.prolong(
                self.forward(coarser, depth + 1), self._scale[: 0 if depth else None], z
            )
        return z

    def adjoint(self, y: Array) -> Array:
        return self.forward(y)


class Pyramid(Operator, native=True):
    """The post-conditioner `S = [D0^-1/2, P1 D1^-1/2, P1 P2 D2^-1/2, ...]`, which is wide and onto.

    P are multigrid's prolongations and D the diagonals of its levels, for the problem that
    `solve` would be given with the same arguments. A and the regulariser must act locally.

    Examples
    --------
    >>> import opsolve as ops
    >>> known = np.random.default_rng(0).random((64, 64)) < 0.05
    >>> A, G = ops.Sample(known), ops.Gradient(known.shape)
    >>> S = Pyramid(A, G, lam=0.01)
    >>> ops.solve(A, np.ones(A.out_shape), regularizer=G, lam=0.01, postconditioner=S).converged
    True
    """

    def __init__(
        self, A: Any, regularizer: Any, lam: float, weights: ArrayLike | None = None
    ) -> None:
        lam = as_amount(lam, "lam")
        data = np.zeros(asoperator(A, name="A").out_shape)
        asked = as_request(A, data, regularizer=regularizer, lam=lam, weights=weights)
        A, G = asked.A, asked.G
        unit = verify_terms(A, G)
        picks = as_picks(A, asked.weights)
        plan = GridPlan(Objective(A, G, asked.lam, asked.weights, None, picks, unit))
        if isinstance(plan.stencils, str):
            raise ValueError(f"no pyramid can be built: {plan.note}")
        self._clusters = plan.clustered and plan.weakest > 0.1 and picks is not None
        equations = plan.setup.equations
        with vectors.scratch():
            self._plan, self._coarse = plan, list(map(_Coarse, equations.charts))
        self._ends = np.cumsum([equations.active.size, *(part.size for part in self._coarse)])
        super().__init__(int(self._ends[-1]), equations.active.shape)

    @cached_property
    def _finest(self) -> Array:
        terms = self._plan.setup.equations.terms
        diagonal = terms.factor * terms.couplings.spread(terms.couplings.diagonal)
        diagonal = diagonal if terms.weights is None else diagonal + terms.weights
        return np.where(diagonal > 0, diagonal, diagonal.max() or 1) ** -0.5

    def _made_for(self, objective: Objective) -> bool:
        """Whether this is S's own problem. For any other, S may leave small eigenvalues."""
        own = self._plan.objective
        if own.picks is None or objective.picks is None or own.G is None or objective.G is None:
            return False
        if own.lam != objective.lam or own.G.shape != objective.G.shape:
            return False
        if own.G is not objective.G:
            v = probe(own.G.shape[1])
            if not np.array_equal(own.G.matvec(v), objective.G.matvec(v)):
                return False
        return np.array_equal(own.picks.weights, objective.picks.weights)

    def _fused(
        self, objective: Objective, data: Array, x0: Array | None, centre: float
    ) -> Start | None:
        """A start for CG on the packed cells, for S's own problem."""
        plan = copy.copy(self._plan)
        plan.objective = objective
        # Under a huge lam, the rounding of the stencil's coefficients would outweigh the data.
        stiff = not objective.exact and self._coarse[0].condition > 1e10
        if stiff or not (plan.setup.pinned is plan.unreached is None):
            return None
        return packed.start(plan, data, x0, centre, preconditioner=self._gram)

    @cached_property
    def _gram(self) -> Operator:
        return _Gram(self._coarse[0])

    def _expand(self, z: Array) -> Array:
        finest, *rest = np.split(z, self._ends[:-1])
        x = vectors.allocate(self.out_shape, float)
        np.multiply(finest.reshape(x.shape), self._finest, out=x)
        for part, piece in zip(self._coarse, rest, strict=True):
            vectors.axpby(1, part.expand(piece).ravel(), 1, x.ravel())
        return x

    def _collapse(self, x: Array) -> Array:
        z = vectors.allocate(self.in_shape, float)
        finest, *rest = np.split(z, self._ends[:-1])
        np.multiply(x, self._finest, out=finest.reshape(x.shape))
        for part, piece in zip(self._coarse, rest, strict=True):
            part.collapse(x, piece)
        return z

    def forward(self, x: Array) -> Array:
        return by_parts(self._expand, x, 1)

    def adjoint(self, y: Array) -> Array:
        return by_parts(self._collapse, y, len(self.out_shape))
