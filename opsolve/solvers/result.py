"""What a solve returns."""

from dataclasses import dataclass, field

import numpy as np

from opsolve.kernels.jit import Array


class ConvergenceWarning(UserWarning):
    """A solve ended without reaching `tol`."""


@dataclass(frozen=True, eq=False)
class State:
    """What a callback gets after each iteration. `x` is a copy, safe to keep."""

    x: Array = field(repr=False)
    iteration: int
    error: float


@dataclass(frozen=True, eq=False)
class Result:
    """The solution, and how far to trust it.

    Attributes
    ----------
    x
        The solution.
    converged, reason
        Whether the estimated error reached `tol`, and why the solve ended.
    error
        The estimated error, in the terms of `tol`.
    iterations
        The number of steps; with several columns or channels, the most that any took.
    lam
        The regulariser's weight.
    method, preconditioner, note
        What ran ("multigrid", "user" or "none" for the preconditioner), and why.
    history
        One record a step, for the worst column: the estimated `error`, and `gradient`, the
        norm of the normal equations' residual as the preconditioner measures it.
    unfilled
        From `Inpainter`: true where no known pixel could reach; None if all was filled.
    """

    x: Array = field(repr=False)
    converged: bool
    reason: str
    error: float
    iterations: int
    lam: float
    method: str
    preconditioner: str
    note: str
    history: np.recarray = field(repr=False)
    unfilled: Array | None = field(default=None, repr=False)
