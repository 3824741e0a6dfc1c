"""The dot test: <A x, y> must equal <x, A^H y>."""

import math

import numpy as np

from opsolve.core import algebra, vectors
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array


def random_vector(rng: np.random.Generator, size: int, is_complex: bool = False) -> Array:
    """Entries of magnitude 0.5 to 1.5, so that no entry of a matrix goes unseen by chance."""
    values = rng.random(size * (1 + is_complex))
    values *= 2
    values -= 1
    values += np.copysign(0.5, values)
    return values.view(np.complex128) if is_complex else values


def adjoint_mismatch(A: Operator, x: Array, y: Array) -> float:
    """The dot test's error on random flat vectors, as a share of the products' usual size."""
    forward, back = (
        vectors.copy(v, np.result_type(v, np.float64)) for v in (A.matvec(x), A.rmatvec(y))
    )
    peak = max(vectors.largest(forward), vectors.largest(back))
    if not (np.isfinite(forward).all() and np.isfinite(back).all()):
        return math.inf
    if peak == 0:
        return 0.0
    forward /= peak
    back /= peak
    error = abs(
        vectors.dot(forward, y.astype(forward.dtype)) - vectors.dot(x.astype(back.dtype), back)
    )
    return error / max(vectors.norm(forward), vectors.norm(back))


def verify_adjoints(A: Operator, name: str) -> float:
    """Refuse a wrong adjoint in any user's operator within A; return A's rounding unit."""
    unit = float(np.finfo(np.float64).eps)
    for leaf in {id(leaf): leaf for leaf in algebra.leaves(A) if not leaf._native}.values():
        rng, is_complex = np.random.default_rng(0), leaf.dtype.kind == "c" or leaf._real_linear
        y, x = (random_vector(rng, size, is_complex) for size in leaf.shape)
        mismatch = adjoint_mismatch(leaf, x, y)
        if mismatch == math.inf:
            raise ValueError(f"{name}: {leaf._expression()} returns NaN or infinity")
        if mismatch > (1e-4 if np.finfo(leaf.dtype).bits == 32 else 1e-5):
            raise ValueError(
                f"{name}: the adjoint of {leaf._expression()} is wrong. In a dot test, <A x, y> "
                f"and <x, A.H y> differ by {mismatch:.1e} of their size"
            )
        if mismatch > 1e-11:  # Whatever it declares, it computes in single precision.
            unit = float(np.finfo(np.float32).eps)
    return unit
