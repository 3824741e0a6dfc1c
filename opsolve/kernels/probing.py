"""Read a symmetric stencil matrix out of its products with coloured vectors."""

import numpy as np

from opsolve.kernels.jit import Array, kernel


@kernel
def harvest(
    start: int,
    stop: int,
    cells: Array,
    shape: Array,
    periodic: Array,
    offsets: Array,
    response: Array,
    check: Array,
    table: Array,
    totals: Array,
) -> None:
    """Fill the rows of `table` for cells of one colour, from the matrix times their indicator.

    No two of them share a neighbour, so by symmetry the response around a cell is its row.
    `totals` gets each row's sum, its magnitudes' sum, its product with `check`, and a hash.
    """
    count, ndim = offsets.shape
    index, steps = np.empty(ndim, np.int64), np.zeros(count, np.int64)
    reach = np.zeros(ndim, np.int64)
    for tap in range(count):
        for axis in range(ndim):
            steps[tap] = steps[tap] * shape[axis] + offsets[tap, axis]
            reach[axis] = max(reach[axis], abs(offsets[tap, axis]))
    for cell in cells[start:stop]:
        rest, inside = cell, True
        for axis in range(ndim - 1, -1, -1):
            rest, index[axis] = divmod(rest, shape[axis]) if axis else (0, rest)
            inside &= reach[axis] <= index[axis] < shape[axis] - reach[axis]
        total = digest = response[cell]
        size, product = abs(total), total * check[cell]
        for tap in range(count):
            other, exists = cell + steps[tap], True
            if not inside:
                other = 0
                for axis in range(ndim):
                    place = index[axis] + offsets[tap, axis]
                    exists &= periodic[axis] or 0 <= place < shape[axis]
                    other = other * shape[axis] + place % shape[axis]
            table[cell, tap] = value = response[np.uintp(other)] if exists else 0.0
            total, size = total + value, size + abs(value)
            product += value * check[np.uintp(other)]
            digest = 0.9137 * digest + value
        totals[cell, 0], totals[cell, 1] = total, size
        totals[cell, 2], totals[cell, 3] = product, digest
