"""Build the levels of a multigrid."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from opsolve.core import team, vectors
from opsolve.kernels import surveys as kernels
from opsolve.kernels.jit import Array
from opsolve.kernels.lanes import LANES
from opsolve.kernels.threads import parallel
from opsolve.preconditioners.multigrid.coarsening import Halving, Transfer
from opsolve.preconditioners.multigrid.matrix import GridMatrix

_DIRECT_CELLS = 128
# A level needs no coarser one once every row sum is this share of the row's magnitudes.
_DOMINANT = 0.1


@dataclass(eq=False)
class Level:
    """One grid's matrix, its smoother's gain, and how its remaining error is found."""

    matrix: GridMatrix
    gain: Array
    scale: Array  # Multiplies the prolongation's rows, unless empty.
    transfer: Transfer | None = None
    bends: bool = False
    cells: Array | None = None
    inverse: Array | None = None


def build(
    matrix: GridMatrix,
    scale: Array | None,
    halvings: Iterable[Halving],
    limit: float,
    tied: bool,
) -> tuple[list[Level], float]:
    """Return the levels, and how much the inverse magnifies the finest diagonal.

    That estimates the condition number. The work is abandoned once it passes `limit`.
    If data have `tied` cells together, large row sums do not make a level easy.
    """
    levels: list[Level] = []
    greatest = team.current().greatest
    remaining, condition, load = iter(halvings), 1.0, None
    while condition <= limit:
        layout, weights = matrix.layout, matrix.vector() if scale is None else scale
        if scale is None:
            parallel(kernels.ones, layout.count, LANES // 2, layout.bits, weights)
        gain, sums, heft = (matrix.vector() for _ in range(3))
        plain, tiny = np.zeros(layout.count, bool), 1e4 * float(np.finfo(matrix.dtype).tiny)
        found = gain, sums, heft, plain
        parallel(kernels.survey, layout.count, matrix.cost, *matrix.arrays, weights, tiny, *found)
        for vector in (gain, sums, heft):
            layout.margins.share(vector)
        levels.append(level := Level(matrix, gain, matrix.nothing if scale is None else scale))
        if load is None:
            load = heft
        else:
            condition = max(condition, greatest(kernels.greatest_product(gain, 1.0, load)))
        del found, heft
        if layout.cells <= _DIRECT_CELLS and layout.slabs is None:
            level.cells = np.flatnonzero(gain)
            level.inverse = _invert(matrix, level.cells, gain[level.cells])
            load = load[level.cells]
            last = vectors.largest(level.inverse @ load)
            # Near the shift in `_invert`, the estimate stops growing with the true condition.
            saturated = last * np.finfo(gain.dtype).eps > 1e-3 * vectors.largest(
                load * gain[level.cells]
            )
            return levels, math.inf if saturated and limit < math.inf else max(condition, last)
        if (halving := next(remaining, None)) is None:
            break
        is_easy = len(levels) > 1 and not tied
        if is_easy and -greatest(kernels.greatest_product(gain, -1.0, sums)) > _DOMINANT:
            break
        level.transfer, level.bends = Transfer(matrix, halving.rules), halving.bends
        matrix, scale = level.transfer.coarsen(matrix, weights, sums, plain), None
        load = level.transfer.restrict(load)
    return levels, condition


def _invert(matrix: GridMatrix, cells: Array, gain: Array) -> Array:
    """Invert the coarsest matrix. Splines cut by a hole may be dependent, hence the shift."""
    root = np.sqrt(gain.astype(np.float64))
    dense = root[:, None] * kernels.densify(*matrix.arrays, cells) * root
    shift = 16 * np.finfo(matrix.dtype).eps * np.eye(len(cells))
    return root[:, None] * np.linalg.inv((dense + dense.T) / 2 + shift) * root
