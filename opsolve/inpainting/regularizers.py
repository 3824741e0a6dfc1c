"""The regularisers that `inpaint` knows by name."""

import math
from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from opsolve.core.algebra import stack
from opsolve.core.checks import Shape, as_choice
from opsolve.core.operator import Operator
from opsolve.operators.derivatives import Gradient, Hessian, Laplacian, as_steps
from opsolve.operators.function import Function
from opsolve.solving.front import on_grid


def _tension(shape: Shape, spacing: ArrayLike) -> Operator:
    bending, stretching = Laplacian(shape, spacing=spacing), Gradient(shape, spacing=spacing)
    return stack([math.sqrt(0.75) * bending, 0.5 * stretching])


NAMED: dict[str, Callable[..., Operator]] = {
    "harmonic": Gradient,
    "biharmonic": Laplacian,
    "thin-plate": Hessian,
    "tension": _tension,
}


def as_regularizer(regularizer: Any, shape: Shape, spacing: ArrayLike | None) -> Operator:
    """The operator for a name, in units of the smallest step, or the user's own operator."""
    if not isinstance(regularizer, str):
        if spacing is not None:
            raise ValueError("spacing applies to named regularizers; build it into your operator")
        G = on_grid(regularizer, "regularizer", shape)
        if G.dtype.kind != "c":
            return G
        # On real images, the penalty needs only the real part of the adjoint.
        return Function(
            lambda x: (G @ x).ravel().view(float),
            lambda y: G.rmatvec(y.view(complex)).real.reshape(shape),
            *(shape, 2 * G.shape[0]),
        )
    steps = as_steps(spacing, tuple(range(len(shape))), len(shape)).values()
    make = NAMED[as_choice(regularizer, "regularizer", NAMED)]
    return make(shape, spacing=[step / min(steps) for step in steps])
