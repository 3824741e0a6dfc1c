"""The size limit, applied to a file's header before any pixel is decoded."""

import math
from typing import Any, Protocol

import psutil

from opsolve.core import team
from opsolve.files.picture import FileError, size_of
from opsolve.inpainting import mosaic
from opsolve.inpainting.regularizers import ADAPTIVE

SOLVE_BYTES = 130  # For each pixel; the bands are solved one after another.
SAMPLE_COPIES, SAMPLE_EXTRA = 4, 4  # Read, solved, merged and encoded; and the masks.


class Admit(Protocol):
    def __call__(
        self, grid: tuple[int, ...], bands: int, itemsize: int, parts: bool = ...
    ) -> slice:
        """Refuse a picture, or give this member's rows. `parts` says that it reads only those."""


def memory_needed(
    pixels: int, bands: int, itemsize: int, options: dict[str, Any], known: float = math.inf
) -> float:
    """The bytes that filling takes at most, with these options of `Inpainter`."""
    needed: float = pixels * (SOLVE_BYTES + bands * (SAMPLE_COPIES * itemsize + SAMPLE_EXTRA))
    in_rounds = options.get("regularizer") in ADAPTIVE or "bounds" in options
    if in_rounds or options.get("loss") == "huber":
        needed += pixels * (500 + 80 * bands)
    if options.get("lam") == "auto":
        judged = mosaic.searched(pixels, bands, known) if team.current().size == 1 else pixels
        needed += pixels * (25 + 12 * bands) + judged * (320 + 90 * bands)
    return needed


def _rounded(gigabytes: float) -> str:
    return f"{gigabytes:,.1f}" if gigabytes >= 1 else f"{gigabytes:.2g}"


def size_limit(
    gigabytes: float | None = None, options: dict[str, Any] | None = None, known: float = math.inf
) -> Admit:
    """A check of (grid, bands, itemsize) against this much memory, by default the machine's."""
    limit = psutil.virtual_memory().total / 1e9 if gigabytes is None else gigabytes

    def admit(grid: tuple[int, ...], bands: int, itemsize: int, parts: bool = False) -> slice:
        members, row = team.current(), math.prod(grid[1:])
        if not grid[0] * row * bands:
            raise FileError("has no pixels")
        share = -(-grid[0] // members.size) * row
        needed = memory_needed(share, bands, itemsize, options or {}, known) / 1e9
        if members.size > 1 and not parts:
            needed += grid[0] * row * bands * itemsize * SAMPLE_COPIES / 1e9
        if needed > limit:
            each = f" on each of {members.size} ranks" * (members.size > 1)
            raise FileError(
                f"too large: {size_of(grid)} pixels need about {_rounded(needed)} GB of memory"
                f"{each}, and the limit is {_rounded(limit)} GB (see --max-memory)"
            )
        return members.share(grid[0])

    return admit
