"""The catalogue of operators."""

from opsolve.core.algebra import Identity, stack
from opsolve.core.foreign import asoperator
from opsolve.operators.derivatives import Gradient, Hessian, Laplacian
from opsolve.operators.function import Function
from opsolve.operators.pointwise import Diagonal, Mask
from opsolve.operators.sampling import Sample
from opsolve.operators.stencil import Stencil

__all__ = [
    "Diagonal",
    "Function",
    "Gradient",
    "Hessian",
    "Identity",
    "Laplacian",
    "Mask",
    "Sample",
    "Stencil",
    "asoperator",
    "stack",
]
