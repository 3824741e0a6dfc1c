"""The iterative methods, each as its recurrence alone.

All of them reduce |B d - r| and add d to x in place, with a preconditioner M that stands for
the inverse of N = B^H B. They yield before the first step and after each one, and never stop.
`live` holds a 1 for each column, which the driver sets to 0 to freeze that column.
"""

import math
from collections.abc import Callable, Iterator
from itertools import cycle
from typing import NamedTuple

from opsolve.core.operator import Operator
from opsolve.core.vectors import Scalars, advance, anywhere, axpby, copy, dot, norm, ratio, zeros
from opsolve.kernels.jit import Array


class Step(NamedTuple):
    """What the driver needs to judge the current x. Here s = B^H r."""

    gradient: Scalars  # The root of s^H M s; negative if that is.
    residual: Scalars  # |r|, or NaN if the method does not have it.
    z: Array | None  # M s is `factor` times this. None means that it is as long as `gradient`.
    # The next row of a bidiagonal matrix R, where R^T R is the Lanczos matrix of M N.
    rho: Scalars = 0.0
    theta: Scalars = 0.0
    factor: Scalars = 1.0
    lost: Scalars = False  # Whether the method has found s to be mostly rounding error.


def _precondition(M: Operator | None, s: Array) -> tuple[Array, Scalars]:
    """M s, and the root of s^H M s."""
    if M is None:
        return s, norm(s)
    z = M._apply_flat(s)
    gamma = dot(s, z)
    return z, ratio(gamma, abs(gamma) ** 0.5)


def _square(value: Scalars) -> Scalars:
    return value * value  # Unlike **, it does not raise on overflow.


def _rotation(a: Scalars, b: Scalars) -> tuple[Scalars, Scalars, Scalars]:
    """The cosine, sine and length of (a, b)."""
    length = (a * a + b * b) ** 0.5
    return ratio(a, length), ratio(b, length), length


def sd(B: Operator, r: Array, M: Operator | None, x: Array, live: Scalars) -> Iterator[Step]:
    """Steepest descent with exact line search."""
    z, gradient = _precondition(M, B._apply_flat(r, adjoint=True))
    yield Step(gradient, norm(r), M and z)
    before, coupling = 0.0, 0.0
    for upper in cycle([True, False]):
        q = B._apply_flat(z)
        curvature = _square(ratio(norm(q), gradient))
        alpha = live * ratio(1.0, curvature)
        axpby(alpha, z, 1, x)
        residual, previous = advance(-alpha, q, r), gradient
        del q, z
        z, gradient = _precondition(M, B._apply_flat(r, adjoint=True))
        # Two steps make a 2 x 2 Lanczos matrix, whose eigenvalues are reported in turn.
        high = (before + curvature) / 2 + _rotation((before - curvature) / 2, coupling)[2]
        ritz = high if upper else abs(before + curvature - high) + 1e-16 * high
        before, coupling = curvature, curvature * ratio(gradient, previous)
        yield Step(gradient, residual, M and z, ritz**0.5)


def cg(N: Operator, s: Array, M: Operator | None, x: Array, live: Scalars) -> Iterator[Step]:
    """Conjugate gradients on the normal equations N d = s."""
    z, gradient = _precondition(M, s)
    p = copy(z)
    yield Step(gradient, math.nan, M and z)
    while True:
        del z  # Spent vectors leave their memory to the next.
        q = N._apply_flat(p)
        curvature = ratio(dot(p, q), _square(gradient))
        alpha = live * ratio(1.0, curvature)
        axpby(alpha, p, 1, x)
        axpby(-alpha, q, 1, s)
        del q
        previous, (z, gradient) = gradient, _precondition(M, s)
        rho, shrink = ratio(curvature, abs(curvature) ** 0.5), live * ratio(gradient, previous)
        yield Step(gradient, math.nan, M and z, rho, rho * shrink)
        axpby(1, z, _square(shrink), p)


def cgls(B: Operator, r: Array, M: Operator | None, x: Array, live: Scalars) -> Iterator[Step]:
    """Conjugate gradients for least squares, which keeps r and so loses less to rounding."""
    z, gradient = _precondition(M, B._apply_flat(r, adjoint=True))
    p = copy(z)
    yield Step(gradient, norm(r), M and z)
    while True:
        q = B._apply_flat(p)
        rho = ratio(norm(q), gradient)
        alpha = live * ratio(1.0, _square(rho))
        axpby(alpha, p, 1, x)
        residual, previous = advance(-alpha, q, r), gradient
        del q, z
        s = B._apply_flat(r, adjoint=True)
        z, gradient = _precondition(M, s)
        shrink, lost = live * ratio(gradient, previous), False
        if anywhere(gradient < 1e-4 * rho * residual):
            # Once rounding leaves s no longer orthogonal to p, further steps would diverge.
            lost = abs(dot(p, s)) > 0.3 * _square(previous)
        del s
        yield Step(gradient, residual, M and z, rho, rho * shrink, lost=lost)
        axpby(1, z, _square(shrink), p)


def bidiagonalise(
    B: Operator, u: Array, M: Operator | None
) -> Iterator[tuple[Scalars, Scalars, Array]]:
    """Golub and Kahan's beta, alpha and v, in the inner product of M's inverse.

    The vectors stay unscaled, which saves passes: u has length beta, and v has length alpha.
    """
    beta = norm(u)
    w = B._apply_flat(u, adjoint=True)
    axpby(ratio(1.0, beta), w, 0, w)
    while True:
        v, alpha = _precondition(M, w)
        yield beta, alpha, v
        beta = norm(axpby(ratio(1.0, alpha), B._apply_flat(v), -ratio(alpha, beta), u))
        axpby(ratio(1.0, beta), B._apply_flat(u, adjoint=True), -ratio(beta, alpha), w)


def lsqr(B: Operator, r: Array, M: Operator | None, x: Array, live: Scalars) -> Iterator[Step]:
    """LSQR (Paige and Saunders): the iterates of CGLS, by bidiagonalisation."""
    basis = bidiagonalise(B, r, M)
    phi_bar, alpha, v = next(basis)
    rho_bar, w, carried = alpha, zeros(x.shape, x.dtype), 0.0
    yield Step(phi_bar * alpha, phi_bar, M and v, factor=phi_bar)
    while True:
        axpby(ratio(1.0, alpha), v, -carried, w)
        beta, alpha, v = next(basis)
        cos, sin, rho = _rotation(rho_bar, beta)
        theta, rho_bar = sin * alpha, -cos * alpha
        phi, phi_bar = cos * phi_bar, sin * phi_bar
        axpby(live * ratio(phi, rho), w, 1, x)
        carried, factor = live * ratio(theta, rho), phi_bar * abs(cos)
        yield Step(factor * alpha, phi_bar, M and v, rho, theta, factor)


def lsmr(B: Operator, r: Array, M: Operator | None, x: Array, live: Scalars) -> Iterator[Step]:
    """LSMR (Fong and Saunders), under which the gradient never rises."""
    basis = bidiagonalise(B, r, M)
    phi_bar, alpha, v = next(basis)
    alpha_bar, zeta_bar = alpha, alpha * phi_bar
    rho, rho_bar, cos_bar, sin_bar, theta, gap = 1.0, 1.0, 1.0, 0.0, 0.0, 0.0
    h, h_bar = zeros(x.shape, x.dtype), zeros(x.shape, x.dtype)
    yield Step(zeta_bar, phi_bar, M and v, factor=phi_bar)
    while True:
        axpby(ratio(1.0, alpha), v, -live * ratio(theta, rho), h)
        beta, alpha, v = next(basis)
        earlier = rho * rho_bar
        cos, sin, rho = _rotation(alpha_bar, beta)
        theta, alpha_bar, theta_bar = sin * alpha, cos * alpha, sin_bar * rho
        cos_bar, sin_bar, rho_bar = _rotation(cos_bar * rho, theta)
        zeta, zeta_bar = cos_bar * zeta_bar, -sin_bar * zeta_bar
        axpby(1, h, -live * ratio(theta_bar * rho, earlier), h_bar)
        axpby(live * ratio(zeta, rho * rho_bar), h_bar, 1, x)
        # x is a blend of its last value and LSQR's iterate, whose residual has length phi_bar
        # and is orthogonal to the rest of r. `gap` is the square of that rest.
        phi, phi_bar = cos * phi_bar, sin * phi_bar
        gap = _square(_square(sin_bar)) * (gap + phi * phi)
        # M s is not at hand, so the newest direction stands in for it.
        factor, residual = abs(ratio(zeta_bar, alpha)), (phi_bar * phi_bar + gap) ** 0.5
        yield Step(factor * alpha, residual, M and v, rho, theta, factor)


METHODS: dict[str, Callable[..., Iterator[Step]]] = {
    method.__name__: method for method in (sd, cgls, lsqr, lsmr, cg)
}
