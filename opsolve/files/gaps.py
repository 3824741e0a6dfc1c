"""Which of a picture's pixels to fill, and which to leave."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from opsolve.core import team
from opsolve.files import masks
from opsolve.files.picture import FileError, Picture
from opsolve.inpainting.domain import touching_border
from opsolve.inpainting.pixels import planes
from opsolve.kernels.jit import Array


class Gaps(NamedTuple):
    """Boolean arrays with the picture's axes, and one band if all its bands agree."""

    missing: Array
    ignore: Array
    collar: Array


@dataclass
class Selection:
    """What the user asked to fill, beyond what a file marks itself."""

    mask: masks.MaskFile | None = None
    ignore: masks.MaskFile | None = None
    value: tuple[float, ...] | None = None
    transparent: bool = False
    grow: float = 0
    fill_border: bool = False

    def gaps(self, picture: Picture) -> Gaps:
        """Apply the selection to one picture."""
        nothing = np.zeros((*picture.pixels.shape[:-1], 1), bool)
        own = nothing | masks.grown(self._matches(picture, nothing), self.grow)
        if picture.invalid is not None:
            own = own | picture.invalid
        if picture.pixels.dtype.kind in "fc":
            nans = np.isnan(picture.pixels)
            own = own | nans | (False if picture.alpha is None else nans[..., [picture.alpha]])
        own = _merged(own)
        painted, ignore = (
            mask.on(picture) if mask else nothing for mask in (self.mask, self.ignore)
        )
        collar = nothing
        if picture.georeferenced and not self.fill_border and team.current().any(own.any()):
            collar = np.stack([touching_border(p) for p in planes(own, -1)], -1) & ~painted
        ignore = ignore | collar
        return Gaps(_merged((own | painted) & ~ignore), _merged(ignore), collar)

    def _matches(self, picture: Picture, found: Array) -> Array:
        """The pixels that hold the given value, or are transparent."""
        if self.transparent and picture.alpha is None:
            raise FileError("has no transparency, so --transparent selects nothing")
        # To GDAL, an alpha band is the mask band.
        if picture.alpha is not None and (self.transparent or picture.georeferenced):
            found = found | (picture.pixels[..., [picture.alpha]] == 0)
        if self.value is None:
            return found
        colours = picture.pixels[..., picture.colours]
        if len(self.value) not in (1, colours.shape[-1]):
            raise FileError(
                f"has {colours.shape[-1]} colour band(s), but --value gives {len(self.value)}"
            )
        with np.errstate(over="ignore"):
            equal = colours == np.array(
                self.value, colours.dtype if colours.dtype.kind == "f" else float
            )
        # A colour is one value; separate measurements have their own gaps.
        if len(self.value) > 1 or picture.colour != "bands" or picture.alpha is not None:
            equal = equal.all(-1, keepdims=True)
        return found | equal


def _merged(mask: Array) -> Array:
    first = mask[..., :1]
    return first if mask.shape[-1] == 1 or team.current().all((mask == first).all()) else mask
