"""Fast matrix-free regularised least squares."""

# The base class comes first: its module loads the algebra, which derives from it.
from opsolve.core.operator import Operator  # isort: skip
from opsolve.core.algebra import Identity, stack
from opsolve.core.foreign import asoperator
from opsolve.inpainting.inpainter import Inpainter, UnfilledWarning, inpaint
from opsolve.kernels.threads import get_threads, set_threads
from opsolve.operators.derivatives import Gradient, Hessian, Laplacian
from opsolve.operators.function import Function
from opsolve.operators.pointwise import Diagonal, Mask
from opsolve.operators.sampling import Sample
from opsolve.operators.stencil import Stencil
from opsolve.solvers.result import ConvergenceWarning, Result, State
from opsolve.solving.front import solve

__all__ = [
    "ConvergenceWarning",
    "Diagonal",
    "Function",
    "Gradient",
    "Hessian",
    "Identity",
    "Inpainter",
    "Laplacian",
    "Mask",
    "Operator",
    "Result",
    "Sample",
    "Stencil",
    "State",
    "UnfilledWarning",
    "asoperator",
    "get_threads",
    "inpaint",
    "set_threads",
    "solve",
    "stack",
]
