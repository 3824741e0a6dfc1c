"""A test problem, and the noise in its data."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from opsolve.core import vectors
from opsolve.core.checks import as_amount, as_floats
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array


@dataclass(frozen=True, eq=False)
class Problem:
    """Noisy data `A @ x + e` of a known x.

    Attributes
    ----------
    A, data
        The first two arguments of `solve`.
    x
        The true solution.
    noise
        The standard deviation of e, which is white and Gaussian.
    regularizer
        A penalty that suits x.

    Examples
    --------
    >>> from opsolve import gallery
    >>> problem = gallery.shaw(32, noise_level=0)
    >>> np.array_equal(problem.A @ problem.x, problem.data), problem.error(2 * problem.x)
    (True, 1.0)
    """

    A: Operator
    data: Array = field(repr=False)
    x: Array = field(repr=False)
    noise: float
    regularizer: Operator

    def error(self, x: ArrayLike) -> float:
        """Return the distance from x to the true solution, as a share of the latter's norm."""
        x = as_floats(x, "x")
        if x.shape != self.x.shape:
            raise ValueError(f"x has shape {x.shape}, but the true one has {self.x.shape}")
        return vectors.norm((x - self.x).ravel()) / vectors.norm(self.x.ravel())


def observed(
    A: Operator, x: Array, regularizer: Operator, noise_level: float, rng: np.random.Generator
) -> Problem:
    """Measure x, with noise that is this share of the exact data's root mean square."""
    data = A @ x
    noise = as_amount(noise_level, "noise_level") * vectors.norm(data.ravel()) / data.size**0.5
    if noise:
        data += rng.normal(0, noise, data.shape)
    return Problem(A, data, x, noise, regularizer)
