"""Weigh, pick and put back single entries. With `add`, results are added to `out`."""

import numpy as np

from opsolve.kernels.jit import Array, kernel


@kernel
def weigh(
    start: int,
    stop: int,
    x: Array,
    weights: Array,
    inner: int,
    masks: bool,
    factor: float,
    add: bool,
    out: Array,
) -> None:
    """Multiply each run of `inner` numbers by one of the weights, which repeat in a cycle.

    With `masks`, a zero weight gives zero even from NaN.
    """
    while start < stop:
        first = start % weights.size
        count = min(stop - start, weights.size - first)
        w, u, v = weights[first:], x[start * inner :], out[start * inner :]
        if inner == 1:
            for i in range(count):
                value = 0 if masks and w[i] == 0 else factor * w[i] * u[i]
                v[i] = v[i] + value if add else value
        else:
            for j in range(count):
                for i in range(np.uintp(j * inner), np.uintp((j + 1) * inner)):
                    value = 0 if masks and w[j] == 0 else factor * w[j] * u[i]
                    v[i] = v[i] + value if add else value
        start += count


@kernel
def weigh_each(x: Array, weights: Array, out: Array) -> None:
    """`weigh` with one weight a number, and few arguments to pass. Boolean weights are masks."""
    for i in range(out.size):
        out[i] = 0 if weights.itemsize == 1 and not weights[i] else weights[i] * x[i]


@kernel
def gather(
    start: int,
    stop: int,
    x: Array,
    indices: Array,
    inner: int,
    factor: float,
    add: bool,
    out: Array,
) -> None:
    """out = factor x[indices], for entries of `inner` numbers."""
    indices, out = indices[start:stop], out[start * inner :]
    if inner == 1 and not add:
        for j in range(indices.size):
            out[j] = factor * x[np.uintp(indices[j])]
        return
    for j in range(indices.size):
        for i in range(inner):
            value, place = factor * x[np.uintp(indices[j] * inner + i)], np.uintp(j * inner + i)
            out[place] = out[place] + value if add else value


@kernel
def scatter(
    start: int,
    stop: int,
    y: Array,
    indices: Array,
    ascending: bool,
    inner: int,
    factor: float,
    add: bool,
    out: Array,
) -> None:
    """out[indices] += factor y within entries `start` to `stop` of out, which start from zero.

    Unless the indices ascend, that must be the whole of out.
    """
    # Clearing a cache-sized stretch just before its use saves a pass over memory.
    step, j = 4096 if ascending else max(stop, 1), 0
    for low in range(start, stop, step):
        high = min(low + step, stop)
        if not add:
            out[low * inner : high * inner] = 0
        if ascending and low == start:
            j = int(np.searchsorted(indices, start))
        while j < indices.size and indices[np.uintp(j)] < high:
            target = indices[np.uintp(j)]
            if inner == 1:
                out[np.uintp(target)] += factor * y[np.uintp(j)]
            else:
                for i in range(inner):
                    out[np.uintp(target * inner + i)] += factor * y[np.uintp(j * inner + i)]
            j += 1
