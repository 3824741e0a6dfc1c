"""Pictures of a solve, on Matplotlib.

Each function draws on `ax`, or on the axes of a new figure, and returns those axes.
"""

from opsolve.plot.choices import bias_variance, tradeoff_curve, validation_curve
from opsolve.plot.iterates import convergence, l_curve, path
from opsolve.plot.spectra import clustering, picard, singular_values

__all__ = [
    "bias_variance",
    "clustering",
    "convergence",
    "l_curve",
    "path",
    "picard",
    "singular_values",
    "tradeoff_curve",
    "validation_curve",
]
