"""The command as a whole process: start-up, and 12-megapixel files.

python -m tests.benchmarks.command [startup | large]
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time

import imagecodecs
import numpy as np
import rasterio
from matplotlib.cbook import get_sample_data
from PIL import Image

from opsolve.cli.demo import damage
from opsolve.files.limits import memory_needed
from tests.benchmarks import harness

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
    harness.header("`import numba`", "`opsolve inpaint`, 128 x 128 PNG", "Ratio")
    harness.row(harness.duration(numba), harness.duration(ours), f"{ours / numba:.1f}")


def large():
    photo, dense = photograph(4000, 3000), damage(3000, 4000)
    rows, columns = np.ogrid[:3000, :4000]
    scratches = (rows + columns // 3) % 300 < 5
    Image.fromarray(scratches).save("scratches.png")
    Image.fromarray(dense).save("dense.png")
    photo.save("photo.jpg", quality=92)
    pixels = np.asarray(photo)
    with open("alpha.png", "wb") as file:
        file.write(imagecodecs.png_encode(np.dstack([pixels, pixels[..., 1]]), level=1))
    collar = np.hypot(rows - 1500, columns - 2000) > 1800
    voids = scratches & (abs(rows - 1500) < 900) & (abs(columns - 2000) < 900)
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 0, 0, 0, -30, 0)}
    with rasterio.open(
        "map.tif", "w", "GTiff", 4000, 3000, 1, dtype="float32", nodata=-9, **place
    ) as f:
        f.write(np.where(collar | voids, np.float32(-9), pixels[..., 0]), 1)
    cases = {
        "JPEG, scratches": ("photo.jpg --mask scratches.png -o out.jpg", 3, 1),
        "JPEG to PNG, `--grow 3`": ("photo.jpg --mask scratches.png --grow 3 -o out.png", 3, 1),
        "RGBA PNG, 40% missing": ("alpha.png --mask dense.png -o out.png", 4, 1),
        "float32 GeoTIFF with a collar": ("map.tif -o out.tif", 1, 4),
    }
    harness.header("4000 x 3000", "Whole command", "Filling", "Peak memory", "Allowed for")
    for name, (line, bands, itemsize) in cases.items():
        seconds, peak, output = min(process(f"{COMMAND} {line}".split()) for _ in range(2))
        times = map(harness.duration, (seconds, json.loads(output)["seconds"]))
        allowed = memory_needed(12_000_000, bands, itemsize)
        harness.row(name, *times, f"{peak / 1e9:.2f} GB", f"{allowed / 1e9:.2f} GB")


if __name__ == "__main__":
    harness.heading()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in sys.argv[1:] or ("startup", "large"):
            {"startup": startup, "large": large}[name]()
            print()
