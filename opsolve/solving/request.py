"""The checks of `solve`'s arguments, and the checked request."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opsolve.core import algebra, vectors
from opsolve.core.checks import Shape, as_amount, as_choice, as_count, as_finite, broadcast
from opsolve.core.foreign import asoperator
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.solvers.driver import Controls
from opsolve.solvers.result import Result, State
from opsolve.solving.choice import Choice
from opsolve.solving.given import users_choice
from opsolve.solving.problem import METHODS, Problem


@dataclass(frozen=True, eq=False)
class Request:
    """One call of `solve`, checked. `dataclasses.replace` gives the same call for another lam."""

    A: Operator
    G: Operator | None
    lam: float
    data: Array  # In double precision, as are `prior` and `x0`.
    weights: Array | None
    prior: Array | None
    x0: Array | None
    method: str
    preconditioner: Choice | None  # None leaves the choice to `Problem`.
    tol: float | None
    controls: Controls
    dtype: np.dtype  # The type of the user's x.

    def steps(self) -> Generator[State, None, Result]:
        """Set the problem up, and return the solve for `driver.finished` or a loop to run."""
        G, prior, x0, choice = self.G, self.prior, self.x0, self.preconditioner
        if self.lam == 0 and isinstance(G, algebra.Identity):
            # Started at the prior, an iteration without a user's M reaches the nearest best fit.
            G, prior, x0 = None, None, prior
            if choice is not None and choice.M is not None:
                choice = Choice(note="with lam=0, a given preconditioner could change the answer")
        if x0 is not None:
            # With nothing to fit the answer is zero, which no iteration reaches in relative terms.
            needed = self.data.any(axis=tuple(range(len(self.A.out_shape))))
            if self.prior is not None:
                needed = needed | self.prior.any(axis=tuple(range(len(self.A.in_shape))))
            x0 = x0 * needed
        problem = Problem(self.A, G, self.lam, self.weights, prior, self.method, choice or "auto")
        single = np.finfo(self.dtype).bits == 32 or problem.objective.unit > 1e-10
        tol = self.tol or (1e-4 if single else 1e-6)
        return problem.steps(self.data, tol, self.controls, x0, dtype=self.dtype)


def as_request(
    A: Any,
    data: ArrayLike,
    *,
    regularizer: Any = None,
    lam: float | None = None,
    weights: ArrayLike | None = None,
    prior: ArrayLike | None = None,
    x0: ArrayLike | None = None,
    method: str = "auto",
    postconditioner: Any = None,
    preconditioner: Any = "auto",
    tol: float | None = None,
    maxiter: int | None = None,
    stop: int | None = None,
    callback: Callable[[State], object] | None = None,
    progress: bool | None = None,
) -> Request:
    """Check the arguments of `solve`."""
    A, data = asoperator(A, name="A"), as_finite(data, "data")
    lam = None if lam is None else as_lam(lam)
    A, G = _penalty(A, regularizer, lam)
    if data.shape[:-1] != A.out_shape:
        A = algebra.adopt(A, 1, data.shape)
    if A.out_shape not in (data.shape, data.shape[:-1]):
        raise ValueError(f"data has shape {data.shape}, but A gives {A.out_shape}")
    if postconditioner is not None:
        postconditioner = asoperator(postconditioner, name="postconditioner")
        A = A if G is not None else algebra.adopt(A, 0, postconditioner.out_shape)
        postconditioner = on_grid(postconditioner, "postconditioner", A.in_shape, sides=(1,))
    if isinstance(preconditioner, str):
        as_choice(preconditioner, "preconditioner", ["auto"])
    elif preconditioner is not None:
        preconditioner = on_grid(preconditioner, "preconditioner", A.in_shape, sides=(0, 1))
    if weights is not None:
        weights = as_finite(weights, "weights", real=True).astype(float)
        if (weights < 0).any():
            raise ValueError("weights must not be negative")
        weights = broadcast(weights, A.out_shape, "weights")
    shape = A.in_shape + data.shape[len(A.out_shape) :]
    prior, x0 = _like_x(prior, "prior", A.in_shape, shape), _like_x(x0, "x0", A.in_shape, shape)
    if prior is not None and lam is None:
        raise ValueError("prior needs a penalty to pull x towards it: give lam")
    if lam == 0 and regularizer is None and prior is None:
        G = None
    method = as_choice(method, "method", METHODS)
    choice = users_choice(preconditioner, postconditioner, method, stop)
    things: tuple = data, A, G, prior, x0, choice and choice.M
    least = np.complex64 if any(np.iscomplexobj(thing) for thing in things) else np.float32
    work = np.result_type(float, least)
    data, prior, x0, kept = (
        data.astype(work, copy=False),
        None if prior is None else prior.astype(work, copy=False),
        None if x0 is None else x0.astype(work, copy=False),
        np.result_type(data, least),
    )
    tol = None if tol is None else as_amount(tol, "tol", positive=True)
    controls = as_controls(maxiter, callback, progress, stop)
    return Request(A, G, lam or 0.0, data, weights, prior, x0, method, choice, tol, controls, kept)


def _penalty(A: Operator, regularizer: Any, lam: Any) -> tuple[Operator, Operator | None]:
    if regularizer is None:
        return A, None if lam is None else algebra.Identity(A.in_shape)
    if lam is None:
        raise ValueError("a regularizer needs lam: a positive weight, or 0 for exact interpolation")
    G = asoperator(regularizer, name="regularizer")
    A = algebra.adopt(A, 0, G.in_shape)
    return A, on_grid(G, "regularizer", A.in_shape)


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


def as_controls(maxiter: Any, callback: Any, progress: Any, stop: Any = None) -> Controls:
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function, got {callback!r}")
    if progress is not None and not isinstance(progress, bool | np.bool_):
        raise TypeError(f"progress must be True, False or None, got {progress!r}")
    maxiter = None if maxiter is None else as_count(maxiter, "maxiter")
    stop = None if stop is None else as_count(stop, "stop")
    return Controls(maxiter, callback, None if progress is None else bool(progress), stop)
