"""For any A and G: solutions at a few lam span those in between.

The problem is projected on their span. An error e in x then moves the objective by only e^2,
so loose solves, far apart in lam, give accurate and smooth scores, and good warm starts.
"""

import math

import numpy as np

from opsolve.core import vectors
from opsolve.kernels.jit import Array
from opsolve.selection.modes import Modes, Reduced
from opsolve.selection.subject import Subject, squares

_SHARE = 0.03  # The error of a solve, beside the residual that is to be measured.
_TIGHTEST, _LOOSEST = 1e-10, 1e-2


class _Basis:
    """Modified Gram-Schmidt, which also takes each new direction out of a target."""

    def __init__(self, target: Array | None = None) -> None:
        self.vectors: list[Array] = []
        self._columns: list[list[float]] = []
        self._left = None if target is None else vectors.copy(target)
        self._taken: list[float] = []

    def add(self, v: Array, least: float = 0.0) -> bool:
        """Take over v, unless less than this share of it is new."""
        column = []
        for q in self.vectors:
            column.append(vectors.dot(q, v))
            vectors.axpby(-column[-1], q, 1, v)
        size = vectors.norm(v)
        if least and size <= least * math.hypot(*column):
            return False
        self.vectors.append(vectors.axpby(vectors.ratio(1.0, size), v, 0, v))
        self._columns.append([*column, size])
        if self._left is not None:
            self._taken.append(vectors.dot(v, self._left))
            vectors.axpby(-self._taken[-1], v, 1, self._left)
        return True

    def reduced(self) -> Reduced:
        assert self._left is not None
        return Reduced(_upper(self._columns), np.array(self._taken)[:, None], squares(self._left))


def _upper(columns: list[list[float]]) -> Array:
    matrix = np.zeros((len(columns), len(columns)))
    for k, column in enumerate(columns):
        matrix[: k + 1, k] = column
    return matrix


class _Track:
    """One column's solutions. Real coefficients do, even for complex problems."""

    def __init__(self, subject: Subject, b: Array, held: Subject | None, column: int) -> None:
        self._subject, self._held, self._energy = subject, held, squares(b)
        self._x, self._images = _Basis(), _Basis(b)
        self._held_images = held and _Basis(held.b[:, column])
        self._gram: list[list[float]] = []  # G's, as G's images would take the most memory.
        self.modes = self._diagonalised()

    def add(self, x: Array) -> None:
        if not self._x.add(x, least=1e-13):
            return
        G = self._subject.G
        self._images.add(self._subject.fit._apply_flat(x))
        if self._held and self._held_images:
            self._held_images.add(self._held.fit._apply_flat(x))
        pull = G._apply_flat(G._apply_flat(x), adjoint=True)
        self._gram.append([vectors.dot(v, pull) for v in self._x.vectors])
        self.modes = self._diagonalised()

    def _diagonalised(self) -> Modes:
        gram = _upper(self._gram)
        sizes = np.sqrt(gram.diagonal().clip(0))
        shrink = vectors.ratio(1.0, sizes)
        values, axes = np.linalg.eigh(gram * shrink * shrink[:, None], "U")
        penalty = (axes * np.sqrt(values.clip(0))).T * sizes
        held = self._held_images.reduced() if self._held_images else None
        return Modes.of(self._images.reduced(), penalty, held)

    def solution(self, lam: float, out: Array) -> None:
        x = vectors.zeros(len(out), out.dtype)
        for y, v in zip(
            self.modes.solutions(np.array([lam])).ravel(), self._x.vectors, strict=True
        ):
            vectors.axpby(y, v, 1, x)
        out[:] = x

    def tolerance(self, lam: float) -> float:
        share = vectors.ratio(self.modes.residual(np.array([lam])).item(), self._energy)
        return min(max(_SHARE * math.sqrt(share), _TIGHTEST), _LOOSEST)


class Snapshots:
    """Accurate near the values that `refine` was given, and between them."""

    def __init__(self, subject: Subject, probes: Array, held: Subject | None) -> None:
        self._subject, self._started = subject, False
        both = np.hstack([subject.b, probes])
        self._data = subject.unweighted(both)
        self._tracks = [
            _Track(subject, b, held if k < subject.columns else None, k)
            for k, b in enumerate(both.T)
        ]

    @property
    def data(self) -> list[Modes]:
        return [track.modes for track in self._tracks[: self._subject.columns]]

    @property
    def probes(self) -> list[Modes]:
        return [track.modes for track in self._tracks[self._subject.columns :]]

    def refine(self, lam: float) -> None:
        """Solve for this lam; once more, if the residual turns out too small for the tolerance."""
        reached = np.full(len(self._tracks), math.inf)
        while True:
            tols = np.array([track.tolerance(lam) for track in self._tracks])
            tols = tols if self._started else np.minimum(tols, _SHARE**2)
            if not (wanted := np.flatnonzero(tols < reached / 4)).size:
                return
            tracks = [self._tracks[k] for k in wanted]
            start = self._solutions(lam, tracks) if self._started else None
            data = self._data if len(tracks) == len(tols) else self._data[..., wanted]
            x = self._subject.solver.approach(lam, data, start, tols[wanted])
            for track, column in zip(tracks, x.T, strict=True):
                track.add(vectors.copy(column))
            reached[wanted], self._started = tols[wanted], True

    def solution(self, lam: float) -> Array | None:
        return self._solutions(lam, self._tracks[: self._subject.columns])

    def _solutions(self, lam: float, tracks: list[_Track]) -> Array:
        rows = vectors.allocate((len(tracks), self._subject.A.shape[1]), self._data.dtype)
        for track, row in zip(tracks, rows, strict=True):
            track.solution(lam, row)
        return rows.T
