"""A problem as the rules see it: its data rows, weighted, and a way to have it solved."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Protocol

import numpy as np

from opsolve.core import algebra, team, vectors
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.operators.pointwise import Diagonal
from opsolve.operators.sampling import Sample

_PLENTY = 20_000  # From this many data, one random probe measures a trace well enough.


class Solver(Protocol):
    """Solves for one A, G and weights. Data and x end in an axis of columns; x is flat."""

    failure: str  # Why a solve fell short, if one has.
    is_strained: bool  # Whether one took so many steps that a smaller lam should not be tried.

    def solve(self, lam: float, data: Array, start: Array | None, tol: Array) -> Array:
        """The minimisers with no prior, each column to its own relative error."""

    def approach(self, lam: float, data: Array, start: Array | None, tol: Array) -> Array:
        """As `solve`, but it may end as soon as the objective has settled."""

    def is_plain(self, lam: float) -> bool:
        """Whether `solve` would run without a preconditioner."""

    def iterates(self, data: Array) -> Iterator[Array]:
        """Each step's x, in the run that `stop` is to end."""


@dataclass(frozen=True, eq=False)
class Subject:
    """Rows that have no weight, or that A leaves at zero, are no data: they are never read."""

    A: Operator
    G: Operator
    data: Array  # With an axis of columns.
    weights: Array | None
    prior: Array | None  # Flat, with an axis of columns.
    solver_for: Callable[[Array | None], Solver]  # From weights.

    @cached_property
    def solver(self) -> Solver:
        return self.solver_for(self.weights)

    @cached_property
    def _responses(self) -> tuple[Array, float]:
        """A's image of a random vector, and the squared norm of G's."""
        v = generic_vector(self.A)
        return self.A._apply(v), vectors.norm(self.G._apply(v).ravel()) ** 2

    @cached_property
    def used(self) -> Array:
        """True for the rows that are data."""
        return used_rows(self._responses[0], self.weights)

    @cached_property
    def rows(self) -> int:
        return team.current().total(int(np.count_nonzero(self.used)))

    @property
    def columns(self) -> int:
        return self.data.shape[-1]

    @cached_property
    def unknowns(self) -> int:
        return team.current().total(self.A.shape[1])

    @property
    def ridge(self) -> bool:
        return isinstance(self.G, algebra.Identity)

    @cached_property
    def roots(self) -> Array | None:
        """The square roots of the used rows' weights."""
        return None if self.weights is None else np.sqrt(self.weights[self.used])

    @cached_property
    def _weigh(self) -> Operator:
        pick = Sample(self.used)
        return pick if self.roots is None else Diagonal(self.roots) @ pick

    @cached_property
    def fit(self) -> Operator:
        """The used rows of A, weighted."""
        return self._weigh @ self.A

    def weighted(self, data: Array) -> Array:
        """The used rows of any data, weighted."""
        return self._weigh._apply(data)

    def unweighted(self, columns: Array) -> Array:
        """The inverse of `weighted`, with zeros in the other rows."""
        columns = columns if self.roots is None else columns / self.roots[:, None] ** 2
        return self._weigh._apply(np.ascontiguousarray(columns), adjoint=True)

    @cached_property
    def b(self) -> Array:
        """What `fit @ (x - prior)` should match."""
        b = self.weighted(self.data)
        return b if self.prior is None else b - self.fit._apply_flat(self.prior)

    def iterate(self, steps: int) -> Array:
        """The x after that many steps."""
        return deque(islice(self.solver.iterates(self.unweighted(self.b)), steps), 1).pop()

    def norms(self, x: Array) -> tuple[float, float]:
        """The norms of a solution's residual and penalty."""
        x = x.reshape(self.A.shape[1], self.columns).astype(self.data.dtype, copy=False)
        x = x if self.prior is None else x - self.prior
        images = self.b - self.fit._apply_flat(x), self.G._apply_flat(x)
        return vectors.norm(images[0].ravel()), vectors.norm(images[1].ravel())

    @cached_property
    def scale(self) -> float:
        """The lam at which a typical direction weighs alike in the fit and in the penalty."""
        image, penalty = self._responses
        fit = vectors.norm(self._weigh._apply(image)) ** 2 / min(self.rows, self.unknowns)
        scale = fit * self.unknowns / penalty if penalty else 0.0
        if not 0 < scale < math.inf:
            raise ValueError("no lam can be chosen: A or the regularizer is zero, or out of range")
        return scale

    @cached_property
    def low_scale(self) -> float:
        """`scale` for A's shorter columns, which a few long ones would hide."""
        lengths = self.A._column_squares(self.weights) if team.current().size == 1 else None
        if lengths is None or not lengths.any():
            return self.scale
        return self.scale * float(
            np.quantile(lengths[lengths > 0], 0.1, method="lower") / lengths.mean()
        )

    def probes(self, count: int | None, seed: int) -> Array:
        """Columns of random signs, or phases for complex data, whose mean gives a trace."""
        count = count or (1 if self.rows >= _PLENTY else 4)
        rng, shape = np.random.default_rng([seed, 1, team.current().rank]), (len(self.b), count)
        if self.b.dtype.kind == "c" and team.current().any(self.b.imag.any()):
            return 1j ** rng.integers(4, size=shape)
        return (2 * rng.integers(2, size=shape, dtype=np.int8) - 1).astype(self.b.dtype)

    def within(self, part: Array) -> "Subject":
        """The same problem with only these rows."""
        return replace(self, weights=part * (1.0 if self.weights is None else self.weights))


def generic_vector(A: Operator) -> Array:
    """A random x of mean zero, the same at every call."""
    v = np.random.default_rng([0, team.current().rank]).random(A.in_shape)
    v -= 0.5
    return v


def used_rows(image: Array, weights: Array | None) -> Array:
    """The rows that are data, from A's image of `generic_vector`."""
    return np.asarray(image != 0 if weights is None else (image != 0) & (weights > 0))


def squares(x: Array) -> float:
    """The sum of the squared magnitudes of a vector's entries, over all its columns."""
    return vectors.norm(np.ascontiguousarray(x).ravel()) ** 2
