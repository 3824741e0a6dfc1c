"""NumPy's .npy: any number of axes, with type, byte order and memory order kept."""

import io
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from opsolve.files.limits import Admit
from opsolve.files.picture import FileError, Picture, require, require_plain, squeezed


class Layout(NamedTuple):
    dtype: np.dtype
    fortran: bool
    channel_axis: int | None = None


def read(path: Path, admit: Admit) -> Picture:
    """Read the array as one band; `with_channels` says otherwise."""
    with open(path, "rb") as file:
        old = np.lib.format.read_magic(file) == (1, 0)
        header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = header(file)
    if dtype.kind not in "biufc" or not shape:
        raise FileError(f"holds {dtype} of shape {shape}, not an array of numbers")
    bands = shape[-1] if len(shape) == 3 and shape[-1] <= 4 else 1
    admit(shape[:2] if bands > 1 else shape, bands, dtype.itemsize)
    array = np.load(path).astype(dtype.newbyteorder("="), copy=False)
    return Picture(array[..., None], "npy", "grey", Layout(dtype, fortran))


def with_channels(picture: Picture, axis: int | None) -> Picture:
    """Take one of the array's axes as its bands. None of them counts as alpha."""
    if axis is None:
        return picture
    pixels = np.moveaxis(picture.pixels[..., 0], axis, -1)
    colour = {1: "grey", 3: "rgb"}.get(pixels.shape[-1], "bands")
    layout = picture.native._replace(channel_axis=axis)
    return replace(picture, pixels=pixels, colour=colour, native=layout)


def check(picture: Picture) -> list[str]:
    require_plain(picture, ".npy")
    require(not picture.premultiplied, ".npy", "premultiplied alpha")
    return [".npy holds the pixels alone"] if picture.icc or picture.exif else []


def encode(picture: Picture) -> bytes:
    if picture.format == "npy":
        dtype, fortran, axis = picture.native
        array = picture.pixels[..., 0] if axis is None else np.moveaxis(picture.pixels, -1, axis)
        array = np.asarray(array, dtype, order="F" if fortran else "C")
    else:
        array = squeezed(picture.pixels)
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()
