"""The observed rate at which a sequence of errors falls."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from opsolve.core.checks import as_finite
from opsolve.kernels.jit import Array
from opsolve.solvers.result import Result

_FEWEST = 4
# The slope of log e over the last half, against that over the quarter before: a power law gives
# 1/2, a geometric sequence 1, and 1 / k! about 1.3.
_SLOWING, _SPEEDING = 0.75, 1.15


@dataclass(frozen=True)
class Rate:
    """How errors e fell towards the end of a run.

    Attributes
    ----------
    kind
        "sublinear", "linear", "superlinear" or "quadratic" (or faster); "stalled" if they did not.
    factor
        The mean of e[k + 1] / e[k] over the last half; for "quadratic", the last e[k + 1] / e[k]^2.

    Examples
    --------
    >>> convergence_rate([1e-1, 1e-2, 1e-4, 1e-8]).kind
    'quadratic'
    """

    kind: str
    factor: float


def convergence_rate(errors: Result | ArrayLike) -> Rate:
    """Classify a sequence of errors, or a result's history of gradient norms.

    It describes the steps that were taken, and promises nothing about later ones. A tail at
    rounding level is left out; at least four values must come before it.

    Examples
    --------
    >>> rate = convergence_rate(0.5 ** np.arange(20))
    >>> rate.kind, round(rate.factor, 6)
    ('linear', 0.5)
    >>> convergence_rate(1 / np.arange(1, 100)).kind
    'sublinear'
    """
    if isinstance(errors, Result) and errors.iterations < _FEWEST:
        raise ValueError(
            f"errors: a rate needs {_FEWEST} steps, but this {errors.method!r} solve took "
            f"{errors.iterations}; try method='cgls' with preconditioner=None"
        )
    logs = _logarithms(errors.history.gradient if isinstance(errors, Result) else errors)
    drops = -np.diff(logs[-_FEWEST:])
    if drops[0] > 0 and drops[-1] > math.log(10) and (drops[1:] > 1.8 * drops[:-1]).all():
        return Rate("quadratic", math.exp(min(logs[-1] - 2 * logs[-2], 709)))
    middle = (len(logs) - 1) // 2
    early, late = _fall(logs[middle // 2 : middle + 1]), _fall(logs[middle:])
    if late < 1e-14:
        kind = "stalled"
    elif late < _SLOWING * early:
        kind = "sublinear"
    else:
        kind = "superlinear" if late > _SPEEDING * early else "linear"
    return Rate(kind, math.exp(-late))


def _logarithms(errors: ArrayLike) -> Array:
    sizes = as_finite(errors, "errors", real=True)
    if sizes.ndim != 1 or (sizes < 0).any():
        raise ValueError("errors must be a sequence of non-negative numbers")
    rounding = float(np.finfo(sizes.dtype).eps) ** 0.75
    sizes = sizes[np.logical_and.accumulate(sizes > 0)].astype(float)
    if len(sizes) < _FEWEST:
        raise ValueError(f"errors must begin with {_FEWEST} positive values, got {len(sizes)}")
    if sizes.min() < rounding * sizes.max():
        sizes = sizes[: max(int(np.argmax(sizes < 30 * sizes.min())), _FEWEST)]
    return np.log(sizes)


def _fall(logs: Array) -> float:
    """The mean drop in a step. Averaging neighbours takes out steepest descent's zigzag."""
    logs = (logs[1:] + logs[:-1]) / 2 if len(logs) > 2 else logs
    return -float(np.polyfit(np.arange(len(logs)), logs - logs[0], 1)[0])
