"""Estimate the error of x, and decide when to stop.

The error is (M N)^-1 z, so it is about |z| / theta, where theta is the least eigenvalue of M N.
The iteration's own Lanczos matrix gives theta, but only for the directions that it has met.
Unless the preconditioner vouches that none is hiding, the residual must also be small enough
to have shown any direction up to a condition number of `VISIBLE`.
"""

import enum
import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

VISIBLE = 1e6
_SAFETY = 2.5


class Verdict(enum.Enum):
    """Why a solve ended. The order is from best to worst."""

    CONVERGED = "the estimated error is within tol"
    ROUNDING = (
        "rounding errors make tol unreachable: the problem is too ill-conditioned for this "
        "precision; loosen tol, rescale the unknowns or regularise"
    )
    MAXITER = "maxiter was reached; raise it, loosen tol, regularise or give a preconditioner"
    BREAKDOWN = (
        "the iteration broke down: an operator gave NaN or infinity, the preconditioner is not "
        "positive definite, or the problem is too ill-conditioned for float64"
    )


@dataclass(frozen=True)
class Goal:
    """The accuracy asked for, and what is known beforehand of the spectrum of M N."""

    tol: float
    span: float | None = None  # If given, the largest error counts, as a share of this.
    unit: float = float(np.finfo(float).eps)  # The operators' rounding unit.
    clustered: bool = False  # The preconditioner leaves no eigenvalue far below the others.
    least: float = 0.0  # A lower bound on the eigenvalues.


class Judge:
    """Follows one column's iteration."""

    def __init__(self, goal: Goal) -> None:
        self.goal, self.verdict, self.error = goal, None, math.inf
        self.verdict: Verdict | None
        self._diagonal: list[float] = []
        self._couplings: list[float] = []
        self._low, self._high, self._fresh = math.inf, 0.0, 0
        self._best, self._best_at, self._start = math.inf, 0, 0.0

    def extend(self, diagonal: float, coupling: float) -> None:
        """Take in one step's Lanczos entries."""
        if not 0 < diagonal < math.inf or not math.isfinite(coupling):
            self.verdict = Verdict.BREAKDOWN
        self._diagonal.append(diagonal)
        self._couplings.append(coupling)
        self._low, self._high = min(self._low, diagonal), max(self._high, diagonal)

    def judge(self, z: float, gamma: float, residual: float | None, x: float) -> None:
        """Update the error estimate and the verdict, from the sizes of z and x."""
        steps = len(self._diagonal)
        self._start = self._start if steps else x
        if not (math.isfinite(z) and 0 <= gamma < math.inf):
            self.verdict = Verdict.BREAKDOWN
        elif z == 0 and not steps:
            self.verdict, self.error = Verdict.CONVERGED, 0.0
        elif steps and self.verdict is None:
            if gamma < self._best:
                self._best, self._best_at = gamma, steps
            # Theta only falls, so an old value is enough to tell that the goal is not yet met.
            if self._decide(z, gamma, residual, x) or steps > 1.1 * self._fresh:
                self._refresh()
                self.verdict = self._decide(z, gamma, residual, x)

    def _refresh(self) -> None:
        self._fresh = len(self._diagonal)
        matrix = np.divide(self._diagonal, self._high), np.divide(self._couplings[:-1], self._high)
        low = eigvalsh_tridiagonal(*matrix, "i", (0, 0), check_finite=False, tol=1e-20)[0]
        self._low = max(float(low), 1e-20) * self._high

    def _decide(self, z: float, gamma: float, residual: float | None, x: float) -> Verdict | None:
        goal, steps, high = self.goal, len(self._diagonal), self._high
        size, low = goal.span or x or math.ulp(0), max(self._low, goal.least)
        self.error = _SAFETY * z / low / size
        reach = goal.unit * max(x, self._start)  # How well x can be stored.
        if goal.clustered:
            if self.error > max(goal.tol, reach / size):
                return None
            return Verdict.CONVERGED if reach <= 10 * goal.tol * size else Verdict.ROUNDING
        # `slack` is how far the residual stands above its own rounding errors, and `noise` is
        # the error that those leave in x.
        if residual is None:
            slack, noise = z / (high * reach or math.ulp(0)), reach * high / low
            shown = False
        else:
            slack = math.sqrt(gamma / high) / (goal.unit * residual or math.ulp(0))
            if goal.span is None:
                slack = min(
                    slack,
                    residual * self._length(z, gamma) / (math.sqrt(high) * reach or math.ulp(0)),
                )
            noise = math.sqrt(high / low) * reach
            noise += goal.unit * residual * math.sqrt(high) * self._length(z, gamma) / low
            shown = residual * self._length(z, gamma) * VISIBLE <= 10 * goal.tol * size * math.sqrt(
                high
            )
        shown = shown or z <= goal.tol * size * max(goal.least, 10 * high / VISIBLE**2)
        stalled = slack < 1e3 and steps - self._best_at > 10 + steps // 4
        if not (slack <= 4 or stalled or (shown and self.error <= goal.tol)):
            return None
        self.error = max(self.error, noise / size / 4)
        return Verdict.CONVERGED if self.error <= 4 * goal.tol else Verdict.ROUNDING

    @staticmethod
    def _length(z: float, gamma: float) -> float:
        """The preconditioner's local scale, from residuals to x; 1 without one."""
        return z / math.sqrt(gamma) if gamma else 1.0
