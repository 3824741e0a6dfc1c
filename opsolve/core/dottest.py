"""The dot test: <A x, y> must equal <x, A^H y>."""

import math
from functools import cache

import numpy as np

from opsolve.core import algebra, team, vectors
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array

_SURELY_ROUNDING, _SURELY_WRONG = 1e-6, 1e-2
_SINGLE, _DOUBLE = float(np.finfo(np.float32).eps), float(np.finfo(float).eps)
_KEPT = 4096


def random_vector(rng: np.random.Generator, size: int, is_complex: bool = False) -> Array:
    """Entries of magnitude 0.5 to 1.5, so that no entry of a matrix goes unseen by chance."""
    values = rng.random(size * (1 + is_complex))
    values *= 2
    values -= 1
    values += np.copysign(0.5, values)
    return values.view(np.complex128) if is_complex else values


def probe(size: int, is_complex: bool = False, seed: int = 0) -> Array:
    """A `random_vector` that is the same at every call."""
    if size * (1 + is_complex) > _KEPT:
        return random_vector(np.random.default_rng(seed), size, is_complex)
    values = _kept(seed)[: size * (1 + is_complex)].copy()
    return values.view(np.complex128) if is_complex else values


@cache
def _kept(seed: int) -> Array:
    """Seeding a generator takes as long as several steps of a small solve."""
    return random_vector(np.random.default_rng(seed), _KEPT)


def magnitude(v: Array) -> float:
    """The Euclidean norm, free of overflow and underflow; infinite if v holds NaN."""
    v = vectors.reals(np.asarray(v, np.result_type(v, np.float64), order="C"))
    peak = vectors.largest(v)
    if not math.isfinite(peak):
        return math.inf
    return peak * vectors.norm(v / peak) if peak else 0.0


def dot_gap(x: Array, forward: Array, y: Array, back: Array) -> float:
    """|<A x, y> - <x, A^H y>|, in the real part, from flat vectors of one type."""
    return abs(vectors.dot(forward, y) - vectors.dot(x, back))


def verify_adjoints(A: Operator, name: str) -> float:
    """Refuse a wrong adjoint in any user's operator within A; return A's rounding unit."""
    foreign = {id(leaf): leaf for leaf in algebra.leaves(A) if not leaf._native}
    if not foreign and team.current().size == 1:
        return _DOUBLE
    # Whatever it declares, one that is off by more than this computes in single precision.
    with team.joined(team.ALONE):  # Each member of a team may have other operators.
        single = max((_verified(leaf, name) for leaf in foreign.values()), default=0) > 1e-11
    return _SINGLE if team.current().any(single) else _DOUBLE


def verify_terms(A: Operator, G: Operator | None) -> float:
    """As `verify_adjoints`, for A and any regulariser; return the coarser rounding unit."""
    return max(verify_adjoints(A, "A"), 0 if G is None else verify_adjoints(G, "regularizer"))


def _verified(A: Operator, name: str) -> float:
    """The dot test's error as a share of the products' usual size, if rounding explains it."""
    rng, is_complex = np.random.default_rng(0), A.dtype.kind == "c"
    y, x = (random_vector(rng, size, is_complex) for size in A.shape)
    try:
        forward, back = A.matvec(x), A.rmatvec(y)
    except NotImplementedError as error:
        raise TypeError(f"{name} needs both a forward map and an adjoint: {error}") from error
    size = max(magnitude(forward), magnitude(back))
    if size == math.inf:
        raise ValueError(f"{name}: {A._expression()} returns NaN or infinity")
    mismatch = dot_gap(x, forward, y, back) / (size or 1)
    allowed = _SURELY_ROUNDING
    if allowed < mismatch < _SURELY_WRONG:

        def change(k: float) -> float:
            ahead, behind = A.matvec(k * x) / k - forward, A.rmatvec(k * y) / k - back
            return max(magnitude(ahead), magnitude(behind)) / size

        # One lost row in a million lands here, and so do long float32 sums. Only the sums
        # give other digits when the input is scaled.
        noise = change(0.7)
        # A power of two rounds alike, but shows up a constant or a curve that passed for noise.
        if max(change(2.0**-8), change(-(2.0**8))) > _SURELY_ROUNDING + 10 * noise:
            raise ValueError(
                f"{name}: {A._expression()} is not linear, since scaling its input does not scale "
                "its output alike. opsolve.testing.check_operator tells more"
            )
        allowed += noise * (20 + 1000 / min(A.shape))  # Few entries measure it poorly.
    if mismatch > allowed:
        raise ValueError(
            f"{name}: the adjoint of {A._expression()} is wrong. In a dot test, <A x, y> and "
            f"<x, A.H y> differ by {mismatch:.1e} of their size. "
            "opsolve.testing.check_operator tells more"
        )
    return mismatch
