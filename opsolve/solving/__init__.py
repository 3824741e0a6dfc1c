"""The front door: checks a problem, and picks its method and preconditioner."""

from opsolve.preconditioners.scaling import ColumnScaling
from opsolve.preconditioners.sketch import Sketch
from opsolve.preconditioners.spectral import Spectral
from opsolve.solvers.result import ConvergenceWarning, Result, State
from opsolve.solving.front import iterate, solve
from opsolve.solving.pyramid import Pyramid

__all__ = [
    "ColumnScaling",
    "ConvergenceWarning",
    "Pyramid",
    "Result",
    "Sketch",
    "Spectral",
    "State",
    "iterate",
    "solve",
]
