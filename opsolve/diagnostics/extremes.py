"""The ends of the spectrum: norm, leading singular values and condition number."""

import math
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from opsolve.core import algebra
from opsolve.core.checks import as_count, as_finite
from opsolve.diagnostics.lanczos import Lanczos
from opsolve.diagnostics.subject import PATIENT, QUICK, Subject, as_limits, doubt, is_direct
from opsolve.kernels.jit import Array


def norm(
    A: Any, *, tol: float = 1e-3, maxiter: int = 2000, method: str = "auto", seed: int = 0
) -> float:
    """Return the largest singular value of A.

    An iterative estimate never exceeds the true norm, and `(1 + tol)` times it is an upper bound
    for all but about one seed in a thousand.

    Parameters
    ----------
    A
        An operator, or anything that `asoperator` takes.
    tol
        The relative error to allow.
    maxiter
        A limit on the steps, each of which applies A and its adjoint. Reaching it warns.
    method
        "direct" (dense), "iterative" (matrix-free) or "auto", which goes by size.
    seed
        Fixes the random start.

    Examples
    --------
    >>> import opsolve as ops
    >>> round(norm(ops.Laplacian((100, 100))), 1)
    8.0
    """
    subject, (tol, maxiter) = Subject(A), as_limits(tol, maxiter)
    if is_direct(method, subject.tall.shape, QUICK):
        return float(subject.exact_values()[0])
    run = Lanczos(subject, subject.random(np.random.default_rng(seed)))
    if not run.run(lambda: run.rules_out((1 + tol) * run.largest()), maxiter):
        doubt(f"the norm is only a lower bound after {maxiter} steps; raise maxiter or tol")
    return run.largest()


def singular_values(
    A: Any,
    k: int | None = None,
    *,
    tol: float = 1e-3,
    maxiter: int = 2000,
    method: str = "auto",
    seed: int = 0,
) -> Array:
    """Return the k largest singular values of A in falling order, with their repeats.

    By default, that is all of them on the direct route and six on the iterative one. Values
    below about 1e-15 of the first are rounding noise. The other parameters are those of `norm`;
    `tol` and `maxiter` hold for each value.

    Examples
    --------
    >>> import opsolve as ops
    >>> singular_values(ops.Diagonal(np.r_[5, 5, 3, np.ones(10_000)]), 4).round(3)
    array([5., 5., 3., 1.])
    """
    subject, (tol, maxiter) = Subject(A), as_limits(tol, maxiter)
    k, direct = _how_many(subject, k, method)
    if direct:
        return subject.exact_values()[:k]
    values, _, trouble = _leading(subject, k, tol, maxiter, seed)
    if trouble:
        doubt(trouble)
    return values


def picard(
    A: Any,
    data: ArrayLike,
    k: int | None = None,
    *,
    tol: float = 1e-3,
    maxiter: int = 2000,
    method: str = "auto",
    seed: int = 0,
) -> tuple[Array, Array]:
    """Return the `singular_values`, and the size of the data along each left singular vector.

    The data determine x as far as the second falls faster than the first. Within a cluster of
    values, the split among its vectors is arbitrary.

    Examples
    --------
    >>> picard(np.diag([1.0, 3.0]), [-2, 6])
    (array([3., 1.]), array([6., 2.]))
    """
    subject, (tol, maxiter), data = Subject(A), as_limits(tol, maxiter), as_finite(data, "data")
    if algebra.adopt(subject.given, 1, data.shape).out_shape != data.shape:
        raise ValueError(f"data has shape {data.shape}, but A gives {subject.given.out_shape}")
    k, direct = _how_many(subject, k, method)
    if direct:
        basis, images = np.eye(subject.size), subject.dense()
    else:
        _, basis, trouble = _leading(subject, k, tol, maxiter, seed)
        images = subject.tall.matmat(basis.T)
        if trouble:
            doubt(trouble)
    left, values, right = np.linalg.svd(images, full_matrices=False)
    data = subject.flat_data(data)
    sizes = abs(right @ (basis.conj() @ data) if subject.flipped else data.conj() @ left)
    return values[:k], sizes[:k]


def _how_many(subject: Subject, k: int | None, method: str) -> tuple[int, bool]:
    """The number of values, and whether the direct route finds them."""
    if k is None:
        direct = is_direct(method, subject.tall.shape, PATIENT)
        return subject.size if direct else min(6, subject.size), direct
    if as_count(k, "k", 1) > subject.size:
        raise ValueError(f"k must be at most {subject.size}, the number of values; got {k}")
    return k, is_direct(method, subject.tall.shape, QUICK * int(k) ** 2)


def _leading(
    subject: Subject, k: int, tol: float, maxiter: int, seed: int
) -> tuple[Array, Array, str]:
    """The k largest values, their vectors as rows, and any doubt about them.

    The singular values of A on any k directions are lower bounds, and the search gives upper ones.
    """
    rng = np.random.default_rng(seed)
    for aim in (tol, tol / 8):  # Vectors of a cluster can mix enough to need the second.
        basis, bounds, finished = _deflations(subject, k, aim, maxiter, rng)
        values = scipy.linalg.svdvals(subject.tall.matmat(basis.T), check_finite=False)
        unsure = np.flatnonzero(bounds > (1 + tol) * values + 4 * subject.rounding(values[0]))
        if not unsure.size:
            return values, basis, ""
        if not finished:
            break
    trouble = f"{unsure.size} of the {k} singular values are only lower bounds, from index "
    return values, basis, trouble + f"{unsure[0]}; raise maxiter or tol, or use method='direct'"


def _deflations(
    subject: Subject, k: int, tol: float, maxiter: int, rng: np.random.Generator
) -> tuple[Array, Array, bool]:
    """Find one vector at a time, each orthogonal to those before, so that no repeat is missed.

    The norm of A off any j directions bounds the value at index j from above. Returns the
    vectors, those bounds, and whether every run ended before maxiter.
    """
    basis, bounds = np.empty((k, subject.size), subject.dtype), np.full(k, math.inf)
    noise, finished = 0.0, True

    def done() -> bool:
        found = run.largest()
        if bounds[j] <= (1 + 0.9 * tol) * found + noise:  # In a cluster, the last bound serves.
            return True
        if shown := run.rules_out(limit := (1 + 0.6 * tol) * found + noise):
            bounds[j:] = limit
        return shown

    for j in range(k):
        run = Lanczos(subject, subject.random(rng), basis[:j])
        finished &= run.run(done, maxiter)
        basis[j], noise = run.leading_vector(), noise or subject.rounding(run.largest())
    return basis, bounds, finished


def condition_number(
    A: Any, *, tol: float = 0.05, maxiter: int = 2000, method: str = "auto", seed: int = 0
) -> float:
    """Return the ratio of the largest to the smallest of A's min(m, n) singular values.

    It is infinite if rounding cannot tell the smallest from zero. The iterative route needs up
    to some 25 steps for each unit of the answer. Where `maxiter` is too few, it returns a lower
    bound, which may be far too low, and warns. The parameters are those of `norm`.

    Examples
    --------
    >>> import opsolve as ops
    >>> round(condition_number(ops.Identity((80, 80)) - ops.Laplacian((80, 80))))
    9
    >>> condition_number(ops.Gradient(10))  # It is blind to constants.
    inf
    """
    subject, (tol, maxiter) = Subject(A), as_limits(tol, maxiter)

    def done() -> bool:
        high, low = run.largest(), run.smallest()
        return low <= subject.rounding(high) or (
            run.rules_out(low / (1 + tol) ** 0.9) and run.rules_out(high * (1 + tol) ** 0.1)
        )

    if is_direct(method, subject.tall.shape, PATIENT):
        (high, low), shown = subject.exact_values()[[0, -1]].tolist(), True
    else:
        run = Lanczos(subject, subject.random(np.random.default_rng(seed)))
        shown = run.run(done, maxiter)
        high, low = run.largest(), run.smallest()
    if low <= subject.rounding(high):
        return math.inf
    if not shown:
        doubt(
            f"the condition number is at least {high / low:.3g}, and may be far larger: {maxiter} "
            "steps did not pin down the smallest singular value; raise maxiter, or use "
            "method='direct' on a smaller version of the problem"
        )
    elif subject.unit * high > tol * low:
        doubt(f"rounding blurs a condition number of {high / low:.1e} by more than tol")
    return high / low
