"""Least squares with bounds, a robust loss or a changing penalty, round by round."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol

import numpy as np

from opsolve.core import vectors
from opsolve.core.dottest import probe
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.operators.pointwise import Mask
from opsolve.solvers.result import Result
from opsolve.solvers.stopping import Verdict
from opsolve.solving.bounds import Barrier, Bounds, check_known
from opsolve.solving.correction import Correction
from opsolve.solving.losses import Huber, RobustRows, without_plateaus
from opsolve.solving.objective import Objective
from opsolve.solving.problem import Problem
from opsolve.solving.rounds import Round, Trend, relative

_PATIENCE = 10  # So many rounds in a row without a sound step are a failure.


class Penalty(Protocol):
    """A convex penalty, which each round models by `|G x - target|^2`."""

    error: float  # The objective's estimated relative excess.

    def model(self, x: Array) -> tuple[Operator, Array]:
        """G, which is the same object while it does not change, and the flat `target - G x`."""


def check(objective: Objective, data: Array, bounds: Bounds | None, loss: Huber | None) -> None:
    """Refuse what has no meaning."""
    if loss is not None and objective.exact:
        raise ValueError("loss='huber' needs lam > 0: lam=0 fits every datum, outliers included")
    if bounds is None:
        return
    if data.dtype.kind == "c":
        raise TypeError("bounds apply to real numbers, but this problem is complex")
    if objective.exact:
        if objective.picks is None:
            raise ValueError("bounds need lam > 0, unless A picks entries as Sample and Mask do")
        check_known(bounds, objective.picks.values(data), objective.picks.known)


def convex_rounds(
    problem: Problem,
    data: Array,
    first: Result,
    tol: float,
    span: float | None = None,
    bounds: Bounds | None = None,
    loss: Huber | None = None,
    penalty: Penalty | None = None,
) -> Iterator[Round]:
    """The rounds for one column, from the `first` result: that of plain least squares."""
    changing = loss is not None or penalty is not None
    if not changing and (bounds is None or not bounds.exceeded(first.x)):
        yield Round([first], 0.0)
    if not changing and bounds is not None:
        problem, data = _narrowed(problem, first.x, bounds) or (problem, data)
    run, error = _Run(problem, data, first, tol, span, bounds, loss, penalty), 0.0
    while True:
        if changing or run.barrier:
            error = run.advance()
        # The bounds come in once it is clear that the free minimiser breaks them.
        if error <= tol and run.barrier is None and run.confine():
            error = math.inf
        yield run.report(error)


def _narrowed(problem: Problem, x: Array, bounds: Bounds) -> tuple[Problem, Array] | None:
    """An interpolation and its data, for just the gaps in which x breaks the bounds."""
    objective, grid = problem.objective, problem.grid
    if not (objective.exact and grid and grid.setup.pinned is grid.unreached is None):
        return None
    equations = grid.setup.equations
    if equations.terms.seams:
        return None
    from scipy import ndimage

    # Boxes as wide as the stencil's reach touch wherever two cells could be coupled.
    reach = np.abs(equations.terms.offsets).max(axis=0, initial=1)
    boxes = ndimage.maximum_filter(equations.active, reach, mode="constant")
    labels, count = ndimage.label(boxes, np.ones((3,) * x.ndim))
    broken = np.zeros(count + 1, bool)
    broken[labels[(x < bounds.low) | (x > bounds.high)]] = True
    left = broken[labels] & equations.active
    if np.count_nonzero(left) > 0.8 * np.count_nonzero(equations.active):
        return None
    return Problem(Mask(~left), objective.G, 0.0, None, objective.prior), x


class _Run:
    """The state of the rounds, in units that make the span, or else x, about 1."""

    def __init__(
        self,
        problem: Problem,
        data: Array,
        first: Result,
        tol: float,
        span: float | None,
        bounds: Bounds | None,
        loss: Huber | None,
        penalty: Penalty | None,
    ) -> None:
        self.first, self.tol, self.bounds, self.penalty = first, tol, bounds, penalty
        clipped = first.x if bounds is None else np.clip(first.x, *bounds)
        self.unit = unit = (
            span or max(map(vectors.largest, map(np.ravel, (first.x, clipped)))) or 1.0
        )
        base, self.problem, self.span = problem.objective, problem, span and 1.0
        self.base = base if base.prior is None else replace(base, prior=base.prior / unit)
        self.data = (base.A @ data if isinstance(base.A, Mask) else data) / unit
        self.x, self.trend, self.stalls = first.x / unit, Trend(tol), 0
        self.careful = False
        self.barrier: Barrier | None = None
        self.rows: RobustRows | None = None
        if loss is not None:
            threshold = loss.threshold and loss.threshold / unit
            misfit = self.base.misfit(self.data, self.x)
            counted = telling_rows(base)
            if span and threshold is None:  # An image, whose data lie on the grid.
                counted = without_plateaus(self.data, counted.reshape(self.data.shape)).ravel()
            self.rows = RobustRows(threshold, misfit, counted)

    @property
    def _size(self) -> Array:
        """What errors are relative to: x, unless the bounds take all of it to zero."""
        return self.x if self.span else np.abs(self.x) + 1e-9

    def confine(self) -> bool:
        """Move x inside the bounds, if that takes more than a clip."""
        if self.bounds is None:
            return False
        bounds = self.bounds.scaled(self.unit)
        B = self.problem.objective.B
        free = _responds(B.H).reshape(self.x.shape)
        if self.problem.unreached is not None:
            free &= ~self.problem.unreached
        self.x = np.where(free, self.x, np.clip(self.x, *bounds))
        if relative(np.clip(self.x, *bounds) - self.x, self.x, self.span) <= 1e-12:
            return False
        self.barrier = Barrier(
            bounds, self.x, free, lambda d: vectors.norm(B.matvec(d.ravel())) ** 2
        )
        self.x, self.trend = self.barrier.start, Trend(self.tol)
        if self.rows is not None:
            self.rows.restart()
        return True

    def advance(self) -> float:
        """Take one round, and return the estimated error."""
        base, x, barrier = self.base, self.x, self.barrier
        residual, limit = self._reweigh(), 1.0
        damping = None if barrier is None else barrier.damping
        correction = Correction(self.problem, residual, damping, self.careful)
        if barrier is None:
            loose = 1 if correction.easy else 0.3
            change = correction.solve(None, loose if self.penalty else 1e-2)
        else:
            # The other terms must keep up, or x would stick to the wrong bounds.
            pace = 0.9 if self.penalty else 0.2 if self.rows else 1e-3
            tols = (1, 0.3) if correction.easy else (1e-2, 1e-2)
            change, limit = barrier.direction(correction.solve, tols, pace)
        length = limit
        if self.rows is not None:
            G, flat = self.problem.objective.G, change.ravel()
            others = 0.0 if G is None else base.lam * vectors.norm(G.matvec(flat)) ** 2
            others += 0.0 if damping is None else float(np.vdot(damping * change, change))
            length = self.rows.advance(base.fit.matvec(flat), others, limit)
        if barrier is not None:
            barrier.advance(length)
        self.x = x + length * change
        self.stalls = 0 if correction.reliable and length > 1e-4 else self.stalls + 1
        if self.penalty is not None:
            error = max(self.penalty.error, barrier.gap if barrier else 0)
        else:
            error = self.trend.remaining(relative(change, self._size, self.span))
        if correction.hasty and (error <= self.tol or self.stalls):
            self.careful, error = True, 2 * self.tol  # Only a careful round may end the run.
        return error if correction.reliable and (length > 0.3 or not barrier) else math.inf

    def _reweigh(self) -> Array:
        """Bring `problem` up to date with x, and return the residual of its rows."""
        base, x, parts = self.base, self.x, []
        G, weights = base.G, base.weights
        if not base.exact:
            parts.append(base.misfit(self.data, x))
        if self.rows is not None:
            factors, parts[0] = self.rows.weigh(parts[0])
            weights = factors.reshape(base.A.out_shape) * (1 if weights is None else weights)
        if G is not None:
            G, rest = (G, base.penalty(x)) if self.penalty is None else self.penalty.model(x)
            parts.append(math.sqrt(base.lam) * rest if base.lam else rest)
        if G is not self.problem.objective.G or weights is not base.weights:
            self.problem = Problem(base.A, G, base.lam, weights, base.prior)
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    def report(self, error: float) -> Round:
        """The round, in the user's units."""
        x, result, threshold = self.x * self.unit, self.first, 0.0
        if self.bounds is not None:
            if self.barrier is not None and error <= self.tol and self.penalty is None:
                size = self.span or float(np.linalg.norm(self._size)) / math.sqrt(x.size)
                self.barrier.snap(x, self.bounds, self.tol * size)
            np.clip(x, *self.bounds, out=x)
        if self.base.exact and self.base.picks is not None:
            np.copyto(x, result.x, where=self.base.picks.known)
        if self.rows is not None:
            threshold = self.rows.threshold * self.unit
            result = replace(result, note=f"{result.note}; Huber threshold {threshold:.6g}")
        if self.rows or self.penalty or self.barrier:  # These make up for a poor first solve.
            sound = self.stalls < _PATIENCE
            result = replace(result, converged=sound, reason=Verdict.ROUNDING.value, error=0.0)
        return Round([replace(result, x=x)], error, threshold)


def lone_cells(objective: Objective) -> Array | None:
    """The picked cells that G skips, as it does ignored pixels. Each just takes its datum."""
    if objective.picks is None or objective.G is None:
        return None
    lone = objective.picks.known & ~_responds(objective.G.H).reshape(objective.A.in_shape)
    return lone if lone.any() else None


def telling_rows(objective: Objective) -> Array:
    """The rows whose misfit says something about the noise."""
    fit, lone = objective.fit, lone_cells(objective)
    return _responds(fit) if lone is None else fit.matvec((~lone).ravel().astype(float)) != 0


def _responds(operator: Operator) -> Array:
    """Which rows are not all zero."""
    return operator.matvec(probe(operator.shape[1])) != 0
