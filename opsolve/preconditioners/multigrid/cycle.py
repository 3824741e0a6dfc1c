"""The multigrid cycle, as an operator on packed vectors."""

import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from opsolve.core import vectors
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.kernels.sweeps import FROM_ZERO, RESIDUAL, SMOOTH
from opsolve.preconditioners.multigrid import hierarchy
from opsolve.preconditioners.multigrid.coarsening import Halving, is_thin
from opsolve.preconditioners.multigrid.layout import by_parts
from opsolve.preconditioners.multigrid.matrix import GridMatrix
from opsolve.preconditioners.multigrid.terms import Terms

# Up to these condition numbers, a float32 cycle converges as fast as a float64 one: with cells held
# fixed, with weights, and on a strip, where rounding errors have no width to average out over.
_SINGLE_IF_FIXED, _SINGLE_IF_WEIGHTED, _SINGLE_IF_THIN = 1e13, 1e8, 1e7
# A W-cycle's two coarse corrections are each stretched by this; any factor below 2 stays positive.
_STRETCH = 1.4
_LONG = 1e7  # The condition number from which a bend counts as long.
_WEAKEST_IF_LONG, _WEAKEST_IF_THIN = 0.3, 0.01  # Eigenvalues that a solve must then allow for.
_FEW_CELLS = 1500  # A second visit to so small a level costs more in calls than it gains.


@cache
def _stages(degree: int) -> tuple[Array, Array]:
    """The sweeps before and after a coarse correction: a fourth-kind Chebyshev polynomial each."""
    steps = [math.sin(k * math.pi / (2 * degree + 1)) ** -2 for k in range(degree, 0, -1)]
    after = [(SMOOTH, step) for step in steps]
    return np.array([(FROM_ZERO, steps[0]), *after[1:], (RESIDUAL, 1)]), np.array(after)


class Cycle(Operator, native=True):
    """One visit to every level, in their precision: nearly the inverse of the finest `matrix`."""

    def __init__(
        self, levels: list[hierarchy.Level], condition: float, terms: Terms, thin: bool
    ) -> None:
        self.levels, self.condition, self.matrix = levels, condition, levels[0].matrix
        super().__init__(self.matrix.in_shape, self.matrix.in_shape, self.matrix.dtype)
        couplings, stiffness = terms.couplings, terms.stiffness
        self._curved = np.abs(couplings.offsets).max(initial=0) > 1
        self._uneven = couplings.contrast > 20
        # Coarse grids miss what stiff data or uneven couplings leave; more smoothing makes up.
        self._degree = round(min(math.sqrt(stiffness) / 4, 8))
        if self._uneven:
            self._degree = max(self._degree, 8 if self._curved else 5)
        # Over long bends the small levels matter most, and a solve can meet their slow errors late.
        is_long = any(level.bends for level in levels[2:]) and condition > (1e4 if thin else _LONG)
        self.weakest = math.inf if not is_long else _WEAKEST_IF_THIN if thin else _WEAKEST_IF_LONG
        self._few = min(_FEW_CELLS, self.matrix.layout.cells // 500) if is_long else _FEW_CELLS
        self._plan = list(map(self._effort, range(len(levels))))

    def _effort(self, depth: int) -> tuple[tuple[Array, Array], bool]:
        """A level's sweeps, and whether it visits the next level twice."""
        levels = self.levels
        bends = levels[max(min(depth + 1, len(levels) - 2), 0)].bends or self._curved * self._uneven
        # Coarse grids follow lone known cells badly, and there more smoothing costs little.
        degrees = (3, 4, 6) if bends else (3, 3, 5) if self._curved else (2, 3, 3)
        if self._curved and sum(size > 4 for size in self.matrix.layout.whole) > 2:
            degrees = 4, 3, 3  # In a volume the coarse stencils have five times the taps.
        stages = _stages(max(degrees[min(depth, 2)], self._degree))
        if depth + 2 >= len(levels) or self.condition < 1e4:
            return stages, False
        fine, coarse = (levels[d].matrix.layout.cells for d in (depth, depth + 1))
        if not bends:
            wanted = depth > 0 and depth % 2 != self._curved
        elif coarse < 0.35 * fine:
            wanted = depth > 0 or self.condition > _LONG
        else:  # A level that barely shrinks would double the work each time.
            wanted = depth > 0 and depth % 2 == 0
        return stages, wanted and coarse > self._few

    def forward(self, x: Array) -> Array:
        return by_parts(self._shared, x, 1, self.dtype)

    def adjoint(self, y: Array) -> Array:
        return self.forward(y)

    def guess(self, b: Array, depth: int = 0) -> Array:
        """A rough solution from the coarsest level up, for about a quarter of a cycle's work."""
        level = self.levels[depth]
        if level.transfer is None:
            return self._cycle(depth, b)
        x = vectors.zeros(b.shape, b.dtype)
        level.transfer.prolong(self.guess(level.transfer.restrict(b), depth + 1), level.scale, x)
        if depth > 1:
            vectors.axpby(1, self._cycle(depth, level.matrix.residual(x, b)), 1, x)
        return x

    def _shared(self, b: Array) -> Array:
        margins = self.matrix.layout.margins
        x = self._cycle(0, margins.share(b))
        margins.clear(b)
        return margins.clear(x)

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


class Multigrid(Operator, native=True):
    """A symmetric positive approximation to the inverse of `matrix`.

    Parameters
    ----------
    scale
        Weights for the finest prolongation's rows, small where data pin the solution.
    halvings
        How each level is coarsened.
    terms
        What the matrix was made from, which tells how much work a cycle needs.
    """

    def __init__(
        self, matrix: GridMatrix, scale: Array | None, halvings: tuple[Halving, ...], terms: Terms
    ) -> None:
        super().__init__(matrix.in_shape, matrix.in_shape)
        couplings, stiffness = terms.couplings, terms.stiffness
        penalty, mass = terms.factor * np.abs(couplings.typical).sum(), vectors.largest(matrix.mass)
        size = penalty or mass
        self.factor = 1.0 if 1e-6 < size < 1e6 else 2.0 ** -math.frexp(size)[1]  # Fits float32.
        tame = mass <= 1e14 * size and stiffness < 1e5
        thin = is_thin(matrix.layout.whole, halvings)
        single = _SINGLE_IF_FIXED if terms.data is None else _SINGLE_IF_WEIGHTED
        single = _SINGLE_IF_THIN if thin else single
        for dtype, limit in ((np.float32, single * tame), (np.float64, math.inf)):
            finest = matrix.scaled(self.factor, dtype)
            weights = None if scale is None else vectors.copy(scale, dtype)
            levels, self.condition = hierarchy.build(
                finest, weights, halvings, limit, tied=stiffness > 1
            )
            if self.condition <= limit:
                break
        self.cycle = Cycle(levels, self.condition, terms, thin)
        # Under weights a guess can be far worse than none. On a strip it hides the slowest errors
        # from CG, which then stops too soon.
        self.guesses = terms.data is None and not thin and len(levels) > 2

    def forward(self, x: Array) -> Array:
        return by_parts(partial(self._through, self.cycle.forward), x, 1)

    def adjoint(self, y: Array) -> Array:
        return self.forward(y)

    def guess(self, r: Array) -> Array:
        """As `Cycle.guess`, in float64."""
        return self._through(self.cycle.guess, r)

    def _through(self, solver: Callable[[Array], Array], r: Array) -> Array:
        """Apply one of the cycle's methods, in its precision and range."""
        unit = 2.0 ** math.frexp(vectors.largest(r))[1]
        z = solver(vectors.scaled(1 / unit, r, self.cycle.dtype))
        return vectors.scaled(unit * self.factor, z, np.float64)
