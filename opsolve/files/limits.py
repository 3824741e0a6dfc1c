"""The size limit, applied to a file's header before any pixel is decoded."""

import math
from collections.abc import Callable

import psutil

from opsolve.files.picture import FileError, size_of

SOLVE_BYTES = 130  # For each pixel; the bands are solved one after another.
SAMPLE_COPIES, SAMPLE_EXTRA = 4, 4  # Read, solved, merged and encoded; and the masks.

Admit = Callable[[tuple[int, ...], int, int], None]


def memory_needed(pixels: int, bands: int, itemsize: int) -> int:
    """The bytes that filling takes at most."""
    return pixels * (SOLVE_BYTES + bands * (SAMPLE_COPIES * itemsize + SAMPLE_EXTRA))


def size_limit(gigabytes: float | None = None) -> Admit:
    """A check of (grid, bands, itemsize) against this much memory, by default the machine's."""
    limit = psutil.virtual_memory().total / 1e9 if gigabytes is None else gigabytes

    def admit(grid: tuple[int, ...], bands: int, itemsize: int) -> None:
        pixels = math.prod(grid)
        if not pixels * bands:
            raise FileError("has no pixels")
        needed = memory_needed(pixels, bands, itemsize) / 1e9
        if needed > limit:
            raise FileError(
                f"too large: {size_of(grid)} pixels need about {needed:,.1f} GB of memory, "
                f"and the limit is {limit:,.1f} GB (see --max-memory)"
            )

    return admit
