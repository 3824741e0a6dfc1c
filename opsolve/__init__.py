"""Fast matrix-free regularised least squares."""

import importlib
from types import ModuleType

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


def __getattr__(name: str) -> ModuleType:
    """Load the subpackages that need heavy libraries when they are first used."""
    if name not in ("diagnostics", "gallery", "learn", "plot", "testing"):
        raise AttributeError(f"module 'opsolve' has no attribute {name!r}")
    return importlib.import_module(f"opsolve.{name}")
