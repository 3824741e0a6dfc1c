"""The command: what it selects, what it says, and what it leaves on disk."""

import errno
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from scipy import ndimage

import opsolve as ops
from opsolve.files import filling, limits, masks, read
from opsolve.inpainting import mosaic
from opsolve.inpainting.regularizers import NAMED
from tests.commands import HOLE, SHAPE, fill, folder, noise, refusal, run, write_png  # noqa: F401

PHOTO = noise(3)


@pytest.fixture(autouse=True)
def photo(folder):  # noqa: F811
    Image.fromarray(PHOTO).save("a.png")


def pixels(path):
    return np.asarray(Image.open(path))


def test_demo():
    first, second = run("demo"), run("demo")
    assert first.exit_code == second.exit_code == 0
    assert float(re.search(r" s and \d+ iterations; PSNR ([\d.]+) dB", first.stdout)[1]) > 27
    assert Image.open("opsolve-demo.png").size == Image.open("opsolve-demo-2.png").size
    assert run("demo -o a.png").exit_code == 1


def painted(inside, outside, dtype="u1"):
    return np.where(HOLE[..., None], inside, outside).astype(dtype)


@pytest.mark.parametrize(
    "mask",
    [
        painted(255, 0),
        painted(1, 0),
        painted(255, 0, "u2"),
        painted(65535, 0, "u2"),
        painted(230, 20),
        painted([255, 0, 0], 0),
        painted(255, [0, 0, 0, 255]),
        painted(255, [255, 255, 255, 0]),
        painted([0, 0, 0, 255], 0),
        painted([0, 0, 0, 255], [255, 255, 255, 0]),
        painted([40, 90, 20, 100], 0),
        painted([255, 255], [255, 0]),
        np.where(np.indices(SHAPE)[1, ..., None] > 30, 0, painted(255, [0, 0, 0, 255])),
        painted(noise(1, 2) + 1, 0),
    ],
)
def test_masks_as_people_save_them(mask):
    write_png("m.png", mask)
    assert_array_equal(masks.marked(read("m.png")), HOLE)


@pytest.mark.parametrize("mode", ["1", "P", "CMYK", "F"])
def test_masks_in_other_modes(mode):
    Image.fromarray(HOLE).convert("L").convert(mode).save("m.tif")
    assert_array_equal(masks.marked(read("m.tif")), HOLE)


@pytest.mark.parametrize("quality", [30, 75, 95])
def test_a_jpeg_mask_fills_its_square(quality):
    mask = np.zeros(SHAPE, "u1")
    mask[3:13, 5:15] = 255
    Image.fromarray(mask).save("m.jpg", quality=quality)
    assert fill("a.png --mask m.jpg -o b.png")["filled"] == 100


PAINTS = {
    "black": ([0, 0, 0], [[255, 255, 255], [0, 0, 100], [255, 0, 0], [60, 60, 60]]),
    "white": ([255, 255, 255], [[0, 0, 0], [255, 0, 0], [255, 190, 200], [0, 0, 128]]),
    "clear": ([0, 0, 0, 0], [[0, 0, 0, 255], [255, 0, 0, 255], [255] * 4, [0, 90, 0, 90]]),
    "clear, dull": ([0, 0, 0, 0], [[0, 0, 90, 255], [200, 0, 0, 255], [0, 140, 0, 255]]),
    "labels": ([0], [[255], [64], [128], [192]]),
}


@pytest.mark.parametrize("ground", PAINTS)
@pytest.mark.parametrize("apart", [7, 40])
def test_strokes_of_every_colour_count(ground, apart):
    blank, paints = PAINTS[ground]
    mask, strokes = np.full((60, 170, len(blank)), blank, "u1"), np.zeros((60, 170), bool)
    for k, paint in enumerate(paints):
        box = np.s_[10:50, 10 + apart * k : 15 + apart * k] if k else np.s_[20:25, 5:45]
        mask[box], strokes[box] = paint, True
    write_png("m.png", mask)
    assert_array_equal(masks.marked(read("m.png")), strokes ^ (ground == "white"))
    if len(blank) == 3 and apart == 40:
        Image.fromarray(mask).save("m.jpg", quality=90)
        found = masks.marked(read("m.jpg")) ^ (ground == "white")
        assert found[ndimage.binary_erosion(strokes)].all()
        assert not found[~ndimage.binary_dilation(strokes, iterations=3)].any()


@pytest.mark.filterwarnings("ignore::opsolve.SelectionWarning")
def test_lam_auto_is_allowed_the_memory_of_its_tiles(monkeypatch):
    assert 2.7e9 < limits.memory_needed(12_000_000, 3, 1, {"lam": "auto"}) < 3.3e9
    monkeypatch.setattr(mosaic, "VALUES", 2**17)
    np.save("b.npy", noise(shape=(700, 700)))
    np.save("sparse.npy", noise(shape=(700, 700)) > 2)
    line = "b.npy --lam auto --max-memory 0.15 -o c.npy"
    assert "too large" in refusal(f"{line} --mask sparse.npy")
    assert fill(line)["lam"] > 0


@pytest.mark.parametrize("radius", [0.5, 1.5, 3, 17])
@pytest.mark.parametrize("shape", [(300,), (50, 60), (9, 20, 30)])
def test_growing_is_by_distance(radius, shape):
    mask = np.random.default_rng(0).random(shape) < 0.005
    near = ndimage.distance_transform_edt(~mask) <= radius
    assert_array_equal(masks.grown(mask[..., None], radius)[..., 0], near)


def test_a_soft_edge_is_cut_at_half():
    soft = ndimage.gaussian_filter(HOLE * 255.0, 1).round().astype("u1")
    write_png("m.png", soft)
    assert_array_equal(masks.marked(read("m.png")), soft > 127)


def test_a_picture_with_holes_is_not_a_mask():
    write_png("m.png", np.dstack([noise(), ~HOLE * np.uint8(255)]))
    assert "--transparent" in refusal("a.png --mask m.png -o b.png")


def test_invert_then_grow():
    Image.fromarray(~HOLE).save("m.png")
    fill("a.png --mask m.png --invert --grow 2 -o b.png")
    disc = np.hypot(*np.indices((5, 5)) - 2) <= 2
    expected = ops.inpaint(PHOTO, ndimage.binary_dilation(HOLE, disc), channel_axis=-1)
    assert_array_equal(pixels("b.png"), expected)


@pytest.mark.parametrize(("value", "colour"), [("0", (0, 0, 0)), ("255,0,255", (255, 0, 255))])
def test_a_value_means_the_whole_colour(value, colour):
    write_png("v.png", painted(colour, [255, 0, 0]))
    assert fill(f"v.png --value {value} -o b.png")["filled"] == HOLE.sum()
    assert (pixels("b.png") == [255, 0, 0]).all()


def test_a_value_is_compared_in_the_files_type():
    np.save("v.npy", np.where(HOLE, -99.9, 3).astype("f4"))
    fill("v.npy --value -99.9 -o b.npy")
    assert (np.load("b.npy") == 3).all()


@pytest.mark.parametrize(
    ("line", "options"),
    [
        *((f"--regularizer {name}", {"regularizer": name}) for name in NAMED),
        ("--lam 0.5", {"lam": 0.5}),
        ("--lam auto", {"lam": "auto"}),
        ("--lam 0.5 --loss huber", {"lam": 0.5, "loss": "huber"}),
        ("--lam 0.5 --bounds 100,150", {"lam": 0.5, "bounds": (100, 150)}),
        ("--spacing 1,2 --tol 1e-2", {"spacing": (1, 2), "tol": 1e-2}),
    ],
)
def test_options_reach_the_solver(line, options):
    photo = PHOTO // 8 + (5 * np.indices(SHAPE)[1, ..., None]).astype("u1")
    write_png("a.png", photo)
    report = fill(f"a.png --mask hole.npy -o b.png {line}")
    result = ops.Inpainter(HOLE, channel_axis=-1, **options).solve(photo)
    assert_array_equal(pixels("b.png"), result.x)
    assert (report["lam"], report["iterations"]) == (result.lam, result.iterations)


def test_pixels_that_are_left_keep_their_values():
    edge = np.indices(SHAPE)[1] > 35
    np.save("both.npy", HOLE | edge)
    np.save("edge.npy", edge)
    report = fill("a.png --mask both.npy --holes-only -o b.png")
    assert (report["filled"], report["left"]) == (HOLE.sum(), edge.sum())
    fill("a.png --mask hole.npy --ignore edge.npy -o c.png")
    assert_array_equal(pixels("b.png")[~HOLE], PHOTO[~HOLE])
    assert_array_equal(pixels("b.png"), pixels("c.png"))
    far = ndimage.distance_transform_edt(HOLE) > 2
    assert fill("a.png --mask hole.npy --max-distance 2 -o d.png")["left"] == far.sum()
    assert_array_equal(pixels("d.png")[far], PHOTO[far])


def test_summary_and_preview():
    result = run("inpaint a.png --mask hole.npy -o b.png --preview p.png")
    assert re.fullmatch(r"a.png -> b.png: filled 72 pixels \(7.5%\) in .* lam 0\n", result.stdout)
    assert (pixels("p.png") == [255, 0, 255, 255]).all(-1).sum() > 1000
    assert run("inpaint a.png --mask hole.npy -o c.png --quiet").output == ""


def test_nothing_missing_is_a_copy():
    assert "nothing to fill" in run("inpaint a.png -o b.png").stdout
    assert_array_equal(pixels("b.png"), PHOTO)
    Image.fromarray(PHOTO).save("a.jpg")
    assert fill("a.jpg -o b.jpg")["notes"] == []
    assert Path("b.jpg").read_bytes() == Path("a.jpg").read_bytes()


def test_a_batch_sets_up_once_and_goes_on_after_a_failure(monkeypatch):
    made = []
    monkeypatch.setattr(
        filling, "Inpainter", lambda *a, **k: made.append(a) or ops.Inpainter(*a, **k)
    )
    Image.fromarray(~PHOTO).save("c.tif")
    result = run(
        "inpaint a.png gone.png c.tif --mask hole.npy -o out --format png --json --preview p"
    )
    reports = [json.loads(line) for line in result.stdout.splitlines()]
    assert (result.exit_code, len(made)) == (1, 1)
    assert [bool(report["error"]) for report in reports] == [False, True, False]
    assert sorted(os.listdir("out")) == ["a.png", "c.png"] and len(os.listdir("p")) == 2
    assert_array_equal(pixels("out/c.png"), ops.inpaint(~PHOTO, HOLE, channel_axis=-1))


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("gone.png -o b.png", 1, "gone.png: cannot be read"),
        (". -o b.png", 1, "cannot be read"),
        ("text.png -o b.png", 1, "is not a PNG"),
        ("a.png --mask gone.png -o b.png", 1, "--mask gone.png"),
        ("a.png --mask turned.npy -o b.png", 1, "is 40 x 24, but --mask is 24 x 40"),
        ("a.png --mask all.npy -o b.png", 1, "no known pixel"),
        ("infinite.npy --mask hole.npy -o b.npy", 1, "infinity"),
        ("a.png --transparent -o b.png", 1, "no transparency"),
        ("a.png --value 1,2 -o b.png", 1, "--value"),
        ("a.png --mask hole.npy -o a.png", 1, "--overwrite"),
        ("a.png --mask hole.npy -o nowhere/b.png", 1, "cannot write"),
        ("a.png -o b.png --max-memory 1e-5", 1, "too large"),
        ("a.png -o b.png --max-memory 5e-4 --regularizer tv", 1, "too large"),
        ("a.png -o b.png --max-memory 5e-4 --lam auto", 1, "too large"),
        ("a.png --mask hole.npy --loss huber -o b.png", 1, "lam"),
        ("a.png --mask hole.npy --bounds 100,150 -o b.png", 1, "bounds"),
        ("a.png --mask hole.npy --spacing 1,2,3 -o b.png", 1, "spacing"),
        ("a.png -o b.gif", 2, "--output"),
        ("a.png -o b.png --format tif", 2, "--format"),
        ("a.png -o b.png --lam -1", 2, "--lam"),
        ("a.png -o b.png --lam nan", 2, "--lam"),
        ("a.png -o b.png --invert", 2, "--invert"),
        ("a.png -o b.png --preview b.png", 2, "both write"),
        ("a.png -o b.png --preview a.png --overwrite", 2, "destroy"),
        ("a.png --mask hole.npy -o hole.npy --overwrite", 2, "destroy"),
        ("a.png text.png -o b.png", 2, "folder"),
        ("a.png other/A.png -o out", 2, "both write"),
        ("a.png a.tif -o out --format png", 2, "both write"),
    ],
)
def test_bad_input_gets_one_message(line, code, cause):
    Path("text.png").write_text("not a picture")
    np.save("turned.npy", HOLE.T)
    np.save("all.npy", np.ones(SHAPE))
    np.save("infinite.npy", np.full(SHAPE, np.inf))
    assert cause in refusal(line, code)
    assert_array_equal(pixels("a.png"), PHOTO)


def test_an_unconverged_solve_writes_nothing():
    np.save("big.npy", np.where(noise(shape=(200, 200)) < 3, noise(None, 16, (200, 200)), np.nan))
    assert "did not converge" in refusal("big.npy -o b.npy --maxiter 1 --tol 1e-9", 3)


def test_in_place_keeps_links_and_permissions():
    os.chmod("a.png", 0o640)
    os.symlink("a.png", "link.png")
    fill("link.png --mask hole.npy -o link.png --overwrite")
    assert os.path.islink("link.png") and os.stat("a.png").st_mode & 0o777 == 0o640
    assert_array_equal(pixels("a.png"), ops.inpaint(PHOTO, HOLE, channel_axis=-1))


@pytest.mark.parametrize(
    ("event", "code"), [(None, 1), (signal.SIGINT, 130), (signal.SIGTERM, 130)]
)
def test_a_full_disk_or_a_signal_leaves_the_old_file(monkeypatch, event, code):
    def fail(_):
        if event:
            signal.raise_signal(event)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    result = run("inpaint a.png --mask hole.npy -o a.png --overwrite")
    signal.signal(signal.SIGINT, before)
    assert (result.exit_code, len(result.stderr.splitlines())) == (code, 1)
    assert sorted(os.listdir()) == ["a.png", "hole.npy"]
    assert_array_equal(pixels("a.png"), PHOTO)


def test_a_png_loads_no_other_formats_library():
    line = "-X importtime -m opsolve inpaint a.png --mask hole.npy -o b.png"
    done = subprocess.run([sys.executable, *line.split()], capture_output=True, text=True)
    loaded = {row.split("|")[-1].strip() for row in done.stderr.splitlines()}
    assert done.returncode == 0 and "imagecodecs" in loaded
    assert not loaded & {"rasterio", "tifffile", "matplotlib", "PIL", "tqdm", "scipy.ndimage"}
