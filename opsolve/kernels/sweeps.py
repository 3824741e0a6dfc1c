"""Apply a symmetric stencil matrix to vectors in the packed layout.

A row is `mass[i] x[i] + sum over taps of table[kinds[slot], tap, lane] (x[j] - x[i])`.
Chunks with equal coefficients share a kind. Working with differences keeps constants exactly
in the null space, which rounded coefficients would not. Tap t lies in the adjacent row
`taps[t, 0]`, shifted by `taps[t, 1]` cells. An empty array stands for a term that is absent.
"""

from typing import Any

import numpy as np

from opsolve.kernels.jit import Array, Kernel, inline, lean_kernel
from opsolve.kernels.lanes import (
    GROUP,
    LANES,
    blend,
    fence,
    load,
    load_group,
    prefetch,
    shifted,
    store,
    stream,
)

# What a sweep writes: step gain b; x + step gain (b - A x); and step scale (b - A x).
FROM_ZERO, SMOOTH, RESIDUAL = range(3)
AHEAD = 32 * LANES  # How far ahead a large vector is fetched.
CACHED = 1 << 21  # About this many numbers fit in the last cache.
_BLOCK = 16  # Groups that one sweep takes before the next has its turn.


@inline
def neighbour(links: Array, taps: Array, slot: int, tap: Any) -> int:
    """Where the cells that a tap reads begin."""
    return np.int64(links[np.uintp(slot), np.uintp(taps[tap, 0])]) * LANES + taps[tap, 1]


@inline
def _tap_sum(
    read: Kernel, links: Array, taps: Array, table: Array, row: int, x: Array, slot: int
) -> Any:
    """The taps' sum on the chunk or the group that `read` loads, from one row of the table."""
    centre = read(x, slot * LANES)
    even = odd = blend(0, centre, 0.0)
    for tap in range(np.uintp(0), np.uintp(len(taps)), np.uintp(2)):  # They come in opposite pairs.
        even = even + (read(x, neighbour(links, taps, slot, tap)) - centre) * load(table, row)
        cells = read(x, neighbour(links, taps, slot, tap + np.uintp(1)))
        odd, row = odd + (cells - centre) * load(table, row + LANES), row + 2 * LANES
    return even + odd


@inline
def _row_sum(
    read: Kernel, links: Array, reaches: Array, table: Array, row: int, x: Array, slot: int
) -> Any:
    """As `_tap_sum`, where taps fill each row to its reach. Shuffles beat unaligned loads."""
    centre = read(x, slot * LANES)
    total = blend(0, centre, 0.0)

    def plus(total: Any, cells: Any, row: int) -> Any:
        return total + (cells - centre) * load(table, row), row + LANES

    for line in range(np.uintp(len(reaches))):
        at, reach = np.int64(links[np.uintp(slot), line]) * LANES, reaches[line]
        middle = read(x, at)
        if reach == 0:
            total, row = plus(total, middle, row)
            continue
        left, right = read(x, at - LANES), read(x, at + LANES)
        if reach == 2:
            total, row = plus(total, shifted(left, middle, 14), row)
        total, row = plus(total, shifted(left, middle, 15), row)
        if line != np.uintp(len(reaches) // 2):
            total, row = plus(total, middle, row)
        total, row = plus(total, shifted(middle, right, 1), row)
        if reach == 2:
            total, row = plus(total, shifted(middle, right, 2), row)
    return total


@lean_kernel
def sweep(
    start: int,
    stop: int,
    lean: int,
    lag: int,
    bits: Array,
    links: Array,
    taps: Array,
    kinds: Array,
    table: Array,
    mass: Array,
    words: Array,
    runs: Array,
    reaches: Array,
    stages: Array,
    b: Array,
    gain: Array,
    scale: Array,
    x: Array,
    out: Array,
) -> None:
    """Run a sweep for each (what, step) of `stages`, from x to out, back to x, and so on.

    Each sweep follows `lag` groups of slots behind the last, so memory is read once for all.
    At an end of the range that is inside the grid, each stops `lean` groups short of the last.
    `words` has each group's `bits`; `reaches` has each row's, if `_row_sum` applies.
    """

    def kind(slot: int) -> Any:
        return np.int64(kinds[np.uintp(slot)])

    low, high, width = lean * (start > 0), lean * (stop < len(runs)), len(taps) * LANES
    # What is too large for the caches is fetched ahead; a table, in a share during each sweep.
    share = -(-len(taps) // (GROUP * min(len(stages), 3))) * (table.size > CACHED)
    is_far = out.size > CACHED // 4
    is_streamed = len(stages) == 1 and out.size > 2 * CACHED and out.ctypes.data % 64 == 0
    for front in range(start, stop + (len(stages) - 1) * (lag - high), _BLOCK):
        coming = kind(GROUP * min(front + _BLOCK, len(runs) - 1)) * width
        for stage in range(len(stages)):
            what, step = np.int64(stages[stage, 0]), table.dtype.type(stages[stage, 1])
            source, target = (out, x) if stage & 1 else (x, out)
            factor = scale if what == RESIDUAL else gain
            first = GROUP * max(front - stage * lag, start + stage * low)
            last = GROUP * min(front + _BLOCK - stage * lag, stop - stage * high)
            for slot in range(first, last, GROUP):
                here = slot * LANES
                if is_far and stage == 0:
                    prefetch(source, np.int64(links[np.uintp(slot), -1]) * LANES + AHEAD)
                    if not is_streamed:
                        prefetch(target, here + AHEAD)
                    if factor.size:
                        prefetch(b, here + AHEAD)
                        prefetch(factor, here + AHEAD)
                if what == FROM_ZERO:
                    store(target, here, step * load_group(gain, here) * load_group(b, here))
                    continue
                is_run = runs[np.uintp(slot) // np.uintp(GROUP)] and (
                    kind(slot) == kind(slot + 1) == kind(slot + 2) == kind(slot + 3)
                )
                if is_run:  # Its chunks share each tap's address and coefficients.
                    row = kind(slot) * width
                    if reaches.size:
                        total = _row_sum(load_group, links, reaches, table, row, source, slot)
                    else:
                        total = _tap_sum(load_group, links, taps, table, row, source, slot)
                else:
                    for one in range(slot, slot + GROUP):
                        if bits[np.uintp(one)] == 0:
                            continue
                        row = kind(one) * width
                        if reaches.size:
                            for _ in range(share):
                                prefetch(table, coming)
                                coming += GROUP * LANES
                            part = _row_sum(load, links, reaches, table, row, source, one)
                        else:
                            part = _tap_sum(load, links, taps, table, row, source, one)
                        store(target, one * LANES, part)
                    total = load_group(target, here)
                centre = load_group(source, here)
                total = total + load_group(mass, here) * centre if mass.size else total
                value = load_group(b, here) - total if b.size else 0.0 - total
                value = load_group(factor, here) * value if factor.size else value
                value = step * value + centre if what == SMOOTH else step * value
                value = blend(words[np.uintp(slot) // np.uintp(GROUP)], value, 0.0)
                if is_streamed and is_run:
                    stream(target, here, value)
                else:
                    store(target, here, value)
    if is_streamed:
        fence()
