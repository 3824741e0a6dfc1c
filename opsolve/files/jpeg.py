"""JPEG, through Pillow. A JPEG is written back with its own quantisation tables."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg
from PIL import Image, JpegImagePlugin

from opsolve.files import orientation
from opsolve.files.limits import Admit
from opsolve.files.picture import Picture, banded, require, require_flat, require_plain

_MODES = {"grey": "L", "rgb": "RGB", "cmyk": "CMYK"}
_LONGEST_SIDE = 65500


def read(path: Path, admit: Admit) -> Picture:
    # Our size limit stands in for Pillow's, which a 200-megapixel phone exceeds.
    theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        return _read(path, admit)
    finally:
        Image.MAX_IMAGE_PIXELS = theirs


def _read(path: Path, admit: Admit) -> Picture:
    with JpegImagePlugin.JpegImageFile(path) as image:
        admit(image.size[::-1], len(image.getbands()), 1)
        pixels, info = banded(np.asarray(image)), image.info
        _refuse_lost_pixels(path, image.mode)
        captions = [data for name, data in image.applist if name == "APP13"]
        options: dict[str, Any] = {
            "qtables": image.quantization,
            "subsampling": JpegImagePlugin.get_sampling(image),
            "progressive": "progressive" in info,
            "extra": b"".join(b"\xff\xed" + (len(c) + 2).to_bytes(2) + c for c in captions),
            **{name: info[name] for name in ("xmp", "comment") if name in info},
        }
        if options["subsampling"] == -1:  # A layout that Pillow cannot write: lose no more colour.
            options["subsampling"] = 0
        colour = next(colour for colour, mode in _MODES.items() if mode == image.mode)
    turn, exif = orientation.read_exif(info.get("exif"))
    return Picture(
        orientation.displayed(pixels, turn),
        *("jpeg", colour, options),
        orientation=turn,
        exif=exif,
        icc=info.get("icc_profile"),
        dpi=info.get("dpi") if info.get("jfif_unit") else None,
        notes=("the extra images after the main one are left out",) if "mp" in info else (),
    )


def _refuse_lost_pixels(path: Path, mode: str) -> None:
    """Pillow hides libjpeg's warnings, and returns grey where the data ran out."""
    space = "CMYK" if mode == "CMYK" else "GRAY"
    try:
        simplejpeg.decode_jpeg(path.read_bytes(), space, min_height=1, min_width=1, strict=True)
    except ValueError as error:
        # Its other warnings, as of stray bytes between markers, cost no pixel.
        if re.search("premature end|bad Huffman|instead of RST", str(error), re.IGNORECASE):
            raise


def check(picture: Picture) -> list[str]:
    require_plain(picture, "JPEG")
    require_flat(picture, "JPEG")
    require(picture.alpha is None, "JPEG", "transparency", ".png or .tif")
    fits = picture.pixels.dtype == np.uint8 and 255 % picture.full == 0
    fits = fits and len(_MODES.get(picture.colour, "")) == picture.pixels.shape[-1]
    require(fits and max(picture.grid) <= _LONGEST_SIDE, "JPEG", picture.describe())
    return ["JPEG is lossy, so known pixels change a little; .png or .tif keeps them exactly"]


def write(picture: Picture, path: Path) -> None:
    pixels = orientation.stored(picture.pixels, picture.orientation) * int(255 // picture.full)
    image = Image.frombytes(_MODES[picture.colour], pixels.shape[1::-1], pixels.tobytes())
    own: dict[str, Any] = {"quality": 95, "subsampling": 0}
    kept = {"icc_profile": picture.icc, "exif": picture.exif, "dpi": picture.dpi}
    file = io.BytesIO()
    image.save(
        file,
        "JPEG",
        **(picture.native if picture.format == "jpeg" else own),
        **{name: value for name, value in kept.items() if value},
    )
    path.write_bytes(file.getbuffer())
