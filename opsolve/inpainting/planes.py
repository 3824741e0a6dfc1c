"""One real channel of an image, as the float64 array that is solved for, and back."""

import math
from dataclasses import dataclass

import numpy as np

from opsolve.core import vectors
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
    span: float  # Their range.

    @classmethod
    def read(
        cls, original: Array, known: Array, ignored: Array | None, holes_only: bool
    ) -> "Plane":
        """Take a channel, in which NaNs are missing too."""
        is_ready = original.dtype == float and original.flags.c_contiguous
        values = original if is_ready else vectors.copy(original, float)
        left = None
        if ignored is not None:
            left, known = ignored & (~known | np.isnan(values)), known & ~ignored
        summary = pixels.summarise(values, known)
        if not math.isfinite(summary.mean):
            known = known & ~np.isnan(values)
            summary = pixels.summarise(values, known)
            if not math.isfinite(summary.mean):
                raise ValueError("image contains infinity; to fill it, mark it in missing")
        if holes_only:
            outer = domain.touching_border(~known if ignored is None else ~known & ~ignored)
            ignored, left = pixels.union(ignored, outer), pixels.union(left, outer)
        centre = min(max(summary.mean, summary.low), summary.high)
        span = summary.high - summary.low or abs(summary.high) or 1.0
        return cls(original, values, known, pixels.union(ignored), pixels.union(left), centre, span)

    @property
    def fixed(self) -> Array:
        """The pixels that the solve takes as data. Ignored ones are data that nothing reads."""
        return self.known if self.ignored is None else self.known | self.ignored

    @property
    def data(self) -> Array:
        return (
            self.values if self.ignored is None else np.where(self.known, self.values, self.centre)
        )

    def write(self, x: Array, exact: bool, nodata: float | None, blank: Array | None) -> Array:
        """Bring a solution to the channel's type; `blank` pixels stay missing."""
        dtype = self.original.dtype
        out = pixels.restore(x, dtype, nodata)
        if exact and dtype.itemsize >= 8 and dtype != np.float64:
            np.copyto(out, self.original, where=self.known)  # These do not survive float64.
        if blank is not None:
            marker = np.nan if dtype.kind == "f" else self.original
            np.copyto(out, marker if nodata is None else nodata, "unsafe", blank)
        if self.ignored is not None:
            np.copyto(out, self.original, where=self.ignored)
        return out
