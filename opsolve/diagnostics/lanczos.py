"""Golub-Kahan bidiagonalisation, and what its coefficients prove about the singular values.

The start vector spreads a unit of weight over the singular values, about 1 / n on each. The
coefficients bound the weight that can lie at any point, or beyond a point outside the Ritz
values (the Christoffel function). Once that bound is far below 1 / n, nothing hides there. A
small residual would only show that some singular value is near, not that it is the extreme one.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import eigh_tridiagonal, eigvalsh_tridiagonal

from opsolve.core import vectors
from opsolve.diagnostics.subject import Subject
from opsolve.kernels.jit import Array

_RISK = 1e-3  # About the chance that a random start is too poor in one given direction.


class Lanczos:
    """One run from `start`, kept orthogonal to the rows of `without`. It stores no basis."""

    def __init__(self, subject: Subject, start: Array, without: Array | None = None) -> None:
        self._subject, self._start, self._without = subject, start, without
        self._entries: list[float] = []  # alpha 1, beta 1, alpha 2, ...

    def _deflate(self, v: Array) -> float:
        """Project v in place, and return its norm."""
        if self._without is None or not len(self._without):
            return vectors.norm(v)
        for _ in range(3):  # Cancellation leaves rounding errors in the directions taken out.
            parts = (self._without @ v.conj()).conj()
            length = vectors.norm(vectors.axpby(-1, parts @ self._without, 1, v))
            if length >= abs(parts).max():
                return length
        return 0.0

    def _walk(self) -> Iterator[tuple[Array, float, float]]:
        """Yield each basis vector, with that step's alpha and beta, until nothing is left."""
        A = self._subject.tall
        v, u = vectors.copy(self._start), vectors.zeros(A.shape[0], self._start.dtype)
        vectors.axpby(1 / self._deflate(v), v, 0, v)
        beta, peak = 0.0, 0.0
        while True:
            u, previous = A._apply_flat(v), u
            alpha = vectors.norm(vectors.axpby(-beta, previous, 1, u))
            del previous
            if not math.isfinite(alpha):
                raise ValueError("A returns NaN or infinity")
            peak = max(peak, alpha)
            if alpha <= self._subject.unit * peak:
                yield v, alpha, 0.0
                return
            ahead = A._apply_flat(vectors.axpby(1 / alpha, u, 0, u), adjoint=True)
            beta = self._deflate(vectors.axpby(-alpha, v, 1, ahead))
            if beta <= self._subject.unit * peak:
                yield v, alpha, 0.0
                return
            yield v, alpha, beta
            v = vectors.axpby(1 / beta, ahead, 0, ahead)

    def run(self, done: Callable[[], bool], maxiter: int) -> bool:
        """Iterate until `done()`, which is asked ever more rarely; False if maxiter came first."""
        asked = 0
        with vectors.scratch():
            for step, (_, alpha, beta) in enumerate(self._walk(), 1):
                self._entries += alpha, beta
                if step > 1.06 * asked or step == maxiter or not beta:
                    asked = step
                    if (reached := done()) or step == maxiter:
                        break
        return reached

    @property
    def steps(self) -> int:
        return len(self._entries) // 2

    def _matrix(self) -> tuple[Array, Array, float]:
        """A tridiagonal matrix whose eigenvalues are the Ritz values, signed; and its scale."""
        scale = max(self._entries) or 1.0
        return np.zeros(2 * self.steps), np.divide(self._entries[:-1], scale), scale

    def _ritz_value(self, index: int) -> float:
        *matrix, scale = self._matrix()
        return scale * abs(eigvalsh_tridiagonal(*matrix, "i", (index, index), tol=1e-30).item())

    def largest(self) -> float:
        """A lower bound on the largest singular value."""
        return self._ritz_value(2 * self.steps - 1)

    def smallest(self) -> float:
        """An upper bound on the smallest singular value."""
        return self._ritz_value(self.steps)

    def weight_at(self, value: float) -> float:
        """The most weight that can lie at this value, or past it if no Ritz value does."""
        total, here, before, coupling = 1.0, 1.0, 0.0, 0.0
        for index, entry in enumerate(self._entries):
            if total > 1e40 or not entry:
                return 0.0
            here, before, coupling = (value * here - coupling * before) / entry, here, entry
            total += here * here if index % 2 else 0.0
        return 1 / total

    def rules_out(self, value: float) -> bool:
        """Whether no singular value lies past this one, which is beyond all Ritz values."""
        return self.weight_at(value) * self._subject.size <= _RISK**2

    def quadrature(self) -> tuple[Array, Array]:
        """The Ritz values in falling order, and the share of the weight that each stands for."""
        *matrix, scale = self._matrix()
        values, modes = eigh_tridiagonal(*matrix)
        weights = modes[0] ** 2
        half = slice(self.steps)
        return scale * abs(values[half]), weights[half] + weights[::-1][half]

    def leading_vector(self) -> Array:
        """The unit Ritz vector of the largest value, from a second pass over the basis."""
        A, value, last = self._subject.tall, self.largest(), 2 * self.steps - 1
        total = self._start.copy()
        if value:
            mix = eigh_tridiagonal(*self._matrix()[:2], select="i", select_range=(last, last))[1]
            total.fill(0)
            with vectors.scratch():
                for share, (v, _, _) in zip(mix[::2, 0], self._walk(), strict=False):
                    vectors.axpby(share, v, 1, total)
            # Errors along far smaller values would spoil their deflation; a power step ends them.
            powered = A.rmatvec(A.matvec(total) / value) / value
            if self._deflate(powered) > 0.5:  # It is 0.7, unless the value is rounding noise.
                total = powered
        length = self._deflate(total)
        return total / length
