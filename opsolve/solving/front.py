"""`solve`, and the checks of its arguments."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opsolve.core import algebra, vectors
from opsolve.core.checks import Shape, as_amount, as_choice, as_count, as_finite, broadcast
from opsolve.core.foreign import asoperator
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.solvers.driver import Controls
from opsolve.solvers.result import ConvergenceWarning, Result, State
from opsolve.solving.problem import METHODS, Problem


def solve(
    A: Any,
    data: ArrayLike,
    *,
    regularizer: Any = None,
    lam: float | None = None,
    weights: ArrayLike | None = None,
    prior: ArrayLike | None = None,
    x0: ArrayLike | None = None,
    method: str = "auto",
    preconditioner: Any = "auto",
    tol: float | None = None,
    maxiter: int | None = None,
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
        The penalty's weight. Zero means the best fit with the least penalty.
    weights
        The non-negative w, broadcast to `A.out_shape`.
    prior, x0
        What the penalty pulls x towards, and where the iteration starts.
    method
        "cgls", "cg" (on the lazy normal operator) or "auto".
    preconditioner
        "auto", None, or a positive definite operator that stands for the normal one's inverse.
    tol
        The relative error of x to aim at: by default 1e-6, or 1e-4 in float32.
    maxiter
        A safety limit. Reaching it gives `converged=False` and a `ConvergenceWarning`.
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
    A, data = asoperator(A, name="A"), as_finite(data, "data")
    A, G, lam = _penalty(A, regularizer, lam)
    if data.shape[:-1] != A.out_shape:
        A = algebra.adopt(A, 1, data.shape)
    if A.out_shape not in (data.shape, data.shape[:-1]):
        raise ValueError(f"data has shape {data.shape}, but A gives {A.out_shape}")
    shape = A.in_shape + data.shape[len(A.out_shape) :]
    if weights is not None:
        weights = broadcast(
            as_finite(weights, "weights", real=True).astype(float), A.out_shape, "weights"
        )
        if (weights < 0).any():
            raise ValueError("weights must not be negative")
    prior, x0 = (
        _like_x(value, name, A.in_shape, shape) for name, value in (("prior", prior), ("x0", x0))
    )
    if prior is not None and G is None:
        raise ValueError("prior needs a penalty to pull x towards it: give lam")
    if x0 is not None and prior is None:
        # With nothing to fit the answer is zero, which no iteration reaches in relative terms.
        x0 = x0 * np.any(data, axis=tuple(range(len(A.out_shape))))
    if lam == 0 and isinstance(G, algebra.Identity):
        G = None
        if prior is not None:  # From there, plain iterations reach the nearest best fit.
            prior, x0, preconditioner = None, prior, None
    if isinstance(preconditioner, str):
        as_choice(preconditioner, "preconditioner", ["auto"])
    elif preconditioner is not None:
        preconditioner = on_grid(preconditioner, "preconditioner", A.in_shape, sides=(0, 1))
    controls = as_controls(maxiter, callback, progress)
    is_complex = any(
        thing is not None and thing.dtype.kind == "c" for thing in (data, A, G, prior, x0)
    ) or (isinstance(preconditioner, Operator) and preconditioner.dtype.kind == "c")
    work, kept = (
        np.result_type(t, np.complex64 if is_complex else np.float32) for t in (float, data)
    )
    x0 = None if x0 is None else x0.astype(work, copy=False)
    with vectors.scratch():
        problem = Problem(
            A, G, lam, weights, prior, as_choice(method, "method", METHODS), preconditioner
        )
        single = np.finfo(kept).bits == 32 or problem.objective.unit > 1e-10
        tol = (1e-4 if single else 1e-6) if tol is None else as_amount(tol, "tol", positive=True)
        result = problem.solve(
            data.astype(work, copy=False),
            tol,
            controls,
            x0,
            finish=lambda x: x.astype(kept, copy=False),
        )
    warn_if_unconverged(result)
    return result


def _penalty(A: Operator, regularizer: Any, lam: Any) -> tuple[Operator, Operator | None, float]:
    if regularizer is None:
        if lam is None:
            return A, None, 0.0
        return A, algebra.Identity(A.in_shape), as_lam(lam)
    if lam is None:
        raise ValueError("a regularizer needs lam: a positive weight, or 0 for exact interpolation")
    G = asoperator(regularizer, name="regularizer")
    A = algebra.adopt(A, 0, G.in_shape)
    return A, on_grid(G, "regularizer", A.in_shape), as_lam(lam)


def as_lam(lam: Any) -> float:
    if isinstance(lam, str):
        raise ValueError(f"lam must be a number: a positive weight, or 0; got {lam!r}")
    return as_amount(lam, "lam")


def on_grid(thing: Any, name: str, shape: Shape, sides: tuple[int, ...] = (0,)) -> Operator:
    operator = asoperator(thing, name=name)
    for side in sides:
        operator = algebra.adopt(operator, side, shape)
        if (found := operator._sides(False)[side]) != shape:
            raise ValueError(f"{name} works on shape {found}, but x has shape {shape}")
    return operator


def _like_x(value: ArrayLike | None, name: str, grid: Shape, shape: Shape) -> Array | None:
    """A float64 array of x's shape; one without the axis of columns serves them all."""
    if value is None:
        return None
    array = as_finite(value, name)
    if array.ndim <= len(grid) < len(shape):
        array = broadcast(array, grid, name)[..., None]
    array = broadcast(array, shape, name)
    return vectors.copy(array, np.result_type(array, float))


def as_controls(maxiter: Any, callback: Any, progress: bool | None) -> Controls:
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function, got {callback!r}")
    return Controls(None if maxiter is None else as_count(maxiter, "maxiter"), callback, progress)


def warn_if_unconverged(result: Result, depth: int = 1) -> None:
    """Warn at the user's line, `depth` calls above the caller's."""
    if not result.converged:
        steps = f"after {result.iterations} iterations (estimated error {result.error:.1e})"
        warnings.warn(
            f"not converged {steps}: {result.reason}", ConvergenceWarning, stacklevel=2 + depth
        )
