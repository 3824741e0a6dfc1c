"""The front door: checks a problem, and picks its method and preconditioner."""

from opsolve.solvers.result import ConvergenceWarning, Result, State
from opsolve.solving.front import iterate, solve

__all__ = ["ConvergenceWarning", "Result", "State", "iterate", "solve"]
