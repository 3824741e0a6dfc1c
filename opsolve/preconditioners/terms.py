"""The terms of an objective, from the arguments that every ready post-conditioner takes."""

import math
from typing import Any

from numpy.typing import ArrayLike

from opsolve.core import algebra
from opsolve.core.checks import as_amount, as_weights
from opsolve.core.foreign import asoperator
from opsolve.core.operator import Operator
from opsolve.operators.pointwise import Diagonal


def as_terms(
    A: Any, regularizer: Any, lam: float | None, weights: ArrayLike | None
) -> list[Operator]:
    """The weighted A and, if lam is positive, `sqrt(lam) * G`, on one shape."""
    fit = asoperator(A, name="A")
    if (weights := as_weights(weights, fit.out_shape)) is not None:
        fit = Diagonal(weights**0.5) @ fit
    if regularizer is not None and not lam:
        raise ValueError("a regularizer needs a positive lam here")
    if lam is None or not as_amount(lam, "lam"):
        return [fit]
    G = algebra.Identity(fit.in_shape) if regularizer is None else regularizer
    penalty = asoperator(G, name="regularizer") * math.sqrt(lam)
    return algebra.agree([fit, penalty], 0, "combine A and the regularizer")
