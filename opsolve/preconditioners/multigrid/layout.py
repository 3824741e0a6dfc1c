"""Vectors that store only the chunks of a grid that are in use. See `kernels.layout`."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from opsolve.core import team, vectors
from opsolve.core.checks import Shape
from opsolve.core.operator import Operator
from opsolve.core.team import Slabs
from opsolve.kernels import layout as kernels
from opsolve.kernels.jit import Array, Kernel, flat
from opsolve.kernels.lanes import GROUP, LANES
from opsolve.kernels.threads import parallel


def related_rows(
    shape: Shape, other: Shape, offsets: Array, times: Array | int = 1, over: Array | int = 1
) -> Array:
    """For each row of a grid and offset, the row of `other` at (row * times + offset) / over."""
    axes = np.array([shape[:-1], other[:-1], shape[:-1], shape[:-1]], np.int64)
    axes[2], axes[3] = times, over
    return kernels.related_rows(*axes, np.array(offsets, np.int64, order="C"))


def as_bits(active: Array) -> Array:
    """One word a chunk, with a bit for each active cell."""
    octets = np.packbits(active.reshape(-1, active.shape[-1]), axis=1, bitorder="little")
    bits = np.zeros((len(octets), -(-active.shape[-1] // LANES)), "<u2")
    bits.view(np.uint8)[:, : octets.shape[1]] = octets
    return bits.astype(np.uint16, copy=False)


class Margins:
    """The active chunks of a layout that other members of a team own, if there are any."""

    def __init__(self, layout: "Layout", slabs: Slabs | None) -> None:
        self.slabs, first, last = slabs, 0, layout.count
        if slabs is not None:
            slots = np.flatnonzero(layout.bits)
            rows = layout.places[slots, 0] // math.prod(layout.shape[1:-1])
            self._sent, self._received = (
                [(peer, slots[slice(*rows.searchsorted([r.start, r.stop]))]) for peer, r in way]
                for way in slabs.traffic
            )
            for peer, shared in self._sent + self._received:
                if peer < slabs.team.rank:
                    first = int(shared.max(initial=first - 1)) + 1
                else:
                    last = int(shared.min(initial=last))
        self.interior = -(-first // GROUP), last // GROUP  # Groups that no other member shares.

    def share(self, array: Array, kinds: Array | None = None) -> Array:
        """Fetch these chunks of a vector, or of a table that `kinds` indexes; return the array."""
        if self.slabs is not None:
            rows = array.reshape(-1, LANES) if kinds is None else array
            sent, received = (
                [(peer, slots if kinds is None else kinds[slots]) for peer, slots in way]
                for way in (self._sent, self._received)
            )
            incoming = [(peer, rows[index]) for peer, index in received]
            self.slabs.team.swap([(peer, rows[index]) for peer, index in sent], incoming)
            for (_, index), (_, values) in zip(received, incoming, strict=True):
                rows[index] = values
        return array

    def clear(self, vector: Array) -> Array:
        """Zero these chunks, so that sums over the team count each cell once; return the vector."""
        for _, slots in self._received if self.slabs else ():
            vector.reshape(-1, LANES)[slots] = 0
        return vector


class Layout:
    """Where the active cells of a grid, and the cells that their stencils read, are stored.

    If the grid is split into `slabs`, this is the layout of one member's window.
    """

    def __init__(self, shape: Shape, active: Array, offsets: Array, slabs: Slabs | None) -> None:
        self.shape, self.offsets, self.slabs = shape, offsets, slabs
        self.whole = shape if slabs is None else (slabs.cuts[-1], *shape[1:])
        listed = offsets.tolist()
        assert len(listed) % 2 == 0, "the sweeps take taps in pairs"
        rows = sorted({(0,) * (len(shape) - 1), *(tuple(offset[:-1]) for offset in listed)})
        self.taps = np.array(
            [(rows.index(tuple(o[:-1])), o[-1]) for o in listed], np.int64
        ).reshape(-1, 2)
        adjacent = related_rows(shape, shape, np.array(rows))
        self.slots = np.zeros((active.shape[0] + 1, active.shape[1] + 3), np.int32)
        reach = max((abs(offset[-1]) for offset in listed), default=0)
        self.end = kernels.mark_chunks(active, adjacent, reach, self.slots)
        self.count = (self.end // GROUP + 1) * GROUP
        self.size = self.count * LANES
        self.places = np.zeros((self.count, 2), np.int32)
        self.bits = np.zeros(self.count, np.uint16)
        self.links = np.ones((self.count, len(rows)), np.int32)
        cost = self.count * 4 * len(rows) // len(active)
        arrays = active, adjacent, self.slots, self.places, self.bits, self.links
        parallel(kernels.link_chunks, len(active), cost, *arrays)
        words = self.bits.astype("<u2", copy=False).view("<u8").astype(np.uint64, copy=False)
        runs = np.empty(self.count // GROUP, bool)
        self.lag = kernels.find_runs(self.links, runs)
        reaches = {tuple(offset[:-1]): offset[-1] for offset in listed}
        full = [[*row, k] for row, far in reaches.items() for k in range(-far, far + 1)]
        is_full = reach <= 2 and list(reaches) == rows and listed == list(filter(any, full))
        is_full = is_full and len(listed) > 2 * len(shape)  # A cross has too few shifts to gain.
        self.groups = words, runs, np.array(list(reaches.values()) * is_full, np.int64)
        self.margins = Margins(self, slabs)
        own = self.bits if slabs is None else active.reshape(shape[0], -1)[slabs.inner]
        self.cells = (slabs.team if slabs else team.ALONE).total(int(np.bitwise_count(own).sum()))

    def active(self) -> Array:
        """Whether each stored cell is active."""
        return np.unpackbits(self.bits.astype("<u2").view(np.uint8), bitorder="little").view(bool)


def by_parts(function: Callable[[Array], Array], x: Array, ndim: int, dtype: Any = float) -> Array:
    """Apply a map of `dtype` arrays to each column of x, and to its real and imaginary parts."""
    if x.ndim > ndim:
        columns = list(np.moveaxis(x, -1, 0)) or [np.zeros(x.shape[:-1], x.dtype)]
        results = np.stack([by_parts(function, column, ndim, dtype) for column in columns], axis=-1)
        return results[..., : x.shape[-1]]
    if x.dtype.kind == "c":
        real, imaginary = (by_parts(function, part, ndim, dtype) for part in (x.real, x.imag))
        return real + 1j * imaginary
    return function(np.ascontiguousarray(x, dtype)).astype(x.dtype, copy=False)


class Frame(NamedTuple):
    """How a packed vector holds a grid's values: as `(value - origin) / unit`, in `dtype`."""

    origin: float = 0.0
    unit: float = 1.0
    dtype: Any = float


PLAIN_FRAME = Frame()


class Packing(Operator, native=True):
    """From a grid to the packed vector of its active cells.

    The layout sees the grid rolled by `shift`, and with a long axis last, to fill its lanes.
    """

    def __init__(self, active: Array, offsets: Array, shift: Shape | None = None) -> None:
        order, self._team = list(range(active.ndim)), team.current()
        movable = order[self._team.slabs is not None :]  # A split axis stays first.
        longest = max(movable, key=active.shape.__getitem__)
        if active.shape[-1] < min(2 * LANES, active.shape[longest]):
            order.append(order.pop(longest))
        self.order, self.shift = tuple(order), shift or (0,) * active.ndim
        seen = self._seen(self._team.widen(active))
        self.layout = Layout(seen.shape, as_bits(seen), offsets[:, order], self._team.slabs)
        super().__init__(active.shape, self.layout.size)

    def _seen(self, grid: Array) -> Array:
        if any(self.shift):
            grid = np.roll(grid, self.shift, range(grid.ndim))
        return np.ascontiguousarray(grid.transpose(self.order))

    def _on_rows(self, kernel: Kernel, first: int, count: int, frame: Frame, *rest: Any) -> None:
        """Run a kernel on these rows of a window, as if they were the grid."""
        layout, start, stop, places = (
            self.layout,
            kernels.FIRST,
            self.layout.end,
            self.layout.places,
        )
        if layout.slabs is not None:
            ends = np.array([first, first + count]) * math.prod(layout.shape[1:-1])
            start, stop = map(int, start + places[start:stop, 0].searchsorted(ends))
            places = places - np.array([ends[0], 0], np.int32)
        rest = places, layout.bits, layout.shape[-1], frame.origin, frame.unit, *rest
        parallel(lambda a, b: kernel(start + a, start + b, *rest), stop - start, LANES)

    def pack(self, grid: Array, fill: float | None = None, frame: Frame = PLAIN_FRAME) -> Array:
        """Pack the active cells. Given `fill`, put that there instead, and pack the other cells."""
        layout, out = self.layout, vectors.allocate(self.layout.size, frame.dtype)
        out[: kernels.FIRST * LANES] = out[layout.end * LANES :] = 0
        rest = fill is not None, float(((fill or 0) - frame.origin) / frame.unit), out

        def put(rows: Array, first: int) -> None:
            self._on_rows(kernels.pack, first, len(rows), frame, flat(self._seen(rows)), *rest)

        if (slabs := layout.slabs) is None:
            put(grid, 0)
        else:  # In three pieces, which saves a copy of the window.
            above, below = slabs.margins(grid)
            for rows, first in (above, 0), (grid, slabs.inner.start), (below, slabs.inner.stop):
                put(rows, first)
        return out

    def unpack(self, packed: Array, grid: Array, frame: Frame = PLAIN_FRAME) -> Array:
        """Write the active cells into a float64 grid, and return it."""
        layout, seen = self.layout, self._seen(grid)
        first = 0 if layout.slabs is None else layout.slabs.inner.start
        self._on_rows(kernels.unpack, first, len(grid), frame, flat(packed), seen.reshape(-1))
        if not np.may_share_memory(seen, grid):
            seen = seen.transpose(np.argsort(self.order))
            back = np.negative(self.shift)
            grid[...] = np.roll(seen, back, range(grid.ndim)) if back.any() else seen
        return grid

    def forward(self, x: Array) -> Array:
        return by_parts(lambda v: self.layout.margins.clear(self.pack(v)), x, len(self.in_shape))

    def adjoint(self, y: Array) -> Array:
        return by_parts(lambda v: self.unpack(v, vectors.zeros(self.in_shape, float)), y, 1)
