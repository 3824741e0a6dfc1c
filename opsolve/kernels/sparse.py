"""Products with matrices in compressed rows. Each entry of a vector holds `inner` numbers."""

import numpy as np

from opsolve.kernels.jit import Array, inline, kernel


@inline
def _add_entry(weight: float, x: Array, source: int, inner: int, out: Array, target: int) -> None:
    i, j = np.uintp(source * inner), np.uintp(target * inner)
    if inner == 3:  # Colours: too few for a loop to pay.
        for k in range(np.uintp(3)):
            out[j + k] += weight * x[i + k]
    else:
        for k in range(np.uintp(inner)):
            out[j + k] += weight * x[i + k]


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
    if inner == 1:
        for row in range(np.uintp(start), np.uintp(stop)):
            total = 0.0
            for k in range(np.uintp(pointers[row]), np.uintp(pointers[row + np.uintp(1)])):
                total += values[k] * x[np.uintp(indices[k])]
            out[row] = out[row] + factor * total if add else factor * total
        return
    for row in range(start, stop):
        if not add and row % 256 == start % 256:
            out[row * inner : min(row + 256, stop) * inner] = 0
        for k in range(np.uintp(pointers[row]), np.uintp(pointers[row + 1])):
            _add_entry(factor * values[k], x, indices[k], inner, out, row)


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
            _add_entry(factor * values[k], y, row, inner, out, indices[k])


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
