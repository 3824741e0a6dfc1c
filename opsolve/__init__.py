"""Fast matrix-free regularised least squares."""

from opsolve.core.operator import Operator
from opsolve.core.algebra import Identity, stack
from opsolve.core.foreign import asoperator
from opsolve.kernels.threads import get_threads, set_threads
from opsolve.operators.derivatives import Gradient, Hessian, Laplacian
from opsolve.operators.function import Function
from opsolve.operators.pointwise import Diagonal, Mask
from opsolve.operators.sampling import Sample
from opsolve.operators.stencil import Stencil
