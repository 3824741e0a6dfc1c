"""The front door: checks a problem, and picks its method and preconditioner."""

from opsolve.preconditioners.scaling import ColumnScaling
from opsolve.preconditioners.sketch import Sketch
from opsolve.preconditioners.spectral import Spectral
from opsolve.selection.record import Selection, SelectionWarning
from opsolve.selection.rules import (
    GCV,
    Auto,
    CrossValidation,
    Discrepancy,
    HoldOut,
    LCurve,
    Validation,
)
from opsolve.solvers.result import ConvergenceWarning, Result, State
from opsolve.solving.front import iterate, solve
from opsolve.solving.losses import Huber
from opsolve.solving.pyramid import Pyramid
from opsolve.solving.reweighting import Reweighted

__all__ = [
    "GCV",
    "Auto",
    "ColumnScaling",
    "ConvergenceWarning",
    "CrossValidation",
    "Discrepancy",
    "HoldOut",
    "Huber",
    "LCurve",
    "Pyramid",
    "Result",
    "Reweighted",
    "Selection",
    "SelectionWarning",
    "Sketch",
    "Spectral",
    "State",
    "Validation",
    "iterate",
    "solve",
]
