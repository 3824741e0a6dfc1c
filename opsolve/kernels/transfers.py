"""Move vectors and matrices between a packed grid and the next coarser one.

Along a halved axis, coarse cell J spreads over fine cells 2 J - 2 to 2 J + 1 with four weights.
Along the last axis these are `across` (empty if that axis is not halved). The other axes are
folded into tables of rows: `children` and `parents` pair rows by the weights `down`.
Where chunks lie side by side on both grids, a group of coarse ones is taken at a time.
"""

from typing import Any

import numpy as np

from opsolve.kernels.jit import Array, Kernel, inline, kernel, lean_kernel
from opsolve.kernels.lanes import (
    ALL,
    GROUP,
    LANES,
    blend,
    delayed,
    evens,
    fence,
    load,
    load_group,
    odds,
    prefetch,
    shifted,
    store,
    stream,
    weave_high,
    weave_low,
    zeros,
)
from opsolve.kernels.layout import EMPTY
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


@inline
def _cut(places: Array, slot: int) -> int:
    """The next slot that no run straddles, so that results do not depend on the threads."""
    while slot < len(places) and places[slot, 1] % (2 * GROUP) > 0:
        if places[slot, 0] != places[slot - 1, 0]:
            break
        slot += 1
    return slot


@inline
def _starts_run(places: Array, slot: int, stop: int, count: int) -> bool:
    """Whether this slot and the next ones hold `count` chunks in a row, from a multiple of that."""
    first, last = np.uintp(slot), np.uintp(slot + count - 1)
    return (
        places[first, 1] % count == 0
        and slot + count <= stop
        and places[last, 0] == places[first, 0]
        and places[last, 1] == places[first, 1] + count - 1
    )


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
    is_streamed = out.size > CACHED and out.ctypes.data % 64 == 0

    def child(row: Any, k: Any, column: int) -> Any:
        return np.int64(fine_slots[np.uintp(children[row, k]), np.uintp(column)])

    def gathered(read: Kernel, count: int, row: Any, first: int) -> Any:
        a = b = c = blend(0, read(fine, 0), 0.0)
        for k in range(np.uintp(down.size)):
            middle, right = child(row, k, first) * LANES, child(row, k, first + count) * LANES
            a = a + down[k] * load(fine, child(row, k, first - 1) * LANES)
            b, c = b + down[k] * read(fine, middle), c + down[k] * read(fine, right)
            if is_far and count > 1 and k >= down.size - 2:  # The others were read just now.
                prefetch(fine, middle + AHEAD)
                prefetch(fine, right + AHEAD)
        if not across.size:
            return b
        even, odd = evens(b, c), odds(b, c)
        left = across[0] * evens(a, a) + across[1] * odds(a, a)
        early = delayed(left, across[0] * even + across[1] * odd)
        return early + across[2] * even + across[3] * odd

    slot, stop = _cut(places, start), _cut(places, stop)
    while slot < stop:
        here, row, column = (
            slot * LANES,
            np.uintp(places[np.uintp(slot), 0]),
            places[np.uintp(slot), 1],
        )
        first, is_used = (2 * column if across.size else column) + 1, bits[np.uintp(slot)] != 0
        is_run = is_used and across.size > 0 and _starts_run(places, slot, stop, GROUP)
        is_run = is_run and first + 2 * GROUP <= fine_slots.shape[1]
        for k in range(np.uintp(down.size * is_run)):
            head = child(row, k, first)
            if head == EMPTY or child(row, k, first + 2 * GROUP - 1) != head + 2 * GROUP - 1:
                is_run = False
                break
        if is_run:
            value = gathered(load_group, GROUP, row, first)
            if is_streamed:
                stream(out, here, value)
            else:
                store(out, here, value)
        else:
            store(out, here, gathered(load, 1, row, first) if is_used else zeros(out))
        slot += GROUP if is_run else 1
    if is_streamed:
        fence()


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
    outside, is_far = coarse_slots.shape[0] - 1, out.size > CACHED // 4

    def parent(row: Any, k: Any, column: int) -> Any:
        return np.int64(coarse_slots[np.uintp(parents[np.uintp(row), k]), np.uintp(column)])

    def spread(read: Kernel, count: int, row: Any, first: int) -> Any:
        a = b = blend(0, read(coarse, 0), 0.0)
        for k in range(np.uintp(down.size)):
            if parents[np.uintp(row), k] != outside:
                left, right = parent(row, k, first) * LANES, parent(row, k, first + 1) * LANES
                a, b = a + down[k] * read(coarse, left), b + down[k] * read(coarse, right)
                if is_far and count > 1:
                    prefetch(coarse, left + AHEAD)
        if not across.size:
            return a, a
        b = shifted(a, b, 1)
        even, odd = across[2] * a + across[0] * b, across[3] * a + across[1] * b
        return weave_low(even, odd), weave_high(even, odd)

    def add(read: Kernel, count: int, slot: int, value: Any) -> None:
        here, word = slot * LANES, np.int64(0)
        for k in range(count):
            word |= np.int64(bits[np.uintp(slot + k)]) << LANES * k
        if is_far and count > 1:
            prefetch(out, here + AHEAD)
        value = value * read(scale, here) if scale.size else value
        store(out, here, read(out, here) + blend(word, value, 0.0))

    low = high = zeros(out)
    slot, stop, latest = _cut(places, start), _cut(places, stop), (-1, -1)
    while slot < stop:
        if bits[np.uintp(slot)] == 0:
            slot += 1
            continue
        row, column = int(places[np.uintp(slot), 0]), places[np.uintp(slot), 1]
        first = (column >> 1 if across.size else column) + 1
        is_run = across.size > 0 and _starts_run(places, slot, stop, 2 * GROUP)
        for k in range(np.uintp(down.size * is_run)):
            if parents[np.uintp(row), k] != outside:
                head = parent(row, k, first)
                is_run &= (head != EMPTY) & (parent(row, k, first + GROUP) == head + GROUP)
        if is_run:
            early, late = spread(load_group, GROUP, row, first)
            add(load_group, GROUP, slot, early)
            add(load_group, GROUP, slot + GROUP, late)
        else:
            if row != latest[0] or first != latest[1]:  # Two chunks have the same parents.
                (low, high), latest = spread(load, 1, row, first), (row, first)
            add(load, 1, slot, high if column & 1 else low)
        slot += 2 * GROUP if is_run else 1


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
