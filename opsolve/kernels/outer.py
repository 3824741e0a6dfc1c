"""The two halves of a product with a matrix of rank one."""

from opsolve.kernels.jit import Array, kernel

ROWS = 4096


@kernel
def subtract_outer(start: int, stop: int, left: Array, right: Array, out: Array) -> None:
    """out -= left right^T, for rows `start` to `stop`."""
    for i in range(start, stop):
        factor, row = left[i], out[i]
        for j in range(row.size):
            row[j] -= factor * right[j]


@kernel
def row_sums(start: int, stop: int, weights: Array, x: Array, out: Array) -> None:
    """Add the weighted rows of each block of `ROWS` rows of x to a row of `out`."""
    for block in range(start, stop):
        sums = out[block]
        for i in range(block * ROWS, min((block + 1) * ROWS, len(x))):
            factor, row = weights[i], x[i]
            for j in range(row.size):
                sums[j] += factor * row[j]
