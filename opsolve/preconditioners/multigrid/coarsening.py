"""The prolongation P from a coarser grid, and the coarse matrix P^T A P. See `kernels.transfers`.

P refines B-splines along each halved axis. The coarse grid holds every spline that touches an
active cell, so P reproduces planes up to any border or hole, with no special case.
"""

import math
from dataclasses import replace
from functools import cache, lru_cache
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np

from opsolve.core import vectors
from opsolve.core.checks import Shape
from opsolve.kernels import transfers as kernels
from opsolve.kernels.jit import Array
from opsolve.kernels.lanes import LANES
from opsolve.kernels.layout import EMPTY
from opsolve.kernels.threads import parallel
from opsolve.preconditioners.multigrid.layout import Layout, Margins, related_rows
from opsolve.preconditioners.multigrid.matrix import GridMatrix

# The weights of coarse cell J on fine cells 2 J - 2 to 2 J + 1; none if the axis is not halved.
Rule = tuple[float, ...]
KEPT: Rule = ()
CONSTANT: Rule = (0, 0, 1, 1)
LINEAR: Rule = (0, 0.5, 1, 0.5)  # Keeps a 3 x 3 stencil, but is too stiff for curvature.
QUADRATIC: Rule = (0.25, 0.75, 0.75, 0.25)
_GATHERED_CELLS = 20_000


def _coarse_size(size: int, rule: Rule) -> int:
    return (
        (size + 1 - next(k for k, weight in enumerate(rule) if weight)) // 2 + 1 if rule else size
    )


class Halving(NamedTuple):
    """How a level is coarsened."""

    rules: tuple[Rule, ...]  # One an axis.
    bends: bool  # Whether curvature, and not slope, sets the energy of its shortest smooth waves.


def schedule(shape: Shape, offsets: Array, typical: Array) -> tuple[Halving, ...]:
    """Each level's halving, until no coupled axis is left to halve.

    Smoothing only works along strongly coupled axes, so weak ones wait until the others match.
    """
    return _schedule(shape, tuple(offsets.ravel().tolist()), tuple(typical.tolist()))


@lru_cache(maxsize=64)
def _schedule(shape: Shape, steps: Shape, coefficients: tuple[float, ...]) -> tuple[Halving, ...]:
    offsets, typical = np.reshape(steps, (-1, len(shape))), np.array(coefficients)
    sizes, angles, halvings = list(shape), np.full(len(shape), math.pi / 2), list[Halving]()
    spline = QUADRATIC if np.abs(offsets).max(initial=0) > 1 else LINEAR
    while True:
        strength, halved = (np.abs(typical @ np.sin(offsets * angles / k) ** 2) for k in (2, 4))
        for axis in np.flatnonzero(np.equal(shape, 2)):
            # Two cells have no curvature, but mixed derivatives tie them under the others' waves.
            waves = np.stack([angles, angles * (np.arange(len(shape)) != axis)], axis=1)
            tied, alone = typical @ np.sin(offsets @ waves / 2) ** 2
            strength[axis] = max(strength[axis], abs(tied - alone))
        strength = (strength + 1e-30 * (np.abs(typical) @ np.abs(offsets))) * np.greater(sizes, 1)
        if not strength.any():
            return tuple(halvings)
        best = int(strength.argmax())
        fall = halved[best] / strength[best]  # About 1/4 for slope, and 1/16 for curvature.
        least = strength[best] * np.clip(fall, 1 / 64, 1 / 4) ** 0.6
        rules = tuple(
            KEPT if value < least else CONSTANT if size == 2 else LINEAR if size == 3 else spline
            for value, size in zip(strength, sizes, strict=True)
        )
        halvings.append(Halving(rules, bool(fall < 0.1)))
        sizes = list(map(_coarse_size, sizes, rules))
        angles /= [2 if rule else 1 for rule in rules]


def is_thin(shape: Shape, halvings: tuple[Halving, ...]) -> bool:
    """Whether the grid is a strip, or acts as one because a single axis is strongly coupled."""
    *_, width, length = sorted((1, *shape))
    return 8 * width < length or all(sum(map(bool, step.rules)) == 1 for step in halvings[:3])


@cache
def _children(rules: tuple[Rule, ...]) -> list[tuple[Shape, float]]:
    """A coarse cell's fine cells, as offsets from twice its index, and their weights."""
    axes = [[(k - 2, w) for k, w in enumerate(rule) if w] or [(0, 1)] for rule in rules]
    return [(tuple(k for k, _ in c), math.prod(w for _, w in c)) for c in product(*axes)]


def _parents(rules: tuple[Rule, ...], offset: Shape) -> list[tuple[Shape, float]]:
    """The coarse cells, relative to J, that spread over fine cell 2 J + offset."""
    axes = [
        [((d + 2 - k) // 2, w) for k, w in enumerate(rule) if w and (d - k) % 2 == 0]
        if rule
        else [(d, 1)]
        for rule, d in zip(rules, offset, strict=True)
    ]
    return [(tuple(k for k, _ in c), math.prod(w for _, w in c)) for c in product(*axes)]


def _sparse(
    lists: list[list[list[tuple[Shape, float]]]], keys: list[Shape], dtype: np.dtype
) -> tuple[Array, Array, Array]:
    """From what each source adds to each offset, a row for each of `keys`, for `kernels._mix`."""
    rows: dict[Shape, list[tuple[int, float]]] = {key: [] for key in keys}
    for source, entry in enumerate(chain.from_iterable(lists)):
        for key, weight in entry:
            rows.get(key, []).append((source * LANES, weight))
    padded = [[*row, (row[0][0], 0.0)] if len(row) % 2 else row for row in rows.values()]
    sources, weights = np.reshape(list(chain.from_iterable(padded)), (-1, 2)).T
    ends = np.cumsum(list(map(len, padded)), dtype=np.uintp)
    return ends, sources.astype(np.int64), weights.astype(dtype)


@lru_cache(maxsize=256)
def _recipe(
    rules: tuple[Rule, ...], offsets: tuple[Shape, ...], limits: Shape, dtype: np.dtype
) -> tuple[Array, Any, Any]:
    """The coarse offsets below `limits`, and the two maps that `kernels.galerkin` follows."""
    rows = [
        [
            [
                ((*up, tap[-1]), weight * w)
                for up, w in _parents(
                    rules[:-1], tuple(map(sum, zip(child, tap[:-1], strict=True)))
                )
            ]
            for tap in (*offsets, (0,) * len(rules))
        ]
        for child, weight in _children(rules[:-1])
    ]
    between = sorted({key for row in rows for entry in row for key, _ in entry})
    across = [(k - 2, weight) for k, weight in enumerate(rules[-1])] or [(0, 1)]
    columns = [
        [
            [
                ((*tap[:-1], *up), weight * w)
                for up, w in _parents(rules[-1:], (k + tap[-1],))
                if weight
            ]
            for k, weight in across
        ]
        for tap in between
    ]
    found = {key for row in columns for entry in row for key, _ in entry if any(key)}
    coarse = sorted(key for key in found if all(np.abs(key) < limits))
    listed = np.array(coarse, np.int64).reshape(-1, len(rules))
    return listed, _sparse(rows, between, dtype), _sparse(columns, coarse, dtype)


class Transfer:
    """The prolongation P onto a matrix's grid."""

    def __init__(self, matrix: GridMatrix, rules: tuple[Rule, ...]) -> None:
        self.fine = fine = matrix.layout
        shape = tuple(map(_coarse_size, fine.whole, rules))
        limits = tuple(min(size, LANES) for size in shape)
        listed = tuple(map(tuple, fine.offsets.tolist()))
        offsets, *self._recipe = _recipe(rules, listed, limits, matrix.dtype)
        below = _children(rules[:-1])
        steps, factors = (
            np.array([c for c, _ in below]),
            np.array([2 if r else 1 for r in rules[:-1]]),
        )
        slabs = fine.slabs
        if slabs is not None:
            is_small = math.prod(shape) <= _GATHERED_CELLS
            margin = shape[0] if is_small else 2 + int(np.abs(offsets[:, 0]).max(initial=0))
            first = slabs.window.start
            slabs = replace(slabs.resized(shape[0]) if rules[0] else slabs, margin=margin)
            steps[:, 0] += factors[0] * slabs.window.start - first
            shape = (len(slabs.window), *shape[1:])
        self._children = related_rows(shape, fine.shape, steps, times=factors)
        self._parents = related_rows(fine.shape, shape, -steps, over=factors)
        self._down = np.array([weight for _, weight in below], matrix.dtype)
        self._across = np.array(rules[-1], matrix.dtype)
        active = np.empty((len(self._children), -(-shape[-1] // LANES)), np.uint16)
        kernels.coarsen_active(fine.slots, fine.bits, self._children, self._across, active)
        if slabs is not None:
            slabs.share(active.reshape(shape[0], -1))
        # Each member computes its own coarse rows. A small grid then goes whole to them all.
        self.coarse = Layout(shape, active, offsets, None if slabs and is_small else slabs)
        self._margins = Margins(self.coarse, slabs)

    def restrict(self, fine: Array) -> Array:
        """Return P^T fine."""
        coarse, out = self.coarse, vectors.allocate(self.coarse.size, fine.dtype)
        parallel(
            kernels.restrict,
            *(coarse.count, LANES * len(self._down), coarse.places, coarse.bits, self._children),
            *(self._down, self._across, self.fine.slots, fine, out),
        )
        return self._margins.share(out)

    def prolong(self, coarse: Array, scale: Array, out: Array) -> None:
        """Add scale P coarse to `out`."""
        fine = self.fine
        parallel(
            kernels.prolong,
            *(fine.count, LANES * 2, fine.places, fine.bits, self._parents, self._down),
            *(self._across, self.coarse.slots, coarse, scale, out),
        )
        fine.margins.share(out)

    def coarsen(self, matrix: GridMatrix, scale: Array, sums: Array, plain: Array) -> GridMatrix:
        """Return P^T S A S P, given what `kernels.survey` found of S A S."""
        coarse, halved = self.coarse, bool(self._across.size)
        kinds, owners = np.zeros(coarse.count, np.int32), np.full(coarse.count + 1, EMPTY, np.int32)
        family = self._children, halved, self.fine.slots
        count = kernels.assign_kinds(coarse.places, coarse.bits, *family, plain, kinds, owners)
        table = vectors.allocate((count, len(coarse.taps), LANES), matrix.dtype)
        arrays = owners, coarse.places, *family, *matrix.arrays, scale, *self._recipe, table
        between, sources = len(self._recipe[0][0]), len(self._down) * (len(self.fine.taps) + 1)

        def share(start: int, stop: int) -> None:
            sizes = max(sources, 4 * between), 3 * between
            scratch = (vectors.aligned(size * LANES, table.dtype) for size in sizes)
            kernels.galerkin(start, stop, *arrays, *scratch)

        parallel(share, count, LANES * sources)
        # P keeps constants, so the coarse row sums follow from the fine ones without cancellation.
        return GridMatrix(coarse, kinds, self._margins.share(table, kinds), self.restrict(sums))
