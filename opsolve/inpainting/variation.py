"""Total variation, as weights on the gradient."""

import math

import numpy as np

from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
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

    def __init__(self, gradient: Operator, cells: Array | slice) -> None:
        self._gradient, self._count, self.error = gradient, 0, math.inf
        self._cells, self._shape = cells, (gradient.out_shape[0], gradient.shape[1])

    def model(self, x: Array) -> tuple[Operator, Array]:
        """This round's G, and the flat `target - G x`."""
        slopes = (self._gradient @ x).reshape(self._shape)[:, self._cells]
        lengths = _lengths(slopes)
        total = float(lengths.sum())
        if not self._count:
            self._split = self._anchor = self._recent = slopes
            self._dual, self._rest = np.zeros(slopes.shape), np.zeros(self._shape)
        self._count += 1
        if self._count & (self._count - 1) == 0:  # Ever rarer changes keep convergence sure.
            floor = _FLOOR * total / max(int(np.count_nonzero(lengths)), 1) + 1e-12
            self._weights = 1 / np.clip(lengths, floor, _CONTRAST * floor)
            self._roots = np.sqrt(self._weights)
            roots = np.full(x.shape, floor**-0.5)
            roots.ravel()[self._cells] = self._roots
            self._G = Diagonal(roots, self._gradient.out_shape) @ self._gradient
            self._anchor, self._recent = self._recent, slopes
        weights, before = self._weights, self._split
        mixed = before + _RELAXATION * (slopes - before)
        dual = self._dual + weights * mixed
        dual /= np.maximum(_lengths(dual), 1)
        self._split = mixed + (self._dual - dual) / weights
        # The duality gap: the dual's misalignment, plus its imbalance over the recent way of x.
        imbalance = dual - self._dual - weights * (slopes - before)
        gap = total - np.vdot(dual, slopes) + np.abs(imbalance * (slopes - self._anchor)).sum()
        total += 1e-9 * (lengths.size + 1)  # The optimum may be zero; each cell adds rounding.
        self.error = float(gap / total) if self._count > 4 else math.inf
        self._dual = dual
        self._rest[:, self._cells] = self._roots * (self._split - slopes) - dual / self._roots
        return self._G, self._rest.ravel()


def _lengths(field: Array) -> Array:
    return np.sqrt(np.einsum("a...,a...->...", field, field))
