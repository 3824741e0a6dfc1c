"""Passes over flat real vectors.

Reductions write one float64 a block, so their bits do not depend on the thread count.
"""

import numpy as np

from opsolve.kernels.jit import Array, kernel
from opsolve.kernels.lanes import ALL, LANES, above, blend, load, nonzero, store, zeros

BLOCK = 8192
TILES = 128


@kernel
def combine(start: int, stop: int, a: float, x: Array, b: float, y: Array) -> None:
    """y = a x + b y; with b = 0, y is not read."""
    x, y = x[start:stop], y[start:stop]
    if b == 0:
        for i in range(y.size):
            y[i] = a * x[i]
    else:
        for i in range(y.size):
            y[i] = a * x[i] + b * y[i]


@kernel
def dots(start: int, stop: int, x: Array, y: Array, out: Array) -> None:
    """The sum of x y over each block."""
    for block in range(start, stop):
        u, v = x[block * BLOCK : (block + 1) * BLOCK], y[block * BLOCK : (block + 1) * BLOCK]
        total = 0.0
        for i in range(u.size):
            total += np.float64(u[i]) * np.float64(v[i])
        out[block] = total


@kernel
def short_dot(x: Array, y: Array) -> float:
    """The sum of x y, with no array for the result."""
    total = 0.0
    for i in range(x.size):
        total += np.float64(x[i]) * np.float64(y[i])
    return total


@kernel
def combine_squares(start: int, stop: int, a: float, x: Array, y: Array, out: Array) -> None:
    """y += a x, and the sum of the new y's squares over each block."""
    for block in range(start, stop):
        u, v = x[block * BLOCK : (block + 1) * BLOCK], y[block * BLOCK : (block + 1) * BLOCK]
        total = 0.0
        for i in range(v.size):
            value = v[i] + a * u[i]
            v[i] = value
            total += value * value
        out[block] = total


@kernel
def combine_tiles(start: int, stop: int, a: Array, x: Array, b: Array, y: Array) -> None:
    """As `combine`, with factors that repeat in tiles; with an empty b, y is not read."""
    for tile in range(start, stop):
        u, v = x[tile * a.size : (tile + 1) * a.size], y[tile * a.size : (tile + 1) * a.size]
        if b.size:
            for i in range(v.size):
                v[i] = a[i] * u[i] + b[i] * v[i]
        else:
            for i in range(v.size):
                v[i] = a[i] * u[i]


@kernel
def dots_tiles(start: int, stop: int, x: Array, y: Array, out: Array) -> None:
    """Add x y over each block of `TILES` tiles, place by place, to a row of `out`."""
    width = out.shape[1]
    for block in range(start, stop):
        sums = out[block]
        for tile in range(block * TILES, min((block + 1) * TILES, -(-x.size // width))):
            u, v = x[tile * width : (tile + 1) * width], y[tile * width : (tile + 1) * width]
            for i in range(u.size):
                sums[i] += np.float64(u[i]) * np.float64(v[i])


@kernel
def combine_squares_tiles(start: int, stop: int, a: Array, x: Array, y: Array, out: Array) -> None:
    """y += a x for a tile of factors, and the new y's squares added up as in `dots_tiles`."""
    for block in range(start, stop):
        sums = out[block]
        for tile in range(block * TILES, min((block + 1) * TILES, -(-x.size // a.size))):
            u, v = x[tile * a.size : (tile + 1) * a.size], y[tile * a.size : (tile + 1) * a.size]
            for i in range(u.size):
                value = v[i] + a[i] * u[i]
                v[i] = value
                sums[i] += value * value


@kernel
def summarise(start: int, stop: int, x: Array, known: Array, out: Array) -> None:
    """Count, sum, least and greatest of each block's known values. The sum shows NaN and inf."""
    found = np.empty((4, LANES))
    for block in range(start, stop):
        end = min((block + 1) * BLOCK, x.size)
        count, total, low, high = zeros(x), zeros(x), zeros(x) + np.inf, zeros(x) - np.inf
        for here in range(block * BLOCK, end - LANES + 1, LANES):
            values, lanes = load(x, here), nonzero(load(known, here))
            count, total = blend(lanes, count + 1.0, count), blend(lanes, total + values, total)
            low = blend(lanes & above(low, values), values, low)
            high = blend(lanes & above(values, high), values, high)
        store(found, 0, count)
        store(found, LANES, total)
        store(found, 2 * LANES, low)
        store(found, 3 * LANES, high)
        n, whole, least, most = 0.0, 0.0, np.inf, -np.inf
        for k in range(LANES):
            n, whole = n + found[0, k], whole + found[1, k]
            least, most = min(least, found[2, k]), max(most, found[3, k])
        for i in range(end - end % LANES, end):
            if known[i]:
                n, whole, least, most = n + 1, whole + x[i], min(least, x[i]), max(most, x[i])
        out[block, 0], out[block, 1], out[block, 2], out[block, 3] = n, whole, least, most


@kernel
def largest(start: int, stop: int, words: Array, out: Array) -> None:
    """The greatest magnitude in each block, for floats seen as integers, whose maxima vectorise."""
    unsigned = words.dtype.type(np.iinfo(words.dtype).max)
    for block in range(start, stop):
        u, high = words[block * BLOCK : (block + 1) * BLOCK], words.dtype.type(0)
        for i in range(u.size):
            high = max(high, words.dtype.type(u[i] & unsigned))
        out[block] = high


@kernel
def unknown(x: Array, known: Array, cells: Array, values: Array) -> None:
    """List the cells that are not known, and their values."""
    count = np.uintp(0)
    for here in range(0, x.size, LANES):
        if here + LANES > x.size or nonzero(load(known, here)) != ALL:
            for cell in range(np.uintp(here), np.uintp(min(here + LANES, x.size))):
                cells[count], values[count] = cell, x[cell]  # There is room for one more.
                count += np.uintp(known[cell] == 0)
