"""Apply a stencil whose coefficients are constant on boxes of a plain N-d array."""

import numpy as np

from opsolve.kernels.jit import Array, kernel
from opsolve.kernels.lanes import LANES, load, store, zeros

PIECE = 4096  # Long rows are cut into pieces, so that a 1-D signal is threaded too.


@kernel
def correlate(
    start: int,
    stop: int,
    x: Array,
    rows: Array,
    edges: Array,
    pointers: Array,
    offsets: Array,
    weights: Array,
    inner: int,
    factor: float,
    add: bool,
    out: Array,
) -> None:
    """Fill pieces `start` to `stop` of the output's rows, or `add` to them.

    `rows[r]` holds row r's place in x and its first box. Box b of a row spans `edges[b]` to
    `edges[b + 1]`, and its taps lie at `pointers[box]` in `offsets` and `weights`. Each grid
    point holds `inner` adjacent numbers.
    """
    scaled = np.empty(weights.size, out.dtype)
    for tap in range(weights.size):
        scaled[tap] = factor * weights[tap]
    width = edges[-1] * inner
    pieces = (width + PIECE - 1) // PIECE
    for item in range(start, stop):
        row, piece = divmod(item, pieces) if pieces > 1 else (item, 0)
        source, target = rows[row, 0] * inner, row * width
        for box in range(edges.size - 1):
            low = max(edges[box] * inner, piece * PIECE)
            high = min(edges[box + 1] * inner, (piece + 1) * PIECE)
            first, last = pointers[rows[row, 1] + box], pointers[rows[row, 1] + box + 1]
            if high - low < LANES:
                for i in range(low, high):
                    value = 0.0
                    for tap in range(first, last):
                        value += scaled[tap] * x[np.uintp(source + i + offsets[tap] * inner)]
                    out[target + i] = out[target + i] + value if add else value
                continue
            # Read now, as the overlapping step would otherwise add twice.
            end = load(out, target + high - LANES) if add else zeros(out)
            for i in range(low, high, 2 * LANES):
                # The last step overlaps the one before instead of running off the box.
                left, right = min(i, high - LANES), min(i + LANES, high - LANES)
                a = load(out, target + left) if add and left < high - LANES else end
                b = load(out, target + right) if add and right < high - LANES else end
                for tap in range(np.uintp(first), np.uintp(last)):
                    origin = source + offsets[tap] * inner
                    a = a + scaled[tap] * load(x, origin + left)
                    b = b + scaled[tap] * load(x, origin + right)
                store(out, target + left, a)
                store(out, target + right, b)
