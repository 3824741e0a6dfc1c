"""Bounds on x, as weights that hold it inside them: a primal-dual interior-point method."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from opsolve.core import vectors
from opsolve.core.checks import Shape, as_numbers, broadcast
from opsolve.kernels import convex as kernels
from opsolve.kernels.jit import Array


class Bounds(NamedTuple):
    """Read-only arrays of x's shape, infinite where there is no bound."""

    low: Array
    high: Array

    def exceeded(self, x: Array) -> float:
        """By how much at most."""
        return float(np.maximum(self.low - x, x - self.high).max(initial=0))

    def scaled(self, unit: float) -> "Bounds":
        """In other units. A bound so remote that its slack's square would overflow is dropped."""
        with np.errstate(over="ignore"):
            low, high = self.low / unit, self.high / unit
        return Bounds(np.where(low < -1e100, -np.inf, low), np.where(high > 1e100, np.inf, high))

    def stored(self, x: Array, dtype: np.dtype) -> Array:
        """A feasible x in a narrower float type, without rounding across a bound."""
        out = x.astype(dtype)
        for outside, way in ((out < self.low, np.inf), (out > self.high, -np.inf)):
            outside &= self.low < self.high
            out[outside] = np.nextafter(out[outside], out.dtype.type(way))
        return out


def as_bounds(bounds: Any, shape: Shape, columns: bool = False) -> Bounds:
    """Check a pair. With `columns`, an array without x's last axis serves all the columns."""
    if isinstance(bounds, str) or not hasattr(bounds, "__len__") or len(bounds) != 2:
        raise ValueError(f"bounds must be a pair (low, high), with None for no bound; got {bounds}")
    sides = []
    for side, default in zip(bounds, (-np.inf, np.inf), strict=True):
        array = as_numbers(default if side is None else side, "bounds")
        if array.dtype.kind == "c" or np.isnan(array).any() or (array == -default).any():
            raise ValueError("bounds must be real and not NaN, and leave room for a finite x")
        array = array[..., None] if columns and array.ndim < len(shape) else array
        sides.append(broadcast(array.astype(float), shape, "bounds"))
    if (sides[0] > sides[1]).any():
        raise ValueError("bounds must be (low, high), but low is above high")
    return Bounds(*sides)


def check_known(bounds: Bounds, values: Array, known: Array) -> None:
    """Refuse values that must be kept, but are out of bounds."""
    if (known & ((values < bounds.low) | (values > bounds.high))).any():
        raise ValueError(
            "known values lie outside bounds, and lam=0 keeps them; "
            "widen the bounds, mark those values as missing, or give lam > 0"
        )


class Barrier:
    """Mehrotra's predictor and corrector. There is one slack and one multiplier a finite bound.

    Parameters
    ----------
    x
        The minimiser without bounds.
    free
        The cells that are solved for.
    energy
        Gives `|B d|^2` for a change d of x.
    """

    def __init__(self, bounds: Bounds, x: Array, free: Array, energy: Callable) -> None:
        excess, self._shape = bounds.exceeded(x), x.shape
        # Equal bounds leave no interior; the final clip takes this room back.
        room = np.where(bounds.low == bounds.high, 1e-9 * excess, 0)
        low, high = bounds.low - room, bounds.high + room
        margin = np.minimum(0.1 * excess, (bounds.high - bounds.low) / 4 + room)
        self.start = np.where(free, np.clip(x, low + margin, high - margin), x)
        lower, upper = (np.flatnonzero(free & np.isfinite(side)) for side in bounds)
        self._cells = np.concatenate([lower, upper])
        self._signs = np.repeat(np.array([1, -1], np.int8), [len(lower), len(upper)])
        edges = np.concatenate([bounds.low.flat[lower], bounds.high.flat[upper]])
        distances = self._signs * (self.start.flat[self._cells] - edges)
        slacks = np.maximum(distances + room.flat[self._cells], margin.flat[self._cells])
        # The start's excess over the free minimum bounds the duality gap.
        self._first = max(energy(self.start - x) / len(self._cells), 1e-100)
        self._state = np.stack([slacks, self._first / slacks])
        self._slacks, self._duals = self._state
        self._moves, self._length = np.zeros(self._state.shape), 0.0

    def _per_slack(self, values: Array, signs: Array) -> Array:
        out = vectors.zeros(self._shape, float)
        kernels.per_slack(self._cells, signs, values, self._slacks, out.ravel())
        return out

    @property
    def damping(self) -> Array:
        """The weight that holds each cell where it is."""
        return self._per_slack(self._duals, self._signs[:0])

    @property
    def gap(self) -> float:
        """The duality gap, as a share of the first."""
        return vectors.dot(self._slacks, self._duals) / len(self._slacks) / self._first

    def direction(
        self, solve: Callable, tols: tuple[float, float], pace: float
    ) -> tuple[Array, float]:
        """A change of x, and how much of it stays inside. The gap shrinks by `pace` at most.

        `solve(force, tol)` is called for the predictor and the corrector, with their `tols`.
        """
        gap = vectors.dot(self._slacks, self._duals)
        length, gain = self._aim(solve(None, tols[0]), np.empty(0))
        shrink = min(max((1 + gain / gap) ** 3, pace), 1)
        products = np.multiply(*self._moves)
        products *= -length
        products += max(shrink * gap / len(products), 1e-30 * self._first)
        change = solve(self._per_slack(products, self._signs), tols[1])
        return change, self._aim(change, products)[0]

    def _aim(self, change: Array, products: Array) -> tuple[float, float]:
        """Step towards these products of slack and multiplier: how far, and the gap's change."""
        arrays = self._cells, self._signs, self._state, products, change.ravel(), self._moves
        fall, linear, square = kernels.newton(*arrays)
        length = 0.995 / max(0.995, fall)
        return length, length * (linear + length * square)

    def advance(self, length: float) -> None:
        """Go that far along the last direction."""
        self._length = length
        vectors.axpby(length, self._moves.ravel(), 1, self._state.ravel())

    def snap(self, x: Array, bounds: Bounds, reach: float) -> None:
        """Put on their bound the cells that are closing in on one, and are within reach."""
        ds, dz = self._moves / (self._state - self._length * self._moves)
        near = (ds < dz + 0.25) & (self._slacks <= reach) & (self._length > 0)
        for sign, side in zip((1, -1), bounds, strict=True):
            cells = self._cells[near & (self._signs == sign)]
            x.flat[cells] = side.flat[cells]
