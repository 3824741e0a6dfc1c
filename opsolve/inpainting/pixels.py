"""The types, channels and ranges of users' images."""

import math
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from opsolve.core import team, vectors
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
    mask = flat(known).view(np.uint8)
    parallel(kernels.summarise, len(parts), kernels.BLOCK, flat(plane), mask, parts)
    parts = parts[parts[:, 0] > 0]
    if (members := team.current()).size > 1:
        with np.errstate(invalid="ignore"):
            mine = (
                [*parts[:, :2].sum(0), parts[:, 2].min(), parts[:, 3].max()] if len(parts) else []
            )
        parts = np.array(list(filter(None, members.collect(mine))))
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


def parts(array: Array, axis: int | None) -> list[Array]:
    """Views of each channel; of a complex one, the real and then the imaginary part."""
    if array.dtype.kind != "c":
        return planes(array, axis)
    return [part for plane in planes(array, axis) for part in (plane.real, plane.imag)]


def _line(plane: Array) -> Array | None:
    """A flat view, which an interleaved channel has too; None if there is none."""
    steps = zip(plane.strides, plane.strides[1:], plane.shape[1:], strict=False)
    return plane.reshape(-1) if all(a == b * size for a, b, size in steps) else None


def widened(plane: Array) -> Array:
    """A contiguous float64 copy."""
    if (line := _line(plane)) is None:
        return vectors.copy(plane, float)
    out = vectors.allocate(plane.shape, float)
    parallel(vectors.copy_rows, line.size, 2, line, out.reshape(-1))
    return out


def unknown(x: Array, known: Array, count: int) -> tuple[Array, Array]:
    """The flat indices of the `count` pixels that are not known, and their values."""
    cells, values = (vectors.allocate(count + 1, dtype) for dtype in (np.intp, float))
    kernels.unknown(flat(x), flat(known).view(np.uint8), cells, values)
    return cells[:count], values[:count]


def put(plane: Array, cells: Array, values: Array) -> None:
    """Set the pixels at flat indices."""
    if (line := _line(plane)) is None:
        plane.flat[cells] = values
    else:
        line[cells] = values


def default_tol(dtype: np.dtype, span: float) -> float:
    """1e-5 of the range, or a quarter of an integer level where that is looser."""
    return max(1e-5, 0.25 / span) if dtype.kind in "biu" else 1e-5


def union(*masks: Array | None) -> Array | None:
    """Where any of the masks is true, or None if that is nowhere."""
    present = [mask for mask in masks if mask is not None and team.current().any(mask.any())]
    return reduce(np.logical_or, present) if present else None


def as_nodata(nodata: Any, dtype: np.dtype) -> Any:
    """The nodata value as the image stores it, or None if no pixel can equal it."""
    if nodata is None or np.isnan(nodata):
        return None
    if dtype.kind in "fc":
        # Headers give float32's least value as a decimal that may lie just beyond it.
        limit = float(np.finfo(dtype).max)
        near = np.isrealobj(nodata) and limit < abs(nodata) < 1.001 * limit
        with np.errstate(over="ignore"):
            return dtype.type(math.copysign(limit, nodata) if near else nodata)
    low, high = _limits(dtype)
    if not (low <= nodata <= high and nodata == int(nodata)):
        raise ValueError(f"nodata is {nodata}, which an image of type {dtype} cannot hold")
    return dtype.type(nodata)


def _limits(dtype: np.dtype) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def restore(x: Array, dtype: np.dtype, nodata: Any = None) -> Array:
    """Bring a solution, which may be overwritten, to the image's type, and off `nodata`."""
    is_above = None if nodata is None else x >= nodata
    if dtype.kind in "biu":
        low, high = _limits(dtype)
        # The greatest 64-bit integers round up as floats, and would wrap around.
        top = high if high < 2**53 else np.nextafter(float(high), 0)
        np.clip(np.rint(x, out=x), low, top, out=x)
    out = x.astype(dtype, copy=False)
    if is_above is not None and (clash := out == nodata).any():
        if dtype.kind == "f":
            up, down = (np.nextafter(nodata, dtype.type(way)) for way in (np.inf, -np.inf))
        else:
            up, down = int(nodata) + 1, int(nodata) - 1
            up, down = (up if up <= high else down), (down if down >= low else up)
        out[clash] = np.array([down, up], dtype)[is_above[clash].astype(int)]
    return out
