"""TIFF, through tifffile. A file that carries GDAL's kind of metadata goes to `geotiff`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from opsolve.files import directories, orientation, parts
from opsolve.files.limits import Admit
from opsolve.files.picture import FileError, Picture, require_flat, squeezed
from opsolve.files.raw import Raw

# Pixel scale, tie points, transform, keys, GDAL's metadata and nodata, and RPCs.
_GEO_TAGS = (33550, 33922, 34264, 34735, 42112, 42113, 50844)
_GEO_SIDECARS = (".tfw", ".tifw", ".tiffw", ".wld", ".TFW", ".rpb", ".RPB")
_ICC = 34675
# Written from the picture, or untrue afterwards: subfile type, resolution, the sample range,
# fax options, the colour map, JPEG and YCbCr settings, and Photoshop's thumbnail and layers.
_NOT_COPIED = {254, 255, 282, 283, 296, 280, 281, 340, 341, 292, 293, 320, 347, 34377, 37724}
_NOT_COPIED |= {_ICC, *range(512, 533)}
_LOSSLESS = ("NONE", "LZW", "ADOBE_DEFLATE", "DEFLATE", "PACKBITS", "LZMA", "ZSTD")
_COLOURS = {
    PHOTOMETRIC.MINISBLACK: "grey",
    PHOTOMETRIC.MINISWHITE: "grey",
    PHOTOMETRIC.RGB: "rgb",
    PHOTOMETRIC.PALETTE: "rgb",
    PHOTOMETRIC.SEPARATED: "cmyk",
}


class Settings(NamedTuple):
    options: dict[str, Any]
    notes: list[str]
    directories: dict[int, directories.Directory]


def read(path: Path, admit: Admit) -> Picture:
    with tifffile.TiffFile(path) as file:
        if not len(file.pages):
            raise FileError("is a damaged TIFF file: it has no image directory")
        page = file.pages.first
        others = [other.aspage() for other in file.pages[1:]]
        full = sum(not (other.is_reduced or other.is_mask) for other in others)
        frames = max(1 + full, page.imagedepth, (file.imagej_metadata or {}).get("images", 1))
        if frames > 1:
            raise FileError(f"has {frames} pages; save them as separate files, or as a .npy volume")
        if page.dtype is None:
            raise FileError(f"has samples of {page.bitspersample} bits, of no supported type")
        grid, upright = (page.imagelength, page.imagewidth), _turn(page) == 1
        rows = admit(grid, page.samplesperpixel, page.dtype.itemsize, parts=upright)
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
        if max(ends) > file.filehandle.size:
            raise FileError("is a damaged TIFF file: it is cut short")
        if _for_gdal(path, page) or any(other.is_mask for other in others):
            from opsolve.files import geotiff

            return geotiff.read(path, page, rows)
        return _read_page(page, rows if upright else None, bool(others or page.subifds))


def _for_gdal(path: Path, page: tifffile.TiffPage) -> bool:
    sidecars = [path.with_suffix(suffix) for suffix in _GEO_SIDECARS]
    sidecars += [Path(f"{path}.aux.xml"), Path(f"{path}.msk")]
    return any(code in page.tags for code in _GEO_TAGS) or any(map(Path.exists, sidecars))


def _turn(page: tifffile.TiffPage) -> int:
    return int(page.tags.valueof(orientation.TAG, 1))


def _planes(page: tifffile.TiffPage, rows: slice | None) -> np.ndarray:
    """Some rows or all, in the shape (separate bands, rows, columns, interleaved bands)."""
    count, _, height, width, bands = page.shaped
    if rows is None or rows == slice(0, height):
        return page.asarray(squeeze=False)[:, 0]
    file = page.parent.filehandle
    if page.is_final:
        dtype = np.dtype(page.dtype).newbyteorder("<" if page.parent.byteorder == "<" else ">")
        return Raw(page.dataoffsets[0], (count, height, width, bands), dtype, 1).read(file, rows)
    planes = np.zeros((count, rows.stop - rows.start, width, bands), page.dtype)
    for index, (offset, size) in enumerate(zip(page.dataoffsets, page.databytecounts, strict=True)):
        _, (plane, _, top, left, _), (_, length, _, _) = page.decode(None, index)
        if size and top < rows.stop and top + length > rows.start:
            file.seek(offset)
            piece: Any = page.decode(file.read(size), index, jpegtables=page.jpegtables)[0]
            piece = piece[0, max(rows.start - top, 0) : rows.stop - top, : width - left]
            place = planes[plane, max(top - rows.start, 0) :, left:]
            place[: len(piece), : piece.shape[1]] = piece
    return planes


def _read_page(page: tifffile.TiffPage, rows: slice | None, has_thumbnails: bool) -> Picture:
    photometric, tags = PHOTOMETRIC(page.photometric), page.tags
    if photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG:
        photometric = PHOTOMETRIC.RGB  # The decoder converts it.
    if photometric not in _COLOURS or not isinstance(page.bitspersample, int):
        raise FileError(f"is a TIFF in the colour model {photometric.name}, which is not supported")
    planes = _planes(page, rows)
    pixels = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
    if pixels.dtype == bool:
        pixels = pixels.astype(np.uint8)
    narrow = pixels.dtype.kind == "u" and page.bitspersample < 8 * pixels.itemsize
    bits, notes = page.bitspersample if narrow else None, []
    if photometric == PHOTOMETRIC.PALETTE:
        table = np.asarray(page.colormap).T
        if pixels.shape[-1] > 1:
            raise FileError("is a palette TIFF with extra bands, which is not supported")
        if not (table % 257).any() or not (table % 256).any():
            table = (table >> 8).astype(np.uint8)
        pixels, bits, photometric = table[pixels[..., 0]], None, PHOTOMETRIC.RGB
        notes.append("the palette is expanded to full colour")
    if has_thumbnails:
        notes.append("the reduced copies of the image are left out")
    if photometric == PHOTOMETRIC.MINISWHITE:
        pixels = _inverted(pixels, bits)
    first = pixels.shape[-1] - len(page.extrasamples)
    alphas = [first + i for i, kind in enumerate(page.extrasamples) if kind]
    turn = _turn(page)
    measured = "XResolution" in tags and page.resolutionunit != tifffile.RESUNIT.NONE
    across, down = page.get_resolution(tifffile.RESUNIT.INCH) if measured else (0, 0)
    return Picture(
        orientation.displayed(pixels, turn),
        "tiff",
        "bands" if first == 1 and pixels.shape[-1] > 1 + len(alphas) else _COLOURS[photometric],
        _settings(page, photometric),
        bits=bits,
        alpha=alphas[0] if alphas else None,
        premultiplied=EXTRASAMPLE.ASSOCALPHA in page.extrasamples,
        orientation=turn,
        icc=tags.valueof(_ICC),
        dpi=(across, down) if across and down else None,
        height=None if rows is None else page.imagelength,
        notes=tuple(notes),
    )


def _inverted(pixels: np.ndarray, bits: int | None) -> np.ndarray:
    """Between white at zero and black at zero, so that white means the same in every picture."""
    if pixels.dtype.kind != "u":
        return pixels
    pixels = pixels.copy()
    pixels[..., 0] ^= 2 ** (bits or 8 * pixels.itemsize) - 1
    return pixels


def _settings(page: tifffile.TiffPage, photometric: PHOTOMETRIC) -> Settings:
    """The arguments that write this page again."""
    compression, notes = COMPRESSION(page.compression), []
    if compression.name not in _LOSSLESS:
        notes.append(f"{compression.name} compression becomes Deflate, which is lossless")
        compression = COMPRESSION.ADOBE_DEFLATE
    skipped = _NOT_COPIED | tifffile.TIFF.TAG_FILTERED
    if page.shaped_description is not None and photometric != page.photometric:
        skipped |= {270}  # It gives the shape before the palette was expanded.
    kept = directories.read(page)
    if len(kept) < sum(code in page.tags for code in directories.CODES):
        notes.append("a damaged Exif or GPS directory is left out")
    options = {
        "photometric": photometric,
        "extrasamples": page.extrasamples,
        "planarconfig": page.planarconfig if page.samplesperpixel > 1 else None,
        "compression": compression,
        "predictor": page.predictor != 1 and compression != COMPRESSION.NONE,
        "tile": (page.tilelength, page.tilewidth) if page.is_tiled else None,
        "byteorder": page.parent.byteorder,
        "resolution": page.resolution,
        "resolutionunit": page.resolutionunit,
        "extratags": [
            tag.astuple()
            for tag in page.tags.values()
            if tag.code not in skipped and tag.dtype not in directories.POINTERS
        ]
        + directories.placeholders(kept),
    }
    if page.parent.is_bigtiff:
        options["bigtiff"] = True
    return Settings(options, notes, kept)


def check(picture: Picture) -> list[str]:
    require_flat(picture, "TIFF")
    notes = list(picture.native.notes) if picture.format == "tiff" else []
    if picture.exif:
        notes.append("the Exif block is left out")
    if picture.format == "tiff" and (picture.bits or 1) > 1:
        compressed = picture.native.options["compression"] != COMPRESSION.NONE
        notes += [f"{picture.bits}-bit samples are written uncompressed"] * compressed
    return notes


def streams(picture: Picture) -> bool:
    """Whether `write` takes scattered pixels."""
    return picture.orientation == 1 and not picture.bits


def write(picture: Picture, path: Path) -> None:
    _write_page(picture, path)
    if picture.format == "tiff" and picture.native.directories:
        directories.append(picture.native.directories, path)


def _write_page(picture: Picture, path: Path) -> None:
    pixels = orientation.stored(picture.pixels, picture.orientation)
    options = dict(picture.native.options) if picture.format == "tiff" else _described(picture)
    options |= {"iccprofile": picture.icc, "metadata": None, "software": False}
    separate = options["planarconfig"] == tifffile.PLANARCONFIG.SEPARATE

    def stored(rows: slice) -> np.ndarray:
        inverts = options["photometric"] == PHOTOMETRIC.MINISWHITE
        array = squeezed(_inverted(pixels[rows], picture.bits) if inverts else pixels[rows])
        return np.moveaxis(array, -1, 0) if separate else array

    def tiles(length: int, width: int) -> Iterator[np.ndarray]:
        for band in range(pixels.shape[-1]) if separate else [...]:
            for rows in parts.blocks(pixels, length):
                block = stored(rows)[band]
                for top in range(0, len(block), length):
                    for left in range(0, block.shape[1], width):
                        yield block[top : top + length, left : left + width]

    if isinstance(pixels, parts.Scattered):  # tifffile takes tiles one at a time, but not strips.
        height, width, bands = pixels.shape
        shape = (bands, height, width) if separate else pixels.shape[: 2 + (bands > 1)]
        options["tile"] = options.get("tile") or (256, 256)
        options.setdefault("bigtiff", height * width * bands * pixels.dtype.itemsize > 2**31)
        tifffile.imwrite(path, tiles(*options["tile"]), shape=shape, dtype=pixels.dtype, **options)
        return
    array = stored(slice(None))
    if picture.bits == 1 and array.ndim == 2:
        array = array.astype(bool)
    elif picture.bits:
        options.update(bitspersample=picture.bits, compression=None, predictor=None)
    tifffile.imwrite(path, array, **options)


def _described(picture: Picture) -> dict[str, Any]:
    """The arguments for what came from another format."""
    photometric, first = {"rgb": ("rgb", 3), "cmyk": ("separated", 4)}.get(
        picture.colour, ("minisblack", 1)
    )
    bands = picture.pixels.shape[-1]
    return {
        "photometric": photometric,
        "extrasamples": [
            "unassalpha" if band == picture.alpha else "unspecified" for band in range(first, bands)
        ],
        "planarconfig": "contig" if bands > 1 else None,
        "compression": COMPRESSION.ADOBE_DEFLATE,
        "resolution": picture.dpi,
    }
