"""The command as a whole process: start-up, and each kind of file beside a peer's script.

python -m tests.benchmarks.command [startup | files | files:4000x3000]
"""

import contextlib
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
import rasterio
from matplotlib.cbook import get_sample_data
from PIL import Image

from opsolve.cli.demo import damage
from opsolve.files.limits import memory_needed
from tests.benchmarks import harness
from tests.benchmarks.selection import field

COMMAND = "-m opsolve inpaint --overwrite --json"


def process(line):
    """The seconds, the peak memory in bytes and the output of one Python process."""
    # An installed package has its bytecode; a checkout may be told not to keep any.
    cached = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": "bytecode"}
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *line], stdout=subprocess.PIPE, env=cached) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss * 1024, output


def photograph(width, height):
    with Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)) as image:
        return image.resize((width, height), Image.Resampling.BICUBIC)


def startup():
    photograph(128, 128).save("small.png")
    Image.fromarray(damage(128, 128)).save("mask.png")
    lines = ["-c", "import numba"], f"{COMMAND} small.png --mask mask.png -o out.png".split()
    numba, ours = np.min([[process(line)[0] for line in lines] for _ in range(6)], axis=0)
    demo = best(["-m", "opsolve", "demo", "--overwrite"])[0]
    harness.header("`import numba`", "`opsolve inpaint`, 128 x 128 PNG", "`opsolve demo`")
    harness.row(
        harness.duration(numba),
        *(f"{harness.duration(t)} ({t / numba:.1f}x)" for t in (ours, demo)),
    )


# What a user might write instead: argv holds the input, the mask and the output.
TELEA = """import sys, cv2
_, image, mask, out = sys.argv
cv2.imwrite(out, cv2.inpaint(cv2.imread(image), cv2.imread(mask, 0), 3, cv2.INPAINT_TELEA))"""
GDAL = """import sys, rasterio, rasterio.fill
with rasterio.open(sys.argv[1]) as f, rasterio.open(sys.argv[3], "w", **f.profile) as out:
    out.write(rasterio.fill.fillnodata(f.read(1), f.read_masks(1)), 1)"""
SKIMAGE = """import sys, numpy as np
from skimage.restoration import inpaint_biharmonic
np.save(sys.argv[3], inpaint_biharmonic(np.load(sys.argv[1]), np.load(sys.argv[2])))"""
PEERS = {TELEA: "Telea", GDAL: "GDAL", SKIMAGE: "scikit-image"}
FILES = {  # The input, mask and output; options; and the peer.
    "JPEG, scratches": ("photo.jpg scratches.png out.jpg", "", TELEA),
    "JPEG to PNG, `--grow 3`": ("photo.jpg scratches.png out.png", "--grow 3", None),
    "JPEG, `--lam auto`": ("photo.jpg scratches.png out.jpg", "--lam auto", None),
    "PNG, 40% missing": ("photo.png dense.png out.png", "", TELEA),
    "RGBA PNG, 40% missing": ("alpha.png dense.png out.png", "", None),
    "float32 GeoTIFF with a collar": ("map.tif - out.tif", "", GDAL),
    "float64 volume": ("volume.npy blots.npy out.npy", "", SKIMAGE),
}


def make_files(width, height):
    photo, (rows, columns) = photograph(width, height), np.ogrid[:height, :width]
    scratches = (rows + columns // 3) % min(300, height // 2) < 5
    Image.fromarray(scratches).save("scratches.png")
    Image.fromarray(damage(height, width)).save("dense.png")
    photo.save("photo.jpg", quality=92)
    pixels = np.asarray(photo)
    for name, array in ("photo", pixels), ("alpha", np.dstack([pixels, pixels[..., 1]])):
        Path(f"{name}.png").write_bytes(imagecodecs.png_encode(array, level=1))
    radii = np.hypot(rows / height - 0.5, columns / width - 0.5)
    gaps = (radii > 0.52) | (scratches & (radii < 0.35))
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 0, 0, 0, -30, 0), "nodata": -9}
    with rasterio.open("map.tif", "w", "GTiff", width, height, 1, dtype="float32", **place) as f:
        f.write(np.where(gaps, np.float32(-9), pixels[..., 0]), 1)
    side = round((width * height / 6) ** (1 / 3)) + 7
    np.save("volume.npy", field(shape := (side - 3, side, side + 5)))
    np.save("blots.npy", field(shape, 1) > 0.35)


def files(*sizes):
    harness.header("Size", "File", "Command", "Filling", "Peer", "Peak memory", "Allowed for")
    for size in sizes or ("64x64", "1103x907", "4000x3000"):
        harness.capped(partial(make_files, *map(int, size.split("x"))), 60)  # Keeps our peak low.
        for name, (paths, options, peer) in FILES.items():
            source, mask, output = paths.split()
            line = f"{COMMAND} {source} -o {output} {options}" + f" --mask {mask}" * (mask != "-")
            seconds, peak, report = best(line.split())
            report, auto = json.loads(report), {"lam": "auto"} if "auto" in options else {}
            pixels = math.prod(report["shape"]), report["bands"], np.dtype(report["dtype"]).itemsize
            theirs = peer and best(["-c", peer, *paths.split()])[0]
            harness.row(
                *(" x ".join(map(str, report["shape"][::-1])), name),
                *map(harness.duration, (seconds, report["seconds"])),
                f"{PEERS[peer]} {harness.duration(theirs)} ({theirs / seconds:.1f}x)"
                if peer
                else "",
                *(f"{n / 1e9:.2f} GB" for n in (peak, memory_needed(*pixels, auto))),
            )


def best(line):
    """The quicker of two runs, unless the first is slow."""
    first = process(line)
    return first if first[0] > 5 else min(first, process(line))


if __name__ == "__main__":
    harness.heading()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for part in sys.argv[1:] or ("startup", "files"):
            name, *sizes = part.split(":")
            {"startup": startup, "files": files}[name](*sizes)
            print()
