"""Total variation, as weights on the gradient."""

import math

import numpy as np

from opsolve.core.operator import Operator
from opsolve.kernels import convex as kernels
from opsolve.kernels.jit import Array
from opsolve.kernels.threads import parallel
from opsolve.operators.pointwise import Diagonal

TOL = 1e-4
_CONTRAST = 30
_FLOOR = 0.3
_RELAXATION = 1.6


class Variation:
    """The sum of the lengths of `gradient @ x`, for an x whose known values span 1.

    The weights are the classic 1 / length, but kept within a narrow range, which multigrid needs.
    Multipliers (as in ADMM) shift each row's target, so the limit is still the unsmoothed optimum.
    Only the `cells` whose gradient can change take part.
    """

    def __init__(self, gradient: Operator, cells: Array) -> None:
        self._gradient, self._count, self.error = gradient, 0, math.inf
        self._cells, self._shape = cells, (gradient.out_shape[0], gradient.shape[1])

    def model(self, x: Array) -> tuple[Operator, Array]:
        """This round's G, and the flat `target - G x`."""
        slopes, cells = (self._gradient @ x).reshape(self._shape), self._cells
        self._count += 1
        if self._count & (self._count - 1) == 0:  # Ever rarer changes keep convergence sure.
            self._reweigh(slopes.take(cells, axis=1))
        state = self._anchor, self._roots, _RELAXATION, self._split, self._dual, self._rest
        sums = np.empty((2, -(-len(cells) // kernels.BLOCK)))
        parallel(kernels.shrink, sums.shape[1], 16 * kernels.BLOCK, cells, slopes, *state, sums)
        total, gap = sums.sum(axis=1).tolist()
        total += 1e-9 * (len(cells) + 1)  # The optimum may be zero; each cell adds rounding.
        self.error = gap / total if self._count > 4 else math.inf
        return self._G, self._rest.ravel()

    def _reweigh(self, slopes: Array) -> None:
        if self._count == 1:
            self._split, self._recent = slopes.copy(), slopes
            self._dual, self._rest = np.zeros(slopes.shape), np.zeros(self._shape)
        lengths = np.sqrt(np.einsum("a...,a...->...", slopes, slopes))
        floor = _FLOOR * lengths.sum() / max(int(np.count_nonzero(lengths)), 1) + 1e-12
        self._roots = np.clip(lengths, floor, _CONTRAST * floor) ** -0.5
        roots = np.full(self._gradient.in_shape, floor**-0.5)
        roots.ravel()[self._cells] = self._roots
        self._G = Diagonal(roots, self._gradient.out_shape) @ self._gradient
        self._anchor, self._recent = self._recent, slopes
