"""`solve` with bounds, a robust loss or a reweighted regulariser."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.solvers.result import Result, State
from opsolve.solving.bounds import Bounds, as_bounds
from opsolve.solving.losses import Huber, as_loss
from opsolve.solving.problem import Problem
from opsolve.solving.reweighting import Column, Reweighted, Scheme


@dataclass(frozen=True, eq=False)
class Nonlinear:
    """What `solve` was asked for beyond plain least squares."""

    bounds: Any
    loss: Huber | None
    reweighted: Reweighted | None

    @classmethod
    def split(cls, regularizer: Any, bounds: Any, loss: Any) -> "tuple[Any, Nonlinear | None]":
        """The first solve's regulariser, and the rest if there is any."""
        reweighted = regularizer if isinstance(regularizer, Reweighted) else None
        if (loss := as_loss(loss)) is bounds is reweighted is None:
            return regularizer, None
        return reweighted.start if reweighted else regularizer, cls(bounds, loss, reweighted)

    def steps(
        self, request: Any, on_grid: Callable[..., Operator]
    ) -> Generator[State, None, Result]:
        """The run for a `Request` with a numeric lam."""
        A, data, lam, reweighted = request.A, request.data, request.lam, self.reweighted
        if request.controls.stop is not None:
            raise ValueError("stop does not go with bounds, loss='huber' or Reweighted; give lam")
        if reweighted and request.G is None:
            raise ValueError("a Reweighted regularizer needs lam > 0, or with lam=0 a start")
        stacked, shape = data.shape != A.out_shape, request.x_shape
        bounds = None if self.bounds is None else as_bounds(self.bounds, shape, stacked)

        def each(array: Array | None) -> list[Any]:
            if array is None or not stacked:
                return [array] * (shape[-1] if stacked else 1)
            return [np.ascontiguousarray(part) for part in np.moveaxis(array, -1, 0)]

        def problems(G: Operator | None) -> list[Problem]:
            options = request.method, request.preconditioner or "auto"
            made = [
                Problem(A, G, lam, request.weights, prior, *options)
                for prior in ([None] if request.prior is None else each(request.prior))
            ]
            return made * (len(columns) // len(made))

        def rule(xs: list[Array]) -> list[Problem]:
            assert reweighted is not None
            G = reweighted.rule(np.stack(xs, -1) if stacked else xs[0].copy())
            return problems(on_grid(G, "the rule's regularizer", A.in_shape))

        sides = map(Bounds, *map(each, bounds)) if bounds else each(None)
        columns = list(map(Column, each(data), sides, each(request.x0)))
        first = problems(request.G)
        scheme = Scheme(
            columns, first, self.loss, *((rule, reweighted.rounds) if reweighted else ())
        )
        run = scheme.steps(request.tol_for(first[0]), request.controls, stacked)

        def joined() -> Generator[State, None, Result]:
            results = yield from run
            x = np.stack([r.x for r in results], -1) if stacked else results[0].x
            return replace(
                results[0], x=(bounds.stored if bounds else np.asarray)(x, request.dtype)
            )

        return joined()
