"""Between users' images and the float64 planes that are solved for."""

from typing import Any, NamedTuple

import numpy as np

from opsolve.core import vectors
from opsolve.core.checks import Shape, as_axes
from opsolve.kernels import vectors as kernels
from opsolve.kernels.jit import Array, flat
from opsolve.kernels.threads import parallel


class Summary(NamedTuple):
    """Of a plane's known values. The mean is not finite if any of them is not."""

    mean: float
    low: float
    high: float


def summarise(plane: Array, known: Array) -> Summary:
    """Summarise the known values in one pass."""
    parts = np.empty((vectors.blocks(plane.size), 4))
    parallel(kernels.summarise, len(parts), kernels.BLOCK, flat(plane), flat(known), parts)
    parts = parts[parts[:, 0] > 0]
    if not len(parts):
        raise ValueError("image has no known pixel to fill from: all are missing, NaN or nodata")
    with np.errstate(invalid="ignore"):
        mean = float(parts[:, 1].sum() / parts[:, 0].sum())
    return Summary(mean, float(parts[:, 2].min()), float(parts[:, 3].max()))


def channel_axis_of(shape: Shape, channel_axis: Any) -> int | None:
    """The axis of colours, which must be stated if the shape could be a colour image's."""
    if channel_axis is ...:
        if len(shape) == 3 and (2 <= shape[0] <= 4 or 2 <= shape[-1] <= 4):
            raise ValueError(
                f"image of shape {shape} may be in colour: give channel_axis "
                f"({-1 if 2 <= shape[-1] <= 4 else 0} for colour, or None for a volume)"
            )
        return None
    if channel_axis is not None and len(shape) < 2:
        raise ValueError(f"channel_axis leaves no axis to fill along in shape {shape}")
    return None if channel_axis is None else as_axes([channel_axis], len(shape), "channel_axis")[0]


def planes(array: Array, axis: int | None) -> list[Array]:
    """Views of each channel."""
    return [array] if axis is None else list(np.moveaxis(array, axis, 0))


def default_tol(dtype: np.dtype, span: float) -> float:
    """1e-5 of the range, or a quarter of an integer level where that is looser."""
    return max(1e-5, 0.25 / span) if dtype.kind in "biu" else 1e-5


def restore(x: Array, dtype: np.dtype) -> Array:
    """Bring a solution, which may be overwritten, to the image's type."""
    if dtype.kind in "biu":
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        # The greatest 64-bit integers round up as floats, and would wrap around.
        np.clip(
            np.rint(x, out=x), low, high if high < 2**53 else np.nextafter(float(high), 0), out=x
        )
    return x.astype(dtype, copy=False)
