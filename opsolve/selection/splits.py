"""Random parts of the data's rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opsolve.core import team
from opsolve.core.checks import as_amount
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array

_FEWEST = 2  # Rows in any part.
_SHIFTS = 200


def as_share(value: Any, name: str) -> float:
    if as_amount(value, name, positive=True) >= 1:
        raise ValueError(f"{name} must be a share of the data, between 0 and 1; got {value}")
    return float(value)


def _too_few(rows: int, purpose: str) -> ValueError:
    return ValueError(
        f"{rows} data are too few to {purpose}; use 'gcv', 'discrepancy' with noise=, or a number"
    )


def _shuffled(used: Array, seed: int) -> Array:
    return np.random.default_rng([seed, 2, team.current().rank]).permutation(np.flatnonzero(used))


def _marked(indices: Array, like: Array) -> Array:
    part = np.zeros(like.shape, bool)
    part.flat[indices] = True
    return part


def folds(used: Array, count: int, seed: int) -> list[Array]:
    """The used rows, dealt into parts of equal size."""
    rows = team.current().total(int(np.count_nonzero(used)))
    if rows < max(count, 2 * _FEWEST):
        raise _too_few(rows, f"split into {count} folds")
    return [_marked(indices, used) for indices in np.array_split(_shuffled(used, seed), count)]


def parts(
    A: Operator, used: Array, shares: Sequence[float], like_gaps: bool, seed: int
) -> list[Array]:
    """Disjoint parts with these shares of the used rows, and last the rows that are left."""
    order = _shuffled(used, seed)
    sizes = [round(share * len(order)) for share in shares]
    counts = team.current().total(np.array([*sizes, len(order) - sum(sizes)]))
    if counts.min() < _FEWEST:
        raise _too_few(counts.sum(), f"give every part {_FEWEST}")
    if not like_gaps:
        return [_marked(indices, used) for indices in np.split(order, np.cumsum(sizes))]
    gaps, left, found = _Gaps(A, used, seed), used, []
    for size in sizes:
        found.append(gaps.cover(left, size))
        left = left & ~found[-1]
    return [*found, left]


class _Gaps:
    """Copies of a grid's real gaps, moved to random places."""

    def __init__(self, A: Operator, used: Array, seed: int) -> None:
        import scipy.ndimage

        if not A._picks_entries or team.current().size > 1:
            raise ValueError(
                "like_gaps needs an A that picks pixels (Sample, Mask), on one process"
            )
        self._cells = np.zeros(used.shape, np.intp)  # The cell that each row reads.
        indices = A._apply(np.arange(A.shape[1], dtype=float).reshape(A.in_shape))
        self._cells[used] = np.rint((indices[used] / A._apply(np.ones(A.in_shape))[used]).real)
        missing = ~_marked(self._cells[used], np.empty(A.in_shape, bool))
        touching = np.ones((3,) * missing.ndim)
        self._labels, self._count = scipy.ndimage.label(missing, touching)
        self._rng = np.random.default_rng([seed, 3])

    def cover(self, rows: Array, size: int) -> Array:
        """About `size` of these rows, which whole gaps cover."""
        labels, rng, taken = self._labels, self._rng, np.zeros(rows.shape, bool)
        for _ in range(_SHIFTS):
            room = 1.1 * size - np.count_nonzero(taken)
            if room <= 0.2 * size:
                break
            moved = np.roll(labels, rng.integers(labels.shape), range(labels.ndim))
            under = np.where(rows & ~taken, moved.ravel()[self._cells], 0)
            counts = np.bincount(under.ravel(), minlength=self._count + 1)
            order = 1 + rng.permutation(self._count)
            order = order[counts[order] <= room]
            taken |= np.isin(under, order[np.cumsum(counts[order]) <= room])
        if np.count_nonzero(taken) < max(size / 2, _FEWEST):
            raise ValueError(
                "like_gaps found no gaps small enough to copy: hold out a larger share, or "
                "scattered pixels, which suit scattered data"
            )
        return taken
