"""Total variation, as weights on the gradient."""

import math
from functools import reduce

import numpy as np

from opsolve.core.filling import Routed
from opsolve.core.operator import Operator
from opsolve.inpainting.links import Links
from opsolve.kernels import convex as kernels
from opsolve.kernels.jit import Array
from opsolve.kernels.threads import parallel
from opsolve.operators.derivatives import Gradient
from opsolve.operators.pointwise import Diagonal
from opsolve.preconditioners.multigrid.couplings import Couplings
from opsolve.preconditioners.multigrid.probing import couplings_of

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
        G = Diagonal(roots, self._gradient.out_shape) @ self._gradient
        is_open = isinstance(self._gradient, Gradient) and min(roots.shape) > 1
        self._G = _Weighted(G, self._gradient, roots) if is_open else G
        self._anchor, self._recent = self._recent, slopes


class _Weighted(Routed, native=True):
    """`roots * gradient`. It gives its couplings as links, which spares probing every cell."""

    def __init__(self, route: Operator, gradient: Operator, roots: Array) -> None:
        super().__init__(route)
        self._gradient, self._roots = gradient, roots

    def _null_degrees(self) -> tuple[float, ...]:
        return self._gradient._null_degrees()

    def _couplings(self) -> Couplings | None:
        roots, least = self._roots, float(self._roots.min())
        ramp = reduce(np.add.outer, [np.arange(float(size)) for size in roots.shape])
        extra = ((self._gradient @ ramp) ** 2 * (roots**2 - least**2)).astype(np.float32)
        base, ways = self._gradient * least, np.eye(roots.ndim, dtype=np.int64)
        plain = couplings_of(base, np.finfo(float).eps.item())
        contrast = (float(roots.max()) / least) ** 2
        return Links(base, plain, ways, extra.reshape(roots.ndim, -1), contrast)._couplings()
