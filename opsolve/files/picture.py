"""What every format is read into and written from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opsolve.kernels.jit import Array


class FileError(ValueError):
    """A file cannot be read, filled or written. The message gives the cause in one line."""


@dataclass(frozen=True, eq=False)
class Picture:
    """Pixels, and all that their file says about them.

    Attributes
    ----------
    pixels
        As displayed, with the bands along the last axis even if there is only one.
    format, native
        The module that read the file, and what only that module can write back.
    colour
        "grey", "rgb" or "cmyk"; "bands" where they are separate measurements.
    bits
        The depth, where it is less than the type's.
    alpha, premultiplied
        The band that holds opacity, and whether the others are multiplied by it.
    nodata, invalid
        The value that marks gaps, and where the file says that there are gaps.
    georeferenced, spacing
        Whether the file has map coordinates, and a pixel's sides in units of the shorter.
    orientation
        The Exif code of the turn from stored to displayed.
    icc, exif, dpi
        The colour profile, the Exif block, and the resolution across and down as stored.
    height
        The whole picture's, if `pixels` and `invalid` hold only one member's rows of it.
    notes
        What the user should hear about the file.
    """

    pixels: Array = field(repr=False)
    format: str
    colour: str = "bands"
    native: Any = field(default=None, repr=False)
    bits: int | None = None
    alpha: int | None = None
    premultiplied: bool = False
    nodata: float | None = None
    invalid: Array | None = field(default=None, repr=False)
    georeferenced: bool = False
    spacing: tuple[float, ...] | None = None
    orientation: int = 1
    icc: bytes | None = field(default=None, repr=False)
    exif: bytes | None = field(default=None, repr=False)
    dpi: tuple[float, float] | None = None
    height: int | None = None
    notes: tuple[str, ...] = ()

    @property
    def grid(self) -> tuple[int, ...]:
        """The whole picture's shape, without the bands."""
        return (self.height or len(self.pixels), *self.pixels.shape[1:-1])

    @property
    def colours(self) -> list[int]:
        """Every band but alpha."""
        return [band for band in range(self.pixels.shape[-1]) if band != self.alpha]

    @property
    def full(self) -> float:
        """The value of white, and of opaque."""
        if self.pixels.dtype.kind not in "iu":
            return 1
        return 2**self.bits - 1 if self.bits else np.iinfo(self.pixels.dtype).max

    def describe(self) -> str:
        """The size and kind of the pixels, for messages."""
        depth = f"{self.bits}-bit" if self.bits else self.pixels.dtype.name
        bands = self.pixels.shape[-1]
        return f"{size_of(self.grid)}, {bands} band{'s' * (bands > 1)} of {depth}"


def size_of(grid: tuple[int, ...]) -> str:
    """Width x height for an image; the shape otherwise."""
    return f"{grid[1]} x {grid[0]}" if len(grid) == 2 else f"shape {grid}"


def banded(array: Array) -> Array:
    """A 2-D or 3-D image with an axis of bands."""
    return array.reshape(*array.shape[:2], -1)


def squeezed(pixels: Array) -> Array:
    """Contiguous native-order pixels, with no axis for a single band, as encoders take them."""
    array = pixels[..., 0] if pixels.shape[-1] == 1 else pixels
    return np.ascontiguousarray(array, array.dtype.newbyteorder("="))


def require(holds: bool, name: str, what: str, instead: str = ".tif") -> None:
    """Refuse an output format that cannot hold something."""
    if not holds:
        raise FileError(f"{name} cannot hold {what}; write {instead} instead")


def require_plain(picture: Picture, name: str) -> None:
    """Refuse to drop what only a GeoTIFF holds."""
    require(not picture.georeferenced, name, "map coordinates")
    require(picture.nodata is None, name, "a nodata value")
    require(picture.format != "geotiff", name, "GDAL's metadata or mask band")


def require_flat(picture: Picture, name: str) -> None:
    """Refuse to write a signal or a volume as an image."""
    require(len(picture.grid) == 2, name, f"a {len(picture.grid)}-D array", ".npy")
