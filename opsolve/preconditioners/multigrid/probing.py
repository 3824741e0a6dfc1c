"""Recover the stencil of G^H G through G's `matvec` and `rmatvec` alone.

A few impulses show which offsets occur. Cells that share no neighbour then get one colour, and
one product for each colour gives every coefficient. A random vector confirms the result; the
cells where it does not are the next impulses. The number of products does not grow with the grid.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from itertools import count
from typing import Any

import numpy as np

from opsolve.core import team, vectors
from opsolve.core.checks import Shape
from opsolve.core.dottest import random_vector
from opsolve.core.operator import Operator
from opsolve.kernels import probing as kernels
from opsolve.kernels.jit import Array
from opsolve.kernels.threads import parallel
from opsolve.operators.spread import Spread
from opsolve.preconditioners.multigrid.couplings import MOST_REACH, MOST_TAPS, Couplings, wrapped

_ROUNDS = 5
_IMPULSES = 48
# Any stencil this small is worth its table; a larger one only up to this many coefficients.
_FEW_TAPS, _MOST_COEFFICIENTS = 56, 300_000_000
# Tabulating and examining a stencil takes as long as a small solve, and many share one.
_remembered, _REMEMBERED_SIZE = lru_cache(maxsize=8)(Couplings.from_taps), 10_000


class _NotLocal(Exception):
    """The normal operator is not a small real stencil."""


@dataclass(frozen=True, eq=False)
class Pattern:
    """Where a stencil matrix may have coefficients, besides its diagonal."""

    shape: Shape
    offsets: Array
    periodic: tuple[bool, ...]

    def colours(self) -> Iterator[Array]:
        """The flat indices of each set of cells that share no neighbour."""
        offsets = np.vstack([self.offsets, np.zeros(len(self.shape), int)])
        if any(self.periodic):
            widths = 2 * np.abs(offsets).max(axis=0) + 1
            lines = list(map(_cyclic_colours, self.shape, widths))
            strides = np.cumprod([1, *(line.max() + 1 for line in lines)])
            lines = [line * stride for line, stride in zip(lines, strides, strict=False)]
            modulus = strides[-1]
        else:
            modulus, strides = _lattice(offsets)
            lines = [np.arange(n) * s % modulus for n, s in zip(self.shape, strides, strict=True)]
        colours = reduce(np.add.outer, [line.astype(np.uint16) for line in lines]).ravel()
        colours %= np.uint16(modulus)
        for colour in range(modulus):
            if (cells := np.flatnonzero(colours == colour)).size:
                yield cells


def _cyclic_colours(size: int, width: int) -> Array:
    """Count from zero within blocks, none shorter than `width`, that tile a ring."""
    blocks = max(size // width, 1)
    starts = np.arange(blocks + 1) * size // blocks
    return np.arange(size) - np.repeat(starts[:-1], np.diff(starts))


def _lattice(offsets: Array) -> tuple[int, Array]:
    """A small modulus, and strides under which all the offsets differ."""
    widths, rng = 2 * np.abs(offsets).max(axis=0) + 1, np.random.default_rng(0)
    for modulus in count(len(offsets)):
        strides = rng.integers(modulus, size=(200, len(widths)))
        strides[0] = np.cumprod([1, *widths[:-1]])  # These serve once the modulus holds a box.
        residues = np.sort(strides @ offsets.T % modulus, axis=1)
        if (distinct := np.diff(residues, axis=1).all(axis=1)).any():
            break
    return modulus, strides[distinct.argmax()]


def couplings_of(G: Operator, unit: float, like: Couplings | None = None) -> Couplings | None:
    """G^H G as couplings, or None if it is not a small real stencil.

    `unit` is G's rounding unit; `like` has offsets that are likely to serve.
    """
    if team.current().size > 1:
        return _on_windows(G, unit)
    if G._real_linear or not G.in_shape or not G.shape[1]:
        return None
    if hasattr(G, "_couplings"):  # It knows a more compact form than a table of every cell.
        return G._couplings()
    taps = G._normal_taps()
    if taps is not None:
        is_small = sum(taps.in_shape) + len(taps.weights) < _REMEMBERED_SIZE
        return _remembered(taps) if is_small else Couplings.from_taps(taps)
    try:
        return _Prober(G, unit).run(like)
    except _NotLocal:
        return None


def _on_windows(G: Operator, unit: float) -> Couplings | None:
    """The couplings on this member's window, with offsets that the whole team shares."""
    if not isinstance(G, Spread) or len(G.in_shape) < 2:
        return None
    with team.joined(team.ALONE):
        mine = couplings_of(G.on_window, unit)
    usable = mine is not None and not any(mine.periodic)
    lists = team.current().collect(mine.offsets if mine and usable else None)
    found = [offsets for offsets in lists if offsets is not None]
    if mine is None or len(found) < len(lists):
        return None
    offsets = np.unique(np.vstack(found), axis=0)
    mine = replace(mine, probed=team.current().any(mine.probed))
    # Coarsening reads two rows beyond a slab, and those rows must not feel the window's edge.
    return mine.on(offsets) if np.abs(offsets[:, 0]).max(initial=0) + 2 <= G.margin else None


class _Prober:
    def __init__(self, G: Operator, unit: float) -> None:
        self.G, self.unit, self.shape = G, unit, G.in_shape
        self.rng = np.random.default_rng(0)
        self.offsets: set[Shape] = set()
        self.periodic = np.zeros(len(self.shape), bool)

    def _normal(self, x: Array) -> Array:
        y = self.G._apply_flat(self.G._apply_flat(x), adjoint=True)
        if y.dtype.kind == "c":
            if vectors.largest(y.imag.copy()) > 100 * self.unit * vectors.largest(y):
                raise _NotLocal
            y = y.real.copy()
        return y

    def _respond(self, cells: Array) -> Array:
        x = vectors.zeros(self.G.shape[1], float)
        x[cells] = 1
        return self._normal(x)

    def run(self, like: Couplings | None) -> Couplings:
        check = random_vector(self.rng, self.G.shape[1])
        wanted = self._normal(check)
        suspects = np.abs(wanted) > 100 * self.unit * vectors.largest(wanted)
        if like is not None:
            self.offsets.update(map(tuple, like.offsets.tolist()))
            self.periodic |= like.periodic
        for attempt in range(_ROUNDS):
            if (attempt or like is None) and not self._explore(np.flatnonzero(suspects), attempt):
                break
            offsets = np.array(sorted(self.offsets), np.int64).reshape(-1, len(self.shape))
            pattern = Pattern(self.shape, offsets, tuple(self.periodic.tolist()))
            table, (sums, sizes, products, digests) = self._read(pattern, check)
            # Transforms spread their rounding errors evenly, hence the largest size.
            suspects = ~(np.abs(products - wanted) <= 100 * self.unit * sizes.max())
            if not suspects.any():
                return _compressed(pattern, table, sums, sizes * (8 * self.unit), digests)
            del table
        raise _NotLocal

    def _explore(self, suspects: Array, attempt: int) -> bool:
        """Add the offsets around some of these cells; return whether a table is worth reading."""
        before = len(self.offsets), self.periodic.sum()
        for call in range(12 if len(suspects) else 0):
            known = len(self.offsets)
            cells = self.rng.choice(suspects, _IMPULSES)
            if call < 2:  # Borders have rules of their own.
                cells[0] = suspects[-call]
            placed = self._look(cells)
            if call and len(self.offsets) == known and placed * (call + 1) >= 16:
                break
        taps = len(self.offsets)
        if taps > MOST_TAPS or (taps > _FEW_TAPS and taps * self.G.shape[1] > _MOST_COEFFICIENTS):
            raise _NotLocal
        return not attempt or before != (taps, self.periodic.sum())

    def _look(self, cells: Array) -> int:
        """Send impulses at those of the cells that are far apart; return how many there were."""
        shape, places = np.array(self.shape), np.stack(np.unravel_index(cells, self.shape), axis=1)
        gaps = np.abs(places[:, None] - places)
        near = (np.minimum(gaps, shape - gaps) <= 2 * MOST_REACH).all(axis=2)
        alone = ~np.tril(near, -1).any(axis=1)
        response, places = np.abs(self._respond(cells[alone])), places[alone]
        lit = np.flatnonzero(~(response <= 30 * self.unit * response.max()))
        if len(lit) > len(places) * MOST_TAPS:
            raise _NotLocal
        spots = np.stack(np.unravel_index(lit, self.shape), axis=1)
        offsets, far = wrapped(spots[:, None] - places, shape)
        close: Any = (np.abs(offsets) <= MOST_REACH).all(axis=2)
        if not close.any(axis=1).all():
            raise _NotLocal
        self.periodic |= far[close].any(axis=0)
        offsets = offsets[close & offsets.any(axis=2)]
        self.offsets.update(map(tuple, np.vstack([offsets, -offsets]).tolist()))
        return len(places)

    def _read(self, pattern: Pattern, check: Array) -> tuple[Array, Array]:
        table, totals = np.empty((len(check), len(pattern.offsets))), np.empty((len(check), 4))
        geometry = np.array(self.shape), self.periodic, pattern.offsets
        for cells in pattern.colours():
            arrays = cells, *geometry, self._respond(cells), check, table, totals
            parallel(kernels.harvest, len(cells), 20 + 4 * table.shape[1], *arrays)
        return table, totals.T


def _compressed(
    pattern: Pattern, table: Array, sums: Array, noise: Array, digests: Array
) -> Couplings:
    """Store equal slabs of the grid once. Row sums below the noise become exactly zero."""
    shape, rng = pattern.shape, np.random.default_rng(0)
    classes, kept = [], []
    for axis, size in enumerate(shape):
        others = tuple(a for a in range(len(shape)) if a != axis)
        mix = 1 + rng.random([1 if a == axis else n for a, n in enumerate(shape)])
        hashes = (digests.reshape(shape) * mix).sum(axis=others)
        _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        classes.append(inverse if 2 * len(first) <= size else np.arange(size))
        kept.append(first if 2 * len(first) <= size else np.arange(size))
    values = table.reshape(*shape, table.shape[1])
    sums = np.where(np.abs(sums) <= noise, 0, sums).reshape(shape)
    if math.prod(map(len, kept)) < len(table):
        values, sums = values[np.ix_(*kept)], sums[np.ix_(*kept)]
    return Couplings(pattern.offsets, classes, values, sums, pattern.periodic, probed=True)
