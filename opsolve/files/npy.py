"""NumPy's .npy: any number of axes, with type, byte order and memory order kept."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from opsolve.files import parts
from opsolve.files.limits import Admit
from opsolve.files.picture import FileError, Picture, require, require_plain
from opsolve.files.raw import Raw

ChannelAxis = Callable[[tuple[int, ...]], int | None]  # From an array's shape.


class Layout(NamedTuple):
    dtype: np.dtype
    fortran: bool
    channel_axis: int | None = None

    def raw(self, offset: int, shape: tuple[int, ...]) -> Raw:
        axis = int(self.channel_axis == 0)
        if self.fortran:
            return Raw(offset, shape[::-1], self.dtype, len(shape) - 1 - axis)
        return Raw(offset, shape, self.dtype, axis)


def header(path: Path) -> tuple[tuple[int, ...], Layout, int]:
    """The array's shape and layout, and where its bytes begin."""
    with open(path, "rb") as file:
        old = np.lib.format.read_magic(file) == (1, 0)
        parse = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = parse(file)
        if dtype.kind not in "biufc" or not shape:
            raise FileError(f"holds {dtype} of shape {shape}, not an array of numbers")
        return shape, Layout(dtype, fortran), file.tell()


def read(path: Path, admit: Admit, channels: ChannelAxis | None = None) -> Picture:
    """Read the array as one band, unless `channels` names an axis. No band counts as alpha."""
    shape, layout, offset = header(path)
    axis = channels(shape) if channels else None
    layout = layout._replace(channel_axis=axis)
    grid, bands = (shape, 1) if axis is None else (shape[:axis] + shape[axis + 1 :], shape[axis])
    rows = admit(grid, bands, layout.dtype.itemsize, parts=True)
    with open(path, "rb") as file:
        array = layout.raw(offset, shape).read(file, rows)
    array = array.T if layout.fortran else array
    pixels = array[..., None] if axis is None else np.moveaxis(array, axis, -1)
    colour = {1: "grey", 3: "rgb"}.get(bands, "bands")
    return Picture(pixels, "npy", colour, layout, height=grid[0])


def check(picture: Picture) -> list[str]:
    require_plain(picture, ".npy")
    require(not picture.premultiplied, ".npy", "premultiplied alpha")
    return [".npy holds the pixels alone"] if picture.icc or picture.exif else []


def write(picture: Picture, path: Path) -> None:
    pixels, grid, bands = picture.pixels, picture.grid, picture.pixels.shape[-1]
    plain = Layout(pixels.dtype.newbyteorder("="), False, len(grid) if bands > 1 else None)
    dtype, fortran, axis = layout = picture.native if picture.format == "npy" else plain
    shape = grid if axis is None else (*grid[:axis], bands, *grid[axis:])
    with open(path, "wb") as file:
        described = {"descr": dtype.str, "fortran_order": fortran, "shape": shape}
        np.lib.format.write_array_header_1_0(file, described)
        raw = layout.raw(file.tell(), shape)
        for rows in parts.blocks(pixels):
            part = pixels[rows][..., 0] if axis is None else np.moveaxis(pixels[rows], -1, axis)
            raw.write(file, rows, part.T if fortran else part)
