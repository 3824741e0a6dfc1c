"""GeoTIFF, through rasterio."""

import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.io import MemoryFile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffPage

from opsolve.files import orientation
from opsolve.files.picture import FileError, Picture
from opsolve.kernels.jit import Array

_LOSSLESS = ("lzw", "deflate", "packbits", "lzma", "zstd", "lerc", "lerc_deflate", "lerc_zstd")
_BAND_FIELDS = ("colorinterp", "scales", "offsets", "descriptions", "units")
_DERIVED = ("IMAGE_STRUCTURE", "DERIVED_SUBDATASETS", "SUBDATASETS", "RPC", "COLOR_PROFILE")
_RGB = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)


class Dataset(NamedTuple):
    profile: dict[str, Any]
    fields: dict[str, Any]
    tags: dict[tuple[int, str | None], dict[str, str]]
    has_mask: bool
    overviews: list[int]
    cloud_optimised: bool
    classes: str | None


def read(path: Path, page: TiffPage) -> Picture:
    """Read a file whose first page `tiff.read` has admitted."""
    if page.photometric in (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB):
        raise FileError("is a GeoTIFF in CMYK or Lab, which GDAL cannot keep; convert it to RGB")
    if page.tags.valueof(orientation.TAG, 1) != 1:
        raise FileError("is a GeoTIFF with an orientation tag, which GDAL cannot keep")
    # GDAL invents a colour table for these two kinds of grey.
    grey = page.photometric == PHOTOMETRIC.MINISWHITE or (
        page.photometric == PHOTOMETRIC.MINISBLACK and page.bitspersample == 1
    )
    with rasterio.open(path.absolute(), driver="GTiff") as source:
        structure = source.tags(ns="IMAGE_STRUCTURE")
        pixels = np.moveaxis(source.read(), 0, -1)
        kinds = source.colorinterp
        alpha = kinds.index(ColorInterp.alpha) if ColorInterp.alpha in kinds else None
        profile, notes = _profile(source, page)
        has_mask = source.mask_flag_enums[0] == [MaskFlags.per_dataset]
        fields = {name: getattr(source, name) for name in _BAND_FIELDS}
        if grey:
            del fields["colorinterp"]
        fields |= {"gcps": source.gcps} if source.gcps[0] else {}
        fields |= {"rpcs": source.rpcs} if source.rpcs else {}
        cloud_optimised = structure.get("LAYOUT") == "COG" and page.is_tiled
        a, b, _, d, e, _ = source.transform[:6]
        steps = math.hypot(b, e), math.hypot(a, d)
        return Picture(
            *(pixels, "geotiff", "bands"),
            Dataset(
                profile,
                fields,
                _tags(source),
                has_mask,
                source.overviews(1),
                cloud_optimised,
                _classes(source, grey),
            ),
            bits=profile.get("nbits") if pixels.dtype.kind == "u" else None,
            alpha=alpha,
            premultiplied=profile.get("alpha") == "premultiplied",
            nodata=source.nodata,
            invalid=_invalid(source, pixels, alpha, has_mask),
            georeferenced=bool(source.crs or source.gcps[0] or source.rpcs)
            or not source.transform.is_identity,
            spacing=tuple(step / min(steps) for step in steps) if min(steps) > 0 else None,
            notes=notes,
        )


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


def _invalid(source: Any, pixels: Array, alpha: int | None, has_mask: bool) -> Array | None:
    """Where the nodata value or the mask band marks a gap."""
    if has_mask:
        invalid = source.read_masks(1)[..., None] == 0
        if source.nodata is None:
            return invalid
        marked = pixels == source.nodata
    elif source.nodata is not None:
        # GDAL's own test, which allows for a float's rounding in the tag's text.
        marked, invalid = np.moveaxis(source.read_masks(), 0, -1) == 0, False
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


def encode(picture: Picture) -> bytes:
    # GDAL writes to memory, since it only logs a write to disk that fails on closing.
    dataset: Dataset = picture.native
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), MemoryFile() as memory:
        with memory.open(**dataset.profile) as target:
            for name, value in dataset.fields.items():
                setattr(target, name, value)
            for (band, space), tags in dataset.tags.items():
                if space and space.startswith("xml:"):
                    # rasterio writes only name=value, so cut the document at its own first "=".
                    tags = dict(text.split("=", 1) for text in tags.values() if "=" in text)
                target.update_tags(band, space, **tags)
            target.write(np.moveaxis(picture.pixels, -1, 0))
            if dataset.has_mask and picture.invalid is not None:
                target.write_mask(~picture.invalid.all(-1))
            if dataset.overviews:
                target.build_overviews(dataset.overviews, Resampling.average)
        if not dataset.cloud_optimised:
            return memory.read()
        profile = dataset.profile
        options = {"compress": profile.get("compress", "none"), "blocksize": profile["blockxsize"]}
        options |= {
            name: profile[name] for name in ("predictor", "nbits", "bigtiff") if name in profile
        }
        with MemoryFile() as copy:
            overviews = "force_use_existing" if dataset.overviews else "none"
            rasterio.shutil.copy(memory.name, copy.name, "COG", overviews=overviews, **options)
            return copy.read()
