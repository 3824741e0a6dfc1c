"""From a mask as someone painted and saved it, to true and false."""

import numpy as np

from opsolve.files.picture import FileError, Picture, size_of
from opsolve.kernels.jit import Array

_FAINTEST = 16  # Integers that all stay below this are labels, not shades of black.


def marked(mask: Picture) -> Array:
    """Where a mask is white, which means over half of its own brightest value."""
    if mask.pixels.dtype.kind == "c":
        raise FileError("holds complex numbers, so it is not a mask")
    if mask.colour == "cmyk":
        inks = mask.full - mask.pixels[..., :4]
        level = np.minimum(inks[..., :3].max(-1), inks[..., 3])
    else:
        # The brightest band, so that a red brush counts as a white one does.
        level = np.maximum.reduce([mask.pixels[..., band] for band in mask.colours])
    if level.dtype.kind == "f":
        level = np.nan_to_num(level)
    if mask.invalid is not None:
        valid = np.where(mask.invalid.all(-1), 0, level)
        level = valid if valid.any() else level  # White itself is often tagged as nodata.
    if mask.alpha is not None and mask.pixels[..., mask.alpha].min() < mask.full:
        level = _visible(level / mask.full, mask.pixels[..., mask.alpha])
    top = level.max()
    labels = level.dtype.kind in "iu" and top < _FAINTEST and not mask.bits
    return level > (0 if labels else max(top / 2, 0))


def _visible(shade: Array, alpha: Array) -> Array:
    """The level of a mask with transparency: strokes of any colour count, unless some are white."""
    solid = shade[alpha > alpha.max() / 2]
    middling = solid[(solid > 0.1) & (solid < 0.9)]
    if middling.size > solid.size / 2 and np.ptp(np.percentile(middling, [10, 90])) > 0.25:
        raise FileError(
            "is a picture, not a mask; to fill a picture's own holes, use --transparent"
        )
    two_toned = solid.size and solid.min() < 0.25 and solid.max() > 0.75
    return alpha * shade if two_toned else alpha.astype(float)


def grown(mask: Array, radius: float) -> Array:
    """Add every pixel within this distance of a marked one, in each band (the last axis)."""
    if not radius:
        return mask
    from scipy.ndimage import distance_transform_edt

    planes = np.moveaxis(mask, -1, 0)
    return np.stack([distance_transform_edt(~p) <= radius if p.any() else p for p in planes], -1)


def fitted(mask: Array, picture: Picture, option: str) -> Array:
    """A mask as read, with the picture's axes: one band, or one for each of the picture's."""
    if mask.shape == picture.grid:
        return mask[..., None]
    if picture.format == "npy" and picture.native.channel_axis is not None:
        axis = picture.native.channel_axis
        if mask.ndim == picture.pixels.ndim:
            mask = np.moveaxis(mask, axis, -1)
    if mask.shape in (picture.pixels.shape, (*picture.grid, 1)):
        return mask
    turned = picture.orientation > 4 and mask.shape == picture.grid[::-1]
    raise FileError(
        f"is {size_of(picture.grid)}{' as displayed' * turned}, "
        f"but {option} is {size_of(mask.shape)}"
    )
