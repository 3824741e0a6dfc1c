"""What a solve returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from opsolve.kernels.jit import Array

_RECORD = np.dtype((np.record, [(n, float) for n in ("error", "gradient", "residual", "solution")]))


def as_history(rows: list[tuple[float, ...]]) -> np.recarray:
    """The table that `Result.history` holds."""
    return np.array(rows, _RECORD).view(np.recarray)


class ConvergenceWarning(UserWarning):
    """A solve ended without reaching `tol`."""


@dataclass(frozen=True, eq=False)
class State:
    """What a callback, or a loop over `iterate`, gets after each iteration.

    `x` is a copy, safe to keep. The last three fields are as in `Result.history`.
    """

    x: Array = field(repr=False)
    iteration: int
    error: float
    gradient: float
    residual: float


@dataclass(frozen=True, eq=False)
class Result:
    """The solution, and how far to trust it.

    Attributes
    ----------
    x
        The solution.
    converged, reason
        Whether the estimated error reached `tol` (or the solve reached `stop`), and why it ended.
    error
        The estimated error, in the terms of `tol`.
    iterations
        The number of steps; with several columns or channels, the most that any took.
    lam
        The regulariser's weight.
    method, preconditioner, note
        What ran, and why. The method is one that `solve` takes, or "qr". The preconditioner is
        "multigrid", "sketch", "dct", "fft", "column scaling", "user" or "none".
    history
        One record a step: the worst column's estimated `error`, and three norms over all
        columns. `gradient` is that of the normal equations' residual, as the preconditioner
        measures it; `residual` is the root of twice the objective (NaN under "cg"); and
        `solution` is that of x (under multigrid, of the cells solved for; NaN when inpainting).
    selection
        If a rule chose `lam` or `stop`: a `Selection`, with the values tried and their scores.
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
    selection: Any = field(default=None, repr=False)


def summarised(results: Sequence[Result], x: Array) -> Result:
    """Separate solves as one, which reports on the worst."""
    worst = max(results, key=lambda r: (not r.converged, r.iterations))
    return replace(worst, x=x, error=max(r.error for r in results))
