"""How the singular values are distributed, by Gauss quadrature on random vectors."""

import math
from typing import Any

import numpy as np

from opsolve.core.checks import as_amount, as_count
from opsolve.diagnostics.lanczos import Lanczos
from opsolve.diagnostics.probing import Estimate
from opsolve.diagnostics.subject import PATIENT, Subject, as_limits, doubt, is_direct
from opsolve.kernels.jit import Array

_MOST_PROBES = 64


def effective_rank(
    A: Any,
    threshold: float = 0.01,
    *,
    tol: float = 0.05,
    maxiter: int = 2000,
    method: str = "auto",
    seed: int = 0,
) -> Estimate:
    """Count the singular values of A that exceed `threshold` times the largest.

    With the data's relative noise as the threshold, that is about how many numbers they can
    tell of x. The iterative route aims at an error of `tol` times the count, with at most 64
    random vectors. It needs some 10 / threshold steps unless the spectrum has a gap there, and
    warns if `maxiter` is too few. The other parameters are those of `norm`.

    Examples
    --------
    >>> effective_rank(np.diag([1, 0.1, 1e-3]))
    Estimate(value=2, error=0.0)
    """
    subject, (tol, maxiter) = Subject(A), as_limits(tol, maxiter)
    if not subject.rounding(1) <= as_amount(threshold, "threshold") < 1:
        least = f"{subject.rounding(1):.0e}"
        raise ValueError(f"threshold must lie between {least} (rounding) and 1, got {threshold}")
    if is_direct(method, subject.tall.shape, PATIENT):
        values = subject.exact_values()
        return Estimate(int((values > threshold * values[0]).sum()), 0.0)
    rng, size = np.random.default_rng(seed), subject.size
    top = Lanczos(subject, subject.random(rng))
    shown = top.run(lambda: top.rules_out(1.001 * top.largest()), maxiter)
    level, count = threshold * top.largest(), float(size)
    counts: list[float] = []
    blurs: list[float] = []

    def above() -> float:
        values, weights = run.quadrature()
        return size * float(weights[values > level].sum())

    def done() -> bool:
        # The weight that may lie right at the level is all that can be on the wrong side of it.
        nonlocal count
        blur = size * run.weight_at(level)
        if blur <= tol * max(count, 1):
            count = above()
        return blur <= tol * max(count, 1)

    while True:
        run = Lanczos(subject, subject.random(rng))
        shown &= (resolved := run.run(done, maxiter))
        counts.append(count if resolved and done() else above())
        blurs.append(size * run.weight_at(level))
        mean, blur = np.mean(counts).item(), np.mean(blurs).item()
        # The variance of a projector's trace is known, so even one vector gives its own error.
        # The 1 allows for a value below the level that the vectors happened to miss.
        spread = math.sqrt(2 * mean * (size + 1 - mean) / (size + 2) / len(counts))
        if not shown or 2 * spread <= tol * mean or len(counts) == _MOST_PROBES:
            break
    if not shown:
        doubt(
            f"{maxiter} steps did not resolve the singular values at the threshold, so the rank "
            f"may be off by {blur:.3g}; raise threshold or maxiter, or use method='direct'"
        )
    return Estimate(mean, spread + (blur / 2 if shown else blur))


def spectrum(
    A: Any, *, steps: int = 200, method: str = "auto", seed: int = 0
) -> tuple[Array, Array]:
    """Return an outline of all of A's singular values: falling values, and a count for each.

    The direct route gives every value with a count of one. The iterative one gives at most
    `steps` values, each standing for about its count of neighbours; it lumps together those
    below about `1 / steps` of the largest. The other parameters are those of `norm`.

    Examples
    --------
    >>> import opsolve as ops
    >>> values, counts = spectrum(ops.Diagonal(np.repeat([1.0, 3.0], [90_000, 10_000])))
    >>> round(counts[values > 2].sum() / counts.sum(), 2).item()
    0.1
    """
    subject, steps = Subject(A), as_count(steps, "steps", 1)
    if is_direct(method, subject.tall.shape, PATIENT):
        return subject.exact_values(), np.ones(subject.size)
    run = Lanczos(subject, subject.random(np.random.default_rng(seed)))
    run.run(lambda: False, steps)
    values, weights = run.quadrature()
    return values, subject.size * weights
