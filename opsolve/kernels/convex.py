"""One round's bookkeeping for bounds and for total variation, each in one pass."""

import math

import numpy as np

from opsolve.kernels.jit import Array, kernel

BLOCK = 256  # Cells whose work stays in the first cache.


@kernel
def newton(
    cells: Array, signs: Array, state: Array, products: Array, change: Array, moves: Array
) -> tuple[float, float, float]:
    """Fill `moves` with the changes of the slacks and multipliers, the two rows of `state`.

    Return the largest relative fall, and the gap's terms in the step's length and in its square.
    """
    fall = linear = square = 0.0
    for i in range(cells.size):
        slack, dual = state[0, i], state[1, i]
        ds = signs[i] * change[np.uintp(cells[i])]
        dz = ((products[i] if products.size else 0.0) - dual * ds) / slack - dual
        moves[0, i], moves[1, i] = ds, dz
        if -ds > fall * slack or -dz > fall * dual:
            fall = max(-ds / slack, -dz / dual)
        linear += slack * dz + dual * ds
        square += ds * dz
    return fall, linear, square


@kernel
def per_slack(cells: Array, signs: Array, values: Array, slacks: Array, out: Array) -> None:
    """Add `values / slacks` to their cells, with their signs if there are any."""
    for i in range(cells.size):
        out[np.uintp(cells[i])] += (signs[i] if signs.size else 1) * values[i] / slacks[i]


@kernel
def shrink(
    start: int,
    stop: int,
    cells: Array,
    gradient: Array,
    anchor: Array,
    roots: Array,
    relaxation: float,
    split: Array,
    dual: Array,
    rest: Array,
    sums: Array,
) -> None:
    """Update ADMM's `split` and `dual`, and each row's `rest`, for these blocks of the cells.

    `sums` gets each block's variation and gap. The gap is the dual's misalignment, plus its
    imbalance over the way from `anchor`.
    """
    slopes, work = np.empty((len(gradient), BLOCK)), np.empty((3, BLOCK))
    lengths, factors, inverses = work[0], work[1], work[2]
    for block in range(start, stop):
        low, high = block * BLOCK, min((block + 1) * BLOCK, cells.size)
        places, root, total, gap = cells[low:high], roots[low:high], 0.0, 0.0
        work[:] = 0
        for a in range(len(gradient)):
            slope, before, old = slopes[a], split[a, low:high], dual[a, low:high]
            for i in range(places.size):
                slope[i] = gradient[a, np.uintp(places[i])]
            for i in range(places.size):
                mixed = before[i] + relaxation * (slope[i] - before[i])
                lengths[i] += slope[i] ** 2
                factors[i] += (old[i] + root[i] ** 2 * mixed) ** 2
        for i in range(places.size):
            total += math.sqrt(lengths[i])
            factors[i], inverses[i] = 1 / math.sqrt(max(factors[i], 1.0)), 1 / root[i]
        for a in range(len(gradient)):
            slope, before, old = slopes[a], split[a, low:high], dual[a, low:high]
            origin = anchor[a, low:high]
            for i in range(places.size):
                weight, move = root[i] ** 2, slope[i] - before[i]
                mixed = before[i] + relaxation * move
                new = factors[i] * (old[i] + weight * mixed)
                gap += abs((new - old[i] - weight * move) * (slope[i] - origin[i])) - new * slope[i]
                before[i], old[i] = mixed + (old[i] - new) * inverses[i] ** 2, new
            for i in range(places.size):
                value = root[i] * (before[i] - slope[i]) - old[i] * inverses[i]
                rest[a, np.uintp(places[i])] = value
        sums[0, block], sums[1, block] = total, total + gap
