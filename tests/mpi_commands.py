"""The command on every rank, against one process: mpiexec -n 3 python -m tests.mpi_commands."""

import json
import os
import tempfile
import warnings
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from opsolve.files import geotiff, parts, read
from opsolve.files.raw import Raw
from tests.commands import run
from tests.mpi_checks import WORLD, barrier, main, scene
from tests.test_files_geotiff import create

SHAPE = (70, 45)
IMAGE = 100 + 90 * scene(SHAPE)
ROWS, COLUMNS = np.indices(SHAPE)
HOLE = np.hypot(ROWS / 25 - 1.4, COLUMNS / 6 - 2) < 1  # It crosses every slab's border.
# This gap meets the border only in the last slab, and winds up and down through the others.
SNAKE = np.isin(COLUMNS, [30, 34, 38]) & (ROWS > 3) & (ROWS < 66)
SNAKE[4, 30:35] = SNAKE[65, 34:39] = SNAKE[60:, 30] = True


def first(action):
    """Run on rank 0, while the others wait."""
    if WORLD.rank == 0:
        action()
    barrier()


def save(**arrays):
    first(lambda: [np.save(name, array) for name, array in arrays.items()])


def same(line, suffix="npy", level=3e-3, then=lambda report: None):
    """Check that the ranks write and report what one process does."""
    result = run(f"inpaint {line} -o many.{suffix} --overwrite --json --quiet --mpi")
    assert (result.exit_code, result.stderr) == (0, ""), (line, result.stderr)
    assert bool(result.stdout) == (WORLD.rank == 0)

    def compare():
        alone = run(f"inpaint {line} -o one.{suffix} --overwrite --json --no-mpi")
        many, one = json.loads(result.stdout), json.loads(alone.stdout)
        for key in "shape", "bands", "dtype", "filled", "left", "collar":
            assert many[key] == one[key], (line, key, many, one)
        assert many["filled"]
        pictures = read(f"many.{suffix}"), read(f"one.{suffix}")
        assert_allclose(*(p.pixels * 1.0 for p in pictures), rtol=0, atol=level, err_msg=line)
        assert_array_equal(*(p.invalid for p in pictures))
        assert suffix != "npy" or pictures[0].native == pictures[1].native
        assert not list(Path().glob(".opsolve*"))
        then(many)

    first(compare)


def refused(line, cause):
    before = sorted(os.listdir())
    barrier()
    result = run(f"inpaint {line} --mpi --quiet")
    assert result.exit_code and sorted(os.listdir()) == before, line
    if WORLD.rank == 0:
        assert cause in result.stderr and len(result.stderr.splitlines()) == 1, result.stderr
    else:
        assert not result.stderr
    barrier()


def check_arrays():
    gappy, stack = np.where(HOLE, np.nan, IMAGE), np.stack([IMAGE, IMAGE[::-1], -IMAGE])
    each = np.stack([HOLE, SNAKE, ~HOLE & (ROWS > 9)])
    save(a=gappy, f=np.asfortranarray(gappy, ">f4"), hole=HOLE, each=each, stack=stack)
    save(fstack=np.asfortranarray(stack), last=np.moveaxis(np.where(each, np.nan, stack), 0, -1))
    save(line=gappy[:, 12], flat=gappy[30:32], volume=np.stack([gappy[25:35]] * 5))
    for name in "a", "f", "line", "flat", "volume":
        same(f"{name}.npy")
    same("stack.npy --mask hole.npy")
    same("fstack.npy --mask each.npy --channel-axis 0")
    same("last.npy --channel-axis -1 --regularizer harmonic --lam 0.5")
    same("a.npy", "tif")


def check_selections():
    faint = np.where(ROWS < 20, 60 * SNAKE, 255 * HOLE).astype("u1")  # Only the whole shows that.
    save(a=np.where(HOLE | SNAKE, np.nan, IMAGE), whole=IMAGE, snake=SNAKE, faint=faint)
    save(dot=(ROWS == 33) & (COLUMNS == 20), coded=np.where(HOLE & (ROWS < 15), 7, IMAGE))
    first(lambda: Image.fromarray(faint).save("faint.png"))
    first(lambda: tifffile.imwrite("dark.tif", ~HOLE))
    same("a.npy --holes-only")
    same("a.npy --max-distance 2.5 --spacing 1,2")
    same("a.npy --ignore snake.npy --regularizer thin-plate")
    same("whole.npy --mask faint.npy")
    same("whole.npy --mask faint.png")
    same("whole.npy --mask dark.tif --invert")
    same("whole.npy --mask dot.npy --grow 19")
    same("coded.npy --value 7 --grow 4.5")


def check_geotiff():
    bands = np.where([HOLE | SNAKE, HOLE & (ROWS < 16)], -9999, IMAGE).astype("f4")
    tiles = {"tiled": True, "blockxsize": 16, "blockysize": 16, "compress": "deflate"}

    def make():
        with create(bands, nodata=-9999, **tiles) as file:
            file.update_tags(survey="1999")
            file.build_overviews([2])
        rasterio.shutil.copy("a.tif", "cog.tif", "COG", blocksize=32)
        with create(IMAGE.astype("u1"), "masked.tif", compress="lzw") as file:
            file.write_mask(~(HOLE | SNAKE))

    def kept(report):
        assert report["collar"] == SNAKE.sum()
        with rasterio.open("many.tif") as many, rasterio.open("one.tif") as one:
            assert many.profile == one.profile and many.overviews(1) == one.overviews(1)
            for space in None, "IMAGE_STRUCTURE":
                assert many.tags(ns=space) == one.tags(ns=space)

    first(make)
    same("a.tif", "tif", then=kept)
    same("cog.tif", "tif", then=kept)
    same("masked.tif", "tif", 1, kept)
    same("a.tif --fill-border", "tif")


def check_a_failure_that_gdal_only_logs():
    if WORLD.size == 1:
        return
    first(lambda: create(np.where(HOLE, np.nan, IMAGE), nodata=np.nan).close())
    usual = geotiff._create

    def lose_the_end(picture, name, draft):
        checksum = usual(picture, name, draft)
        os.truncate(name, os.path.getsize(name) - 100)
        return checksum

    geotiff._create = lose_the_end
    refused("a.tif -o b.tif", "does not read back")
    geotiff._create = usual


def check_images():
    colours = np.stack([IMAGE, IMAGE[::-1], 200 - IMAGE], -1).astype("u1")
    alpha = np.where(HOLE, 0, np.where(ROWS < 9, 128, 255)).astype("u1")
    layouts = {
        "plain": (colours.astype(">u2"), {}),
        "strips": (colours, {"compression": "lzw", "predictor": True, "rowsperstrip": 8}),
        "planes": (np.moveaxis(colours, -1, 0), {"tile": (16, 32), "planarconfig": "separate"}),
    }
    save(hole=HOLE)
    for name, (array, options) in layouts.items():
        if WORLD.rank == 0:
            tifffile.imwrite(f"{name}.tif", array, photometric="rgb", **options)
        barrier()
        same(f"{name}.tif --mask hole.npy", "tif", 1)

    def noted(report):
        assert len(report["notes"]) == 2 * (WORLD.size > 1)

    first(lambda: Image.fromarray(np.dstack([colours, alpha])).save("a.png"))
    same("a.png --transparent", "png", 1, noted)


def check_previews_and_batches():
    gappy = np.where(HOLE, np.nan, IMAGE)
    save(a=gappy, b=2 * gappy, flat=gappy[30:32], void=gappy * np.nan)
    line = "inpaint a.npy flat.npy void.npy b.npy -o {0} --preview {0}/looks --quiet --{1}"
    assert run(line.format("many", "mpi")).exit_code == 1

    def compare():
        run(line.format("one", "no-mpi"))
        assert sorted(os.listdir("many")) == ["a.npy", "b.npy", "flat.npy", "looks"]
        for name in "a", "b", "flat":
            assert_allclose(*(np.load(f"{k}/{name}.npy") for k in ("many", "one")), atol=1e-2)
        looks = (read(f"{k}/looks/a.preview.png").pixels * 1.0 for k in ("many", "one"))
        assert_allclose(*looks, atol=2)

    first(compare)


def check_only_parts_are_held():
    save(a=np.where(HOLE, np.nan, IMAGE))
    sizes, usual = [], (Raw.read, Raw.write)
    Raw.read = lambda *a: sizes.append(len(part := usual[0](*a))) or part
    Raw.write = lambda *a: sizes.append(len(a[-1])) or usual[1](*a)
    assert run("inpaint a.npy -o b.npy --mpi -q").exit_code == 0
    Raw.read, Raw.write = usual
    assert 0 < max(sizes) <= -(-len(IMAGE) // WORLD.size)
    limit = 1.1e-9 * 166 * IMAGE.size / WORLD.size
    assert run(f"inpaint a.npy -o c.npy --mpi -q --max-memory {limit}").exit_code == 0
    refused(f"a.npy -o d.npy --max-memory {limit / 2}", "too large")


def check_bad_input():
    gappy = np.where(HOLE, np.nan, IMAGE)
    save(a=gappy, b=IMAGE, turned=HOLE.T, infinite=np.where(ROWS == 69, np.inf, gappy))
    first(lambda: Path("short.npy").write_bytes(Path("a.npy").read_bytes()[:-9]))
    refused("short.npy -o c.npy", "cut short")
    refused("infinite.npy -o c.npy", "infinity")
    refused("a.npy -o b.npy", "--overwrite")
    refused("a.npy --mask turned.npy -o c.npy", "is 45 x 70, but --mask is 70 x 45")
    if WORLD.size > 1:
        refused("a.npy --regularizer edge -o c.npy", "'edge'")
    usual = Raw.write
    Raw.write = lambda *a: usual(*a) if a[2].start < 9 else open("/", "w")  # noqa: SIM115
    refused("a.npy -o b.npy --overwrite", "cannot be written")
    Raw.write = usual
    assert_array_equal(np.load("b.npy"), IMAGE)


if __name__ == "__main__":
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    parts._BLOCK_BYTES = 3000  # Many blocks, which straddle the slabs.

    def in_a_new_folder(check):
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(WORLD.bcast(folder))
            check()
            os.chdir("/")
            barrier()

    main(globals(), in_a_new_folder)
