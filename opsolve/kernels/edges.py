"""Weights for the links between neighbouring pixels, and their stencil coefficients."""

import numpy as np

from opsolve.kernels.jit import Array, kernel
from opsolve.kernels.lanes import LANES

BLOCK = 512


@kernel
def add_products(start: int, stop: int, u: Array, v: Array, out: Array) -> None:
    """out += u v."""
    u, v, out = u[start:stop], v[start:stop], out[start:stop]
    for i in range(out.size):
        out[i] += u[i] * v[i]


@kernel
def affinities(
    start: int, stop: int, tensor: Array, forms: Array, floor: float, shares: Array, out: Array
) -> None:
    """Share one unit among the directions, as `shares[d] / (floor + forms[d] . tensor)^3`."""
    first, total = np.empty(BLOCK, np.float32), np.empty(BLOCK, np.float32)
    for block in range(start, stop):
        low, high = block * BLOCK, min((block + 1) * BLOCK, out.shape[1])
        total[:] = 0
        for d in range(len(forms)):
            row = out[d, low:high]
            row[:] = 0
            for k in range(len(tensor)):
                part, factor = tensor[k, low:high], forms[d, k]
                for i in range(row.size):
                    row[i] += factor * part[i]
            share, least = shares[d], np.float32(floor)
            if d == 0:
                for i in range(row.size):
                    first[i] = least + abs(row[i])
            for i in range(row.size):
                ratio = first[i] / (least + abs(row[i]))  # Ratios keep the cubes in range.
                row[i] = share * ratio * ratio * ratio
                total[i] += row[i]
        for d in range(len(forms)):
            row = out[d, low:high]
            for i in range(row.size):
                row[i] /= total[i]


@kernel
def tabulate(
    start: int,
    stop: int,
    firsts: Array,
    stride: int,
    bits: Array,
    kinds: Array,
    table: Array,
    weights: Array,
    sources: Array,
    out: Array,
) -> None:
    """Each chunk's coefficients: those of its kind, less the weights of its links.

    Lane k is the cell `firsts[slot] + k stride`. Tap t has the weight that the cell
    `sources[t, 1]` further on keeps for direction `sources[t, 0]`, if that is not negative.
    """
    size = weights.shape[1]
    for slot in range(start, stop):
        for tap in range(len(sources)):
            row, base = out[slot, tap], table[kinds[slot], tap]
            d, first = sources[tap, 0], firsts[slot] + sources[tap, 1]
            if d < 0 or bits[slot] == 0:
                for lane in range(LANES):
                    row[lane] = base[lane]
            elif stride == 1 and 0 <= first <= size - LANES:
                run = weights[d, first : first + LANES]
                for lane in range(LANES):
                    row[lane] = base[lane] - run[lane]
            else:
                for lane in range(LANES):
                    cell = first + lane * stride
                    row[lane] = base[lane] - (weights[d, cell] if 0 <= cell < size else 0.0)
