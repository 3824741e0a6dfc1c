"""Move vectors and matrices between a packed grid and the next coarser one.

Along a halved axis, coarse cell J spreads over fine cells 2 J - 2 to 2 J + 1 with four weights.
Along the last axis these are `across` (empty if that axis is not halved). The other axes are
folded into tables of rows: `children` and `parents` pair rows by the weights `down`.
"""

import numpy as np

from opsolve.kernels.jit import Array, kernel
from opsolve.kernels.lanes import (
    ALL,
    LANES,
    blend,
    evens,
    load,
    odds,
    shifted,
    store,
    weave_high,
    weave_low,
    zeros,
)
from opsolve.kernels.surveys import PLAIN
from opsolve.kernels.sweeps import neighbour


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


@kernel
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
    for slot in range(np.uintp(start), np.uintp(stop)):
        a = b = c = zeros(out)
        if bits[slot]:
            row, column = np.uintp(places[slot, 0]), np.int64(places[slot, 1])
            first = 2 * column if across.size else column
            for k in range(down.size):
                child = np.uintp(children[row, k])
                a = a + down[k] * load(fine, np.int64(fine_slots[child, np.uintp(first)]) * LANES)
                b = b + down[k] * load(
                    fine, np.int64(fine_slots[child, np.uintp(first + 1)]) * LANES
                )
                c = c + down[k] * load(
                    fine, np.int64(fine_slots[child, np.uintp(first + 2)]) * LANES
                )
            if across.size:
                u, v = shifted(a, b, 14), shifted(b, c, 14)
                early = across[0] * evens(u, v) + across[1] * odds(u, v)
                b = early + across[2] * evens(b, c) + across[3] * odds(b, c)
        store(out, np.int64(slot) * LANES, b)


@kernel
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
    outside = coarse_slots.shape[0] - 1
    for slot in range(np.uintp(start), np.uintp(stop)):
        if bits[slot] == 0:
            continue
        here, row, column = np.int64(slot) * LANES, np.uintp(places[slot, 0]), places[slot, 1]
        first = (column >> 1 if across.size else column) + 1
        a = b = zeros(out)
        for k in range(down.size):
            parent = np.uintp(parents[row, k])
            if parent != outside:
                a = a + down[k] * load(
                    coarse, np.int64(coarse_slots[parent, np.uintp(first)]) * LANES
                )
                b = b + down[k] * load(
                    coarse, np.int64(coarse_slots[parent, np.uintp(first + 1)]) * LANES
                )
        if across.size:
            b = shifted(a, b, 1)
            even, odd = across[2] * a + across[0] * b, across[3] * a + across[1] * b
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


@kernel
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
    row_targets: Array,
    row_weights: Array,
    column_targets: Array,
    column_weights: Array,
    out: Array,
) -> None:
    """Compute the coefficients of P^T S A S P for the coarse kinds `start` to `stop`.

    Rows are coarsened first: tap t of child row k (the last t is the diagonal) adds to the
    half-way taps `row_targets[k, t]`. Half-way tap m at child column k then adds to the coarse
    taps `column_targets[m, k]`. Both lists end at their first zero weight.
    """
    count, between = taps.shape[0], column_targets.shape[0]
    half = np.zeros((3, between, LANES), out.dtype)
    size, previous = between * LANES, -2
    for kind in range(start, stop):
        slot = owners[kind]
        row, column = places[slot, 0], places[slot, 1]
        # A chunk's third child is the first child of the chunk on its right.
        follows = halved and slot == previous + 1 and row == places[previous, 0]
        follows, previous = follows and column == places[previous, 1] + 1, slot
        for m in range(0, size, LANES):
            store(half, m, load(half, 2 * size + m) if follows else zeros(half))
            store(half, size + m, 0.0)
            store(half, 2 * size + m, 0.0)
        for part in range(0 if halved and not follows else 1, 3 if halved else 2):
            for k in range(children.shape[1]):
                child = fine_slots[children[row, k], (2 * column if halved else column) + part]
                if bits[child] == 0:
                    continue
                own = load(scale, np.int64(child) * LANES)
                centre = load(mass, np.int64(child) * LANES) if mass.size else zeros(half)
                first = np.int64(kinds[child]) * count
                for tap in range(np.uintp(count + 1)):
                    if tap < count:
                        weight = load(table, (first + np.int64(tap)) * LANES)
                        centre = centre - weight
                        value = own * weight * load(scale, neighbour(links, taps, child, tap))
                    else:
                        value = own * centre * own
                    for j in range(row_targets.shape[2]):
                        if row_weights[k, tap, j] == 0:
                            break
                        m = part * size + row_targets[k, tap, j] * LANES
                        store(half, m, load(half, m) + row_weights[k, tap, j] * value)
        base = kind * out.shape[1] * LANES
        for m in range(out.shape[1]):
            store(out, base + m * LANES, 0.0)
        for m in range(between):
            a, b = load(half, m * LANES), load(half, size + m * LANES)
            c = load(half, 2 * size + m * LANES)
            u, v = shifted(a, b, 14), shifted(b, c, 14)
            for k in range(column_targets.shape[1]):
                if not halved:
                    value = b
                elif k < 2:
                    value = odds(u, v) if k else evens(u, v)
                else:
                    value = odds(b, c) if k == 3 else evens(b, c)
                for j in range(column_targets.shape[2]):
                    if column_weights[m, k, j] == 0:
                        break
                    at = base + column_targets[m, k, j] * LANES
                    store(out, at, load(out, at) + column_weights[m, k, j] * value)
