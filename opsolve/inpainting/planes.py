"""One real channel of an image, as the float64 array that is solved for, and back."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opsolve.inpainting import domain, pixels
from opsolve.kernels.jit import Array


@dataclass(frozen=True, eq=False)
class Plane:
    """A channel's pixels: each is known, ignored, or to be filled."""

    original: Array
    values: Array  # In float64; only the known ones mean anything.
    known: Array
    ignored: Array | None
    left: Array | None  # The ignored pixels that are also missing.
    centre: float  # The mean of the known values.
    low: float
    high: float

    @classmethod
    def read(
        cls, original: Array, known: Array, ignored: Array | None, holes_only: bool
    ) -> "Plane":
        """Take a channel, in which NaNs are missing too."""
        is_ready = original.dtype == float and original.flags.c_contiguous
        values = original if is_ready else pixels.widened(original)
        left = None
        if ignored is not None:
            left, known = ignored & (~known | np.isnan(values)), known & ~ignored
        summary = pixels.summarise(values, known)
        if not math.isfinite(summary.mean):
            known = known & ~np.isnan(values)
            summary = pixels.summarise(values, known)
            if not math.isfinite(summary.mean):
                raise ValueError(
                    "image contains infinity, or values too near it to sum; "
                    "to fill them, mark them in missing"
                )
        if holes_only:
            outer = domain.touching_border(~known if ignored is None else ~known & ~ignored)
            ignored, left = pixels.union(ignored, outer), pixels.union(left, outer)
        centre = min(max(summary.mean, summary.low), summary.high)
        ignored, left = pixels.union(ignored), pixels.union(left)
        return cls(original, values, known, ignored, left, centre, summary.low, summary.high)

    @property
    def span(self) -> float:
        """The known values' range."""
        return self.high - self.low or abs(self.high) or 1.0

    @property
    def fixed(self) -> Array:
        """The pixels that the solve takes as data. Ignored ones are data that nothing reads."""
        return self.known if self.ignored is None else self.known | self.ignored

    @property
    def data(self) -> Array:
        return (
            self.values if self.ignored is None else np.where(self.known, self.values, self.centre)
        )

    def cropped(self, box: tuple[slice | Array, ...]) -> "Plane":
        """A part of the plane to solve on, with the whole one's centre and span."""
        values, known = (np.ascontiguousarray(part[box]) for part in (self.values, self.known))
        ignored = None if self.ignored is None else pixels.union(self.ignored[box].copy())
        return replace(self, values=values, known=known, ignored=ignored)

    def with_data(self, values: Array, known: Array, shift: float) -> "Plane":
        """For a trial fit: other data, from which `shift` was taken, in the same units."""
        centre, low, high = (value - shift for value in (self.centre, self.low, self.high))
        return replace(self, values=values, known=known, centre=centre, low=low, high=high)

    def write(
        self, x: Array, exact: bool, nodata: Any, blank: Array | None, out: Array | None
    ) -> Array:
        """Bring a solution to the channel's type; `blank` pixels stay missing.

        `out`, if given, holds a copy of the original and takes the result.
        """
        dtype, known = self.original.dtype, self.known
        is_ready = dtype == np.float64 and out is None
        if exact and not is_ready and (gaps := known.size - np.count_nonzero(known)) < x.size / 2:
            out = self.original.copy() if out is None else out
            cells, values = pixels.unknown(x, known, int(gaps))
            pixels.put(out, cells, pixels.restore(values, dtype, nodata))
        else:
            restored = pixels.restore(x, dtype, nodata)
            if out is None:
                out = restored
            else:
                out[...] = restored
            if exact and dtype.itemsize >= 8 and dtype != np.float64:
                np.copyto(out, self.original, where=known)  # These do not survive float64.
        if blank is not None:
            marker = np.nan if dtype.kind == "f" else self.original
            np.copyto(out, marker if nodata is None else nodata, "unsafe", blank)
        if self.ignored is not None:
            np.copyto(out, self.original, where=self.ignored)
        return out
