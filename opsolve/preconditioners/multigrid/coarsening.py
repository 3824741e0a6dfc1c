"""The prolongation P from a coarser grid, and the coarse matrix P^T A P. See `kernels.transfers`.

P refines B-splines along each halved axis. The coarse grid holds every spline that touches an
active cell, so P reproduces planes up to any border or hole, with no special case.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product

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


def schedule(shape: Shape, offsets: Array, typical: Array) -> Iterator[tuple[Rule, ...]]:
    """Each level's rule for each axis, until no coupled axis is left to halve.

    Smoothing only works along strongly coupled axes, so weak ones wait until the others match.
    """
    sizes, angles = list(shape), np.full(len(shape), math.pi / 2)
    spline = QUADRATIC if np.abs(offsets).max(initial=0) > 1 else LINEAR
    while True:
        strength, halved = (np.abs(typical @ np.sin(offsets * angles / k) ** 2) for k in (2, 4))
        strength = (strength + 1e-30 * (np.abs(typical) @ np.abs(offsets))) * np.greater(sizes, 1)
        if not strength.any():
            return
        best = int(strength.argmax())
        least = strength[best] * np.clip(halved[best] / strength[best], 1 / 64, 1 / 4) ** 0.6
        rules = tuple(
            KEPT if value < least else CONSTANT if size == 2 else LINEAR if size == 3 else spline
            for value, size in zip(strength, sizes, strict=True)
        )
        yield rules
        sizes = list(map(_coarse_size, sizes, rules))
        angles /= [2 if rule else 1 for rule in rules]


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


def _tables(lists: list[list[list[tuple[Shape, float]]]], keys: list[Shape]) -> tuple[Array, Array]:
    """Pad a table of lists of (offset, weight) into arrays, without the offsets not in `keys`."""
    index = {key: i for i, key in enumerate(keys)}
    shape = len(lists), len(lists[0]), max(len(entry) for row in lists for entry in row)
    targets, weights = np.zeros(shape, np.int64), np.zeros(shape)
    for i, row in enumerate(lists):
        for k, entry in enumerate(row):
            for j, (key, weight) in enumerate(pair for pair in entry if pair[0] in index):
                targets[i, k, j], weights[i, k, j] = index[key], weight
    return targets, weights


@lru_cache(maxsize=256)
def _recipe(
    rules: tuple[Rule, ...], offsets: tuple[Shape, ...], limits: Shape
) -> tuple[Array, ...]:
    """The coarse offsets below `limits`, and the tables that `kernels.galerkin` follows."""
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
    return listed, *_tables(rows, between), *_tables(columns, coarse)


class Transfer:
    """The prolongation P onto a matrix's grid."""

    def __init__(self, matrix: GridMatrix, rules: tuple[Rule, ...]) -> None:
        self.fine = fine = matrix.layout
        shape = tuple(map(_coarse_size, fine.whole, rules))
        limits = tuple(min(size, LANES) for size in shape)
        offsets, *self._recipe = _recipe(rules, tuple(map(tuple, fine.offsets.tolist())), limits)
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
        rows, row_weights, columns, column_weights = self._recipe
        parallel(
            kernels.galerkin,
            *(count, LANES * rows.size, owners, coarse.places, *family, *matrix.arrays, scale),
            *(
                rows,
                row_weights.astype(table.dtype),
                columns,
                column_weights.astype(table.dtype),
                table,
            ),
        )
        # P keeps constants, so the coarse row sums follow from the fine ones without cancellation.
        return GridMatrix(coarse, kinds, self._margins.share(table, kinds), self.restrict(sums))
