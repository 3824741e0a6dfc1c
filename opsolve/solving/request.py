"""The checks of `solve`'s arguments, and the checked request."""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opsolve.core import algebra, team, vectors
from opsolve.core.checks import (
    Shape,
    as_amount,
    as_choice,
    as_count,
    as_finite,
    as_weights,
    broadcast,
)
from opsolve.core.foreign import asoperator
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.selection.rules import Rule, as_rule
from opsolve.solvers.driver import Controls
from opsolve.solvers.result import Result, State
from opsolve.solving.choice import Choice
from opsolve.solving.given import users_choice
from opsolve.solving.nonlinear import Nonlinear
from opsolve.solving.problem import METHODS, Problem


@dataclass(frozen=True, eq=False)
class Request:
    """One call of `solve`, checked. `dataclasses.replace` gives the same call for another lam."""

    A: Operator
    G: Operator | None
    lam: float  # NaN while a rule has yet to choose it.
    data: Array  # In double precision, as are `prior` and `x0`.
    weights: Array | None
    prior: Array | None
    x0: Array | None
    method: str
    preconditioner: Choice | None  # None leaves the choice to `Problem`.
    tol: float | None
    controls: Controls
    dtype: np.dtype  # The type of the user's x.
    rule: Rule | None = None  # It has yet to choose lam or stop; see `tuning.tuned`.
    noise: float | None = None
    nonlinear: Nonlinear | None = None
    earlier: Problem | None = None  # The set-up for another positive lam.

    @property
    def chooses(self) -> str:
        """The argument that the rule stands for."""
        return "stop" if self.rule is not None and not math.isnan(self.lam) else "lam"

    @property
    def x_shape(self) -> Shape:
        return self.A.in_shape + self.data.shape[len(self.A.out_shape) :]

    def problem(self) -> Problem:
        """The set-up."""
        choice = self.preconditioner or "auto"
        terms = self.A, self.G, self.lam, self.weights, self.prior
        return Problem(*terms, self.method, choice, self.earlier)

    def steps(self) -> Generator[State, None, Result]:
        """Set the problem up, and return the solve for `driver.finished` or a loop to run."""
        if self.nonlinear:
            return self.nonlinear.steps(self, on_grid)
        plain, x0, choice = self, self.x0, self.preconditioner
        if self.lam == 0 and isinstance(self.G, algebra.Identity):
            # Started at the prior, an iteration without a user's M reaches the nearest best fit.
            if choice is not None and choice.M is not None:
                choice = Choice(note="with lam=0, a given preconditioner could change the answer")
            plain, x0 = replace(self, G=None, prior=None, preconditioner=choice), self.prior
        if x0 is not None:
            # With nothing to fit the answer is zero, which no iteration reaches in relative terms.
            needed = self.data.any(axis=tuple(range(len(self.A.out_shape))))
            if self.prior is not None:
                needed = needed | self.prior.any(axis=tuple(range(len(self.A.in_shape))))
            x0 = x0 * team.current().greatest(np.asarray(needed, float))
        problem = plain.problem()
        return problem.steps(self.data, self.tol_for(problem), self.controls, x0, dtype=self.dtype)

    def tol_for(self, problem: Problem) -> float:
        """The tol asked for, or the default for the precision of the data and the operators."""
        single = self.dtype.char in "fF" or problem.objective.unit > 1e-10
        return self.tol or (1e-4 if single else 1e-6)


def as_request(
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
) -> Request:
    """Check the arguments of `solve`."""
    A, data = asoperator(A, name="A"), as_finite(data, "data")
    rule, lam, steps = _rule(lam, stop, regularizer is not None)
    regularizer, nonlinear = Nonlinear.split(regularizer, bounds, loss)
    noise = as_noise(noise, rule)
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
    weights = as_weights(weights, A.out_shape)
    shape = A.in_shape + data.shape[len(A.out_shape) :]
    prior, x0 = _like_x(prior, "prior", A.in_shape, shape), _like_x(x0, "x0", A.in_shape, shape)
    if prior is not None and lam is None:
        raise ValueError("prior needs a penalty to pull x towards it: give lam")
    if lam == 0 and regularizer is None and prior is None:
        G = None
    method = as_choice(method, "method", METHODS)
    choice = users_choice(preconditioner, postconditioner, method, stop)
    things: tuple = data, A, G, prior, x0, choice and choice.M
    is_complex = "c" in [thing.dtype.kind for thing in things if thing is not None]
    work = complex if is_complex else float
    data, prior, x0, kept = (
        data.astype(work, copy=False),
        None if prior is None else prior.astype(work, copy=False),
        None if x0 is None else x0.astype(work, copy=False),
        np.promote_types(data.dtype, np.complex64) if is_complex else data.dtype,
    )
    tol = None if tol is None else as_amount(tol, "tol", positive=True)
    controls = as_controls(maxiter, callback, progress, steps)
    terms = A, G, lam or 0.0, data, weights, prior, x0
    return Request(*terms, method, choice, tol, controls, kept, rule, noise, nonlinear)


def _rule(lam: Any, stop: Any, penalised: bool) -> tuple[Rule | None, float | None, Any]:
    """The rule, if there is one; then lam and stop as numbers."""
    lam = None if lam is None and not penalised else as_lam("auto" if lam is None else lam)
    if isinstance(lam, Rule):
        if stop is not None:
            raise ValueError("with stop, give lam as a number: only one of the two can be chosen")
        return lam, math.nan, None
    if isinstance(stop, str | Rule):
        return as_rule(stop, "stop"), lam, None
    return None, lam, stop


def as_noise(noise: Any, rule: Any) -> float | None:
    if noise is not None and not isinstance(rule, Rule):
        raise ValueError(
            "noise serves only to choose lam or stop: give lam='auto', or leave it out"
        )
    return None if noise is None else as_amount(noise, "noise", positive=True)


def _penalty(A: Operator, regularizer: Any, lam: Any) -> tuple[Operator, Operator | None]:
    if regularizer is None:
        return A, None if lam is None else algebra.Identity(A.in_shape)
    G = asoperator(regularizer, name="regularizer")
    A = algebra.adopt(A, 0, G.in_shape)
    return A, on_grid(G, "regularizer", A.in_shape)


def as_lam(lam: Any) -> float | Rule:
    return as_rule(lam, "lam") if isinstance(lam, str | Rule) else as_amount(lam, "lam")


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
