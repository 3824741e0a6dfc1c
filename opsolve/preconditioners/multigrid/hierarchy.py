"""Build the levels of a multigrid."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from opsolve.core import team, vectors
from opsolve.kernels import surveys as kernels
from opsolve.kernels.jit import Array
from opsolve.kernels.threads import parallel
from opsolve.preconditioners.multigrid.coarsening import Rule, Transfer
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
    cells: Array | None = None
    inverse: Array | None = None


def build(
    matrix: GridMatrix,
    scale: Array | None,
    rules: Iterable[tuple[Rule, ...]],
    limit: float,
    tied: bool,
) -> tuple[list[Level], float]:
    """Return the levels, and how much the inverse magnifies the finest diagonal.

    That estimates the condition number. The work is abandoned once it passes `limit`.
    If data have `tied` cells together, large row sums do not make a level easy.
    """
    levels: list[Level] = []
    greatest = team.current().greatest
    remaining, condition, load = iter(rules), 1.0, None
    while condition <= limit:
        layout, gain, sums = matrix.layout, matrix.vector(), matrix.vector()
        weights = vectors.copy(layout.active(), matrix.dtype) if scale is None else scale
        plain, tiny = np.zeros(layout.count, bool), 1e4 * float(np.finfo(matrix.dtype).tiny)
        parallel(kernels.survey, layout.count, matrix.cost, *matrix.arrays, weights, tiny, gain, sums, plain)
        for vector in (gain, sums):
            layout.margins.share(vector)
        levels.append(level := Level(matrix, gain, matrix.nothing if scale is None else scale))
        if load is None:
            load = np.divide(weights * weights, gain, out=np.zeros_like(gain), where=gain > 0)
        else:
            condition = max(condition, greatest(float((load * gain).max())))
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
        rule = next(remaining, None)
        dominance = ((sums * gain)[gain > 0]).min(initial=math.inf) if len(levels) > 1 else 0
        if rule is None or (-greatest(-float(dominance)) > _DOMINANT and not tied):
            break
        level.transfer = Transfer(matrix, rule)
        matrix, scale = level.transfer.coarsen(matrix, weights, sums, plain), None
        load = level.transfer.restrict(load)
    return levels, condition


def _invert(matrix: GridMatrix, cells: Array, gain: Array) -> Array:
    """Invert the coarsest matrix. Splines cut by a hole may be dependent, hence the shift."""
    root = np.sqrt(gain.astype(np.float64))
    dense = root[:, None] * kernels.densify(*matrix.arrays, cells) * root
    shift = 16 * np.finfo(matrix.dtype).eps * np.eye(len(cells))
    return root[:, None] * np.linalg.inv((dense + dense.T) / 2 + shift) * root
