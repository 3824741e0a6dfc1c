"""Labelled pictures side by side."""

import io

import numpy as np

from opsolve.files.filling import Fill
from opsolve.files.picture import Picture
from opsolve.kernels.jit import Array

_LONGEST = 800  # Pixels along a panel's longer side.
_MAGENTA, _GREY = (1, 0, 1, 1), (0.85, 0.85, 0.85, 1)


def side_by_side(panels: dict[str, Array], longest: int = _LONGEST) -> bytes:
    """A PNG of equally sized images, each under its label."""
    from matplotlib.figure import Figure

    height, width = next(iter(panels.values())).shape[:2]
    scale = longest / max(height, width)
    height, width = max(height * scale, 40), max(width * scale, 360)
    margin, title = 10, 40
    across, down = len(panels) * (width + margin) + margin, height + title + margin
    figure = Figure((across / 100, down / 100), dpi=100)
    for place, (label, image) in enumerate(panels.items()):
        left = margin + place * (width + margin)
        axes = figure.add_axes((left / across, margin / down, width / across, height / down))
        axes.imshow(image, aspect="auto" if len(image) == 1 else "equal")
        axes.set_title(label, fontsize=14)
        axes.set_axis_off()
    file = io.BytesIO()
    figure.savefig(file, format="png")
    return file.getvalue()


def preview(before: Picture, fill: Fill) -> bytes:
    """The picture with its gaps marked, beside the result."""
    filled, left = (_plane(gaps).any(-1) for gaps in (fill.filled, fill.left))
    old, new = _plane(before.pixels), _plane(fill.picture.pixels)
    low, high = 0.0, float(before.full)
    if before.format in ("geotiff", "npy") or old.dtype.kind != "u" or before.colour == "grey":
        shown = new[~left][:, before.colours[:3]].real.astype(float)
        shown = shown[np.isfinite(shown)]
        if old.dtype != np.uint8 and shown.size:
            low, high = np.percentile(shown, [0.5, 99.5])
    old, new = (_rgba(pixels, before, low, high) for pixels in (old, new))
    old[filled] = _MAGENTA
    old[left] = new[left] = _GREY
    return side_by_side(
        {"Before (gaps in magenta)": old, "After" + " (gaps left in grey)" * bool(left.any()): new}
    )


def _plane(array: Array) -> Array:
    """One image of manageable size: the middle slice of a volume, or a signal as one row."""
    while array.ndim > 3:
        array = array[len(array) // 2]
    step = max(1, max(array.shape[:-1]) // (2 * _LONGEST))
    return array[::step, ::step] if array.ndim == 3 else array[::step][None]


def _rgba(pixels: Array, picture: Picture, low: float, high: float) -> Array:
    with np.errstate(all="ignore"):
        shades = np.nan_to_num((pixels.real.astype(float) - low) / (high - low or 1)).clip(0, 1)
    rgba = np.ones((*pixels.shape[:2], 4))
    if picture.colour == "cmyk":
        rgba[..., :3] = (1 - shades[..., :3]) * (1 - shades[..., 3:4])
    else:
        rgba[..., :3] = shades[..., picture.colours[: 3 if len(picture.colours) > 2 else 1]]
    if picture.alpha is not None:
        rgba[..., 3] = np.nan_to_num(pixels[..., picture.alpha] / picture.full).clip(0, 1)
    return rgba
