"""The regularisers that `inpaint` knows by name."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opsolve.core import team
from opsolve.core.algebra import stack
from opsolve.core.checks import Shape, as_choice
from opsolve.core.operator import Operator
from opsolve.inpainting.coasts import REACH, Coastal, Make
from opsolve.kernels.jit import Array
from opsolve.operators.derivatives import Gradient, Hessian, Laplacian, as_steps
from opsolve.operators.function import Function
from opsolve.operators.pointwise import Mask
from opsolve.operators.spread import spread
from opsolve.solving.request import on_grid


def inside(G: Operator, ignored: Array | None) -> Operator:
    """G without the rows that read an ignored pixel."""
    if ignored is None:
        return G
    noise = np.where(ignored, 1 + np.random.default_rng(0).random(ignored.shape), 0)
    response = np.abs(G @ noise)
    return Mask(response <= 1e-13 * response.max(initial=0)) @ G


def _harmonic(shape: Shape, steps: list[float], ignored: Array | None) -> Operator:
    return inside(Gradient(shape, spacing=steps), ignored)


def _biharmonic(shape: Shape, steps: list[float], ignored: Array | None) -> Operator:
    if ignored is None:
        return Laplacian(shape, spacing=steps)
    # The domain's edge then acts as the grid's own border does.
    return Gradient(shape, spacing=steps).H @ _harmonic(shape, steps, ignored)


def _thin_plate(shape: Shape, steps: list[float], ignored: Array | None) -> Operator:
    return inside(Hessian(shape, spacing=steps), ignored)


def blend(
    shape: Shape, steps: list[float], ignored: Array | None, bending: float, stretching: float
) -> Operator:
    """The penalty `bending |Laplacian x|^2 + stretching |Gradient x|^2`."""
    second, first = _biharmonic(shape, steps, ignored), _harmonic(shape, steps, ignored)
    return stack([math.sqrt(bending) * second, math.sqrt(stretching) * first])


_tension = partial(blend, bending=0.75, stretching=0.25)

NAMED: dict[str, Make] = {
    "harmonic": _harmonic,
    "biharmonic": _biharmonic,
    "thin-plate": _thin_plate,
    "tension": _tension,
    # These two adapt to the fill, and only start from these operators.
    "edge": _tension,
    "tv": _harmonic,
}
ADAPTIVE = "edge", "tv"


def relative_steps(spacing: ArrayLike | None, ndim: int) -> list[float]:
    """Each axis's step, in units of the smallest."""
    steps = as_steps(spacing, tuple(range(ndim)), ndim).values()
    return [step / min(steps) for step in steps]


def on_domain(make: Make, shape: Shape, steps: list[float], ignored: Array | None) -> Operator:
    """One of these regularisers, on the pixels that are not ignored."""
    return make(shape, steps, None) if ignored is None else Coastal(make, steps, ignored)


def as_regularizer(
    regularizer: Any, shape: Shape, spacing: ArrayLike | None, ignored: Array | None = None
) -> Operator:
    """The operator for a name, or the user's own, on the pixels that are not ignored."""
    members = team.current()
    shape, ignored = (
        members.window_shape(shape),
        None if ignored is None else members.widen(ignored),
    )
    with team.joined(team.ALONE):
        G = _on_window(regularizer, shape, spacing, ignored)
    return spread(G, REACH if isinstance(regularizer, str) else None)


def _on_window(
    regularizer: Any, shape: Shape, spacing: ArrayLike | None, ignored: Array | None
) -> Operator:
    if isinstance(regularizer, str):
        make = NAMED[as_choice(regularizer, "regularizer", NAMED)]
        return on_domain(make, shape, relative_steps(spacing, len(shape)), ignored)
    if spacing is not None:
        raise ValueError("spacing applies to named regularizers; build it into your operator")
    G = inside(on_grid(regularizer, "regularizer", shape), ignored)
    if G.dtype.kind != "c":
        return G
    # On real images, the penalty needs only the real part of the adjoint.
    return Function(
        lambda x: (G @ x).ravel().view(float),
        lambda y: G.rmatvec(y.view(complex)).real.reshape(shape),
        *(shape, 2 * G.shape[0]),
    )
