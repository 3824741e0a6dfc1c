"""Tiles from all over a large image, on which lam is chosen in bounded time and memory."""

import math
from dataclasses import replace

import numpy as np

from opsolve.core.checks import Shape
from opsolve.inpainting.planes import Plane
from opsolve.kernels.jit import Array

VALUES = 2**21  # In the mosaic, over all its planes.
_FEWEST_CELLS, _FEWEST_KNOWN = 2**16, 20_000  # In each plane.
_TILES, _NARROWEST = 100, 24
_WORTHWHILE = 1.5  # Up to this many times the mosaic's size, the whole image is used.


def _share(pixels: int, planes: int, known: float) -> float:
    cells = max(VALUES / max(planes, 2), _FEWEST_CELLS)
    return max(cells / pixels, _FEWEST_KNOWN / max(known, 1))


def searched(pixels: int, planes: int, known: float) -> float:
    """About how many of an image's pixels its mosaic has at most, if so many are known."""
    return pixels * min(_WORTHWHILE * _share(pixels, planes, known), 1)


def mosaic(planes: list[Plane]) -> list[Plane]:
    """The planes' tiles, side by side, with ignored seams; or the planes, if that saves little."""
    shape = planes[0].known.shape
    share = _share(math.prod(shape), len(planes), _fewest_known(planes))
    while _WORTHWHILE * share < 1:
        picks = _picks(shape, share)
        box, seams = np.ix_(*picks), np.zeros([len(indices) for indices in picks], bool)
        for axis, indices in enumerate(picks):
            np.moveaxis(seams, axis, 0)[np.flatnonzero(np.diff(indices) > 1)] = True
        parts = [_parted(plane.cropped(box), seams) for plane in planes]
        if _fewest_known(parts) >= _FEWEST_KNOWN / 2:
            return parts
        share *= 2  # The data lie in clusters, which the tiles have missed.
    return planes


def _fewest_known(planes: list[Plane]) -> int:
    return min(int(np.count_nonzero(plane.known)) for plane in planes)


def _picks(shape: Shape, share: float) -> list[Array]:
    """For each axis, the indices of evenly spread runs. Short axes stay whole."""
    picks, cells, cut = [np.arange(size) for size in shape], share * math.prod(shape), 0
    for done, axis in enumerate(np.argsort(shape)):
        size, left = shape[axis], len(shape) - done
        side = cells ** (1 / left)
        if cut or size > 1.2 * side:
            cut = cut or left
            runs = min(round(_TILES ** (1 / cut)), math.ceil(side / _NARROWEST))
            length = math.ceil(min(side, size) / runs)
            starts = ((np.arange(runs) + 0.5) * size / runs - length / 2).astype(int)
            picks[axis] = np.unique(np.add.outer(starts, np.arange(length)).clip(0, size - 1))
        cells /= len(picks[axis])
    return picks


def _parted(plane: Plane, seams: Array) -> Plane:
    ignored = seams if plane.ignored is None else seams | plane.ignored
    return replace(plane, known=plane.known & ~seams, ignored=ignored)
