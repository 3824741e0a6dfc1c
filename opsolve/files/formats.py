"""Choosing the module for a file: by its first bytes to read, by its suffix to write.

Each module has `read(path, admit)`, `write(picture, path)`, and `check(picture)`, which refuses
what the format cannot hold and returns notes on what will change. In a team, each member reads its
own rows, and the leader writes from pixels that are `parts.Scattered`.
"""

import importlib
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from opsolve.core import team
from opsolve.files import npy, orientation
from opsolve.files.limits import size_limit
from opsolve.files.picture import FileError, Picture

SUFFIXES = {
    ".png": "png",
    ".jpg": "jpeg",
    ".jpeg": "jpeg",
    ".tif": "tiff",
    ".tiff": "tiff",
    ".npy": "npy",
}
_SIGNATURES = {
    "png": (b"\x89PNG\r\n\x1a\n",),
    "jpeg": (b"\xff\xd8\xff",),
    "tiff": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    "npy": (b"\x93NUMPY",),
}


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"opsolve.files.{name}")


@contextmanager
def _explained(problem: str) -> Iterator[None]:
    """Turn whatever a codec raises, which on a damaged file is anything, into a `FileError`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (FileError, MemoryError):
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or error.__cause__ or error
        raise FileError(f"{problem}: {cause}") from error


def _format_in(path: str | Path) -> str:
    try:
        with open(path, "rb") as file:
            head = file.read(8)
    except OSError as error:
        raise FileError(f"cannot be read: {error.strerror}") from error
    name = next((name for name, starts in _SIGNATURES.items() if head.startswith(starts)), None)
    if name is None:
        raise FileError("is not a PNG, JPEG, TIFF or .npy file" if head else "is empty")
    return name


def array_shape(path: Path) -> tuple[int, ...] | None:
    """A .npy file's shape, from its header; None for an image."""
    with team.agreed(), _explained("is a damaged or unsupported NPY file"):
        return npy.header(path)[0] if _format_in(path) == "npy" else None


def read(
    path: str | Path,
    max_memory: float | None = None,
    channels: npy.ChannelAxis | None = None,
    fill: dict[str, Any] | None = None,
) -> Picture:
    """Read a PNG, JPEG, TIFF, GeoTIFF or .npy file, unless filling it needs over `max_memory` GB.

    `channels` gives the axis of a .npy file's bands from its shape, and `fill` holds the options
    of `Inpainter` that the limit is to allow for.

    Examples
    --------
    >>> from matplotlib.cbook import get_sample_data
    >>> read(get_sample_data("grace_hopper.jpg", asfileobj=False)).describe()
    '512 x 600, 3 bands of uint8'
    """
    with team.agreed():
        name, admit = _format_in(path), size_limit(max_memory, fill)
        module, options = _module(name), {"channels": channels} if name == "npy" else {}
        with _explained(f"is a damaged or unsupported {name.upper()} file"):
            picture = module.read(Path(path), admit, **options)
    if picture.height or team.current().size == 1:
        return picture
    return replace(
        picture,
        pixels=picture.pixels[team.current().share(len(picture.pixels))].copy(),
        height=len(picture.pixels),
        notes=(*picture.notes, "each rank decoded the whole input, which cannot be read in parts"),
    )


def format_of(path: Path) -> str:
    """The format that an output's suffix asks for."""
    if path.suffix.lower() not in SUFFIXES:
        raise FileError(f"{path} must end in one of {', '.join(SUFFIXES)}")
    return SUFFIXES[path.suffix.lower()]


def writer(picture: Picture, path: str | Path) -> tuple[Callable[[Picture, Path], None], list[str]]:
    """The function that writes such a picture in this path's format, and notes on what changes.

    Raises `FileError` if the format cannot hold the picture.
    """
    name = format_of(Path(path))
    if name == "tiff" and picture.format == "geotiff":
        name = "geotiff"
    module = _module(name)

    def turned(picture: Picture) -> Picture:
        return picture if picture.format == name else orientation.upright(picture)

    in_parts = name in ("npy", "geotiff") or (name == "tiff" and module.streams(turned(picture)))

    def write(filled: Picture, target: Path) -> None:
        filled = filled if in_parts else replace(filled, pixels=filled.pixels[:])
        with _explained(f"cannot be written as {name.upper()}"):
            module.write(turned(filled), target)

    notes = module.check(picture)
    if picture.format == "tiff" and name != "tiff" and picture.native.directories:
        notes.append("the Exif and GPS directories are left out")
    if team.current().size > 1 and not in_parts:
        notes.append("rank 0 encoded the whole output, which cannot be written in parts")
    return write, notes
