"""Build and use the packed layout of a grid.

A grid is rows (all axes but the last) of chunks (16 cells along the last axis). Only chunks in
use get a slot, in row order, so work follows the area being solved for. `slots[row, column + 1]`
is a chunk's slot, and one more row stands for everything outside the grid. Chunks without a
slot of their own share slot `EMPTY`, which stays zero, as do its two neighbours and some slots
at the end, which complete the last `GROUP`.
"""

import numpy as np

from opsolve.kernels.jit import Array, kernel, lean_kernel
from opsolve.kernels.lanes import ALL, GROUP, LANES, blend, load, store, zeros

EMPTY = 1
FIRST = 3


@kernel
def related_rows(shape: Array, other: Array, times: Array, over: Array, offsets: Array) -> Array:
    """For each row and offset, the row of `other` at (index * times + offset) / over."""
    count, outside = 1, 1
    for axis in range(shape.size):
        count, outside = count * shape[axis], outside * other[axis]
    out = np.empty((count, offsets.shape[0]), np.int32)
    index = np.zeros(shape.size, np.int64)
    for row in range(count):
        for k in range(offsets.shape[0]):
            target = 0
            for axis in range(shape.size):
                place, shift = index[axis] * times[axis] + offsets[k, axis], over[axis] - 1
                if place & shift or not 0 <= place >> shift < other[axis]:  # `over` is 1 or 2.
                    target = outside
                    break
                target = target * other[axis] + (place >> shift)
            out[row, k] = target
        for axis in range(shape.size - 1, -1, -1):
            index[axis] += 1
            if index[axis] < shape[axis]:
                break
            index[axis] = 0
    return out


@kernel
def mark_chunks(active: Array, adjacent: Array, reach: int, slots: Array) -> int:
    """Number the chunks that an active cell's stencil touches; return the next number."""
    rows, columns = active.shape
    low, high = (1 << reach) - 1, ALL ^ (ALL >> reach)
    wide = np.zeros(columns + 2, np.uint16)
    wanted = np.empty(columns, np.int32)
    for row in range(rows):
        for c in range(columns):
            wide[c + 1] = active[row, c]
        for c in range(columns):
            wanted[c] = wide[c + 1] | (wide[c] & high) | (wide[c + 2] & low)
        for k in range(adjacent.shape[1]):
            line = slots[adjacent[row, k]]
            for c in range(columns):
                line[c + 1] |= wanted[c]
    count = FIRST
    for row in range(rows + 1):
        for c in range(slots.shape[1]):
            used = slots[row, c] != 0 and row < rows
            slots[row, c] = count if used else EMPTY
            count += used
    return count


@kernel
def link_chunks(
    start: int,
    stop: int,
    active: Array,
    adjacent: Array,
    slots: Array,
    places: Array,
    bits: Array,
    links: Array,
) -> None:
    """Record each slot's row and column, its active lanes, and the slots in adjacent rows."""
    for row in range(start, stop):
        for column in range(active.shape[1]):
            slot = np.uintp(slots[row, column + 1])
            if slot != EMPTY:
                places[slot, 0], places[slot, 1], bits[slot] = row, column, active[row, column]
                for k in range(adjacent.shape[1]):
                    links[slot, k] = slots[np.uintp(adjacent[row, k]), column + 1]


@kernel
def find_runs(links: Array, runs: Array) -> int:
    """Mark the groups whose neighbours lie side by side; return how many groups a link spans."""
    farthest = 0
    for group in range(runs.size):
        first, follows = np.uintp(group * GROUP), True
        for k in range(links.shape[1]):
            for j in range(GROUP):
                link = links[first + np.uintp(j), k]
                follows &= link == links[first, k] + j
                farthest = max(farthest, abs(link - group * GROUP - j) if link != EMPTY else 0)
        runs[group] = follows
    return farthest // GROUP + 1


@lean_kernel
def pack(
    start: int,
    stop: int,
    places: Array,
    bits: Array,
    width: int,
    origin: float,
    unit: float,
    grid: Array,
    rest: bool,
    fill: float,
    out: Array,
) -> None:
    """Copy `(grid - origin) / unit` to the active cells; with `rest`, to the others.

    The active cells then get `fill`.
    """
    for slot in range(start, stop):
        first, lanes = places[np.uintp(slot), 1] * LANES, bits[np.uintp(slot)]
        source = np.int64(places[np.uintp(slot), 0]) * width + first
        if first + LANES <= width:
            store(out, slot * LANES, (1 / unit) * (load(grid, source) - origin))
        else:
            store(out, slot * LANES, 0.0)
            for lane in range(width - first):
                out[slot * LANES + lane] = (1 / unit) * (grid[source + lane] - origin)
        values = load(out, slot * LANES)
        store(out, slot * LANES, blend(lanes, fill, values) if rest else blend(lanes, values, 0.0))


@lean_kernel
def unpack(
    start: int,
    stop: int,
    places: Array,
    bits: Array,
    width: int,
    origin: float,
    unit: float,
    packed: Array,
    grid: Array,
) -> None:
    """Write `origin + unit packed` into a grid's active cells, and leave the others as they are."""
    for slot in range(start, stop):
        first, lanes = places[np.uintp(slot), 1] * LANES, bits[np.uintp(slot)]
        target = np.int64(places[np.uintp(slot), 0]) * width + first
        if lanes == 0:
            continue
        if first + LANES <= width:
            values = (zeros(grid) + unit) * load(packed, slot * LANES) + origin
            store(grid, target, blend(lanes, values, load(grid, target)))
        else:
            for lane in range(LANES):
                if lanes >> lane & 1:
                    grid[target + lane] = unit * packed[slot * LANES + lane] + origin
