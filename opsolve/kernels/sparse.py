"""Products with matrices in compressed rows. Each entry of a vector holds `inner` numbers."""

import numpy as np

from opsolve.kernels.jit import Array, kernel


@kernel
def product(
    start: int,
    stop: int,
    pointers: Array,
    indices: Array,
    values: Array,
    x: Array,
    inner: int,
    factor: float,
    add: bool,
    out: Array,
) -> None:
    """out = factor M x, or out += that, for rows `start` to `stop`."""
    width = np.uintp(inner)
    if inner == 1:
        for row in range(np.uintp(start), np.uintp(stop)):
            total = 0.0
            for k in range(np.uintp(pointers[row]), np.uintp(pointers[row + np.uintp(1)])):
                total += values[k] * x[np.uintp(indices[k])]
            out[row] = out[row] + factor * total if add else factor * total
        return
    for row in range(start, stop):
        target = np.uintp(row * inner)
        if not add:
            for i in range(width):
                out[target + i] = 0
        for k in range(np.uintp(pointers[row]), np.uintp(pointers[row + 1])):
            source, weight = np.uintp(indices[k] * inner), factor * values[k]
            for i in range(width):
                out[target + i] += weight * x[source + i]


@kernel
def add_transposed(
    pointers: Array, indices: Array, values: Array, y: Array, inner: int, factor: float, out: Array
) -> None:
    """out += factor M^T y."""
    for row in range(pointers.size - 1):
        first, last = np.uintp(pointers[row]), np.uintp(pointers[row + 1])
        if inner == 1:
            value = factor * y[row]
            for k in range(first, last):
                out[np.uintp(indices[k])] += values[k] * value
            continue
        for k in range(first, last):
            source, target = np.uintp(row * inner), np.uintp(indices[k] * inner)
            for i in range(np.uintp(inner)):
                out[target + i] += factor * values[k] * y[source + i]


@kernel
def copy_runs(
    start: int,
    stop: int,
    pointers: Array,
    indices: Array,
    runs: Array,
    x: Array,
    in_width: int,
    out_width: int,
    inner: int,
    factor: float,
    add: bool,
    out: Array,
) -> None:
    """Add up lines of x into each line of out, moving runs of entries along the line.

    Line r of out takes the lines `indices[pointers[r]:pointers[r + 1]]`. A run is its place in
    out, its place in x and its length.
    """
    for row in range(start, stop):
        line = out[row * out_width * inner : (row + 1) * out_width * inner]
        if not add:
            line[:] = 0
        for k in range(pointers[row], pointers[row + 1]):
            for run in range(len(runs)):
                target = np.uintp(runs[run, 0] * inner)
                source = np.uintp((indices[k] * in_width + runs[run, 1]) * inner)
                for i in range(np.uintp(runs[run, 2] * inner)):
                    line[target + i] += factor * x[source + i]
