"""The objective as plain least squares in one operator, and where an iteration on it begins."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from opsolve.core import algebra, team, vectors
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.operators.pointwise import Diagonal, Mask, per_column
from opsolve.solving.picks import Picks


@dataclass(frozen=True, eq=False)
class Objective:
    """`sum w |A x - data|^2 + lam |G (x - prior)|^2`, for checked arguments and any data.

    With lam = 0 and a G, the cells that A picks are fixed and `|G (x - prior)|` is minimised
    over the rest. Either way this is plain least squares in one operator, B.
    """

    A: Operator
    G: Operator | None
    lam: float
    weights: Array | None
    prior: Array | None
    picks: Picks | None  # The data term cell by cell, if A picks entries and there is a G.
    unit: float  # The operators' rounding unit.

    @property
    def exact(self) -> bool:
        """Whether the data are interpolated."""
        return self.G is not None and self.lam == 0

    @property
    def ridge(self) -> bool:
        """Whether the penalty is a positive multiple of `|x - prior|^2`."""
        return isinstance(self.G, algebra.Identity) and self.lam > 0

    @property
    def plain(self) -> bool:
        """Whether there is no penalty, or only a ridge."""
        return self.G is None or self.ridge

    @property
    def real_linear(self) -> bool:
        """Whether an operator is linear over the reals only."""
        return self.A._real_linear or (self.G is not None and self.G._real_linear)

    @cached_property
    def fit(self) -> Operator:
        """The weighted A."""
        return self.A if self.weights is None else Diagonal(self.weights**0.5) @ self.A

    @cached_property
    def B(self) -> Operator:
        """The operator of the plain least-squares problem."""
        if self.G is None:
            return self.fit
        if self.exact:
            assert self.picks is not None
            return self.G @ Mask(~self.picks.known)
        return algebra.stack([self.fit, math.sqrt(self.lam) * self.G])

    @cached_property
    def least(self) -> float:
        """A lower bound on the eigenvalues of B^H B, from the terms that weigh every cell."""
        return 0.0 if self.exact else _least(self.B)

    def flat(self, x: Array) -> Array:
        """A view of x as a solver's vector."""
        return x.reshape(self.A.shape[1], *x.shape[len(self.A.in_shape) :])

    def first(self, data: Array, x0: Array | None, centre: float) -> Array:
        """A new starting x on the grid."""
        shape = self.A.in_shape + data.shape[len(self.A.out_shape) :]
        x = vectors.allocate(shape, data.dtype)
        x[...] = centre if x0 is None else x0
        if self.exact and self.picks is not None:
            self.interpolate(data, x)
        return x

    def interpolate(self, data: Array, x: Array) -> None:
        """Put the data into the cells of x that they fix."""
        assert self.picks is not None
        np.copyto(x, self.picks.values(data), where=per_column(self.picks.known, x))

    def misfit(self, data: Array, x: Array) -> Array:
        """The weighted `data - A x`, flat. Rows that a `Mask` drops are not read."""
        A = self.A
        misfit = A._apply(data) if isinstance(A, Mask) else vectors.copy(data)
        if team.current().any(x.any()):
            misfit -= A._apply(x)
        if self.weights is not None:
            misfit *= per_column(np.sqrt(self.weights), misfit)
        return misfit.reshape(A.shape[0], *data.shape[len(A.out_shape) :])

    def penalty(self, x: Array) -> Array:
        """`G (prior - x)`, flat."""
        assert self.G is not None
        return self.G._apply_flat(self.flat(-x if self.prior is None else self.prior - x))

    def residual(self, data: Array, x: Array) -> Array:
        """The r for which x + d is a minimiser if d minimises |B d - r|."""
        if self.G is None:
            return self.misfit(data, x)
        if self.exact:
            return self.penalty(x)
        misfit, penalty = self.misfit(data, x), self.penalty(x)
        r = vectors.allocate((len(misfit) + len(penalty), *misfit.shape[1:]), x.dtype)
        r[: len(misfit)] = misfit
        vectors.axpby(math.sqrt(self.lam), penalty, 0, r[len(misfit) :])
        return r


def _least(term: Operator) -> float:
    if isinstance(term, algebra.Identity):
        return 1.0
    if isinstance(term, algebra.Stack):
        return sum(map(_least, term._parts))
    if isinstance(term, algebra.Scaled):
        return abs(term._factor) * abs(term._factor) * _least(term._parts[0])
    if not term._picks_entries or team.current().size > 1 or term.shape[0] < term.shape[1]:
        return 0.0
    squares = term._column_squares()
    return float(squares.min()) if squares is not None and squares.size else 0.0


@dataclass(frozen=True, eq=False)
class Start:
    """Where an iteration begins, in the space in which it runs."""

    operator: Operator  # N for CG, and B otherwise.
    preconditioner: Operator | None
    residual: Array
    x: Array
    grid: Callable[[Array], Array]  # From x to a new array of the user's shape.
    unit: float = 1.0  # What x and the residual were divided by.
    polished: bool = False  # As in `Goal`.
