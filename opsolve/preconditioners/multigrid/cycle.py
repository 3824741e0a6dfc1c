"""The multigrid cycle, as an operator on packed vectors."""

import math
from functools import cache

import numpy as np

from opsolve.core import vectors
from opsolve.core.operator import Operator
from opsolve.kernels import sweeps as kernels
from opsolve.kernels.jit import Array
from opsolve.kernels.lanes import LANES
from opsolve.kernels.threads import parallel
from opsolve.preconditioners.multigrid import hierarchy
from opsolve.preconditioners.multigrid.coarsening import schedule
from opsolve.preconditioners.multigrid.layout import by_parts
from opsolve.preconditioners.multigrid.matrix import GridMatrix

# Up to this condition number, a float32 cycle converges as fast as a float64 one.
_SINGLE_LIMIT = 1e9
TUNE = {}


@cache
def _steps(degree: int) -> tuple[float, ...]:
    """Jacobi steps that together make the fourth-kind Chebyshev polynomial on (0, 1]."""
    return tuple(math.sin(k * math.pi / (2 * degree + 1)) ** -2 for k in range(degree, 0, -1))


class Multigrid(Operator, native=True):
    """A symmetric positive approximation to the inverse of `matrix`.

    Parameters
    ----------
    typical
        A typical coefficient for each tap, which tells the strongly coupled axes.
    scale
        Weights for the finest prolongation's rows, small where data pin the solution.
    """

    def __init__(self, matrix: GridMatrix, typical: Array, scale: Array | None) -> None:
        super().__init__(matrix.in_shape, matrix.in_shape)
        layout = matrix.layout
        rules = list(schedule(layout.shape, layout.offsets, typical))
        sizes = np.abs(typical).sum(), vectors.largest(matrix.mass)
        self._factor = 2.0 ** -math.frexp(sizes[0] or sizes[1])[1]
        spread = sizes[1] * self._factor
        for dtype, limit in ((np.float32, _SINGLE_LIMIT * (spread < 1e14)), (np.float64, math.inf)):
            finest = matrix.scaled(self._factor, dtype)
            weights = None if scale is None else vectors.copy(scale, dtype)
            self.levels, self.condition = hierarchy.build(finest, weights, rules, limit)
            if self.condition <= limit:
                break
        self._curved = np.abs(layout.offsets).max(initial=0) > 1

    def forward(self, x: Array) -> Array:
        return by_parts(self._precondition, x, 1)

    adjoint = forward

    def _precondition(self, r: Array) -> Array:
        unit = 2.0 ** math.frexp(vectors.largest(r))[1]
        z = self._cycle(0, vectors.scaled(1 / unit, r, self.levels[0].gain.dtype), None)
        return vectors.scaled(unit * self._factor, z, np.float64)

    def _cycle(self, depth: int, b: Array, x: Array | None) -> Array:
        """Improve x, or zero, as a solution on one level."""
        level = self.levels[depth]
        matrix, gain = level.matrix, level.gain
        if level.inverse is not None:
            x = vectors.zeros(b.shape, b.dtype)
            x[level.cells] = level.inverse @ b[level.cells]
            return x
        steps, spare = _steps(TUNE["deg"][min(depth, len(TUNE["deg"]) - 1)]), matrix.vector()
        before = steps
        if x is None:
            x, before = matrix.vector(), steps[1:]
            parallel(kernels.first_sweep, matrix.layout.count, LANES, b, gain, steps[0], x)
        for step in before:
            x, spare = matrix.sweep(x, b, gain, step, True, spare), x
        if level.transfer is not None:
            residual = level.transfer.restrict(matrix.sweep(x, b, level.scale, 1.0, False, spare))
            correction = None
            for _ in range(self._visits(depth)):
                correction = self._cycle(depth + 1, residual, correction)
            level.transfer.prolong(correction, level.scale, x)
        for step in steps:
            x, spare = matrix.sweep(x, b, gain, step, True, spare), x
        return x

    def _visits(self, depth: int) -> int:
        if self.levels[depth + 1].transfer is None:
            return 1
        return TUNE["vis"][min(depth, len(TUNE["vis"]) - 1)]
