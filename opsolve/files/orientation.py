"""Between pixels as stored and as displayed."""

from dataclasses import replace

from opsolve.files.picture import Picture
from opsolve.kernels.jit import Array

TAG = 274
# For each Exif code: whether to swap the axes, then the step down and the step across.
_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def displayed(pixels: Array, orientation: int) -> Array:
    """Turn stored pixels the way that a viewer does."""
    if orientation not in _TURNS:
        return pixels
    swap, down, across = _TURNS[orientation]
    return (pixels.swapaxes(0, 1) if swap else pixels)[::down, ::across]


def stored(pixels: Array, orientation: int) -> Array:
    """The inverse of `displayed`."""
    return displayed(pixels, {6: 8, 8: 6}.get(orientation, orientation))


def read_exif(block: bytes | None, *, upright: bool = False) -> tuple[int, bytes | None]:
    """The orientation, and the block without its thumbnail, which shows the picture unfilled."""
    if not block:
        return 1, None
    from PIL import Image

    exif = Image.Exif()
    exif.load(block)
    orientation = exif.get(TAG, 1)
    if upright:
        exif.pop(TAG, None)
    return orientation, exif.tobytes()


def upright(picture: Picture) -> Picture:
    """The picture with no turn left to make, since not every viewer reads every format's tag."""
    if picture.orientation not in _TURNS:
        return picture
    dpi = picture.dpi[::-1] if picture.dpi and _TURNS[picture.orientation][0] else picture.dpi
    return replace(picture, orientation=1, dpi=dpi, exif=read_exif(picture.exif, upright=True)[1])
