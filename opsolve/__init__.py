"""Fast matrix-free regularised least squares."""

# The base class comes first: its module loads the algebra, which derives from it.
from opsolve.core.operator import Operator  # isort: skip
from opsolve import inpainting, operators, solving
from opsolve.inpainting import *  # noqa: F403
from opsolve.kernels.threads import get_threads, set_threads
from opsolve.operators import *  # noqa: F403
from opsolve.solving import *  # noqa: F403

__all__ = ["Operator", "get_threads", "set_threads"]
__all__ += operators.__all__
__all__ += solving.__all__
__all__ += inpainting.__all__
