"""Weighted sums over blocks of a grid, and their adjoint.

The grid is seen as lines along its last axis. Coarse line r covers the fine lines
`members[pointers[r]:pointers[r + 1]]`, and each of its cells covers `block` cells of those.
Each cell holds `inner` numbers.
"""

import numpy as np

from opsolve.kernels.jit import Array, kernel


@kernel
def average(
    start: int,
    stop: int,
    pointers: Array,
    members: Array,
    width: int,
    block: int,
    inner: int,
    x: Array,
    out: Array,
) -> None:
    """Fill coarse lines `start` to `stop` with the blocks' means."""
    total, cells = np.empty(width * inner), -(-width // block)
    for row in range(start, stop):
        total[:] = 0
        for k in range(pointers[row], pointers[row + 1]):
            line = x[members[k] * total.size :]
            for i in range(total.size):
                total[i] += line[i]
        lines = pointers[row + 1] - pointers[row]
        for column in range(inner):
            for cell in range(cells):
                count, value = min(block, width - cell * block), 0.0
                for i in range(count):
                    value += total[np.uintp((cell * block + i) * inner + column)]
                out[np.uintp((row * cells + cell) * inner + column)] = value / (count * lines)


@kernel
def spread(
    start: int,
    stop: int,
    pointers: Array,
    members: Array,
    width: int,
    block: int,
    inner: int,
    y: Array,
    out: Array,
) -> None:
    """Share each cell of coarse lines `start` to `stop` equally among its block."""
    shares, cells = np.empty(width * inner), -(-width // block)
    for row in range(start, stop):
        lines = pointers[row + 1] - pointers[row]
        for column in range(inner):
            for cell in range(cells):
                count = min(block, width - cell * block)
                value = y[np.uintp((row * cells + cell) * inner + column)] / (count * lines)
                for i in range(count):
                    shares[np.uintp((cell * block + i) * inner + column)] = value
        for k in range(pointers[row], pointers[row + 1]):
            line = out[members[k] * shares.size :]
            for i in range(shares.size):
                line[i] = shares[i]


@kernel
def accumulate(
    start: int, stop: int, x: Array, size: int, inner: int, backwards: bool, out: Array
) -> None:
    """Running sums along lines `start` to `stop`, of `size` cells each."""
    total = np.empty(inner)
    for line in range(start, stop):
        first, step = ((line + 1) * size - 1, -1) if backwards else (line * size, 1)
        if inner == 1:
            value = 0.0
            for k in range(size):
                value += x[np.uintp(first + step * k)]
                out[np.uintp(first + step * k)] = value
            continue
        total[:] = 0
        for k in range(size):
            place = np.uintp((first + step * k) * inner)
            for i in range(np.uintp(inner)):
                total[i] += x[place + i]
                out[place + i] = total[i]
