"""Data terms that weigh each cell of the grid on its own."""

import numpy as np

from opsolve.core import team, vectors
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.operators.pointwise import Mask, per_column


class Picks:
    """For a diagonal A^H W A: the data term as `sum_j weights[j] |x[j] - values[j]|^2`."""

    def __init__(self, A: Operator, row_weights: Array | None) -> None:
        self._A, self._row_weights = A, row_weights
        known = A._known() if row_weights is None else None
        self._plain = known is not None
        self.weights = self._gather(A @ np.ones(A.in_shape)).real if known is None else known
        self.known = self.weights if self._plain else self.weights > 0

    def _gather(self, rows: Array) -> Array:
        if self._row_weights is not None:
            rows = rows * per_column(self._row_weights, rows)
        return self._A._apply(rows, adjoint=True)

    def values(self, data: Array) -> Array:
        """The best fit to the data in each known cell. The other cells may hold anything."""
        if self._plain:
            return data if isinstance(self._A, Mask) else self._gather(data)
        gathered = self._gather(data)
        weights = np.broadcast_to(per_column(self.weights, gathered), gathered.shape)
        values = vectors.ratio(gathered, weights)
        # Once more on what is left, so that a cell with one datum gets it back exactly.
        return values + vectors.ratio(self._gather(data - self._A._apply(values)), weights)


def as_picks(A: Operator, weights: Array | None) -> Picks | None:
    """The data term cell by cell, if A says that it picks entries or a random vector shows it."""
    if A._picks_entries:
        return Picks(A, weights)
    if A._real_linear:
        return None
    picks = Picks(A, weights)
    # Single-precision values pass through any picker without rounding.
    probe = np.random.default_rng(0).random(A.in_shape, np.float32).astype(float) + 2.0**-24
    wanted = picks.weights * probe
    # Cell by cell, so that rounding noise in a cell without data is not taken for a weight.
    matches = np.abs(picks._gather(A._apply(probe)) - wanted) <= 1e-13 * wanted
    return picks if team.current().all(matches.all()) else None
