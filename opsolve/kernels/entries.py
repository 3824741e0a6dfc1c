"""Weigh, pick and put back single entries. With `add`, results are added to `out`."""

import numpy as np

from opsolve.kernels.jit import Array, inline, kernel


@inline
def _weigh_runs(
    count: int, x: Array, w: Array, inner: int, masks: bool, factor: float, add: bool, out: Array
) -> None:
    for j in range(count):
        weight, dropped = factor * w[j], masks & (w[j] == 0)
        for k in range(inner):
            i = np.uintp(j * inner + k)
            value = weight * x[i]
            value = 0 if dropped else value
            out[i] = out[i] + value if add else value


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
        if inner == 1:  # With a constant, such as three colours, the loop vectorises.
            _weigh_runs(count, u, w, 1, masks, factor, add, v)
        elif inner == 3:
            _weigh_runs(count, u, w, 3, masks, factor, add, v)
        else:
            _weigh_runs(count, u, w, inner, masks, factor, add, v)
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
