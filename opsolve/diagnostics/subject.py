"""An operator made ready for measuring, and the choice between the two routes."""

import warnings
from typing import Any

import numpy as np

from opsolve.core import vectors
from opsolve.core.checks import as_amount, as_choice, as_count
from opsolve.core.dottest import verify_adjoints
from opsolve.core.foreign import asoperator
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.solvers.result import ConvergenceWarning

_MOST_ENTRIES = 2**24
QUICK, PATIENT = 2**24, 2**32  # Dense work of some milliseconds, and of about a second.


def as_limits(tol: float, maxiter: int) -> tuple[float, int]:
    return as_amount(tol, "tol", positive=True), as_count(maxiter, "maxiter", 1)


def is_direct(method: str, shape: tuple[int, int], work: float) -> bool:
    """Whether to use the dense matrix: for "auto", if factoring takes at most `work` products."""
    if as_choice(method, "method", ("auto", "direct", "iterative")) != "auto":
        return method == "direct"
    entries = shape[0] * shape[1]
    return entries <= _MOST_ENTRIES and entries * min(shape) <= work


def doubt(message: str) -> None:
    """Warn at the line that called a public function."""
    warnings.warn(message, ConvergenceWarning, stacklevel=3)


class _RealForm(Operator):
    """A real-linear operator, acting on pairs of real and imaginary parts."""

    def __init__(self, A: Operator) -> None:
        # A side on which only real numbers come out, as with a real FFT, has no imaginary parts.
        rng, self._operator = np.random.default_rng(0), A
        probes = (rng.standard_normal(2 * size).view(complex) for size in A.shape)
        self._paired = [
            bool(apply(probe).imag.any())
            for apply, probe in zip((A.rmatvec, A.matvec), probes, strict=True)
        ]
        super().__init__(A.shape[1] << self._paired[0], A.shape[0] << self._paired[1])

    def _map(self, x: Array, adjoint: bool) -> Array:
        x = x.astype(float).view(complex) if self._paired[adjoint] else x.astype(complex)
        return self.unpack(self._operator._apply_flat(x, adjoint), not adjoint)

    def unpack(self, y: Array, output: bool = True) -> Array:
        return vectors.reals(y.astype(complex)) if self._paired[output] else y.real

    def forward(self, x: Array) -> Array:
        return self._map(x, False)

    def adjoint(self, y: Array) -> Array:
        return self._map(y, True)


class Subject:
    """A or its adjoint, whichever is tall, so that its `size` singular values are those of A."""

    def __init__(self, thing: Any) -> None:
        self.given = A = asoperator(thing, name="A")
        if 0 in A.shape:
            raise ValueError(f"A is empty, with shape {A.shape}, and has no singular values")
        self.unit = verify_adjoints(A, "A")
        self._operator = A = _RealForm(A) if A._real_linear else A
        self.flipped = A.shape[0] < A.shape[1]
        self.tall = A.H if self.flipped else A
        self.size, self.dtype = min(A.shape), np.result_type(A.dtype, float)

    def flat_data(self, data: Array) -> Array:
        """An array of A's output shape, as a vector of the operator that is measured."""
        A = self._operator
        return A.unpack(data.ravel()) if isinstance(A, _RealForm) else data.ravel()

    def dense(self) -> Array:
        """The tall matrix, in double precision whatever the operator's own."""
        if self.tall.shape[0] * self.size > 16 * _MOST_ENTRIES:
            raise ValueError(f"A has shape {self.given.shape}, too large for method='direct'")
        return self.tall.matmat(np.eye(self.size, dtype=self.dtype))

    def exact_values(self) -> Array:
        return np.linalg.svdvals(self.dense())

    def random(self, rng: np.random.Generator) -> Array:
        """A vector whose direction is uniformly random."""
        return rng.standard_normal(self.size * self.dtype.itemsize // 8).view(self.dtype)

    def rounding(self, largest: float) -> float:
        """The level below which a singular value cannot be told from zero."""
        return 8 * self.unit * largest
