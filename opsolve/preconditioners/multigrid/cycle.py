"""The multigrid cycle, as an operator on packed vectors."""

import math
from functools import cache

import numpy as np

from opsolve.core import vectors
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.kernels.sweeps import FROM_ZERO, RESIDUAL, SMOOTH
from opsolve.preconditioners.multigrid import hierarchy
from opsolve.preconditioners.multigrid.coarsening import Rule
from opsolve.preconditioners.multigrid.layout import by_parts
from opsolve.preconditioners.multigrid.matrix import GridMatrix
from opsolve.preconditioners.multigrid.terms import Terms

# Up to these condition numbers, a float32 cycle converges as fast as a float64 one: with cells held
# fixed, with weights, and on a strip, where rounding errors have no width to average out over.
_SINGLE_IF_FIXED, _SINGLE_IF_WEIGHTED, _SINGLE_IF_THIN = 1e13, 1e8, 1e7
# A W-cycle's two coarse corrections are each stretched by this; any factor below 2 stays positive.
_STRETCH = 1.4
_FEW_CELLS = 700  # A second visit to so small a level costs more in calls than it gains.


@cache
def _stages(degree: int) -> tuple[Array, Array]:
    """The sweeps before and after a coarse correction: a fourth-kind Chebyshev polynomial each."""
    steps = [math.sin(k * math.pi / (2 * degree + 1)) ** -2 for k in range(degree, 0, -1)]
    after = [(SMOOTH, step) for step in steps]
    return np.array([(FROM_ZERO, steps[0]), *after[1:], (RESIDUAL, 1)]), np.array(after)


class Multigrid(Operator, native=True):
    """A symmetric positive approximation to the inverse of `matrix`.

    Parameters
    ----------
    scale
        Weights for the finest prolongation's rows, small where data pin the solution.
    rules
        How each level is coarsened.
    terms
        What the matrix was made from, which tells how much work a cycle needs.
    """

    def __init__(
        self, matrix: GridMatrix, scale: Array | None, rules: list[tuple[Rule, ...]], terms: Terms
    ) -> None:
        super().__init__(matrix.in_shape, matrix.in_shape)
        couplings, stiffness = terms.couplings, terms.stiffness
        penalty, mass = terms.factor * np.abs(couplings.typical).sum(), vectors.largest(matrix.mass)
        self._factor = 2.0 ** -math.frexp(penalty or mass)[1]
        tame = mass * self._factor < 1e14 and stiffness < 1e5
        *_, width, length = sorted((1, *matrix.layout.whole))
        single = _SINGLE_IF_FIXED if terms.data is None else _SINGLE_IF_WEIGHTED
        single = single if 8 * width >= length else _SINGLE_IF_THIN
        for dtype, limit in ((np.float32, single * tame), (np.float64, math.inf)):
            finest = matrix.scaled(self._factor, dtype)
            weights = None if scale is None else vectors.copy(scale, dtype)
            self.levels, self.condition = hierarchy.build(
                finest, weights, rules, limit, tied=stiffness > 1
            )
            if self.condition <= limit:
                break
        curved = np.abs(couplings.offsets).max(initial=0) > 1
        # Coarse grids miss what stiff data or uneven couplings leave; more smoothing makes up.
        self._degree = round(min(math.sqrt(stiffness) / 4, 8))
        if couplings.contrast > 20:
            self._degree = max(self._degree, 8 if curved else 5)
        self._plan = [self._effort(depth, curved) for depth in range(len(self.levels))]

    def _effort(self, depth: int, curved: bool) -> tuple[tuple[Array, Array], bool]:
        """A level's smoothing steps, and whether it visits the next level twice."""
        steps = _stages(max(3 if curved or depth else 2, self._degree))
        if depth + 2 >= len(self.levels) or self.condition < 1e4:
            return steps, False
        fine, coarse = (self.levels[d].matrix.layout.cells for d in (depth, depth + 1))
        wanted = (depth > 0 or self.condition > 1e6) if curved else depth % 2 == 1
        # A level that barely shrinks would double the work each time; a few are affordable.
        cheap = coarse < 0.4 * fine or depth + 4 >= len(self.levels) or depth % 2 == 1
        return steps, wanted and cheap and coarse > _FEW_CELLS

    def forward(self, x: Array) -> Array:
        return by_parts(self._precondition, x, 1)

    def adjoint(self, y: Array) -> Array:
        return self.forward(y)

    def _precondition(self, r: Array) -> Array:
        unit = 2.0 ** math.frexp(vectors.largest(r))[1]
        margins, dtype = self.levels[0].matrix.layout.margins, self.levels[0].gain.dtype
        z = margins.clear(self._cycle(0, margins.share(vectors.scaled(1 / unit, r, dtype))))
        return vectors.scaled(unit * self._factor, z, np.float64)

    def _cycle(self, depth: int, b: Array) -> Array:
        """Solve one level's equations approximately."""
        level, ((before, after), twice) = self.levels[depth], self._plan[depth]
        matrix, gain = level.matrix, level.gain
        if level.inverse is not None:
            x = vectors.zeros(b.shape, b.dtype)
            x[level.cells] = level.inverse @ b[level.cells]
            return x
        terms = b, gain, level.scale
        if level.transfer is None:
            x, spare = matrix.sweep(before[:-1], *terms, matrix.vector(), matrix.vector())
        else:
            spare, x = matrix.sweep(before, *terms, matrix.vector(), matrix.vector())
            residual = level.transfer.restrict(spare)
            correction = self._cycle(depth + 1, residual)
            if twice:
                vectors.axpby(_STRETCH, correction, 0, correction)
                residual = self.levels[depth + 1].matrix.residual(correction, residual)
                vectors.axpby(_STRETCH, self._cycle(depth + 1, residual), 1, correction)
            level.transfer.prolong(correction, level.scale, x)
        return matrix.sweep(after, *terms, x, spare)[0]
