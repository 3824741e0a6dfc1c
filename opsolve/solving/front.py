"""`solve` and `iterate`."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from opsolve.core import vectors
from opsolve.selection.record import Selection
from opsolve.selection.rules import Rule
from opsolve.solvers.driver import finished
from opsolve.solvers.result import ConvergenceWarning, Result, State
from opsolve.solving.refits import choose_nonlinear
from opsolve.solving.request import Request, as_request
from opsolve.solving.tuning import tuned, warn_if_doubtful


def solve(
    A: Any,
    data: ArrayLike,
    *,
    regularizer: Any = None,
    lam: float | str | Rule | None = None,
    noise: float | None = None,
    weights: ArrayLike | None = None,
    prior: ArrayLike | None = None,
    x0: ArrayLike | None = None,
    method: str = "auto",
    postconditioner: Any = None,
    preconditioner: Any = "auto",
    bounds: Any = None,
    loss: Any = "squared",
    tol: float | None = None,
    maxiter: int | None = None,
    stop: int | str | Rule | None = None,
    callback: Callable[[State], object] | None = None,
    progress: bool | None = None,
) -> Result:
    """Minimise `1/2 sum_i w_i |(A x - data)_i|^2 + lam/2 |G (x - prior)|^2`.

    Where the minimiser is not unique, the one of least norm is returned, unless your own `x0`
    or preconditioner picks another.

    Parameters
    ----------
    A
        An operator, or anything that `asoperator` takes.
    data
        An array of `A.out_shape`, or with one more trailing axis for several right-hand sides.
    regularizer
        G; the identity if only `lam` is given.
    lam
        The penalty's weight. Zero means the best fit with the least penalty. To have it
        chosen: "auto" (the default with a regularizer), "gcv", "cv", "holdout", "lcurve",
        "discrepancy", or a rule object. `Result.selection` then tells how.
    noise
        For those rules: the standard deviation of the error in a datum of weight 1.
    weights
        The non-negative w, broadcast to `A.out_shape`.
    prior, x0
        What the penalty pulls x towards, and where the iteration starts.
    method
        "cgls", "lsqr", "lsmr", "cg" (on the lazy normal operator), "sd" (steepest descent),
        "svd" (direct, for small problems) or "auto".
    postconditioner
        An operator S, invertible or wide and onto: the method then runs on z, where x = S z.
    preconditioner
        "auto", None, or a positive definite operator that stands for the normal one's inverse.
    bounds
        A constraint `(low, high)` on x: numbers or arrays, with None for no bound.
    loss
        "squared", "huber" or a `Huber`. With Huber, bounds or a `Reweighted` regularizer,
        `maxiter`, `callback` and `iterations` count rounds of reweighting.
    tol
        The relative error of x to aim at: by default 1e-6, or 1e-4 in float32.
    maxiter
        A safety limit. Reaching it gives `converged=False` and a `ConvergenceWarning`.
    stop
        Regularise by stopping after this many steps; under "svd", by keeping this many
        singular values. It takes the same rules as `lam`.
    callback
        Called with a `State` after each iteration.
    progress
        Whether to show a bar; by default only on long solves in a terminal or notebook.

    Examples
    --------
    >>> import opsolve as ops
    >>> A = ops.Sample([True, False, False, True])
    >>> ops.solve(A, [0, 3], regularizer=ops.Gradient(4), lam=0).x.round(6)
    array([0., 1., 2., 3.])
    """
    request = as_request(
        A,
        data,
        regularizer=regularizer,
        lam=lam,
        noise=noise,
        weights=weights,
        prior=prior,
        x0=x0,
        method=method,
        postconditioner=postconditioner,
        preconditioner=preconditioner,
        bounds=bounds,
        loss=loss,
        tol=tol,
        maxiter=maxiter,
        stop=stop,
        callback=callback,
        progress=progress,
    )
    return run(request)


def run(request: Request, depth: int = 1, reasons: Mapping[str, str] = {}) -> Result:
    """Choose what a rule is to choose, and solve.

    Warnings point `depth` calls above the caller, who may put `reasons` in its own words.
    """
    with vectors.scratch():
        request, selection = _decided(request)
        result = finished(request.steps())
    if result.reason in reasons:
        result = replace(result, reason=reasons[result.reason])
    warn_if_doubtful(selection, depth + 1)
    warn_if_unconverged(result, depth + 1)
    return result if selection is None else replace(result, selection=selection)


def _decided(request: Request) -> tuple[Request, Selection | None]:
    """The request with a number in place of its rule, if it has one."""
    nonlinear = request.nonlinear
    if nonlinear and (nonlinear.loss or nonlinear.reweighted) and math.isnan(request.lam):
        selection = choose_nonlinear(request)
        return replace(request, lam=selection.value, rule=None), selection
    return tuned(request)


def iterate(A: Any, data: ArrayLike, **options: Any) -> Iterator[State]:
    """Run `solve` step by step: yield a `State` after each iteration, until it would end.

    It takes the same arguments, and checks them at once. Leave the loop whenever you like.

    Examples
    --------
    >>> import opsolve as ops
    >>> for state in ops.iterate([[1, 0], [0, 2]], [1, 2], method="cgls", stop=2):
    ...     print(state.iteration, state.x.round(2))
    1 [0.26 1.05]
    2 [1. 1.]
    """
    request = as_request(A, data, **options)
    request = replace(request, controls=replace(request.controls, stepwise=True))
    request, selection = _decided(request)
    warn_if_doubtful(selection)
    return _states(request.steps())


def _states(run: Iterator[State]) -> Iterator[State]:
    pool: dict = {}
    while True:
        try:
            with vectors.scratch(pool):  # The caller's own code stays outside it.
                state = next(run)
        except StopIteration as end:
            warn_if_unconverged(end.value)
            return
        yield state


def warn_if_unconverged(result: Result, depth: int = 1) -> None:
    """Warn at the user's line, `depth` calls above the caller's."""
    if not result.converged:
        steps = f"after {result.iterations} iterations (estimated error {result.error:.1e})"
        warnings.warn(
            f"not converged {steps}: {result.reason}", ConvergenceWarning, stacklevel=2 + depth
        )
