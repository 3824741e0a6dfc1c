"""Apply a symmetric stencil matrix to vectors in the packed layout.

A row is `mass[i] x[i] + sum over taps of table[kinds[slot], tap, lane] (x[j] - x[i])`.
Chunks with equal coefficients share a kind. Working with differences keeps constants exactly
in the null space, which rounded coefficients would not. Tap t lies in the adjacent row
`taps[t, 0]`, shifted by `taps[t, 1]` cells. An empty array stands for a term that is absent.
"""

# ruff: noqa: B023  (Numba inlines the closure in the loop.)

from typing import Any

import numpy as np

from opsolve.kernels.jit import Array, inline, lean_kernel
from opsolve.kernels.lanes import LANES, blend, load, prefetch, shifted, store, zeros
from opsolve.kernels.layout import GROUP

# What a sweep writes: step gain b; x + step gain (b - A x); and step scale (b - A x).
FROM_ZERO, SMOOTH, RESIDUAL = range(3)
_AHEAD = 32 * LANES
_CACHED = 1 << 21
_BLOCK = 16  # Groups that one sweep takes before the next has its turn.


@inline
def neighbour(links: Array, taps: Array, slot: int, tap: int) -> int:
    """Where the cells that a tap reads begin."""
    return np.int64(links[np.uintp(slot), np.uintp(taps[tap, 0])]) * LANES + taps[tap, 1]


@inline
def _run_sums(links: Array, taps: Array, table: Array, row: int, x: Array, slot: int) -> Any:
    """Four chunks of one kind, side by side, share each tap's address and coefficient."""
    here = slot * LANES
    c0, c1 = load(x, here), load(x, here + LANES)
    c2, c3 = load(x, here + 2 * LANES), load(x, here + 3 * LANES)
    t0 = t1 = t2 = t3 = zeros(x)
    for tap in range(np.uintp(len(taps))):
        here, weight = neighbour(links, taps, slot, tap), load(table, row)
        t0 = t0 + weight * (load(x, here) - c0)
        t1 = t1 + weight * (load(x, here + LANES) - c1)
        t2 = t2 + weight * (load(x, here + 2 * LANES) - c2)
        t3 = t3 + weight * (load(x, here + 3 * LANES) - c3)
        row += LANES
    return t0, t1, t2, t3, here


@inline
def _box_sum(links: Array, box: int, table: Array, row: int, x: Array, slot: int) -> Any:
    """Where taps fill a box, three loads serve each of its rows."""
    centre, far = load(x, slot * LANES), (box - 1) * LANES
    t0 = t1 = t2 = zeros(x)
    for line in range(np.uintp(links.shape[1])):
        at = np.int64(links[np.uintp(slot), line]) * LANES
        left, middle, right = load(x, at - LANES), load(x, at), load(x, at + LANES)
        if far:
            t0 = t0 + load(table, row) * (shifted(left, middle, 14) - centre)
            row += LANES
        t1 = t1 + load(table, row) * (shifted(left, middle, 15) - centre)
        if 2 * np.int64(line) + 1 != links.shape[1]:
            row += LANES
            t2 = t2 + load(table, row) * (middle - centre)
        t0 = t0 + load(table, row + LANES) * (shifted(middle, right, 1) - centre)
        if far:
            t1 = t1 + load(table, row + 2 * LANES) * (shifted(middle, right, 2) - centre)
        row += 2 * LANES + far
    return t0 + t1 + t2


@inline
def _tap_sum(links: Array, taps: Array, table: Array, row: int, x: Array, slot: int) -> Any:
    centre, total = load(x, slot * LANES), zeros(x)
    for tap in range(np.uintp(len(taps))):
        total = total + load(table, row) * (load(x, neighbour(links, taps, slot, tap)) - centre)
        row += LANES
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
    runs: Array,
    box: int,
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
    """

    def kind(slot: int) -> Any:
        return np.int64(kinds[np.uintp(slot)])

    low, high, width = lean * (start > 0), lean * (stop < len(runs)), len(taps) * LANES
    # A table too large for the caches is fetched a block ahead, a share during each sweep.
    share = -(-len(taps) // (4 * min(len(stages), 3))) * (table.size > _CACHED)
    for front in range(start, stop + (len(stages) - 1) * (lag - high), _BLOCK):
        coming = kind(GROUP * min(front + _BLOCK, len(runs) - 1)) * width
        for stage in range(len(stages)):
            what, step = np.int64(stages[stage, 0]), table.dtype.type(stages[stage, 1])
            source, target = (out, x) if stage & 1 else (x, out)
            factor = scale if what == RESIDUAL else gain
            first = GROUP * max(front - stage * lag, start + stage * low)
            last = GROUP * min(front + _BLOCK - stage * lag, stop - stage * high)

            def finish(slot: int, total: Any) -> None:
                here = slot * LANES
                total = total + load(mass, here) * load(source, here) if mass.size else total
                value = (load(b, here) if b.size else zeros(x)) - total
                value = step * (load(factor, here) * value if factor.size else value)
                value = load(source, here) + value if what == SMOOTH else value
                store(target, here, blend(bits[np.uintp(slot)], value, 0.0))

            if what == FROM_ZERO:
                for here in range(first * LANES, last * LANES, LANES):
                    store(target, here, step * load(gain, here) * load(b, here))
                continue
            for slot in range(first, last, GROUP):
                if runs[np.uintp(slot) // np.uintp(GROUP)] and (
                    kind(slot) == kind(slot + 1) == kind(slot + 2) == kind(slot + 3)
                ):
                    sums = _run_sums(links, taps, table, kind(slot) * width, source, slot)
                    if stage == 0:
                        prefetch(source, sums[4] + _AHEAD)  # The last tap's row is the new one.
                        prefetch(target, slot * LANES + _AHEAD)
                        if factor.size:
                            prefetch(b, slot * LANES + _AHEAD)
                            prefetch(factor, slot * LANES + _AHEAD)
                    finish(slot, sums[0])
                    finish(slot + 1, sums[1])
                    finish(slot + 2, sums[2])
                    finish(slot + 3, sums[3])
                    continue
                for one in range(slot, slot + GROUP):
                    if bits[np.uintp(one)] == 0:
                        store(target, one * LANES, 0.0)
                    elif box:
                        for _ in range(share):
                            prefetch(table, coming)
                            coming += 4 * LANES
                        finish(one, _box_sum(links, box, table, kind(one) * width, source, one))
                    else:
                        finish(one, _tap_sum(links, taps, table, kind(one) * width, source, one))
