"""PNG. imagecodecs (libpng) codes the pixels; PyPNG handles chunks and depths under 8 bits."""

import io
import struct
import zlib
from pathlib import Path
from typing import NamedTuple

import imagecodecs
import numpy as np
import png

from opsolve.files import orientation
from opsolve.files.limits import Admit
from opsolve.files.picture import (
    FileError,
    Picture,
    banded,
    require,
    require_flat,
    require_plain,
    squeezed,
)
from opsolve.kernels.jit import Array

Chunk = tuple[bytes, bytes]
_PALETTE = 3
_BANDS = {0: 1, 2: 3, _PALETTE: 4, 4: 2, 6: 4}
_COLOUR_SPACE = (b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"cICP", b"mDCV", b"cLLI")
_LEVEL = 3  # On photographs, over twice as fast as zlib's default and 2% larger.
_METRES = 0.0254  # In an inch.


class Extras(NamedTuple):
    chunks: list[Chunk]
    key: tuple[int, ...] | None  # The colour that stands for transparent.


def _split(content: bytes) -> list[Chunk]:
    return list(png.Reader(bytes=content).chunks())


def _join(chunks: list[Chunk]) -> bytes:
    file = io.BytesIO()
    png.write_chunks(file, chunks)
    return file.getvalue()


def read(path: Path, admit: Admit) -> Picture:
    with open(path, "rb") as file:
        width, height, depth, kind = struct.unpack(">IIBB", png.Reader(file=file).chunk()[1][:10])
    admit((height, width), _BANDS[kind], (depth + 7) // 8)
    chunks = _split(path.read_bytes())
    found = dict(chunks)
    if b"acTL" in found:
        raise FileError("is an animated PNG; save its frames as separate files")
    needed = (b"IHDR", b"PLTE", b"IDAT", b"IEND", *[b"tRNS"] * (kind == _PALETTE))
    pixels = banded(imagecodecs.png_decode(_join([c for c in chunks if c[0] in needed])))
    bits = depth if depth < 8 and kind != _PALETTE else None
    if bits:
        pixels = pixels >> (8 - bits)
    key = None
    if b"tRNS" in found and kind in (0, 2):
        key = struct.unpack(f">{_BANDS[kind]}H", found[b"tRNS"])
        opaque = (pixels != key).any(-1, keepdims=True)
        pixels = np.concatenate([pixels, opaque * pixels.dtype.type(2**depth - 1)], -1)
    turn, exif = orientation.read_exif(found.get(b"eXIf"))
    across, down, metric = struct.unpack(">IIB", found.get(b"pHYs", bytes(9)))
    icc = found.get(b"iCCP")
    bands = pixels.shape[-1]
    return Picture(
        orientation.displayed(pixels, turn),
        *("png", "rgb" if bands > 2 else "grey", Extras(_carried(chunks, kind), key)),
        bits=bits,
        alpha=None if bands % 2 else bands - 1,
        orientation=turn,
        exif=exif,
        icc=zlib.decompress(icc.partition(b"\0")[2][1:]) if icc else None,
        dpi=(across * _METRES, down * _METRES) if metric else None,
        notes=("the palette is expanded to full colour",) if kind == _PALETTE else (),
    )


def _carried(chunks: list[Chunk], kind: int) -> list[Chunk]:
    """The chunks that stay true when pixels change."""
    kept = []
    for name, data in chunks:
        if name == b"bKGD" and kind == _PALETTE:
            data = struct.pack(">3H", *dict(chunks)[b"PLTE"][3 * data[0] :][:3])
        safe_to_copy = name[3:].islower() and name != b"eXIf"
        if safe_to_copy or name in (*_COLOUR_SPACE, b"bKGD", b"sCAL", b"pCAL"):
            kept.append((name, data))
    return kept


def check(picture: Picture) -> list[str]:
    if picture.format == "png":
        return []
    require_plain(picture, "PNG")
    require_flat(picture, "PNG")
    require(picture.colour != "cmyk", "PNG", "CMYK")
    require(not picture.premultiplied, "PNG", "premultiplied alpha")
    bands, dtype = picture.pixels.shape[-1], picture.pixels.dtype
    # An array does not say what its bands mean; PNG's reading of them loses nothing.
    fits = bands <= 4 and (
        picture.format == "npy" or len(picture.colours) == {"grey": 1, "rgb": 3}.get(picture.colour)
    )
    depths = (None, 1, 2, 4) if bands == 1 else (None,)
    fits = fits and picture.bits in depths
    fits = fits and (dtype in (np.uint8, np.uint16) or (dtype.kind == "b" and bands == 1))
    require(fits, "PNG", picture.describe())
    return []


def write(picture: Picture, path: Path) -> None:
    pixels = orientation.stored(picture.pixels, picture.orientation)
    chunks, key = picture.native if picture.format == "png" else Extras(_described(picture), None)
    if key is not None:
        pixels = _keyed(pixels, key, picture.full)
        chunks = [*chunks, (b"tRNS", struct.pack(f">{len(key)}H", *key))]
    if picture.exif:
        chunks = [*chunks, (b"eXIf", picture.exif.removeprefix(orientation.EXIF_PREFIX))]
    if picture.bits or pixels.dtype == bool:
        file, depth = io.BytesIO(), picture.bits or 1
        digits = np.unpackbits(pixels.view(np.uint8), -1)[..., -depth:]
        rows = np.packbits(digits.reshape(len(pixels), -1), -1)
        writer = png.Writer(*pixels.shape[1::-1], greyscale=True, bitdepth=depth)
        writer.write_packed(file, map(bytes, rows))
        content = file.getvalue()
    else:
        content = bytes(imagecodecs.png_encode(squeezed(pixels), level=_LEVEL))
    header, *rest = _split(content)
    path.write_bytes(_join([header, *chunks, *rest]))


def _described(picture: Picture) -> list[Chunk]:
    """Chunks for what came from another format."""
    chunks = []
    if picture.icc:
        chunks.append((b"iCCP", b"ICC profile\0\0" + zlib.compress(picture.icc)))
    if picture.dpi:
        chunks.append((b"pHYs", struct.pack(">IIB", *(round(d / _METRES) for d in picture.dpi), 1)))
    return chunks


def _keyed(pixels: Array, key: tuple[int, ...], full: float) -> Array:
    """Turn alpha back into the colour key, and move opaque pixels off that colour."""
    colours, opaque = pixels[..., :-1].copy(), pixels[..., -1] > full / 2
    colours[opaque & (colours == key).all(-1), -1] ^= 1
    if not opaque.all():
        colours[~opaque] = key
    return colours
