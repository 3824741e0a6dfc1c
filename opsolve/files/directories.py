"""The Exif and GPS directories of a TIFF, which tifffile reads but does not write."""

import os
import struct
from pathlib import Path
from typing import Any

import tifffile

CODES = 34665, 34853
_NESTED = 40965  # The Exif directory's own pointer, to that of interoperability.
_LONG, _LONG8 = 4, 16
POINTERS = 13, 18  # The types whose values point into the old file.

Directory = list[tuple[Any, ...]]  # Each tag's code, type, count and bytes.


def read(page: tifffile.TiffPage) -> dict[int, Directory]:
    """The page's directories, by the tag that points to each. Damaged ones are left out."""
    file, layout = page.parent.filehandle, page.parent.tiff
    found: dict[int, Directory] = {}
    for code in filter(page.tags.__contains__, CODES):
        try:
            file.seek(page.tags[code].valueoffset)
            (count,) = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
            places = range(file.tell(), file.tell() + count * layout.tagsize, layout.tagsize)
            tags = [tifffile.TiffTag.fromfile(page.parent, offset=place) for place in places]
        except (tifffile.TiffFileError, struct.error):
            continue
        found[code] = []
        for tag in tags:
            if tag.code != _NESTED and tag.dtype not in POINTERS:
                file.seek(tag.valueoffset)
                found[code].append((tag.code, tag.dtype, tag.count, file.read(tag.valuebytecount)))
    return found


def placeholders(directories: dict[int, Directory]) -> list[tuple[int, int, int, int]]:
    """Tags that keep the pointers' places: each has the code just below its own."""
    return [(code - 1, _LONG, 1, 0) for code in directories]


def append(directories: dict[int, Directory], path: Path) -> None:
    """Add them to a file that was written with their placeholders, in the same byte order."""
    with tifffile.TiffFile(path) as written:
        layout, tags = written.tiff, written.pages.first.tags
        places = {code: tags[code - 1].offset for code in directories}

    def entry(code: int, kind: int, count: int, value: bytes) -> bytes:
        head = struct.pack(layout.tagformat1, code, kind)
        return head + struct.pack(layout.tagformat2, count, value)

    with open(path, "r+b") as file:

        def added(data: bytes) -> bytes:
            """Write at the end, on an even address, and return a pointer to it."""
            file.write(bytes(file.seek(0, os.SEEK_END) % 2))
            pointer = struct.pack(layout.offsetformat, file.tell())
            file.write(data)
            return pointer

        for code, directory in directories.items():
            table = struct.pack(layout.tagnoformat, len(directory))
            for tag, kind, count, data in directory:
                is_short = len(data) <= layout.offsetsize
                table += entry(tag, kind, count, data if is_short else added(data))
            pointer = added(table + bytes(layout.offsetsize))
            file.seek(places[code])
            file.write(entry(code, _LONG8 if layout.is_bigtiff else _LONG, 1, pointer))
