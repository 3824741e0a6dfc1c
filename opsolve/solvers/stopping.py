"""Estimate the error of x, and decide when to stop.

The error is (M N)^-1 z, so it is about |z| / low, where low is the least eigenvalue of M N.
The iteration's own Lanczos matrix gives low, but only for the directions that it has met. So
unless the preconditioner vouches that none is hiding, a solve also goes on until a direction
with a singular value `VISIBLE` times below the largest would have shown, or until its gradient
is rounding error. Last, the error that rounding leaves in x decides the verdict.
"""

import enum
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dstebz

VISIBLE = 1e6
LEEWAY = 5.0  # Bounds for the worst case may exceed tol by this factor.
_SAFETY = 2.5
_LAG = 4  # A running estimate's `low` may be older by this many steps; a verdict's never is.


class Verdict(enum.Enum):
    """Why a solve ended. The order is from best to worst."""

    CONVERGED = "the estimated error is within tol"
    STOPPED = "stopped early, as stop asked"
    ROUNDING = (
        "rounding errors make tol unreachable: the problem is too ill-conditioned for this "
        "precision; loosen tol, rescale the unknowns or regularise"
    )
    MAXITER = "maxiter was reached; raise it, loosen tol, regularise or give a preconditioner"
    BREAKDOWN = (
        "the iteration broke down: an operator gave NaN or infinity or has a scale beyond "
        "float64's range, or the preconditioner is singular or not positive definite"
    )

    @property
    def success(self) -> bool:
        """Whether x is what was asked for."""
        return self in (Verdict.CONVERGED, Verdict.STOPPED)


@dataclass(frozen=True)
class Goal:
    """The accuracy asked for, and what is known beforehand of the spectrum of M N."""

    tol: float
    span: float | None = None  # If given, the largest error counts, as a share of this.
    unit: float = float(np.finfo(float).eps)  # The operators' rounding unit.
    clustered: bool = False  # The preconditioner leaves no eigenvalue far below the others.
    least: float = 0.0  # A lower bound on the eigenvalues.
    weakest: float = math.inf  # An eigenvalue that exists, though the solve may not meet it.
    polished: bool = False  # None is above 1, so the last z is worth adding to x.
    conjugate: bool = False  # The iterates are those of CG with no preconditioner.
    # Measures the rounding error of z, for an r (in CG, an x) of norm 1.
    jitter: Callable[[], float] | None = None


class Spectrum:
    """The extreme singular values of the bidiagonal matrix that a method builds."""

    def __init__(self) -> None:
        self._entries: list[float] = []
        self.steps, self.refreshed = 0, 0
        self.low, self.high = math.inf, 0.0  # `low` is too high until `refresh` is called.

    def extend(self, rho: float, theta: float) -> None:
        if (column := math.hypot(rho, self._entries[-1] if self.steps else 0)) > self.high:
            self.high = column
        if rho < self.low:
            self.low = rho
        self._entries += rho, theta
        self.steps += 1

    def refresh(self) -> None:
        # Bisection on the Golub-Kahan form finds even a tiny singular value to three digits.
        k, low, slack = self.steps, self.low / self.high, math.inf
        entries = np.array(self._entries[:-1]) / self.high
        while k > 1 and slack > 3e-3 * low > 1e-22:
            slack = 1e-3 * low
            low = dstebz(np.zeros(2 * k), entries, 3, 0, 0, k + 1, k + 1, slack, "E")[1].item(0)
            low = max(low, slack)
        self.low, self.refreshed = max(low, 1e-20) * self.high, k


class Judge:
    """Follows one column's iteration, through the norms of its vectors."""

    def __init__(self, goal: Goal, unknowns: int) -> None:
        self.goal, self.error = goal, math.inf
        self._spectrum, self._unknowns = Spectrum(), unknowns
        self.verdict: Verdict | None = None
        self._known, self._smoothed, self._first = math.sqrt(goal.least), math.inf, 0.0
        self._peak, self._best, self._best_at, self._stretch = 0.0, math.inf, -1, 0.0

    def judge(
        self,
        x: float,
        z: float,
        gradient: float,
        residual: float,
        rho: float,
        theta: float,
        lost: bool,
        last: bool,
    ) -> None:
        """Take in a step, or first the start; update the error estimate and the verdict."""
        goal, spectrum, started = self.goal, self._spectrum, self._best_at >= 0
        finite = math.isfinite(x + z + gradient + rho + theta)
        if not finite or gradient < 0 or (started and rho <= 0) or (z > 0 and gradient == 0):
            self.verdict, self.error = Verdict.BREAKDOWN, math.inf
            return
        if started:
            spectrum.extend(rho, theta)
        elif z == 0:
            self.verdict, self.error = Verdict.CONVERGED, 0.0
        else:
            self._first = x
        if gradient < self._best:
            self._best, self._best_at = gradient, spectrum.steps
        if x > self._peak:
            self._peak = x
        if z > self._stretch * gradient:  # How far M's root lengthens a vector; 1 without one.
            self._stretch = z / gradient
        # The shortest gradient in the Krylov space bounds CG's error too (Meurant and Tichy).
        conjugate = goal.conjugate and z > 0
        self._smoothed = z / math.hypot(1, z / self._smoothed) if conjugate else z
        rule = self._trusting if goal.clustered else self._wary
        size = goal.span or x or math.ulp(0)
        # `low` only falls, so an old value is enough to tell that the goal is not yet met.
        due = last or spectrum.steps > 1.1 * spectrum.refreshed + _LAG
        if started and (due or rule(size, z, residual, lost)):
            spectrum.refresh()
            self.verdict = rule(size, z, residual, lost)

    def _trusting(self, size: float, z: float, residual: float, lost: bool) -> Verdict | None:
        """The rule when no direction can be hiding."""
        goal, low = self.goal, min(self._spectrum.low, math.sqrt(self.goal.weakest))
        ratio = _SAFETY / low / low
        if goal.polished and self._spectrum.steps > 2:  # Sooner, `low` is too rough to lean on.
            ratio = max(ratio - 1.5, 1.0)  # Adding z takes it off the error, and off its margin.
        self.error, storage = ratio * z / size, goal.unit * self._peak / size
        if self.error > max(goal.tol, storage):
            return None
        if goal.span is None and self._first > 100 * size:
            storage *= 1e4  # The errors of so large a start also grow with the unknown condition.
        return Verdict.CONVERGED if storage <= 10 * goal.tol else Verdict.ROUNDING

    def _wary(self, size: float, z: float, residual: float, lost: bool) -> Verdict | None:
        """The rule when one can. `low` and `high` are singular values, not their squares."""
        goal, spectrum, known = self.goal, self._spectrum, self._known
        low, high = spectrum.low if spectrum.low > known else known, spectrum.high
        normal = math.isnan(residual)
        misfit = math.inf if normal else self._stretch * residual
        # `floor` is the rounding error of z, and `noise` the error that rounding leaves in x.
        storage = goal.unit * self._peak
        floor = storage * high * high if normal else goal.unit * high * misfit
        # The relative error if no singular value is below `low`.
        likely = (z / low if z < low * misfit else misfit) / low / size
        self.error = _SAFETY * likely
        far = self.error > goal.tol and z > 1e7 * floor and misfit > high * storage
        if far and not (known or lost):
            return None  # Most steps end here, as nothing below could stop the solve.
        if goal.jitter and z < 1e7 * floor:
            # Some operators round far more than that, and a preconditioner can hide it.
            floor = max(floor, goal.jitter() * (self._peak if normal else residual))
        floor = max(floor, z) if lost else floor
        # The same if none is below `hidden`.
        hidden = max(high / VISIBLE, known)
        certain = min(self._smoothed / hidden, misfit) / hidden / size
        self.error = min(self.error, certain) if hidden == known else self.error
        idle = spectrum.steps - self._best_at
        # Exact arithmetic would end after as many steps as there are unknowns.
        stalled = idle > 10 + spectrum.steps // 4 or spectrum.steps == self._unknowns
        # Running on into rounding errors can blow up along a null space. A tame problem loses
        # nothing by stopping well short of them; CG, which keeps those of B^H r, has to.
        margin = 100 if stalled else 30 if normal or high < 1e3 * low else 4
        spent = z <= margin * floor or misfit <= high * storage
        if not (spent or (certain <= LEEWAY * goal.tol and self.error <= goal.tol)):
            return None
        noise = (storage * high + floor / low) / low / size
        self.error = max(likely if spent else self.error, noise)
        if self.error > 0.01 and self._peak < 100 * size and 0 < misfit < math.inf:
            # For data that A cannot fit at all, x is zero to rounding, and has no relative error.
            absolute = self.error * size * high / misfit
            self.error = absolute if absolute < 1e-12 else self.error
        return Verdict.CONVERGED if self.error <= LEEWAY * goal.tol else Verdict.ROUNDING
