"""Test problems that come with their true solutions.

Each function makes one `Problem`, from a seed and with no file or network. `PROBLEMS` lists them.

Examples
--------
>>> import opsolve as ops
>>> problem = PROBLEMS["gravity"]()
>>> result = ops.solve(problem.A, problem.data, regularizer=problem.regularizer, lam=1.0)
>>> problem.error(result.x) < 0.1
True
"""

from collections.abc import Callable

from opsolve.gallery.images import deblurring, inpainting, scattered, scene
from opsolve.gallery.integrals import baart, deriv2, foxgood, gravity, heat, phillips, shaw
from opsolve.gallery.problem import Problem

PROBLEMS: dict[str, Callable[..., Problem]] = {
    make.__name__: make
    for make in (
        *(inpainting, scattered, deblurring),
        *(baart, deriv2, foxgood, gravity, heat, phillips, shaw),
    )
}

__all__ = [
    "PROBLEMS",
    "Problem",
    "baart",
    "deblurring",
    "deriv2",
    "foxgood",
    "gravity",
    "heat",
    "inpainting",
    "phillips",
    "scattered",
    "scene",
    "shaw",
]
