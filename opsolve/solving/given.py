"""A user's own preconditioning, and checks that keep it or rounding from misleading a solve."""

from dataclasses import dataclass
from typing import Any

from opsolve.core import vectors
from opsolve.core.dottest import probe, verify_adjoints
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.solving.choice import Choice


@dataclass(frozen=True, eq=False)
class Shortcut(Choice):
    """An S that vouches for the problem it was `_made_for`, and has a `_fused` start."""

    S: Any = None


def users_choice(
    M: Operator | str | None, S: Operator | None, method: str, stop: object
) -> Choice | None:
    """The preconditioning that the arguments ask for; None if it is left to us."""
    if S is not None:
        if isinstance(M, Operator):
            raise ValueError("give a postconditioner or a preconditioner, not both")
        if S.shape[0] > S.shape[1]:
            raise ValueError(
                f"postconditioner must be invertible, or wide and onto; it has {S.shape[1]} "
                f"inputs for {S.shape[0]} unknowns"
            )
        verify_adjoints(S, "postconditioner")
        # Any method on B S, mapped back by S, is that method with M = S S^H.
        choice = Choice(S @ S.H, "user", "as asked", getattr(S, "_clusters", False))
        return Shortcut(**vars(choice), S=S) if hasattr(S, "_fused") else choice
    if isinstance(M, Operator):
        u, v = _random(M, 0), _random(M, 1)
        Mu, Mv = M._apply_flat(u), M._apply_flat(v)
        skew = abs(vectors.dot(v, Mu) - vectors.dot(u, Mv))
        if not (vectors.dot(u, Mu) > 0 and skew <= 1e-3 * vectors.norm(Mu)):
            raise ValueError("preconditioner must be Hermitian and positive definite")
        return Choice(M, "user", "as asked")
    if M is None:
        return Choice(note="as asked")
    if method == "sd" or stop is not None:
        return Choice(note="steepest descent and early stopping are run as in the textbook")
    return None


def _random(operator: Operator, seed: int, side: int = 1) -> Array:
    is_complex = operator.dtype.kind == "c" or operator._real_linear
    return probe(operator.shape[side], is_complex, seed)


def jitter(B: Operator, M: Operator | None, adjoint: bool = False) -> float:
    """The rounding error of `M @ B`, or of `M @ B.H`, on a unit vector."""
    v = _random(B, 0, not adjoint)
    noise = vectors.axpby(-3, B._apply_flat(v, adjoint), 1, B._apply_flat(3 * v, adjoint))
    return vectors.ratio(
        vectors.norm(noise if M is None else M._apply_flat(noise)), 3 * vectors.norm(v)
    )
