"""Solutions, and their bias and variance, over many values of lam."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opsolve.core import vectors
from opsolve.core.checks import as_amount, as_count, as_finite
from opsolve.core.foreign import asoperator
from opsolve.kernels.jit import Array
from opsolve.selection.factored import Factored
from opsolve.selection.lams import LamScan
from opsolve.selection.subject import squares
from opsolve.solvers.driver import finished
from opsolve.solving.front import warn_if_unconverged
from opsolve.solving.request import Request, as_request, on_grid
from opsolve.solving.tuning import subject_of, tuned, warn_if_failed, with_lam

_AROUND = np.geomspace(1e-3, 1e3, 25)
_TOL = 1e-5


@dataclass(frozen=True, eq=False)
class LamPath:
    """What `lam_path` returns: one entry for each of `lams`, in their order.

    Attributes
    ----------
    residual_norms, penalty_norms
        The weighted `|A x - data|`, and `|G (x - prior)|`.
    solutions
        Each x along a new first axis, if they were asked for.
    """

    lams: Array
    residual_norms: Array = field(repr=False)
    penalty_norms: Array = field(repr=False)
    solutions: Array | None = field(repr=False)


def lam_path(
    A: Any,
    data: ArrayLike,
    lams: ArrayLike | None = None,
    *,
    solutions: bool = False,
    **options: Any,
) -> LamPath:
    """Solve for many values of lam, sharing the work between them.

    Parameters
    ----------
    lams
        Positive values; by default 25, from a thousandth of "auto"'s choice to 1000 times it.
    solutions
        Whether to keep each x, accurate to `tol`. Without them, a large problem is solved only
        for a few values, and its norms are accurate to about 1%.
    options
        `regularizer`, `weights`, `prior`, `tol` and so on, as in `solve`.

    Examples
    --------
    >>> lam_path([[1.0]], [2.0], [1, 3], solutions=True).solutions
    array([[1. ],
           [0.5]])
    """
    request = _open_request(A, data, options)
    lams, subject = _as_lams(lams, request), subject_of(request)
    scan, xs, norms = LamScan([subject]), {}, {}
    with vectors.scratch():
        for lam in np.unique(lams)[::-1].tolist():
            if not scan.trusts(lam):
                scan.refine(lam)
            if solutions:
                result = finished(with_lam(request, lam, subject, *scan.start(lam)).steps())
                warn_if_unconverged(result)
                xs[lam] = result.x
                norms[lam] = subject.norms(result.x)
    warn_if_failed(subject)
    if solutions:
        residuals, penalties = np.array([norms[lam] for lam in lams]).T
        return LamPath(lams, residuals, penalties, np.array([xs[lam] for lam in lams]))
    measures = scan.at(lams)
    return LamPath(lams, np.sqrt(measures.residual), np.sqrt(measures.roughness), None)


def _open_request(A: Any, data: ArrayLike, options: dict[str, Any]) -> Request:
    """A request that leaves lam open."""
    if "lam" in options or "stop" in options:
        raise TypeError("lam and stop have no place here: give the values of lam as lams")
    request = as_request(A, data, lam="auto", **options)
    if request.nonlinear:
        raise ValueError("bounds, loss and Reweighted have no path here; call solve for each lam")
    return request


def _as_lams(lams: ArrayLike | None, request: Request) -> Array:
    if lams is None:
        return tuned(request)[0].lam * _AROUND
    lams = as_finite(lams, "lams", real=True).astype(float)
    if lams.ndim != 1 or not lams.size or lams.min() <= 0:
        raise ValueError("lams must be a sequence of positive numbers")
    return lams


@dataclass(frozen=True, eq=False)
class BiasVariance:
    """What `bias_variance` returns: for each of `lams`, sums over the entries of x.

    Attributes
    ----------
    squared_bias
        The squared distance from the true x to the mean solution.
    variance
        The mean squared distance of a solution from that mean.
    exact
        False if the variance was estimated from samples.
    """

    lams: Array
    squared_bias: Array = field(repr=False)
    variance: Array = field(repr=False)
    exact: bool

    @property
    def total(self) -> Array:
        """The mean squared error."""
        return self.squared_bias + self.variance

    @property
    def best(self) -> float:
        """The lam with the least `total`."""
        return float(self.lams[np.argmin(self.total)])


def bias_variance(
    A: Any,
    x: ArrayLike,
    noise: float,
    lams: ArrayLike | None = None,
    *,
    samples: int = 8,
    seed: int = 0,
    **options: Any,
) -> BiasVariance:
    """Split the error of solving noisy data `A @ x` into bias and variance, for many lam.

    Parameters
    ----------
    x, noise
        The true solution, and the standard deviation of the error in a datum of weight 1.
    lams, options
        As in `lam_path`.
    samples, seed
        The draws of noise that estimate a large problem's variance. Small ones are exact.

    Examples
    --------
    >>> curves = bias_variance([[1.0]], [2.0], 1.0, [1.0])
    >>> curves.squared_bias, curves.variance
    (array([1.]), array([0.25]))
    """
    x, noise = as_finite(x, "x"), as_amount(noise, "noise", positive=True)
    samples, seed = as_count(samples, "samples", 1), as_count(seed, "seed")
    A, x = on_grid(asoperator(A, name="A"), "A", x.shape), x.astype(np.result_type(x, float))
    request = _open_request(A, A @ x, {**options, "noise": noise})
    subject = subject_of(request)
    draws = subject.unweighted(noise * subject.probes(samples, seed))
    lams = _as_lams(lams, replace(request, data=request.data + draws[..., 0]))
    truth = x.reshape(-1, 1) - (0 if subject.prior is None else subject.prior)
    if Factored.suits(subject):
        modes = Factored(subject, None).modes
        bias = np.linalg.norm(modes.solutions(lams) - truth, axis=(1, 2)) ** 2
        variance = noise**2 * modes.gains(lams) ** 2 @ np.linalg.norm(modes.basis, axis=0) ** 2
        return BiasVariance(lams, bias, variance, True)
    data = np.concatenate([subject.unweighted(subject.b), draws], axis=-1)
    tols, latest = np.array([_TOL] + [100 * _TOL] * samples), None
    bias, variance = np.empty((2, len(lams)))
    with vectors.scratch():
        for k in np.argsort(-lams):
            latest = subject.solver.solve(lams[k], data, latest, tols)
            bias[k], variance[k] = squares(latest[:, :1] - truth), squares(latest[:, 1:]) / samples
    warn_if_failed(subject)
    return BiasVariance(lams, bias, variance, False)
