"""Data that tie a few cells together far more firmly than the penalty does.

Scattered points under a small lam leave vectors of little energy that are not smooth, which no
pointwise smoother reaches. With Q the data's matrix, L the penalty's and D the l1 diagonal of L,
(D + Q)^-1 does reach them. Multigrid between two such steps needs the data's weights only up to
the penalty's size.
"""

import numpy as np
import scipy.sparse

from opsolve.core import vectors
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.operators.pointwise import Diagonal
from opsolve.preconditioners.multigrid.couplings import Couplings
from opsolve.preconditioners.multigrid.layout import by_parts
from opsolve.preconditioners.multigrid.probing import Pattern

# The largest set of tied cells whose factors are affordable, on a line, a plane and beyond.
_MOST_TIED = (10**9, 1_200_000, 40_000)


def tied_cells(data: Couplings) -> tuple[Array, scipy.sparse.csc_array] | None:
    """The cells that the data touch and Q among them, unless that is too much to factorise."""
    from scipy.sparse.csgraph import connected_components

    cells = np.flatnonzero(data.spread(data.diagonal > 0))
    places = np.unravel_index(cells, data.shape)
    classes = tuple(line[index] for line, index in zip(data.classes, places, strict=True))
    values = data.values[classes]
    rows, taps = np.nonzero(values)
    ends = [index[rows] + data.offsets[taps, axis] for axis, index in enumerate(places)]
    numbers = np.zeros(data.shape, np.int32)
    numbers.flat[cells] = np.arange(len(cells))
    columns = numbers.take(np.ravel_multi_index(ends, data.shape, mode="wrap"))
    matrix = scipy.sparse.csc_array((values[rows, taps], (rows, columns)), (len(cells),) * 2)
    largest = np.bincount(connected_components(matrix, directed=False)[1]).max()
    if largest > _MOST_TIED[min(sum(size > 2 for size in data.shape), 3) - 1]:
        return None
    return cells, matrix + scipy.sparse.diags_array(data.diagonal[classes])


def capped(fit: Operator, data: Couplings, diagonal: Array) -> Operator:
    """Scale each row of `fit` down until it is no firmer than D."""
    load = np.zeros(fit.shape[0])
    for cells in Pattern(data.shape, data.offsets, data.periodic).colours():
        x = vectors.zeros(fit.shape[1], float)
        x[cells] = diagonal[cells] ** -0.5
        load += np.abs(fit._apply_flat(x)) ** 2
    return Diagonal((1 + load.reshape(fit.out_shape)) ** -0.5) @ fit


class Sandwich(Operator, native=True):
    """A step of (D + Q)^-1 on either side of `inner`, which keeps it symmetric and positive."""

    def __init__(
        self, inner: Operator, L: Operator, diagonal: Array, cells: Array, Q: scipy.sparse.csc_array
    ) -> None:
        from scipy.sparse.linalg import splu

        super().__init__(L.in_shape, L.in_shape)
        self._inner, self._L, self._diagonal, self._cells = inner, L, diagonal, cells
        self._factors = splu(
            scipy.sparse.csc_array(Q + scipy.sparse.diags_array(diagonal[cells])),
            *("MMD_AT_PLUS_A", 0),
            options={"SymmetricMode": True},
        )

    def _step(self, r: Array) -> Array:
        z = np.divide(r, self._diagonal, out=vectors.allocate(r.shape, float))
        z[self._cells] = self._factors.solve(r[self._cells])
        return z

    def _remainder(self, z: Array) -> Array:
        """(D - L) z: the residual after a step, without the cancellation of Q's large terms."""
        out = np.multiply(z, self._diagonal, out=vectors.allocate(z.shape, float))
        return vectors.axpby(-1, np.ascontiguousarray(self._L._apply_flat(z).real), 1, out)

    def _precondition(self, r: Array) -> Array:
        z = self._step(r.ravel())
        vectors.axpby(1, self._inner._apply_flat(self._remainder(z)), 1, z)
        return self._step(vectors.axpby(1, r.ravel(), 1, self._remainder(z))).reshape(r.shape)

    def forward(self, x: Array) -> Array:
        return by_parts(self._precondition, x, len(self.in_shape))

    def adjoint(self, y: Array) -> Array:
        return self.forward(y)
