"""Move vectors and matrices between a packed grid and the next coarser one.

Along a halved axis, coarse cell J spreads over fine cells 2 J - 2 to 2 J + 1 with four weights.
Along the last axis these are `across` (empty if that axis is not halved). The other axes are
folded into tables of rows: `children` and `parents` pair rows by the weights `down`.
"""

import numpy as np

from opsolve.kernels.jit import Array, inline, kernel, lean_kernel
from opsolve.kernels.lanes import (
    ALL,
    LANES,
    blend,
    evens,
    load,
    odds,
    prefetch,
    shifted,
    store,
    weave_high,
    weave_low,
    zeros,
)
from opsolve.kernels.surveys import PLAIN
from opsolve.kernels.sweeps import AHEAD, CACHED, neighbour


@kernel
def coarsen_active(slots: Array, bits: Array, children: Array, across: Array, out: Array) -> None:
    """Mark the coarse cells that spread over an active fine one."""
    line = np.empty(slots.shape[1], np.int64)
    for row in range(out.shape[0]):
        line[:] = 0
        for k in range(children.shape[1]):
            source = slots[children[row, k]]
            for column in range(line.size):
                line[column] |= bits[np.uintp(source[column])]
        for column in range(out.shape[1]):
            if across.size == 0:
                out[row, column] = line[column + 1]
                continue
            left, middle, right = line[2 * column], line[2 * column + 1], line[2 * column + 2]
            window, word = left >> (LANES - 2) | middle << 2 | right << (LANES + 2), 0
            for k in range(4):
                word |= window >> k if across[k] else 0
            word &= 0x55555555  # Keep the even bits, and close the gaps between them.
            word = (word | word >> 1) & 0x33333333
            word = (word | word >> 2) & 0x0F0F0F0F
            word = (word | word >> 4) & 0x00FF00FF
            out[row, column] = (word | word >> 8) & ALL


@lean_kernel
def restrict(
    start: int,
    stop: int,
    places: Array,
    bits: Array,
    children: Array,
    down: Array,
    across: Array,
    fine_slots: Array,
    fine: Array,
    out: Array,
) -> None:
    """out = P^T fine."""
    is_far = fine.size > CACHED // 4
    for slot in range(np.uintp(start), np.uintp(stop)):
        a = b = c = zeros(out)
        if bits[slot]:
            row, column = np.uintp(places[slot, 0]), np.int64(places[slot, 1])
            first = 2 * column if across.size else column
            for k in range(down.size):
                child = np.uintp(children[row, k])
                left = np.int64(fine_slots[child, np.uintp(first)]) * LANES
                middle = np.int64(fine_slots[child, np.uintp(first + 1)]) * LANES
                right = np.int64(fine_slots[child, np.uintp(first + 2)]) * LANES
                a, b = a + down[k] * load(fine, left), b + down[k] * load(fine, middle)
                c = c + down[k] * load(fine, right)
                if is_far and column & 1:
                    prefetch(fine, right + AHEAD)
            if across.size:
                u, v = shifted(a, b, 14), shifted(b, c, 14)
                early = across[0] * evens(u, v) + across[1] * odds(u, v)
                b = early + across[2] * evens(b, c) + across[3] * odds(b, c)
        store(out, np.int64(slot) * LANES, b)


@lean_kernel
def prolong(
    start: int,
    stop: int,
    places: Array,
    bits: Array,
    parents: Array,
    down: Array,
    across: Array,
    coarse_slots: Array,
    coarse: Array,
    scale: Array,
    out: Array,
) -> None:
    """out += scale P coarse, on the active cells."""
    outside, latest = coarse_slots.shape[0] - 1, (-1, -1)
    even = odd = zeros(out)
    for slot in range(np.uintp(start), np.uintp(stop)):
        if bits[slot] == 0:
            continue
        here, row, column = np.int64(slot) * LANES, int(places[slot, 0]), places[slot, 1]
        first = (column >> 1 if across.size else column) + 1
        if row != latest[0] or first != latest[1]:  # Two chunks have the same parents.
            a = b = zeros(out)
            for k in range(down.size):
                parent = np.uintp(parents[np.uintp(row), k])
                if parent != outside:
                    left = np.int64(coarse_slots[parent, np.uintp(first)]) * LANES
                    right = np.int64(coarse_slots[parent, np.uintp(first + 1)]) * LANES
                    a, b = a + down[k] * load(coarse, left), b + down[k] * load(coarse, right)
            even, latest = a, (row, first)
            if across.size:
                b = shifted(a, b, 1)
                even, odd = across[2] * a + across[0] * b, across[3] * a + across[1] * b
        a = even
        if across.size:
            a = weave_high(even, odd) if column & 1 else weave_low(even, odd)
        if scale.size:
            a = a * load(scale, here)
        store(out, here, load(out, here) + blend(bits[slot], a, 0.0))


@kernel
def assign_kinds(
    places: Array,
    bits: Array,
    children: Array,
    halved: bool,
    fine_slots: Array,
    fine_plain: Array,
    kinds: Array,
    owners: Array,
) -> int:
    """Let chunks with only plain children share a kind; return the number of kinds.

    `owners[kind]` is a slot of that kind, from which its coefficients can be computed.
    """
    count = PLAIN + 1
    for slot in range(bits.size):
        if bits[slot] == 0:
            continue
        row, column = places[slot, 0], places[slot, 1]
        first, last = (2 * column, 2 * column + 3) if halved else (column + 1, column + 2)
        plain = True
        for k in range(children.shape[1]):
            for chunk in range(first, last):
                plain &= fine_plain[np.uintp(fine_slots[children[row, k], chunk])]
        kinds[slot] = PLAIN if plain else count
        owners[kinds[slot]] = slot
        count += not plain
    return count


@inline
def _mix(ends: Array, sources: Array, weights: Array, x: Array, out: Array, first: int) -> None:
    """Multiply chunks of x by a sparse matrix, whose rows have an even number of entries."""
    entry = np.uintp(0)
    for row in range(ends.size):
        even = odd = zeros(x)
        while entry < ends[np.uintp(row)]:
            second = entry + np.uintp(1)
            even = even + weights[entry] * load(x, sources[entry])
            odd = odd + weights[second] * load(x, sources[second])
            entry = second + np.uintp(1)
        store(out, first + row * LANES, even + odd)


@lean_kernel
def galerkin(
    start: int,
    stop: int,
    owners: Array,
    places: Array,
    children: Array,
    halved: bool,
    fine_slots: Array,
    bits: Array,
    links: Array,
    taps: Array,
    kinds: Array,
    table: Array,
    mass: Array,
    scale: Array,
    by_rows: tuple[Array, Array, Array],
    by_columns: tuple[Array, Array, Array],
    out: Array,
    fine: Array,
    half: Array,
) -> None:
    """Compute the coefficients of P^T S A S P for the coarse kinds `start` to `stop`.

    `by_rows` maps the taps of a chunk's child rows, each followed by its diagonal, to half-way
    taps. `by_columns` maps those, at each child column, to the coarse taps. Both go through the
    scratch vector `fine`; `half` holds the half-way taps of three chunks.
    """
    count, size, previous = len(taps), len(by_rows[0]) * LANES, -2
    left, middle, right = 0, size, 2 * size
    for kind in range(start, stop):
        slot = owners[kind]
        row, column = places[slot, 0], places[slot, 1]
        # A chunk's third child is the first child of the chunk on its right.
        follows = halved and slot == previous + 1 and row == places[previous, 0]
        follows, previous = follows and column == places[previous, 1] + 1, slot
        left, right = right, left
        for part in range(0 if halved and not follows else 1, 3 if halved else 2):
            at, used, first = 0, False, left if part == 0 else middle if part == 1 else right
            for k in range(children.shape[1]):
                child = np.int64(fine_slots[children[row, k], (column << halved) + part])
                used |= bits[np.uintp(child)] != 0
                own, entry = load(scale, child * LANES), np.int64(kinds[np.uintp(child)]) * count
                centre = load(mass, child * LANES) if mass.size else zeros(half)
                for tap in range(np.uintp(count)):
                    weight = load(table, (entry + np.int64(tap)) * LANES)
                    store(fine, at, own * weight * load(scale, neighbour(links, taps, child, tap)))
                    centre, at = centre - weight, at + LANES
                store(fine, at, own * centre * own)
                at += LANES
            if used:
                _mix(by_rows[0], by_rows[1], by_rows[2], fine, half, first)
            else:
                for m in range(first, first + size, LANES):
                    store(half, m, 0.0)
        for m in range(0, size, LANES):
            a, b, c = load(half, left + m), load(half, middle + m), load(half, right + m)
            if halved:
                u, v = shifted(a, b, 14), shifted(b, c, 14)
                store(fine, 4 * m, evens(u, v))
                store(fine, 4 * m + LANES, odds(u, v))
                store(fine, 4 * m + 2 * LANES, evens(b, c))
                store(fine, 4 * m + 3 * LANES, odds(b, c))
            else:
                store(fine, m, b)
        _mix(by_columns[0], by_columns[1], by_columns[2], fine, out, kind * out.shape[1] * LANES)
