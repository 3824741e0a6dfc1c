"""Apply a symmetric stencil matrix to vectors in the packed layout.

A row is `mass[i] x[i] + sum over taps of table[kinds[slot], tap, lane] (x[j] - x[i])`.
Chunks with equal coefficients share a kind. Working with differences keeps constants exactly
in the null space, which rounded coefficients would not. Tap t lies in the adjacent row
`taps[t, 0]`, shifted by `taps[t, 1]` cells. An empty array stands for a term that is absent.
"""

from typing import Any

import numpy as np

from opsolve.kernels.jit import Array, inline, kernel, lean_kernel
from opsolve.kernels.lanes import ALL, LANES, above, blend, load, magnitude, prefetch, store, zeros

PLAIN = 0  # The kind of the interior stencil.
_AHEAD = 32 * LANES


@inline
def neighbour(links: Array, taps: Array, slot: int, tap: int) -> int:
    """Where the cells that a tap reads begin."""
    return np.int64(links[np.uintp(slot), np.uintp(taps[tap, 0])]) * LANES + taps[tap, 1]


@lean_kernel
def sweep(
    start: int,
    stop: int,
    bits: Array,
    links: Array,
    taps: Array,
    kinds: Array,
    table: Array,
    mass: Array,
    runs: Array,
    x: Array,
    b: Array,
    gain: Array,
    step: float,
    carry: bool,
    out: Array,
) -> None:
    """out = carry x + step gain (b - A x) on the active cells, and zero on the others.

    Where four chunks and all their neighbours lie side by side (`runs`) and have one kind, they
    share each tap's address and coefficient. Both routes add in the same order.
    """

    def kind(slot: int) -> int:
        return kinds[np.uintp(slot)]

    def finish(slot: int, centre: Any, total: Any) -> None:
        here = slot * LANES
        total = total + load(mass, here) * centre if mass.size else total
        value = (load(b, here) if b.size else zeros(x)) - total
        value = step * (load(gain, here) * value if gain.size else value)
        store(out, here, blend(bits[np.uintp(slot)], centre + value if carry else value, 0.0))

    count, slot = taps.shape[0], start
    while slot < stop:
        here, k = slot * LANES, np.uintp(slot)
        row, c0, t0 = np.int64(kind(slot)) * count * LANES, load(x, here), zeros(x)
        if (
            runs[k]
            and slot + 4 <= stop
            and kind(slot) == kind(slot + 1) == kind(slot + 2) == kind(slot + 3)
        ):
            c1, c2, c3 = load(x, here + LANES), load(x, here + 2 * LANES), load(x, here + 3 * LANES)
            t1 = t2 = t3 = t0
            at = here
            for tap in range(np.uintp(count)):
                at, weight = neighbour(links, taps, slot, tap), load(table, row)
                t0 = t0 + weight * (load(x, at) - c0)
                t1 = t1 + weight * (load(x, at + LANES) - c1)
                t2 = t2 + weight * (load(x, at + 2 * LANES) - c2)
                t3 = t3 + weight * (load(x, at + 3 * LANES) - c3)
                row += LANES
            prefetch(x, at + _AHEAD)  # The last tap reads the row that is not yet cached.
            prefetch(out, here + _AHEAD)
            if gain.size:
                prefetch(b, here + _AHEAD)
                prefetch(gain, here + _AHEAD)
            finish(slot, c0, t0)
            finish(slot + 1, c1, t1)
            finish(slot + 2, c2, t2)
            finish(slot + 3, c3, t3)
            slot += 4
            continue
        if bits[k]:
            for tap in range(np.uintp(count)):
                t0 = t0 + load(table, row) * (load(x, neighbour(links, taps, slot, tap)) - c0)
                row += LANES
            finish(slot, c0, t0)
        else:
            store(out, here, 0.0)
        slot += 1


@kernel
def first_sweep(start: int, stop: int, b: Array, gain: Array, step: float, out: Array) -> None:
    """out = step gain b: a sweep from x = 0."""
    for here in range(start * LANES, stop * LANES, LANES):
        store(out, here, step * load(gain, here) * load(b, here))


@kernel
def diagonal(
    start: int, stop: int, bits: Array, kinds: Array, table: Array, mass: Array, out: Array
) -> None:
    """The matrix's diagonal on the active cells."""
    count = table.shape[1]
    for slot in range(start, stop):
        value = load(mass, slot * LANES) if mass.size else zeros(out)
        for tap in range(count):
            value = value - load(table, (np.int64(kinds[slot]) * count + tap) * LANES)
        store(out, slot * LANES, blend(bits[slot], value, 0.0))


@lean_kernel
def survey(
    start: int,
    stop: int,
    bits: Array,
    links: Array,
    taps: Array,
    kinds: Array,
    table: Array,
    mass: Array,
    scale: Array,
    tiny: float,
    gain: Array,
    sums: Array,
    plain: Array,
) -> None:
    """Find what smoothing and coarsening need to know of S A S, with S = diag(scale).

    `gain` is the reciprocal of d[i] = sum_j |A[i, j]| scale[j] / scale[i], and diag(d) >= A for
    any positive scale. `sums` are the row sums. A `plain` chunk has the interior stencil alone.
    """
    count = taps.shape[0]
    for slot in range(start, stop):
        here, lanes = slot * LANES, bits[slot]
        if lanes == 0:
            store(gain, here, 0.0)
            store(sums, here, 0.0)
            continue
        own = load(scale, here)
        centre = load(mass, here) if mass.size else zeros(gain)
        total, size, oddness = centre * own, zeros(gain), magnitude(centre) + magnitude(own - 1.0)
        for tap in range(count):
            weight = load(table, (np.int64(kinds[slot]) * count + tap) * LANES)
            theirs = load(scale, neighbour(links, taps, slot, tap))
            centre = centre - weight
            total = total + weight * (theirs - own)
            size = size + magnitude(weight) * theirs
            oddness = oddness + magnitude(theirs - own)
        size = size + magnitude(centre) * own
        store(gain, here, blend(lanes & above(size, tiny), own / size, 0.0))
        store(sums, here, blend(lanes, own * total, 0.0))
        plain[slot] = kinds[slot] == PLAIN and lanes == ALL and above(oddness, 0.0) == 0


@kernel
def flood(bits: Array, links: Array, taps: Array, kinds: Array, table: Array, seeds: Array) -> None:
    """Extend `seeds` to the active cells that couplings join to a seed or to an inactive cell."""
    pending, count = np.empty(seeds.size, np.int64), 0
    for cell in range(seeds.size):
        slot, lane = cell // LANES, cell % LANES
        if not bits[slot] >> lane & 1:
            continue
        for tap in range(taps.shape[0]):
            other = neighbour(links, taps, slot, tap) + lane
            if table[kinds[slot], tap, lane] and not bits[other // LANES] >> other % LANES & 1:
                seeds[cell] = True
        pending[count] = cell
        count += seeds[cell]
    while count:
        count -= 1
        slot, lane = pending[count] // LANES, pending[count] % LANES
        for tap in range(taps.shape[0]):
            other = neighbour(links, taps, slot, tap) + lane
            active = bits[other // LANES] >> other % LANES & 1
            if table[kinds[slot], tap, lane] and active and not seeds[other]:
                seeds[other], pending[count] = True, other
                count += 1


@kernel
def densify(
    bits: Array, links: Array, taps: Array, kinds: Array, table: Array, mass: Array, cells: Array
) -> Array:
    """The matrix among the given cells, for the coarsest grid."""
    out, index = np.zeros((cells.size, cells.size)), np.full(bits.size * LANES, -1)
    for i in range(cells.size):
        index[cells[i]] = i
    for i in range(cells.size):
        slot, lane = cells[i] // LANES, cells[i] % LANES
        out[i, i] = mass[cells[i]] if mass.size else 0.0
        for tap in range(taps.shape[0]):
            j, weight = (
                index[neighbour(links, taps, slot, tap) + lane],
                table[kinds[slot], tap, lane],
            )
            out[i, i] -= weight
            if j >= 0:
                out[i, j] += weight
    return out
