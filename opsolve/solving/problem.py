"""A problem, set up once and then solved for any data."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from opsolve.core import algebra, vectors
from opsolve.core.dottest import verify_adjoints
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.operators.pointwise import Diagonal, Mask, per_column
from opsolve.preconditioners.multigrid.couplings import Couplings
from opsolve.preconditioners.multigrid.equations import Chart
from opsolve.solvers import methods
from opsolve.solvers.driver import Controls, Outcome, drive
from opsolve.solvers.result import Result
from opsolve.solvers.stopping import Goal, Verdict
from opsolve.solving.picks import Picks
from opsolve.solving.uniqueness import Setup, nonsingular

METHODS = ("auto", "cgls", "cg")


@dataclass(frozen=True, eq=False)
class _Start:
    """Where an iteration begins, in the space in which it runs."""

    operator: Operator  # N for CG, and B otherwise.
    preconditioner: Operator | None
    residual: Array
    x: Array
    grid: Callable[[Array], Array]  # From x to a new array of the user's shape.


class Problem:
    """Minimise `sum w |A x - data|^2 + lam |G (x - prior)|^2`, for checked arguments.

    With lam = 0 and a G, the cells that A picks are fixed and `|G (x - prior)|` is minimised
    over the rest. Either way this is plain least squares in one operator, B.
    """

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
        self.A, self.G, self.lam, self.weights, self.prior = A, G, lam, weights, prior
        self.unit = max(
            verify_adjoints(A, "A"), 0 if G is None else verify_adjoints(G, "regularizer")
        )
        self.picks = Picks(A, weights) if G is not None and A._picks_entries else None
        self.exact = G is not None and lam == 0
        if self.exact and self.picks is None:
            raise ValueError(
                "lam=0 with a regularizer needs an A that picks entries, such as Sample or Mask; "
                "give a small positive lam, or leave the regularizer out"
            )
        self.setup, self.note = Setup(None), "as asked"
        self._given = preconditioner if isinstance(preconditioner, Operator) else None
        if isinstance(preconditioner, str):
            self.setup, self.note = self._automatic()
        self.method = ("cg" if self.setup.equations else "cgls") if method == "auto" else method

    def _automatic(self) -> tuple[Setup, str]:
        if self.G is None or self.picks is None:
            return Setup(None), "multigrid needs an A that picks entries, and a regularizer"
        taps = self.G._normal_taps()
        couplings = None if taps is None else Couplings.from_taps(taps)
        if couplings is None:
            return Setup(None), "the regularizer is not a small real stencil"
        picks, normal = self.picks, lambda: self.B.H @ self.B
        setup = nonsingular(couplings, self.G, self.lam, picks.weights, picks.known, normal)
        if setup.equations is None or (setup.unreached is not None and self.prior is not None):
            return Setup(
                None, setup.unreached
            ), "the minimiser may not be unique, and multigrid would not give the least"
        return setup, "A picks entries of a grid and the regularizer is a stencil"

    @cached_property
    def B(self) -> Operator:
        """The operator of the plain least-squares problem."""
        if self.exact:
            assert self.G is not None and self.picks is not None
            return self.G @ Mask(~self.picks.known)
        fit = self.A if self.weights is None else Diagonal(np.sqrt(self.weights)) @ self.A
        return fit if self.G is None else algebra.stack([fit, math.sqrt(self.lam) * self.G])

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
        equations = self.setup.equations
        fused = equations and len(equations.charts) == 1 and self.method == "cg"
        if equations and fused and data.dtype == float and data.shape == self.A.out_shape:
            start = self._packed(equations.charts[0], data, x0, centre)
        else:
            start = self._plain(data, x0, centre)
        origin = centre if x0 is None else x0
        identity = isinstance(self.G, algebra.Identity) and start.preconditioner is None
        goal = Goal(tol, span, self.unit, equations is not None, self.lam * identity)
        x, outcome = self._iterate(start, goal, controls, lambda x: finish(self._least(x, origin)))
        return Result(
            x=x,
            converged=outcome.verdict is Verdict.CONVERGED,
            reason=outcome.verdict.value,
            error=outcome.error,
            iterations=len(outcome.history),
            lam=self.lam,
            method=self.method,
            preconditioner="multigrid" if equations else "user" if self._given else "none",
            note=self.note,
            history=outcome.history,
        )

    def _iterate(
        self, start: _Start, goal: Goal, controls: Controls, finish: Callable[[Array], Array]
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

    def _least(self, x: Array, origin: Array | float) -> Array:
        """Remove the null vectors that pinning brought in."""
        basis = self.setup.null_basis
        if basis is not None and self.picks is not None:
            change = basis @ (basis.T @ (x - origin).reshape(len(basis), -1))
            x -= np.where(per_column(self.picks.known, x), 0, change.reshape(x.shape))
        return x

    def _first(self, values: Array, x0: Array | None, centre: float) -> Array:
        """The starting x on the grid, for an A that picks entries."""
        assert self.picks is not None
        equations, unreached = self.setup.equations, self.setup.unreached
        x = centre if x0 is None else x0
        if equations and unreached is not None:
            x = np.where(per_column(unreached, values), centre, x)
        if self.exact or (x0 is None and equations and self._follows_data):
            return np.where(per_column(self.picks.known, values), values, x)
        return vectors.copy(np.broadcast_to(x, values.shape), values.dtype)

    @cached_property
    def _follows_data(self) -> bool:
        """Whether the data outweigh the penalty where they are, and so make a good start."""
        assert self.picks is not None and self.setup.equations is not None
        return (
            self.lam * abs(self.setup.equations.couplings.typical().sum())
            < self.picks.weights.max()
        )

    def _plain(self, data: Array, x0: Array | None, centre: float) -> _Start:
        """Iterate on whole grids, with the user's own operators."""
        A, G, columns = self.A, self.G, data.shape[len(self.A.out_shape) :]
        if self.picks is not None:
            x = self._first(self.picks.values(data), x0, centre)
        else:
            x = vectors.zeros(A.in_shape + columns, data.dtype) if x0 is None else vectors.copy(x0)
        rows, is_zero = [], x0 is None and self.picks is None
        if not self.exact:
            misfit = A._apply(data) if isinstance(A, Mask) else vectors.copy(data)
            misfit -= 0 if is_zero else A._apply(x)
            if self.weights is not None:
                misfit *= per_column(np.sqrt(self.weights), misfit)
            rows.append(misfit.reshape(A.shape[0], *columns))
        if G is not None:
            away = -x if self.prior is None else self.prior - x
            rows.append(math.sqrt(self.lam or 1) * G._apply(away).reshape(G.shape[0], *columns))
        B, residual, M = self.B, np.concatenate(rows), self._given
        if self.setup.equations:
            M = self.setup.equations.preconditioner
        elif M is not None and self.exact:
            M = B._parts[-1] @ M @ B._parts[-1]
        if self.method == "cg":
            B, residual = B.H @ B, B._apply_flat(residual, adjoint=True)
        return _Start(
            B, M, residual, x.reshape(A.shape[1], *columns), lambda v: v.reshape(x.shape).copy()
        )

    def _packed(self, chart: Chart, data: Array, x0: Array | None, centre: float) -> _Start:
        """Iterate on the cells being solved for alone, applying B^H B in one fused pass."""
        assert self.picks is not None and self.G is not None
        packing, matrix, values = chart.packing, chart.matrix, self.picks.values(data)
        if self.exact and x0 is None and self.setup.unreached is self.setup.pinned is None:
            base, x = values, packing.pack(values, fill=centre)
        else:
            base = self._first(values, x0, centre)
            x = packing.pack(base, fill=0) + packing.pack(base)
        pull = matrix.nothing
        if chart.weights is not None:
            pull = chart.weights * (packing.pack(np.where(self.picks.known, values, base)) - x)
        if self.prior is not None:
            push = (self.lam or 1) * packing.pack(
                self.G._apply(self.G._apply(self.prior), adjoint=True).real
            )
            pull = pull + push if pull.size else push
        residual = chart.penalty.sweep(x, pull, matrix.nothing, 1.0, False, matrix.vector())
        return _Start(
            matrix, chart.multigrid, residual, x, lambda v: packing.unpack(v, vectors.copy(base))
        )
