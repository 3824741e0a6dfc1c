"""A real symmetric matrix on a grid, by its stencil coefficients."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from opsolve.core import team
from opsolve.core.checks import Shape
from opsolve.core.taps import Taps
from opsolve.kernels.jit import Array
from opsolve.kernels.lanes import LANES

MOST_REACH = 8
MOST_TAPS = 400
# Up to this ratio of strong to weak couplings, no error hides from multigrid's estimate.
_MILD_CONTRAST = 300


def wrapped(offsets: Array, shape: Array) -> tuple[Array, Array]:
    """Shorten offsets by going around the grid; also return which entries do."""
    # On a short axis, a wrapped tap is just one more near neighbour.
    far = (np.abs(offsets) > shape // 2) & (shape > MOST_REACH + 1)
    return offsets - far * np.sign(offsets) * shape, far


@dataclass(frozen=True, eq=False)
class Couplings:
    """The matrix with rows `sums[i] x[i] + sum_t values[i, t] (x[i + offsets[t]] - x[i])`.

    Offsets are sorted, come in opposite pairs, and wrap around the `periodic` axes. `values` and
    `sums` are stored once for each class of cells: along an axis, index i has `classes[axis][i]`.
    """

    offsets: Array
    classes: list[Array]
    values: Array
    sums: Array
    periodic: tuple[bool, ...]
    probed: bool = False

    @property
    def shape(self) -> Shape:
        return tuple(map(len, self.classes))

    @classmethod
    def from_taps(cls, taps: Taps) -> "Couplings | None":
        """Tabulate a symmetric stencil, unless it is complex or reaches too far."""
        offsets, far = wrapped(taps.offsets, np.array(taps.in_shape))
        if np.abs(offsets).max(initial=0) > MOST_REACH:
            return None
        edges, offsets, table = taps.tabulate(offsets)
        classes = [np.repeat(np.arange(len(e) - 1), np.diff(e)) for e in edges]
        noise = 8 * np.finfo(float).eps * np.abs(table).sum(axis=0)
        if table.dtype.kind == "c":
            if (np.abs(table.imag) > noise).any():
                return None
            table = table.real
        sums = table.sum(axis=0)
        sums[np.abs(sums) <= noise] = 0
        used: Any = offsets.any(axis=1) & table.any(axis=tuple(range(1, table.ndim)))
        found = {tuple(offset): t for t, offset in enumerate(offsets.tolist()) if used[t]}
        paired = sorted({*found, *(tuple(-step for step in offset) for offset in found)})
        if len(paired) > MOST_TAPS:
            return None
        values = np.zeros((*sums.shape, len(paired)))
        for t, offset in enumerate(paired):
            values[..., t] = table[found[offset]] if offset in found else 0
        offsets = np.array(paired, np.int64).reshape(-1, len(classes))
        return cls(offsets, classes, values, sums, tuple(bool(column.any()) for column in far.T))

    def on(self, offsets: Array) -> "Couplings":
        """The same matrix, on a list of offsets that includes its own."""
        if np.array_equal(offsets, self.offsets):
            return self
        places = {offset: tap for tap, offset in enumerate(map(tuple, offsets.tolist()))}
        values = np.zeros((*self.sums.shape, len(offsets)))
        values[..., [places[tuple(offset)] for offset in self.offsets.tolist()]] = self.values
        return replace(self, offsets=offsets, values=values)

    def viewed(self, order: Shape, shift: Shape) -> "Couplings":
        """The same matrix on the grid rolled by `shift`, and then with its axes in `order`."""
        return Couplings(
            self.offsets[:, order],
            [np.roll(self.classes[a], shift[a]) if shift[a] else self.classes[a] for a in order],
            self.values.transpose(*order, len(order)),
            self.sums.transpose(order),
            tuple(self.periodic[axis] for axis in order),
        )

    def refined(self, kinds: Array, table: Array, packing: Any) -> tuple[Array, Array]:
        """The packed kinds and their table. A subclass may vary them chunk by chunk."""
        return kinds, table

    def spread(self, table: Array) -> Array:
        """From one value a class to one a cell."""
        return table if table.shape == self.shape else table[np.ix_(*self.classes)]

    @cached_property
    def diagonal(self) -> Array:
        """Each class's diagonal entry."""
        return self.sums - self.values @ np.ones(len(self.offsets))

    @cached_property
    def magnitudes(self) -> Array:
        """The sum of the magnitudes in each class's row."""
        return np.abs(self.diagonal) + np.abs(self.values) @ np.ones(len(self.offsets))

    @cached_property
    def typical(self) -> Array:
        """Each tap's coefficient, averaged over the middle of the grid."""
        values = self.values
        for classes in self.classes:
            middle = classes[len(classes) // 3 : len(classes) - len(classes) // 3]
            shares = np.bincount(middle, minlength=len(values)) / len(middle)
            values = np.tensordot(shares, values, 1)
        return team.current().total(values) / team.current().size

    @cached_property
    def contrast(self) -> float:
        """How many fold the couplings of next neighbours vary along any axis that has them."""
        contrast = 1.0
        for tap, offset in enumerate(self.offsets.tolist()):
            if sum(map(abs, offset)) == 1 == sum(offset):
                axis = offset.index(1)
                inner = np.unique(self.classes[axis][:-1])
                others = tuple(a for a in range(len(offset)) if a != axis)
                sizes = np.abs(self.values[..., tap])
                low, high = (f(sizes, axis=others)[inner] for f in (np.min, np.max))
                contrast = max(contrast, high.max() / low.min() if low.all() else math.inf)
        return team.current().greatest(float(contrast))

    @cached_property
    def is_mild(self) -> bool:
        """Whether only smooth vectors have little energy, as multigrid supposes."""
        ndim = len(self.classes)
        if ndim > 5 or np.abs(self.offsets).max(initial=0) > 2:
            return False
        waves = np.array(list(product((0, math.pi / 2, -math.pi / 2, math.pi), repeat=ndim)))

        def energy(waves: Array) -> Array:
            return np.sin(waves @ self.offsets.T / 2) ** 2 @ -self.typical

        along = energy(waves[:, None] * np.eye(ndim)).max(axis=1)
        least = np.maximum(energy(waves / 2) / 4, along / 100)
        return bool((energy(waves) >= least).all()) and self.contrast <= _MILD_CONTRAST

    @cached_property
    def balance(self) -> float:
        """The strength of the weakest axis that has couplings, over the strongest's."""
        along = np.abs(self.typical @ np.sin(self.offsets * (math.pi / 4)) ** 2)
        # Mixed derivatives give that wave no energy, so an axis is as strong as its last own tap.
        is_own = (np.count_nonzero(self.offsets, axis=1) == 1) & (self.typical != 0)
        for axis, steps in enumerate(self.offsets.T * is_own):
            if steps.any():
                along[axis] = max(along[axis], abs(self.typical[np.abs(steps).argmax()]))
        return float(along[self.offsets.any(axis=0)].min() / along.max()) if along.any() else 1.0

    def joins_all(self) -> bool:
        """Whether this is a connected graph's Laplacian, so that null vectors are constant."""
        units = np.abs(self.offsets[np.abs(self.offsets).sum(axis=1) == 1]).any(axis=0)
        connected = self.contrast < math.inf and (units | np.equal(self.shape, 1)).all()
        return team.current().all(connected and self.values.max(initial=0) <= 0 <= self.sums.min())

    def chunked(self) -> tuple[Array, Array, Array]:
        """Return each chunk's kind, and each kind's coefficients and row sums by lane.

        Kind 0 is that of the middle chunk, which on a constant stencil is the interior's.
        """
        *leading, last = self.classes
        lanes: Array = np.full(-(-len(last) // LANES) * LANES, last[-1])
        lanes[: len(last)] = last
        lanes = lanes.reshape(-1, LANES)
        changes = np.concatenate([[True], (lanes[1:] != lanes[:-1]).any(axis=1)])
        patterns, kinds = lanes[changes], np.zeros((), np.int32)
        for classes, count in zip(leading, self.sums.shape, strict=False):
            kinds = kinds[..., None] * np.int32(count) + classes.astype(np.int32)
        columns = np.cumsum(changes, dtype=np.int32) - 1
        kinds = kinds.reshape(-1, 1) * np.int32(len(patterns)) + columns
        count = math.prod(self.sums.shape[:-1]) * len(patterns)
        values = self.values.take(patterns, axis=-2).reshape(count, LANES, len(self.offsets))
        table = np.ascontiguousarray(values.transpose(0, 2, 1))
        sums = self.sums.take(patterns, axis=-1).reshape(count, LANES)
        centre = [len(classes) // 2 for classes in leading]
        row = np.ravel_multi_index(centre, self.shape[:-1]) if leading else 0
        middle, renamed = kinds[row, len(lanes) // 2], np.arange(count, dtype=np.int32)
        for array in (renamed, table, sums):
            array[[0, middle]] = array[[middle, 0]]
        return renamed.take(kinds), table, sums
