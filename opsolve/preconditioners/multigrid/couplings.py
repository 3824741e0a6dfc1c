"""A real symmetric matrix on a grid, by its stencil coefficients."""

import math
from dataclasses import dataclass

import numpy as np

from opsolve.core.checks import Shape
from opsolve.core.taps import Taps
from opsolve.kernels.jit import Array
from opsolve.kernels.lanes import LANES

MOST_REACH = 8
MOST_TAPS = 400


@dataclass(frozen=True, eq=False)
class Couplings:
    """The matrix with rows `sums[i] x[i] + sum_t values[t, i] (x[i + offsets[t]] - x[i])`.

    Offsets wrap around the `periodic` axes. `values` and `sums` are stored once for each class
    of cells: along each axis, index i has the class `classes[axis][i]`.
    """

    offsets: Array
    classes: list[Array]
    values: Array
    sums: Array
    periodic: tuple[bool, ...]

    @property
    def shape(self) -> Shape:
        return tuple(map(len, self.classes))

    @classmethod
    def from_taps(cls, taps: Taps) -> "Couplings | None":
        """Tabulate a symmetric stencil, unless it is complex or reaches too far."""
        shape = np.array(taps.in_shape)
        # On a short axis, a wrapped tap is just one more near neighbour.
        far = (np.abs(taps.offsets) > shape // 2) & (shape > MOST_REACH + 1)
        offsets = taps.offsets - far * np.sign(taps.offsets) * shape
        edges, offsets, table = taps.tabulate(offsets)
        classes = [np.repeat(np.arange(len(e) - 1), np.diff(e)) for e in edges]
        return cls.from_table(offsets, classes, table, tuple(far.any(axis=0)), np.finfo(float).eps)

    @classmethod
    def from_table(
        cls,
        offsets: Array,
        classes: list[Array],
        table: Array,
        periodic: tuple[bool, ...],
        unit: float,
    ) -> "Couplings | None":
        """Take the coefficients `table[t]`, diagonal included, rounded to `unit`."""
        noise = 8 * unit * np.abs(table).sum(axis=0)
        if table.dtype.kind == "c":
            if (np.abs(table.imag) > noise).any():
                return None
            table = table.real
        sums = table.sum(axis=0)
        sums[np.abs(sums) <= noise] = 0
        used = offsets.any(axis=1) & table.any(axis=tuple(range(1, table.ndim)))
        found = {tuple(offset): t for t, offset in enumerate(offsets.tolist()) if used[t]}
        paired = sorted({*found, *(tuple(-step for step in offset) for offset in found)})
        values = np.zeros((len(paired), *sums.shape))
        for t, offset in enumerate(paired):
            values[t] = table[found[offset]] if offset in found else 0
        offsets = np.array(paired, np.int64).reshape(-1, len(classes))
        if len(paired) > MOST_TAPS or np.abs(offsets).max(initial=0) > MOST_REACH:
            return None
        return cls(offsets, classes, values, sums, periodic)

    def viewed(self, order: Shape, shift: Shape) -> "Couplings":
        """The same matrix on the grid rolled by `shift`, and then with its axes in `order`."""
        return Couplings(
            self.offsets[:, order],
            [np.roll(self.classes[a], shift[a]) if shift[a] else self.classes[a] for a in order],
            self.values.transpose(0, *(axis + 1 for axis in order)),
            self.sums.transpose(order),
            tuple(self.periodic[axis] for axis in order),
        )

    def typical(self) -> Array:
        """Each tap's coefficient, averaged over the middle of the grid."""
        values = self.values
        for classes in reversed(self.classes):
            middle = classes[len(classes) // 3 : len(classes) - len(classes) // 3]
            values = values @ (np.bincount(middle, minlength=values.shape[-1]) / len(middle))
        return values

    def chunked(self) -> tuple[Array, Array, Array]:
        """Return each chunk's kind, and each kind's coefficients and row sums by lane.

        Kind 0 is that of the middle chunk, which on a constant stencil is the interior's.
        """
        *leading, last = self.classes
        lanes = np.full(-(-len(last) // LANES) * LANES, last[-1])
        lanes[: len(last)] = last
        lanes = lanes.reshape(-1, LANES)
        changes = np.concatenate([[True], (lanes[1:] != lanes[:-1]).any(axis=1)])
        patterns, kinds = lanes[changes], np.zeros((), np.int32)
        for classes, count in zip(leading, self.sums.shape, strict=False):
            kinds = kinds[..., None] * np.int32(count) + classes.astype(np.int32)
        kinds = (
            kinds.reshape(-1, 1) * np.int32(len(patterns)) + np.cumsum(changes, dtype=np.int32) - 1
        )
        count = math.prod(self.sums.shape[:-1]) * len(patterns)
        table = self.values.take(patterns, axis=-1).reshape(len(self.values), count, LANES)
        table = np.ascontiguousarray(table.transpose(1, 0, 2))
        sums = self.sums.take(patterns, axis=-1).reshape(count, LANES)
        row = (
            np.ravel_multi_index([len(c) // 2 for c in leading], self.shape[:-1]) if leading else 0
        )
        middle, renamed = kinds[row, len(lanes) // 2], np.arange(count, dtype=np.int32)
        for array in (renamed, table, sums):
            array[[0, middle]] = array[[middle, 0]]
        return renamed.take(kinds), table, sums
