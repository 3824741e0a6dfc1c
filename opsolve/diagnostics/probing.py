"""Trace and diagonal, from products with random signs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from opsolve.core import vectors
from opsolve.core.checks import as_count, as_finite
from opsolve.core.foreign import asoperator
from opsolve.core.operator import Operator
from opsolve.diagnostics.subject import is_direct
from opsolve.kernels.jit import Array

_BLOCK_ENTRIES = 2**18
_MOST_EXACT = 2**16


@dataclass(frozen=True, eq=False)
class Estimate:
    """A `value` found by sampling, with its standard `error`, which is zero on the direct route.

    Examples
    --------
    >>> float(Estimate(2.5, 0.1))
    2.5
    """

    value: Any
    error: Any

    def __float__(self) -> float:
        return float(self.value)


def trace(A: Any, *, probes: int = 32, method: str = "auto", seed: int = 0) -> Estimate:
    """Estimate the sum of a square operator's diagonal.

    `trace(A.H @ A)` is the squared Frobenius norm of any A.

    Parameters
    ----------
    A
        An operator, or anything that `asoperator` takes. Its adjoint is not used.
    probes
        The number of random vectors. The error falls as its square root, and is zero for a
        diagonal operator.
    method
        "direct" (exact, one product for each entry), "iterative" (sampled) or "auto", which is
        exact up to 1024 entries.
    seed
        Fixes the random vectors.

    Examples
    --------
    >>> import opsolve as ops
    >>> found = trace(ops.Laplacian((100, 100), boundary="wrap"))
    >>> abs(found.value + 40_000) < 3 * found.error < 200
    True
    """
    value, error = _sample(_as_square(A), probes, method, seed, lambda v: v.sum(keepdims=True))
    return Estimate(value.item(), error.item())


def diagonal(A: Any, *, probes: int = 32, method: str = "auto", seed: int = 0) -> Estimate:
    """Estimate a square operator's diagonal; value and error are arrays of its `in_shape`.

    An entry's error is the norm of the rest of its row, over the square root of `probes`.
    The parameters are those of `trace`.

    Examples
    --------
    >>> import opsolve as ops
    >>> diagonal(ops.Laplacian(4)).value
    array([-1., -2., -2., -1.])
    """
    A = _as_square(A)
    return Estimate(*(v.reshape(A.in_shape) for v in _sample(A, probes, method, seed, lambda v: v)))


def _as_square(thing: Any) -> Operator:
    A = asoperator(thing, name="A")
    if A.shape[0] != A.shape[1]:
        raise ValueError(f"A must be square, got shape {A.shape}; did you mean A.H @ A?")
    return A


def _exact(A: Operator) -> Array:
    size = A.shape[0]
    if size > _MOST_EXACT:
        raise ValueError(f"A has shape {A.shape}, too large for method='direct'")
    found, width = np.empty(size, np.result_type(A.dtype, float)), _BLOCK_ENTRIES // max(size, 1)
    for start in range(0, size, width):
        columns = A.matmat(np.eye(size, min(width, size - start), -start))
        found[start : start + width] = columns.diagonal(-start)
    return found


def _sample(
    A: Operator, probes: int, method: str, seed: int, reduce: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """The mean of `reduce(z * A z)` over random signs z, and its standard error."""
    size, probes = A.shape[0], as_count(probes, "probes", 2)
    if is_direct(method, A.shape, max(1024, probes) ** 3):
        value = reduce(as_finite(_exact(A), "the diagonal of A"))
        return value, np.zeros(value.shape)
    rng = np.random.default_rng(seed)

    def draw() -> Array:
        bits = np.unpackbits(rng.integers(0, 256, -(-size // 8), np.uint8), count=size)
        signs = vectors.copy(2 * bits.view(np.int8) - 1, float)
        product = A._apply_flat(signs)
        product *= signs
        return reduce(product)

    with vectors.scratch():
        # Deviations from the first draw, in its units, neither cancel nor overflow when squared.
        first = as_finite(draw(), "the output of A")
        unit = vectors.largest(first) or 1.0
        total, squares = np.zeros_like(first), np.zeros(first.shape)
        for _ in range(probes - 1):
            change = draw()
            change -= first
            total += vectors.axpby(1 / unit, change, 0, change)
            squares += _squared(change)
    variance = np.maximum(squares - _squared(total.copy()) / probes, 0) / (probes - 1)
    return first + total * (unit / probes), unit * np.sqrt(variance / probes)


def _squared(v: Array) -> Array:
    """|v|^2, in v's memory if it is real."""
    return abs(v) ** 2 if v.dtype.kind == "c" else np.square(v, out=v)
