"""How far each entry of a solution can be trusted, by sampling."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opsolve.core import vectors
from opsolve.core.checks import as_amount, as_count
from opsolve.kernels.jit import Array
from opsolve.operators.pointwise import Mask
from opsolve.selection.splits import as_share
from opsolve.selection.subject import Subject
from opsolve.solvers.driver import Controls
from opsolve.solvers.result import Result
from opsolve.solving.choice import Choice
from opsolve.solving.front import run, warn_if_unconverged
from opsolve.solving.problem import Problem
from opsolve.solving.request import Request, as_request
from opsolve.solving.tuning import subject_of

_TOL = 1e-3
_BATCH_ENTRIES = 2**20
_UNSEEN = 1e-3  # An entry of a test vector that comes back this far off is not determined.


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """What `uncertainty` returns.

    Attributes
    ----------
    result
        The solve, whose `x` is the mean.
    std
        Each entry's standard deviation; infinite where neither data nor penalty determine it.
    noise, samples
        The noise's standard deviation, as given or estimated, and the number of samples.
    """

    result: Result
    std: Array = field(repr=False)
    noise: float
    samples: int

    @property
    def x(self) -> Array:
        """The solution."""
        return self.result.x

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """For each entry of a real x, the bounds that hold its true value with this probability."""
        from scipy.special import stdtrit

        if self.x.dtype.kind == "c":
            raise TypeError("a complex x has no intervals; use std")
        # Student's quantile allows for the sampling error of `std`.
        reach = float(stdtrit(self.samples, (1 + as_share(level, "level")) / 2)) * self.std
        return self.x - reach, self.x + reach


def uncertainty(
    A: Any,
    data: ArrayLike,
    *,
    noise: float | None = None,
    samples: int = 100,
    seed: int = 0,
    **options: Any,
) -> Uncertainty:
    """Solve, and map the standard deviation of each entry of x.

    The model: each datum has an independent Gaussian error of variance `noise**2 / weight`, and
    the entries of `G (x - prior)` are independent Gaussians of variance `noise**2 / lam`. Then
    x is Gaussian around the solution, with covariance `noise**2 (A^H W A + lam G^H G)^-1`.
    The map does not see the data's local roughness: it is too low at edges and too high on flats.

    Parameters
    ----------
    noise
        By default estimated from the residual.
    samples, seed
        Each sample costs one loose solve. `std` is off by about `(2 * samples)**-0.5` of itself.
    options
        `regularizer`, `lam`, `weights` and so on, as in `solve`.

    Examples
    --------
    >>> mean = uncertainty(np.ones((25, 1)), np.zeros(25), noise=1.0, samples=1000)
    >>> mean.std.round(1)
    array([0.2])
    """
    samples, seed = as_count(samples, "samples", 2), as_count(seed, "seed")
    noise = None if noise is None else as_amount(noise, "noise", positive=True)
    request = as_request(A, data, **options)
    if request.nonlinear or options.get("stop") is not None:
        raise ValueError("uncertainty has no model for stop, bounds, loss or Reweighted")
    if request.G is not None and request.lam == 0:
        raise ValueError("uncertainty needs lam > 0 with a regularizer: at 0, x has no bound")
    result = run(replace(request, noise=noise))
    request, subject = replace(request, lam=result.lam, rule=None), subject_of(request)
    with vectors.scratch():
        variance, freedom = _sampled(request, subject, samples, np.random.default_rng(seed))
    if noise is None:
        if freedom < 0.5:
            raise ValueError("the fit leaves no residual to estimate the noise from; give noise=")
        noise = subject.norms(result.x)[0] / math.sqrt(freedom * subject.columns)
    std = np.where(variance < math.inf, noise * np.sqrt(variance.clip(0, 1e300)), math.inf)
    std = np.repeat(std[:, None], subject.columns, axis=1).reshape(result.x.shape)
    return Uncertainty(result, std.astype(result.x.real.dtype), noise, samples)


def _sampled(
    request: Request, subject: Subject, samples: int, rng: np.random.Generator
) -> tuple[Array, float]:
    """The variances for a noise of 1, and the residual's degrees of freedom.

    The least-squares solution for white noise in all rows of B has covariance (B^H B)^-1.
    """
    (problem, unseen), dtype = _stacked(request), request.data.dtype
    B, controls = problem.objective.A, Controls(request.controls.maxiter, progress=False)
    rows, unknowns = B.shape

    def solved(data: Array, tol: float) -> Array:
        shape = B.out_shape + data.shape[1:] * (data.shape[1] > 1)
        result = problem.solve(data.reshape(shape), tol, controls)
        warn_if_unconverged(result, depth=3)
        return result.x.reshape(unknowns, -1)

    def white(size: int, count: int) -> Array:
        parts = 1 + (dtype.kind == "c")
        return (rng.standard_normal((size, parts * count)) / math.sqrt(parts)).view(dtype)

    total, freedom, batch = np.zeros(unknowns), 0.0, max(_BATCH_ENTRIES // rows, 1)
    used = np.flatnonzero(subject.used)
    for done in range(0, samples, batch):
        z = white(rows, min(batch, samples - done))
        x = solved(z, _TOL)
        total += (abs(x) ** 2).sum(axis=1)
        freedom += np.vdot(z[used], z[used] - subject.fit._apply_flat(x)).real
    if unseen is None:
        test = 1 + white(unknowns, 1)
        unseen = abs(solved(B._apply_flat(test), _TOL**2) - test).ravel() > _UNSEEN
    return np.where(unseen, math.inf, total / samples), freedom / samples


def _stacked(request: Request) -> tuple[Problem, Array | None]:
    """The problem with data in the penalty's rows too; and its undetermined entries, if known."""
    problem = replace(request, prior=None, method="auto").problem()
    B, grid = problem.objective.B, problem.grid
    if grid is None:
        return Problem(B, None, 0.0, preconditioner=problem._choice), None
    unseen = np.zeros(B.shape[1], bool)
    if grid.unreached is not None:
        B, unseen = B @ Mask(~grid.unreached), grid.unreached.ravel()
    if (null := grid.setup.null_basis) is not None:
        sizes = abs(null).sum(axis=1)
        unseen = unseen | (sizes > 1e-8 * sizes.max())
    choice = Choice(grid.preconditioner, clustered=grid.clustered, weakest=grid.weakest)
    return Problem(B, None, 0.0, preconditioner=choice), unseen
