"""The iterative methods, each as its recurrence alone.

All of them reduce ||B d - r|| and add d to x in place, with a preconditioner M that stands for
the inverse of N = B^H B. They yield before the first step and after each one, and never stop.
`live` holds a 1 for each column, which the driver sets to 0 to freeze that column.
"""

from collections.abc import Iterator
from typing import NamedTuple

from opsolve.core.operator import Operator
from opsolve.core.vectors import Scalars, axpby, copy, dot, norm, ratio
from opsolve.kernels.jit import Array


class Step(NamedTuple):
    """What the driver needs to judge the current x."""

    z: Array  # M s, where s = B^H r is the residual of the normal equations.
    gamma: Scalars  # s^H M s
    residual: Scalars | None  # ||r||, if the method has it.
    # The new diagonal entry of the Lanczos matrix of M N, and the entry that will follow it.
    diagonal: Scalars = 0.0
    coupling: Scalars = 0.0


def precondition(M: Operator | None, s: Array) -> Array:
    return s if M is None else M._apply_flat(s)


def _lanczos(alpha: Scalars, beta: Scalars, carried: Scalars) -> tuple[Scalars, Scalars, Scalars]:
    """The Lanczos entries behind one conjugate-gradient step, and what the next step needs."""
    inverse = ratio(1.0, alpha)
    return inverse + carried, abs(beta) ** 0.5 * inverse, beta * inverse


def cg(N: Operator, s: Array, M: Operator | None, x: Array, live: Scalars) -> Iterator[Step]:
    """Conjugate gradients on the normal equations N d = s."""
    z = precondition(M, s)
    p, gamma, carried = copy(z), dot(s, z), 0.0
    yield Step(z, gamma, None)
    while True:
        q = N._apply_flat(p)
        alpha = live * ratio(gamma, dot(p, q))
        axpby(alpha, p, 1, x)
        axpby(-alpha, q, 1, s)
        del q, z  # The preconditioner can then reuse their memory.
        z = precondition(M, s)
        gamma, previous = dot(s, z), gamma
        beta = live * ratio(gamma, previous)
        diagonal, coupling, carried = _lanczos(alpha, beta, carried)
        yield Step(z, gamma, None, diagonal, coupling)
        axpby(1, z, beta, p)


def cgls(B: Operator, r: Array, M: Operator | None, x: Array, live: Scalars) -> Iterator[Step]:
    """Conjugate gradients for least squares, which keeps r and so loses less to rounding."""
    s = B._apply_flat(r, adjoint=True)
    z = precondition(M, s)
    p, gamma, carried = copy(z), dot(s, z), 0.0
    yield Step(z, gamma, norm(r))
    while True:
        q = B._apply_flat(p)
        alpha = live * ratio(gamma, dot(q, q))
        axpby(alpha, p, 1, x)
        axpby(-alpha, q, 1, r)
        del q, s, z
        s = B._apply_flat(r, adjoint=True)
        z = precondition(M, s)
        gamma, previous = dot(s, z), gamma
        beta = live * ratio(gamma, previous)
        diagonal, coupling, carried = _lanczos(alpha, beta, carried)
        yield Step(z, gamma, norm(r), diagonal, coupling)
        axpby(1, z, beta, p)
