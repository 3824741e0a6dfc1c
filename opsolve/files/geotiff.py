"""GeoTIFF, through rasterio."""

import math
import re
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.io import MemoryFile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from opsolve.files import directories, orientation, parts
from opsolve.files.picture import FileError, Picture
from opsolve.kernels.jit import Array

_LOSSLESS = ("lzw", "deflate", "packbits", "lzma", "zstd", "lerc", "lerc_deflate", "lerc_zstd")
_BAND_FIELDS = ("colorinterp", "scales", "offsets", "descriptions", "units")
_DERIVED = ("IMAGE_STRUCTURE", "DERIVED_SUBDATASETS", "SUBDATASETS", "RPC", "COLOR_PROFILE")
# GDAL's own cache would grow to a twentieth of the machine's memory, on every rank.
_SETTINGS = {"GDAL_CACHEMAX": 64 << 20, "GDAL_TIFF_INTERNAL_MASK": True}
_NODATA = 42113
# Make, model, Exif, GPS and IPTC; codes from 65000 are for private use.
_UNKEPT = {271, 272, *directories.CODES, 33723, *range(65000, 65536)}
_RGB = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)


class Dataset(NamedTuple):
    profile: dict[str, Any]
    fields: dict[str, Any]
    tags: dict[tuple[int, str | None], dict[str, str]]
    has_mask: bool
    overviews: list[int]
    resampling: Resampling
    cloud_optimised: bool
    classes: str | None


def read(path: Path, page: TiffPage, rows: slice) -> Picture:
    """Read these rows of a file whose first page `tiff.read` has admitted."""
    if page.photometric in (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB):
        raise FileError("is a GeoTIFF in CMYK or Lab, which GDAL cannot keep; convert it to RGB")
    if page.tags.valueof(orientation.TAG, 1) != 1:
        raise FileError("is a GeoTIFF with an orientation tag, which GDAL cannot keep")
    # GDAL invents a colour table for these two kinds of grey.
    grey = page.photometric == PHOTOMETRIC.MINISWHITE or (
        page.photometric == PHOTOMETRIC.MINISBLACK and page.bitspersample == 1
    )
    with rasterio.Env(**_SETTINGS), rasterio.open(path.absolute(), driver="GTiff") as source:
        structure = source.tags(ns="IMAGE_STRUCTURE")
        pixels = np.moveaxis(source.read(window=_window(source, rows)), 0, -1)
        kinds = source.colorinterp
        alpha = kinds.index(ColorInterp.alpha) if ColorInterp.alpha in kinds else None
        profile, notes = _profile(source, page)
        nodata = _nodata(source, page)
        has_mask = source.mask_flag_enums[0] == [MaskFlags.per_dataset]
        fields = {name: getattr(source, name) for name in _BAND_FIELDS}
        if grey:
            del fields["colorinterp"]
        fields |= {"gcps": source.gcps} if source.gcps[0] else {}
        fields |= {"rpcs": source.rpcs} if source.rpcs else {}
        cloud_optimised = structure.get("LAYOUT") == "COG" and page.is_tiled
        a, b, _, d, e, _ = source.transform[:6]
        resampling = structure.get("OVERVIEW_RESAMPLING", "").lower()
        steps = math.hypot(b, e), math.hypot(a, d)
        return Picture(
            *(pixels, "geotiff", "bands"),
            Dataset(
                profile,
                fields,
                _tags(source),
                has_mask,
                source.overviews(1),
                Resampling.__members__.get(resampling, Resampling.average),
                cloud_optimised,
                _classes(source, grey),
            ),
            bits=profile.get("nbits") if pixels.dtype.kind == "u" else None,
            alpha=alpha,
            premultiplied=profile.get("alpha") == "premultiplied",
            nodata=nodata,
            invalid=_invalid(source, rows, pixels, nodata, alpha, has_mask),
            georeferenced=bool(source.crs or source.gcps[0] or source.rpcs)
            or not source.transform.is_identity,
            spacing=tuple(step / min(steps) for step in steps) if min(steps) > 0 else None,
            height=source.height,
            notes=notes,
        )


def _window(dataset: Any, rows: slice) -> tuple[tuple[int, int], ...]:
    return (rows.start, rows.stop), (0, dataset.width)


def _nodata(source: Any, page: TiffPage) -> float | None:
    """The nodata value. One of 64-bit integers is an int, since rasterio rounds it to a float."""
    text = page.tags.valueof(_NODATA, "").strip()
    if source.dtypes[0] in ("int64", "uint64") and re.fullmatch(r"-?\d{16,20}", text):
        limits = np.iinfo(source.dtypes[0])
        return int(text) if limits.min <= int(text) <= limits.max else None
    return source.nodata


def _classes(source: Any, grey: bool) -> str | None:
    """What shows that the values are classes, if anything does."""
    # rasterio shows category names only in the description of a virtual copy.
    with MemoryFile(ext="vrt") as copy:
        rasterio.shutil.copy(source, copy.name, driver="VRT")
        description = copy.read()
    if b"<ColorTable" in description and not grey:
        return "a colour table"
    # Usage 2 marks the column of class names in an attribute table.
    named = re.search(rb"<CategoryNames|<Usage[^>]*>2<", description)
    return "category names" if named else None


def _invalid(
    source: Any, rows: slice, pixels: Array, nodata: float | None, alpha: int | None, has_mask: bool
) -> Array | None:
    """Where the nodata value or the mask band marks a gap."""
    window = _window(source, rows)
    if has_mask:
        invalid = source.read_masks(1, window=window)[..., None] == 0
        if nodata is None:
            return invalid
        marked = pixels == nodata
    elif nodata is not None:
        # GDAL's own test, which allows for a float's rounding in the tag's text.
        marked, invalid = np.moveaxis(source.read_masks(window=window), 0, -1) == 0, False
    else:
        return None
    if alpha is not None:
        marked[..., alpha] = False
    return marked | invalid


def _profile(source: Any, page: TiffPage) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The options that create the same kind of file."""
    profile = {**source.profile, "tiled": page.is_tiled, "bigtiff": "if_safer"}
    structure = source.tags(ns="IMAGE_STRUCTURE") | source.tags(1, ns="IMAGE_STRUCTURE")
    notes = []
    if profile.get("compress", "lzw") not in _LOSSLESS:
        notes.append(
            f"{profile['compress'].upper()} compression becomes Deflate, which is lossless"
        )
        profile["compress"] = "deflate"
    if unkept := [tag.name for tag in page.tags.values() if tag.code in _UNKEPT]:
        notes.append(f"tags that GDAL does not write are left out: {', '.join(unkept)}")
    if isinstance(_nodata(source, page), int):
        profile["nodata"] = 10**15  # A stand-in, which `write` replaces.
    profile["photometric"] = "rgb" if source.colorinterp[:3] == _RGB else "minisblack"
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        profile["photometric"] = "miniswhite"
    if source.transform.is_identity:
        del profile["transform"]
    for name in "predictor", "nbits":
        if name.upper() in structure:
            profile[name] = int(structure[name.upper()])
    if EXTRASAMPLE.ASSOCALPHA in page.extrasamples:
        profile["alpha"] = "premultiplied"
    return profile | source.tags(ns="COLOR_PROFILE"), tuple(notes)


def _tags(source: Any) -> dict[tuple[int, str | None], dict[str, str]]:
    """The metadata of the dataset (0) and each band, less the statistics, which filling changes."""
    return {
        (band, space): {
            name: value
            for name, value in source.tags(band, ns=space).items()
            if not name.startswith("STATISTICS_")
        }
        for band in (0, *source.indexes)
        for space in (None, *source.tag_namespaces(band))
        if space not in _DERIVED
    }


def check(picture: Picture) -> list[str]:
    # Refused here and not on reading, since such a file is a good mask.
    if sign := picture.native.classes:
        raise FileError(f"has {sign}, so its values are classes, which cannot be averaged")
    return []


def write(picture: Picture, path: Path) -> None:
    # GDAL only logs a write to disk that fails on closing. So it writes to memory, unless the
    # picture is too large for one process; then the file is read back.
    with rasterio.Env(**_SETTINGS, GDAL_PAM_ENABLED=False):
        if isinstance(picture.pixels, parts.Scattered):
            draft = path.with_suffix(".draft")
            try:
                _verify(path, _create(picture, str(path), str(draft)), picture)
            finally:
                draft.unlink(missing_ok=True)
        else:
            with MemoryFile() as memory, MemoryFile() as draft_memory:
                _create(picture, memory.name, draft_memory.name)
                path.write_bytes(memory.getbuffer())
    if isinstance(picture.nodata, int):
        with TiffFile(path, mode="r+") as file:
            for page in file.pages:
                if tag := page.aspage().tags.get(_NODATA):
                    tag.overwrite(str(picture.nodata))


def _runs(picture: Picture) -> list[slice]:
    # Whole blocks, since a compressed one that is written twice is stored twice.
    return list(parts.blocks(picture.pixels, picture.native.profile.get("blockysize", 1)))


def _create(picture: Picture, name: str, draft: str) -> int:
    """Write the file, by way of `draft` if it is cloud-optimised; return the pixels' checksum."""
    dataset: Dataset = picture.native
    profile, checksum = dataset.profile, 0
    with rasterio.open(draft if dataset.cloud_optimised else name, "w", **profile) as target:
        for field, value in dataset.fields.items():
            setattr(target, field, value)
        for (band, space), tags in dataset.tags.items():
            if space and space.startswith("xml:"):
                # rasterio writes only name=value, so cut the document at its own first "=".
                tags = dict(text.split("=", 1) for text in tags.values() if "=" in text)
            target.update_tags(band, space, **tags)
        for rows in _runs(picture):
            block = np.ascontiguousarray(np.moveaxis(picture.pixels[rows], -1, 0))
            target.write(block, window=_window(target, rows))
            checksum = zlib.crc32(block.data, checksum)
        if dataset.has_mask and picture.invalid is not None:
            for rows in _runs(picture):
                target.write_mask(~picture.invalid[rows].all(-1), window=_window(target, rows))
        if dataset.overviews:
            target.build_overviews(dataset.overviews, dataset.resampling)
    if dataset.cloud_optimised:
        options = {"compress": profile.get("compress", "none"), "blocksize": profile["blockxsize"]}
        options |= {
            key: profile[key] for key in ("predictor", "nbits", "bigtiff") if key in profile
        }
        overviews = "force_use_existing" if dataset.overviews else "none"
        rasterio.shutil.copy(draft, name, "COG", overviews=overviews, **options)
    return checksum


def _verify(path: Path, checksum: int, picture: Picture) -> None:
    """Check the pixels, and that every block of the mask and the overviews is in the file."""
    dataset: Dataset = picture.native
    with TiffFile(path) as file:
        intact = len(file.pages) >= (1 + len(dataset.overviews)) * (1 + dataset.has_mask) and all(
            0 < size <= file.filehandle.size - offset
            for page in file.pages
            for offset, size in zip(page.dataoffsets, page.databytecounts, strict=True)
        )
    found = 0
    with rasterio.open(path, driver="GTiff") as written:
        for rows in _runs(picture) if intact else ():
            found = zlib.crc32(written.read(window=_window(written, rows)).data, found)
    # Some codecs do not keep a NaN's bits or a packed float's last ones, but do detect damage.
    exact = "nbits" not in dataset.profile and "lerc" not in dataset.profile.get("compress", "")
    if not intact or (exact and found != checksum):
        raise FileError("the output does not read back as it was written; is the disk full?")
