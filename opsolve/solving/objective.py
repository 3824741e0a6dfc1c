"""The objective as plain least squares in one operator, and where an iteration on it begins."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from opsolve.core import algebra
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.operators.pointwise import Diagonal, Mask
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


@dataclass(frozen=True, eq=False)
class Start:
    """Where an iteration begins, in the space in which it runs."""

    operator: Operator  # N for CG, and B otherwise.
    preconditioner: Operator | None
    residual: Array
    x: Array
    grid: Callable[[Array], Array]  # From x to a new array of the user's shape.
