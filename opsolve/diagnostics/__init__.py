"""See why a problem is slow or ill-posed.

Small operators go to dense LAPACK, and large ones are only applied to seeded random vectors.
A plain number is right to `tol` unless a `ConvergenceWarning` says otherwise. What rests on
sampling comes as an `Estimate`, with its error.
"""

from opsolve.diagnostics.counting import effective_rank, spectrum
from opsolve.diagnostics.extremes import condition_number, norm, picard, singular_values
from opsolve.diagnostics.probing import Estimate, diagonal, trace
from opsolve.diagnostics.rates import Rate, convergence_rate

__all__ = [
    "Estimate",
    "Rate",
    "condition_number",
    "convergence_rate",
    "diagonal",
    "effective_rank",
    "norm",
    "picard",
    "singular_values",
    "spectrum",
    "trace",
]
