"""A stencil as data, closed under adjoints, sums, scaling and products."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from opsolve.core.checks import Shape
from opsolve.kernels.jit import Array

BOUNDARIES = ("reflect", "mirror", "nearest", "wrap", "constant")
_MOST_PAIRS = 250_000


@dataclass(frozen=True, eq=False)
class Taps:
    """The matrix with `y[i] += weights[t] * x[i + offsets[t]]` for `low[t] <= i < high[t]`.

    A boundary rule is just more taps, on thin boxes. Both shapes have the same number of axes:
    an output with several components has one more leading axis, of size 1 in the input.
    """

    in_shape: Shape
    out_shape: Shape
    offsets: Array
    low: Array
    high: Array
    weights: Array

    @cached_property
    def _key(self) -> tuple[Any, ...]:
        arrays = self.offsets, self.low, self.high, self.weights
        return self.in_shape, self.out_shape, self.weights.dtype, *(a.tobytes() for a in arrays)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Taps) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @classmethod
    def along(cls, size: int, offset: int, boundary: str) -> "Taps":
        """The 1-D shift y[i] = x[i + offset], with `scipy.ndimage`'s boundary modes."""
        boxes = shift_boxes(size, offset, boundary)
        table = np.array(boxes, np.int64).reshape(-1, 3, 1)
        return cls((size,), (size,), table[:, 0], table[:, 1], table[:, 2], np.ones(len(boxes)))

    @classmethod
    def identity(cls, shape: Shape) -> "Taps":
        """The identity matrix."""
        origin = np.zeros((1, len(shape)), np.int64)
        return cls(shape, shape, origin, origin, np.array([shape], np.int64), np.ones(1))

    @classmethod
    def sum(cls, terms: "list[Taps]") -> "Taps":
        """Add matrices of one shape."""
        ndim = max(len(term.in_shape) for term in terms)
        terms = [term.lifted(ndim) for term in terms]
        arrays = zip(*((t.offsets, t.low, t.high, t.weights) for t in terms), strict=True)
        return cls(terms[0].in_shape, terms[0].out_shape, *map(np.concatenate, arrays))

    @classmethod
    def components(cls, parts: "list[Taps]") -> "Taps":
        """Put the parts' outputs along a new leading axis."""
        column = np.arange(len(parts)).reshape(-1, 1, 1)
        picks = [cls((1,), (len(parts),), -c, c, c + 1, np.ones(1)) for c in column]
        return cls.sum([pick.kron(part) for pick, part in zip(picks, parts, strict=True)])

    def kron(self, other: "Taps") -> "Taps":
        """Act as self on the leading axes and as `other` on the rest."""
        i, j = np.divmod(np.arange(len(self.weights) * len(other.weights)), len(other.weights) or 1)
        return Taps(
            self.in_shape + other.in_shape,
            self.out_shape + other.out_shape,
            np.concatenate([self.offsets[i], other.offsets[j]], axis=1),
            np.concatenate([self.low[i], other.low[j]], axis=1),
            np.concatenate([self.high[i], other.high[j]], axis=1),
            self.weights[i] * other.weights[j],
        )

    def lifted(self, ndim: int) -> "Taps":
        """Add or drop leading axes of size 1."""
        extra = ndim - len(self.in_shape)
        if extra >= 0:
            return Taps.identity((1,) * extra).kron(self) if extra else self
        offsets, low, high = (array[:, -ndim:] for array in (self.offsets, self.low, self.high))
        return Taps(self.in_shape[-ndim:], self.out_shape[-ndim:], offsets, low, high, self.weights)

    def scaled(self, factor: complex) -> "Taps":
        """Multiply by a number."""
        return replace(self, weights=self.weights * factor)

    def adjoint(self) -> "Taps":
        """The conjugate transpose."""
        low, high = self.low + self.offsets, self.high + self.offsets
        return Taps(self.out_shape, self.in_shape, -self.offsets, low, high, self.weights.conj())

    def after(self, other: "Taps") -> "Taps | None":
        """The product self @ other, or None if it has too many taps to be worth listing."""
        ndim = max(len(self.in_shape), len(other.in_shape))
        left, right = self.lifted(ndim), other.lifted(ndim)
        if len(left.weights) * len(right.weights) > _MOST_PAIRS:
            return None
        low = np.maximum(left.low[:, None], right.low - left.offsets[:, None])
        high = np.minimum(left.high[:, None], right.high - left.offsets[:, None])
        i, j = np.nonzero((low < high).all(axis=2))
        offsets, weights = left.offsets[i] + right.offsets[j], left.weights[i] * right.weights[j]
        return Taps(right.in_shape, left.out_shape, offsets, low[i, j], high[i, j], weights)

    def tabulate(self, offsets: Array | None = None) -> tuple[list[Array], Array, Array]:
        """Cut the output into boxes on which the coefficients are constant.

        Returns the boxes' edges along each axis, the distinct offsets, and the coefficients,
        indexed by offset and box. `offsets` replaces the taps' own.
        """
        offsets = self.offsets if offsets is None else offsets
        edges, inside = [], np.ones(len(self.weights), bool)
        for axis, size in enumerate(self.out_shape):
            low, high = self.low[:, axis], self.high[:, axis]
            edges.append(np.array(sorted({0, size, *low.tolist(), *high.tolist()})))
            within = (low[:, None] <= edges[-1][:-1]) & (edges[-1][:-1] < high[:, None])
            inside = inside[..., None] & within.reshape(len(low), *[1] * axis, len(edges[-1]) - 1)
        keys = list(map(tuple, offsets.tolist()))
        distinct = {key: index for index, key in enumerate(sorted(set(keys)))}
        taps, boxes = np.nonzero(inside.reshape(len(keys), math.prod(inside.shape[1:])))
        table = np.zeros((len(distinct), math.prod(inside.shape[1:])), self.weights.dtype)
        rows = np.array([distinct[key] for key in keys], np.intp)
        np.add.at(table, (rows[taps], boxes), self.weights[taps])
        listed = np.array(list(distinct), np.int64).reshape(-1, len(self.out_shape))
        return edges, listed, table.reshape(len(distinct), *inside.shape[1:])


def shift_boxes(size: int, offset: int, boundary: str) -> list[tuple[int, int, int]]:
    """The offset, low and high of each tap of `Taps.along`."""
    low = min(max(-offset, 0), size)
    high = max(min(size - offset, size), low)
    boxes = [(offset, low, high)] if low < high else []
    if boundary != "constant":
        outside = [*range(low), *range(high, size)]
        boxes += [(int(extend(i + offset, size, boundary)) - i, i, i + 1) for i in outside]
    return boxes


def extend(index: "int | Array", size: int, boundary: str) -> "int | Array":
    """The cell that stands for an index outside the grid, under a `scipy.ndimage` mode."""
    if boundary == "wrap":
        return index % size
    if boundary == "nearest":
        return np.clip(index, 0, size - 1)
    period = 2 * size if boundary == "reflect" else max(2 * size - 2, 1)
    index = index % period
    return np.minimum(index, period - index - (boundary == "reflect"))
