"""Read what set-up needs from a packed stencil matrix. See `kernels.sweeps` for its form."""

import numpy as np

from opsolve.kernels.jit import Array, kernel, lean_kernel
from opsolve.kernels.lanes import ALL, LANES, above, blend, load, magnitude, store, zeros
from opsolve.kernels.sweeps import neighbour

PLAIN = 0  # The kind of the interior stencil.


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
def ones(start: int, stop: int, bits: Array, out: Array) -> None:
    """One on the active cells, and zero on the others."""
    for slot in range(start, stop):
        store(out, slot * LANES, blend(bits[np.uintp(slot)], 1.0, zeros(out)))


@lean_kernel
def greatest_product(gain: Array, factor: float, x: Array) -> float:
    """The greatest `factor gain x` where the gain is positive."""
    best = -np.inf
    for here in range(0, gain.size, LANES):
        if above(load(gain, here), 0.0) & above(factor * load(gain, here) * load(x, here), best):
            for cell in range(here, here + LANES):
                best = max(best, factor * gain[cell] * x[cell]) if gain[cell] > 0 else best
    return best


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
    heft: Array,
    plain: Array,
) -> None:
    """Find what smoothing and coarsening need to know of S A S, with S = diag(scale).

    `gain` is the reciprocal of d[i] = sum_j |A[i, j]| scale[j] / scale[i], and diag(d) >= A for
    any positive scale. `sums` are the row sums, and `heft` is `scale**2 d`. A `plain` chunk has
    the interior stencil alone.
    """
    count = taps.shape[0]
    for slot in range(start, stop):
        here, lanes = slot * LANES, bits[slot]
        if lanes == 0:
            store(gain, here, 0.0)
            store(sums, here, 0.0)
            store(heft, here, 0.0)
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
        store(heft, here, blend(lanes & above(size, tiny), own * size, 0.0))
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
