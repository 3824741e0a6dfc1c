"""From a mask as someone painted and saved it, to true and false."""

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


def marked(mask: Picture) -> Array:
    """Where a mask is white, which means over half of its own brightest value."""
    members = team.current()
    if mask.pixels.dtype.kind == "c":
        raise FileError("holds complex numbers, so it is not a mask")
    if mask.colour == "cmyk":
        inks = mask.full - mask.pixels[..., :4]
        level = np.minimum(inks[..., :3].max(-1), inks[..., 3])
    else:
        # The brightest band, so that a red brush counts as a white one does.
        level = np.maximum.reduce(bands := [mask.pixels[..., band] for band in mask.colours])
        if mask.colour == "rgb" and _is_opaque(mask) and members.all(level.min() > mask.full / 2):
            level = np.minimum.reduce(bands)  # On white paper, it counts as a black one does.
    if level.dtype.kind == "f":
        level = np.nan_to_num(level)
    if mask.invalid is not None:
        valid = np.where(mask.invalid.all(-1), 0, level)
        level = valid if members.any(valid.any()) else level  # White is often tagged as nodata.
    if not _is_opaque(mask):
        level = _visible(level / mask.full, mask.pixels[..., mask.alpha])
    top = members.greatest(float(level.max()))
    if level.dtype.kind in "iu" and (top < _FAINTEST or level.itemsize > 2) and not mask.bits:
        return level > 0
    if mask.format != "npy" and _is_photograph(level, top):
        raise FileError(
            "is a picture, not a mask; if the gaps are painted on it, "
            "give it as the input, with their colour as --value"
        )
    return level > max(top / 2, 0)


def _is_opaque(mask: Picture) -> bool:
    alpha = mask.alpha
    return alpha is None or team.current().all(mask.pixels[..., alpha].min() >= mask.full)


def _is_photograph(level: Array, top: float) -> bool:
    """Whether much of it is mid-tones with texture. A soft edge rises or falls steadily."""
    level = level[:, :: level.shape[1] // 200 + 1]  # A large picture is smooth from pixel to pixel.
    members, middling = team.current(), (level > 0.15 * top) & (level < 0.85 * top)
    count = members.total(int(np.count_nonzero(middling)))
    if count <= members.total(level.size) / 4:
        return False
    rises, falls = level[:, 1:] > level[:, :-1], level[:, 1:] < level[:, :-1]
    turns = (rises[:, 1:] & falls[:, :-1]) | (falls[:, 1:] & rises[:, :-1])
    # Noise that was white or black before compression turns at most pixels, and far more widely.
    steps = np.abs(np.diff(level.astype(np.float32))) < 0.1 * top
    fine = turns & steps[:, 1:] & steps[:, :-1] & middling[:, 1:-1]
    return members.total(int(np.count_nonzero(fine))) > 0.08 * count


def _visible(shade: Array, alpha: Array) -> Array:
    """The level of a mask with transparency: strokes of any colour count, unless some are white."""
    members = team.current()
    solid = shade[alpha > members.greatest(float(alpha.max())) / 2]
    middling = solid[(solid > 0.1) & (solid < 0.9)]
    below = members.total(np.histogram(middling, _SHADES, (0, 1))[0]).cumsum()
    spread = np.ptp(below.searchsorted([0.1 * below[-1], 0.9 * below[-1]])) / _SHADES
    if below[-1] > members.total(solid.size) / 2 and spread > 0.25:
        raise FileError(
            "is a picture, not a mask; to fill a picture's own holes, use --transparent"
        )
    two_toned = members.any((solid < 0.25).any()) and members.any((solid > 0.75).any())
    return alpha * shade if two_toned else alpha.astype(float)


def grown(mask: Array, radius: float) -> Array:
    """Add every pixel within this distance of a marked one, in each band (the last axis)."""
    if not (radius and team.current().any(mask.any())):
        return mask
    steps = [1.0] * (mask.ndim - 1)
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
