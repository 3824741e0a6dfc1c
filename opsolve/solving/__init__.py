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
from opsolve.solving.deviations import Uncertainty, uncertainty
from opsolve.solving.evaluation import Evaluation, Split, evaluate, split_rows
from opsolve.solving.front import iterate, solve
from opsolve.solving.losses import Huber
from opsolve.solving.paths import BiasVariance, LamPath, bias_variance, lam_path
from opsolve.solving.pyramid import Pyramid
from opsolve.solving.reweighting import Reweighted

__all__ = [
    "GCV",
    "Auto",
    "BiasVariance",
    "ColumnScaling",
    "ConvergenceWarning",
    "CrossValidation",
    "Discrepancy",
    "Evaluation",
    "HoldOut",
    "Huber",
    "LCurve",
    "LamPath",
    "Pyramid",
    "Result",
    "Reweighted",
    "Selection",
    "SelectionWarning",
    "Sketch",
    "Spectral",
    "Split",
    "State",
    "Uncertainty",
    "Validation",
    "bias_variance",
    "evaluate",
    "iterate",
    "lam_path",
    "solve",
    "split_rows",
    "uncertainty",
]
