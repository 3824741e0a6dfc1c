"""Between pixels as stored and as displayed."""

import struct
from contextlib import suppress
from dataclasses import replace

from opsolve.files.picture import Picture
from opsolve.kernels.jit import Array

TAG, EXIF_PREFIX = 274, b"Exif\0\0"
_LONG, _THUMBNAIL = 4, (513, 514)  # A type's code; the tags of the start and the length.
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
    """The orientation, and the block without its thumbnail, which shows the picture unfilled.

    The block is edited in place: writing it anew would break the offsets in makers' notes.
    """
    if not block:
        return 1, None
    data, orientation = bytearray(block.removeprefix(EXIF_PREFIX)), 1
    order = "<" if data.startswith(b"II") else ">"

    def number(kind: str, place: int) -> int:
        return struct.unpack_from(order + kind, data, place)[0]

    def directory(pointer: int) -> tuple[dict[int, int], int]:
        """Where each tag's value lies, and where the pointer to the next directory does."""
        start = number("I", pointer) + 2
        end = start + 12 * number("H", start - 2)
        return {number("H", entry): entry + 8 for entry in range(start, end, 12)}, end

    with suppress(struct.error, KeyError):  # Viewers show a photograph whose Exif is damaged.
        tags, pointer = directory(4)
        if TAG in tags:
            kind = "I" if number("H", tags[TAG] - 6) == _LONG else "H"
            orientation = number(kind, tags[TAG])
            struct.pack_into(order + kind, data, tags[TAG], 1 if upright else orientation)
        if number("I", pointer):
            tags = directory(pointer)[0]
            struct.pack_into("I", data, pointer, 0)
            start, length = (number("I", tags[tag]) for tag in _THUMBNAIL)
            data[start : start + length] = bytes(len(data[start : start + length]))
    return orientation, EXIF_PREFIX + data


def upright(picture: Picture) -> Picture:
    """The picture with no turn left to make, since not every viewer reads every format's tag."""
    if picture.orientation not in _TURNS:
        return picture
    dpi = picture.dpi[::-1] if picture.dpi and _TURNS[picture.orientation][0] else picture.dpi
    return replace(picture, orientation=1, dpi=dpi, exif=read_exif(picture.exif, upright=True)[1])
