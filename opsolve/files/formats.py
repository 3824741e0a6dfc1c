"""Choosing the module for a file: by its first bytes to read, by its suffix to write.

Each module has `read(path, admit)`, `encode(picture)`, and `check(picture)`, which refuses what
the format cannot hold and returns notes on what will change.
"""

import importlib
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from opsolve.files import orientation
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
        raise FileError(f"{problem}: {error.__cause__ or error}") from error


def read(path: str | Path, max_memory: float | None = None) -> Picture:
    """Read a PNG, JPEG, TIFF, GeoTIFF or .npy file, unless filling it needs over `max_memory` GB.

    Examples
    --------
    >>> from matplotlib.cbook import get_sample_data
    >>> read(get_sample_data("grace_hopper.jpg", asfileobj=False)).describe()
    '512 x 600, 3 bands of uint8'
    """
    try:
        with open(path, "rb") as file:
            head = file.read(8)
    except OSError as error:
        raise FileError(f"cannot be read: {error.strerror}") from error
    name = next((name for name, starts in _SIGNATURES.items() if head.startswith(starts)), None)
    if name is None:
        raise FileError("is not a PNG, JPEG, TIFF or .npy file" if head else "is empty")
    module = _module(name)
    with _explained(f"is a damaged or unsupported {name.upper()} file"):
        return module.read(Path(path), size_limit(max_memory))


def format_of(path: Path) -> str:
    """The format that an output's suffix asks for."""
    if path.suffix.lower() not in SUFFIXES:
        raise FileError(f"{path} must end in one of {', '.join(SUFFIXES)}")
    return SUFFIXES[path.suffix.lower()]


def encoder(picture: Picture, path: str | Path) -> tuple[Callable[[Picture], bytes], list[str]]:
    """The function that encodes such a picture for this path, and notes on what will change.

    Raises `FileError` if the format cannot hold the picture.
    """
    name = format_of(Path(path))
    if name == "tiff" and picture.format == "geotiff":
        name = "geotiff"
    module = _module(name)

    def encode(filled: Picture) -> bytes:
        with _explained(f"cannot be written as {name.upper()}"):
            return module.encode(filled if filled.format == name else orientation.upright(filled))

    return encode, module.check(picture)
