"""The laws that every operator must obey."""

import math
from typing import Any

import numpy as np

from opsolve.core import algebra
from opsolve.core.checks import as_amount
from opsolve.core.dottest import dot_gap, magnitude, random_vector
from opsolve.core.foreign import asoperator
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array

_DOUBLE, _SINGLE = 1e-10, 1e-5
_DOT_TESTS = 3


def check_operator(operator: Any, *, seed: int = 0, rtol: float | None = None) -> None:
    """Raise `AssertionError` unless an operator obeys the laws of one, on random inputs.

    The laws are: *shapes* and *types* as declared, *finite* results, *inputs* left alone, the same
    result each time (*repeatability*), *linearity* and *adjointness*. The parts of an expression
    are checked first, and the message names the law and the part.

    Parameters
    ----------
    operator
        Anything that `asoperator` takes.
    seed
        For the random inputs.
    rtol
        The error allowed, as a share of the results' size. By default 1e-10, or where the
        operator's `dtype` is single precision 1e-5 (and more past 10,000 entries).

    Examples
    --------
    >>> from opsolve import Function, Gradient
    >>> check_operator(Gradient((4, 5)))
    >>> check_operator(Function(np.cumsum, np.cumsum, 5, 5))  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    AssertionError: adjointness fails for <Function(cumsum): (5,) -> (5,), float64>: ...
    """
    whole = asoperator(operator, name="operator")
    rtol = None if rtol is None else as_amount(rtol, "rtol")
    rng = np.random.default_rng(seed)
    done: dict[int, float] = {}

    def check(A: Operator, place: str) -> float:
        """Check A and its parts, and return its gain."""
        if id(A) not in done:
            gains = [
                check(part, f", part {index} of {A._expression()}")
                for index, part in enumerate(A._parts, start=1)
            ]
            done[id(A)] = _Examination(A, place, rng, rtol).run(_combined(A, gains))
        return done[id(A)]

    check(whole, "")


def _combined(A: Operator, gains: list[float]) -> float:
    """How much A would magnify if its parts did not cancel, which is what rounding follows."""
    if isinstance(A, algebra.Product):
        return math.prod(gains)
    return sum(gains) * (abs(A._factor) if isinstance(A, algebra.Scaled) else 1)


def _is_single(dtype: np.dtype) -> bool:
    return np.finfo(dtype).bits <= 32


class _Examination:
    """The checks on one operator, whose parts have passed."""

    def __init__(
        self, A: Operator, place: str, rng: np.random.Generator, rtol: float | None
    ) -> None:
        self.A, self.place, self.rng = A, place, rng
        self.is_complex = A.dtype.kind == "c"
        # Rounding grows with the length of a sum.
        self.single = max(_SINGLE * max(1, max(A.shape) / 1e4) ** 0.5, rtol or 0)
        coarse = any(not leaf._native and _is_single(leaf.dtype) for leaf in algebra.leaves(A))
        self.rtol = (self.single if coarse else _DOUBLE) if rtol is None else rtol
        self.size = 0.0

    def run(self, gain: float) -> float:
        """Check every law, and return the operator's typical gain."""
        sides, root = (False, True), math.sqrt(min(self.A.shape))
        inputs = [self.draw(adjoint) for adjoint in sides]
        outputs = [self.plain_call(inputs[adjoint], adjoint) for adjoint in sides]
        self.size = max(*map(magnitude, outputs), gain * root)
        for adjoint in sides:
            self.linearity(inputs[adjoint], outputs[adjoint], adjoint)
        self.adjointness()
        for adjoint in sides:
            self.other_inputs(inputs[adjoint], outputs[adjoint], adjoint)
        return self.size / (root or 1)

    def require(self, holds: Any, law: str, detail: str) -> None:
        if not holds:
            raise AssertionError(f"{law} fails for {self.A!r}{self.place}: {detail}")

    def close(self, error: float, law: str, detail: str, rtol: float | None = None) -> None:
        rtol = self.rtol if rtol is None else rtol
        share = error / self.size if self.size else math.inf
        detail += f" by {share:.1e} of the results' size, where {rtol:.0e} is allowed"
        self.require(error <= rtol * self.size, law, detail)

    def draw(self, adjoint: bool) -> Array:
        values = random_vector(self.rng, self.A.shape[not adjoint], self.is_complex)
        return values.reshape(self.A._sides(adjoint)[0])

    def plain_call(self, x: Array, adjoint: bool) -> Array:
        """Call the method itself, as the public calls would hide some of its faults."""
        A, name, given = self.A, _name(adjoint), x.copy()
        y, shape = np.array(A.adjoint(given) if adjoint else A.forward(given)), A._sides(adjoint)[1]
        self.require(y.shape == shape, "shapes", f"{name} returned {y.shape}, not {shape}")
        self.require(np.array_equal(given, x), "inputs", f"{name} overwrote its argument")
        returned = f"{name} returned {y.dtype} for {x.dtype}"
        self.require(y.dtype.kind in "fc", "types", returned)
        self.require(
            self.is_complex or y.dtype.kind != "c", "types", f"{returned}; declare dtype=complex"
        )
        self.require(
            _is_single(A.dtype) or not _is_single(y.dtype),
            "types",
            f"{returned}; keep the precision, or declare dtype={y.dtype}",
        )
        self.require(np.isfinite(y).all(), "finite", f"{name} returned NaN or infinity")
        return y

    def linearity(self, x: Array, y: Array, adjoint: bool) -> None:
        def apply(v: Array) -> Array:
            return self.A._apply(np.asarray(v), adjoint)

        name = _name(adjoint)
        self.close(magnitude(apply(x) - y), "repeatability", f"two calls of {name} differ")
        self.close(magnitude(apply(0 * x)), "linearity", f"{name} of zeros differs from zero")
        for factor in (2.0**-10, -(2.0**10)):
            error = magnitude(apply(factor * x) / factor - y)
            self.close(error, "linearity", f"{name} of {factor:g} x differs from {factor:g} of it")
        other = self.draw(adjoint)
        a = -0.6 + 0.8j if self.is_complex and not self.A._real_linear else -0.6
        error = magnitude(apply(a * x + other) - a * y - apply(other))
        self.close(error, "linearity", f"{name} of a x + z, for a = {a}, differs from the sum")

    def adjointness(self) -> None:
        for _ in range(_DOT_TESTS):
            x, y = self.draw(False).reshape(-1), self.draw(True).reshape(-1)
            gap = dot_gap(x, self.A.matvec(x), y, self.A.rmatvec(y))
            self.close(gap, "adjointness", "<A x, y> and <x, A.H y> differ")

    def other_inputs(self, x: Array, y: Array, adjoint: bool) -> None:
        """Columns, and single precision where the results are within its range."""
        A, name = self.A, _name(adjoint)
        pair = np.stack([x, -2 * x], axis=-1)
        result = A._apply(pair, adjoint)
        self.require(result.shape == (*y.shape, 2), "shapes", f"{name} loses a trailing axis")
        self.require(not np.shares_memory(result, pair), "inputs", f"{name} returns its argument")
        error = magnitude(result / [1, -2] - y[..., None])
        self.close(error, "linearity", f"{name} of columns differs from {name} of each")
        if 1e-25 < self.size < 1e25:
            narrow = x.astype(np.complex64 if self.is_complex else np.float32)
            result = A._apply(narrow, adjoint)
            self.require(result.dtype == narrow.dtype, "types", f"{name} gave {result.dtype}")
            detail = f"{name} of {narrow.dtype} differs from {name} of {x.dtype}"
            self.close(magnitude(result - y), "types", detail, 10 * self.single)


def _name(adjoint: bool) -> str:
    return "adjoint" if adjoint else "forward"
