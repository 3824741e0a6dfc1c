"""From a mask as someone painted and saved it, to true and false."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from opsolve.core import team
from opsolve.files import formats
from opsolve.files.picture import FileError, Picture, size_of
from opsolve.inpainting.domain import beyond
from opsolve.kernels.jit import Array

_SHADES = 1000
_FAINTEST = 16  # Integers that all stay below this are labels, not shades of black.
_RINGING = 16  # How many pixels from a stroke JPEG leaves its ghosts.
_SOFTEST = 100  # How many pixels from its peak a fainter stroke is followed.
_MOST_SHIFTS = 1000  # Up to this many, shifting a mask is quicker than measuring distances.
_FEW_SHADES = 16  # Up to this many are paints, not a picture.


def marked(mask: Picture) -> Array:
    """Where a mask is white: the strokes on a black or clear ground, or the paper around them."""
    members = team.current()
    if mask.pixels.dtype.kind == "c":
        raise FileError("holds complex numbers, so it is not a mask")
    level, whiteness = _levels(mask)
    if not _is_opaque(mask):
        level = _visible(level / mask.full, whiteness / mask.full, mask.pixels[..., mask.alpha])
    top = members.greatest(float(level.max()))
    if level.dtype.kind in "iu" and (top < _FAINTEST or level.itemsize > 2) and not mask.bits:
        return level > 0
    if mask.format == "npy":
        return level > max(top / 2, 0)
    if _is_photograph(level, top):
        raise FileError(
            "is a picture, not a mask; if the gaps are painted on it, "
            "give it as the input, with their colour as --value"
        )
    if _is_opaque(mask) and (height := _over_grey(level, whiteness, top)) is not None:
        return _strokes(height, members.greatest(float(height.max())), mask.format)
    middle = max(top, mask.full) / 2
    if _is_opaque(mask) and _count(whiteness > middle) > _count(level <= middle):
        paper = members.greatest(float(whiteness.max()))
        return ~_strokes(paper - whiteness.astype(np.float32), paper, mask.format)
    return _strokes(level, top, mask.format)


def _count(marks: Array) -> int:
    return team.current().total(int(np.count_nonzero(marks)))


def _over_grey(level: Array, whiteness: Array, top: float) -> Array | None:
    """How far each pixel is above a grey ground, if there is one and the strokes are whiter."""
    members = team.current()

    def median(shades: Array) -> np.float32:
        below = members.total(np.histogram(shades, _SHADES, (0, top))[0]).cumsum()
        return np.float32(below.searchsorted(below[-1] / 2) / _SHADES * top)

    if 2 * _count((whiteness > top / 8) & (whiteness < top)) < members.total(whiteness.size):
        return None
    ground = median(whiteness)
    margin = max(top - float(ground), top / 25) / 2
    if _count(whiteness > ground + margin) <= 10 * _count(whiteness < ground - margin):
        return None
    height = np.maximum(level - median(level), whiteness - ground)
    return height * (height > min(margin, top / 32))  # Less is the ground's own grain.


def _levels(mask: Picture) -> tuple[Array, Array]:
    """Each pixel's brightest band, which is how far it is from black, and its darkest."""
    bands = [mask.pixels[..., band] for band in mask.colours]
    if mask.colour == "cmyk":
        bands = [mask.full - np.maximum(ink, bands[3]) for ink in bands[:3]]
    levels = [np.maximum.reduce(bands)]
    levels.append(np.minimum.reduce(bands) if mask.colour in ("rgb", "cmyk") else levels[0])
    if levels[0].dtype.kind == "f":
        levels = [np.nan_to_num(level) for level in levels]
    if mask.invalid is not None:
        valid = [np.where(mask.invalid.all(-1), 0, level) for level in levels]
        if team.current().any(valid[0].any()):  # White is often tagged as nodata.
            levels = valid
    return levels[0], levels[1]


def _strokes(level: Array, top: float, format: str) -> Array:
    """What is over half as strong as the peak of its own stroke."""
    members = team.current()
    strong = level > max(top / 2, 0)
    if not members.any(((level > top / 8) & (level < 0.75 * top)).any()):
        return strong
    below = members.total(np.histogram(level[::3, ::3], _SHADES, (0, top / 2))[0]).cumsum()
    ground = below.searchsorted(below[-1] / 4) / _SHADES * top / 2

    def fainter(level: Array) -> Array:
        return _around(_peaks(level, top, ground, format == "jpeg"), level, ground)

    return strong | members.nearby(fainter, level, _RINGING + _SOFTEST)


def _peaks(level: Array, top: float, ground: float, is_jpeg: bool) -> Array:
    """The summits of the fainter strokes, which stand clear of the ground.

    Close to a stronger stroke, one must fall away, unlike a terrace of a soft edge, and must not
    be a ghost. Those are faint, thin and among fainter ones, and outlast saving as a PNG.
    """
    from scipy.ndimage import maximum_filter, minimum_filter

    floor = top / 8 + 2 * ground
    is_real = level > top * (0.375 if is_jpeg else 0.2)
    is_real |= maximum_filter(minimum_filter(level > floor, 3), 3)
    if not is_jpeg:
        is_real |= ~maximum_filter((level > ground + top / 250) & (level <= floor), 5)
    found = is_real & (level == maximum_filter(level, 5)) & (minimum_filter(level, 9) < level / 2)
    found |= level == maximum_filter(level, 2 * _RINGING + 1)
    return found & (level > floor) & (level < top)


def _around(peaks: Array, level: Array, ground: float) -> Array:
    """Spread from each peak over what is no higher, and over half as far above the ground."""
    found, shades = np.pad(peaks, 1), np.pad(level, 1).ravel()
    steps = [sign * math.prod(found.shape[k + 1 :]) for k in range(found.ndim) for sign in (1, -1)]
    front, heights = np.flatnonzero(found), level[peaks].astype(float)
    for _ in range(_SOFTEST):
        reached = []
        for step in steps:
            to = front + step
            new = ~found.flat[to] & (shades[to] <= heights) & (shades[to] > (heights + ground) / 2)
            found.flat[to[new]] = True
            reached.append((to[new], heights[new]))
        front, heights = map(np.concatenate, zip(*reached, strict=True))
    return found[(slice(1, -1),) * found.ndim]


def _is_opaque(mask: Picture) -> bool:
    alpha = mask.alpha
    return alpha is None or team.current().all(mask.pixels[..., alpha].min() >= mask.full)


def _is_photograph(level: Array, top: float) -> bool:
    """Whether much of it is mid-tones with texture. A soft edge rises or falls steadily."""
    level = level[:, :: level.shape[1] // 200 + 1]  # A large picture is smooth from pixel to pixel.
    middling = (level > 0.15 * top) & (level < 0.85 * top)
    if (count := _count(middling)) <= team.current().total(level.size) / 4:
        return False
    rises, falls = level[:, 1:] > level[:, :-1], level[:, 1:] < level[:, :-1]
    turns = (rises[:, 1:] & falls[:, :-1]) | (falls[:, 1:] & rises[:, :-1])
    # Noise that was white or black before compression turns at most pixels, and far more widely.
    steps = np.abs(np.diff(level.astype(np.float32))) < 0.1 * top
    fine = turns & steps[:, 1:] & steps[:, :-1] & middling[:, 1:-1]
    return _count(fine) > 0.08 * count


def _visible(shade: Array, whiteness: Array, alpha: Array) -> Array:
    """The level of a mask with transparency: all that is painted counts, but a black ground."""
    members = team.current()
    solid = alpha > members.greatest(float(alpha.max())) / 2
    shades = shade[solid]
    counts = members.total(
        np.histogram(shades[(shades > 0.1) & (shades < 0.9)], _SHADES, (0, 1))[0]
    )
    below = counts.cumsum()
    spread = np.ptp(below.searchsorted([0.1 * below[-1], 0.9 * below[-1]])) / _SHADES
    is_varied = spread > 0.25 and np.count_nonzero(counts > below[-1] / 500) > _FEW_SHADES
    if is_varied and below[-1] > _count(solid) / 2:
        raise FileError(
            "is a picture, not a mask; to fill a picture's own holes, use --transparent"
        )
    black, white = _count(shades < 0.1), _count(whiteness[solid] > 0.75)
    is_coloured = members.any((shades - whiteness[solid] > 0.25).any())
    is_ground = black > _count(~solid)
    is_two_toned = white and members.any((shades < 0.25).any()) and not is_coloured
    return alpha * shade if is_two_toned or (is_ground and is_coloured) else alpha.astype(float)


def grown(mask: Array, radius: float) -> Array:
    """Add every pixel within this distance of a marked one, in each band (the last axis)."""
    if not (radius and team.current().any(mask.any())):
        return mask
    steps, reach = [1.0] * (mask.ndim - 1), int(radius)
    if (2 * reach + 1) ** len(steps) <= _MOST_SHIFTS:

        def shifted(mask: Array) -> Array:
            padded, out = np.pad(mask, [(reach, reach)] * len(steps) + [(0, 0)]), mask.copy()
            for corner in np.ndindex(*[2 * reach + 1] * len(steps)):
                if math.dist(corner, [reach] * len(steps)) <= radius:
                    out |= padded[tuple(map(slice, corner, np.add(corner, mask.shape[:-1])))]
            return out

        return team.current().nearby(shifted, mask, reach + 1)
    return np.stack([~beyond(radius, plane, steps) for plane in np.moveaxis(mask, -1, 0)], -1)


class MaskFile:
    """The mask that a command's option names. It is read once, however many pictures it serves.

    A .npy mask is read when first used, since only a picture tells which axis holds its bands.
    """

    def __init__(
        self,
        path: Path,
        option: str,
        max_memory: float | None = None,
        invert: bool = False,
        grow: float = 0,
    ) -> None:
        self._path, self._option, self._max_memory = path, option, max_memory
        self._invert, self._grow = invert, grow
        self._fitted: dict[tuple[int | None, int], Array] = {}
        with self._named():
            self._image = None
            if (shape := formats.array_shape(path)) is None:
                image = formats.read(path, max_memory)
                self._image, shape = marked(image), image.grid
        self.shape = shape

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except FileError as error:
            raise FileError(f"{self._option} {self._path}: {error}") from error

    def on(self, picture: Picture) -> Array:
        """The mask with the picture's axes: one band, or one for each of the picture's."""
        shape, grid, axis = self.shape, picture.grid, None
        if picture.format == "npy" and self._image is None and len(shape) > len(grid):
            axis = picture.native.channel_axis
        if axis is not None:
            shape = (*shape[:axis], *shape[axis + 1 :], shape[axis])
        if shape not in (grid, (*grid, 1), (*grid, picture.pixels.shape[-1])):
            turned = picture.orientation > 4 and shape == grid[::-1]
            raise FileError(
                f"is {size_of(grid)}{' as displayed' * turned}, "
                f"but {self._option} is {size_of(shape)}"
            )
        if (key := (axis, len(grid))) not in self._fitted:
            mask = self._array(axis) if self._image is None else self._image
            mask = mask.reshape(*picture.pixels.shape[:-1], -1)
            self._fitted[key] = grown(~mask if self._invert else mask, self._grow)
        return self._fitted[key]

    def _array(self, axis: int | None) -> Array:
        with self._named():
            array = formats.read(self._path, self._max_memory, lambda shape: axis)
            return marked(replace(array, pixels=array.pixels[..., None]))
