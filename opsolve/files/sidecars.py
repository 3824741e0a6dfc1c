"""The small files that GIS programs keep beside an image."""

from pathlib import Path

from opsolve.files.formats import format_of
from opsolve.files.picture import Picture

_WORLD_FILES = {"png": (".pgw", ".pngw", ".wld"), "jpeg": (".jgw", ".jpgw", ".wld")}


def notes(picture: Picture, source: Path, output: Path) -> list[str]:
    """Mention a world file that does not follow its image. A GeoTIFF takes its own inside."""
    beside = [source.with_suffix(suffix) for suffix in _WORLD_FILES.get(picture.format, ())]
    found = [] if source.resolve() == output.resolve() else filter(Path.exists, beside)
    return [f"the coordinates in {path.name} still hold, but are not copied" for path in found]


def remove_stale(output: Path) -> list[str]:
    """Remove a replaced TIFF's metadata, overviews and mask, which GDAL would lay over the new."""
    endings = (".aux.xml", ".ovr", ".msk") if format_of(output) == "tiff" else ()
    stale = [path for ending in endings if (path := Path(f"{output}{ending}")).exists()]
    for path in stale:
        path.unlink()
    return [f"removed {path.name}, which described the old file" for path in stale]
