"""GeoTIFF: gaps from nodata and masks, the collar, and metadata."""

import os
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ImageCms
from rasterio import Affine
from rasterio.control import GroundControlPoint

import opsolve as ops
from tests.commands import HOLE, SHAPE, fill, folder, noise, refusal  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
COLLAR = np.indices(SHAPE).sum(0) > 50
PLACE = {"crs": "EPSG:32633", "transform": Affine(30, 0, 5e5, 0, -30, 4e6)}


def create(bands, path="a.tif", **options):
    bands = bands.reshape(-1, *bands.shape[-2:])
    count, height, width = bands.shape
    options = {**PLACE, "count": count, "dtype": bands.dtype, **options}
    target = rasterio.open(path, "w", "GTiff", width, height, **options)
    target.write(bands)
    return target


def heights(gaps, nodata=-9999, dtype="i2"):
    return np.where(gaps, nodata, noise() // 16 + 80.0).astype(dtype)


@pytest.mark.parametrize(
    ("dtype", "nodata"), [("i2", -9999), ("u1", 0), ("u1", 255), ("f4", np.nan), ("f4", -3.4e38)]
)
def test_holes_come_from_nodata_and_metadata_is_kept(dtype, nodata):
    data = heights(HOLE, nodata, dtype)
    layout = {"compress": "lzw", "predictor": 2, "tiled": True, "blockxsize": 16, "blockysize": 16}
    turned = Affine(24, 18, 5e5, 18, -24, 4e6)
    with create(data, nodata=nodata, transform=turned, **layout) as file:
        file.scales, file.offsets, file.units, file.descriptions = [0.5], [7], ["m"], ["height"]
        file.update_tags(AREA_OR_POINT="Point", survey="1999")
        file.update_tags(1, sensor="radar", STATISTICS_MEAN=3)
        file.update_tags(ns="OWN", key="value")
    assert fill("a.tif -o b.tif")["filled"] == HOLE.sum()
    assert_array_equal(tifffile.imread("b.tif"), ops.inpaint(data, HOLE), strict=True)
    with rasterio.open("a.tif") as before, rasterio.open("b.tif") as after:
        assert str(after.profile) == str(before.profile) and after.transform == before.transform
        for name in "scales", "offsets", "units", "descriptions", "colorinterp":
            assert getattr(after, name) == getattr(before, name)
        for space in None, "OWN", "IMAGE_STRUCTURE":
            assert after.tags(ns=space) == before.tags(ns=space)
        assert after.tags(1) == {"sensor": "radar"}


def test_the_collar_is_left_and_reported():
    data = heights(HOLE | COLLAR)
    create(data, nodata=-9999).close()
    report = fill("a.tif -o b.tif --preview p.png")
    assert (report["filled"], report["left"], report["collar"]) == (72, COLLAR.sum(), COLLAR.sum())
    assert_array_equal(tifffile.imread("b.tif") == -9999, COLLAR)
    assert fill("a.tif -o c.tif --fill-border")["left"] == 0
    assert tifffile.imread("c.tif").min() > 60


def test_a_mask_reaches_the_border_and_the_collar():
    create(heights(COLLAR), nodata=-9999).close()
    mask = np.indices(SHAPE)[0] > 20
    np.save("m.npy", mask)
    assert fill("a.tif --mask m.npy -o b.tif")["filled"] == mask.sum()
    assert_array_equal(tifffile.imread("b.tif") == -9999, COLLAR & ~mask)


def test_without_coordinates_the_border_is_filled():
    create(heights(COLLAR), nodata=-9999, crs=None, transform=None).close()
    assert fill("a.tif -o b.tif")["filled"] == COLLAR.sum()
    with rasterio.open("b.tif") as file:
        assert file.nodata == -9999 and file.transform.is_identity


def test_bands_have_their_own_gaps():
    gaps = np.stack([HOLE, HOLE[::-1] | COLLAR, np.ones(SHAPE, bool)])
    data = heights(gaps)
    create(data, nodata=-9999, interleave="band").close()
    fill("a.tif -o b.tif")
    out = tifffile.imread("b.tif")
    assert_array_equal(out[~gaps], data[~gaps])
    assert_array_equal(out == -9999, [np.zeros(SHAPE), COLLAR, np.ones(SHAPE)])


@pytest.mark.parametrize(
    ("dtype", "row", "nodata", "options"),
    [
        ("i2", [-2, -1, 0, 1, 2], 0, {}),
        ("f4", [-2, -1, 0, 1, 2], 0, {}),
        ("f4", [98, 99, 100, 101, 102], 100, {}),
        ("u1", [200, 1, 0, 1, 200], 0, {}),
        ("u1", [0, 254, 255, 254, 0], 255, {}),
        ("u1", [0, 14, 15, 14, 0], 15, {"nbits": 4}),
    ],
)
def test_a_fill_is_never_nodata(dtype, row, nodata, options):
    create(np.array([row], dtype), nodata=nodata, **options).close()
    fill("a.tif --fill-border -o b.tif")
    with rasterio.open("b.tif") as file:
        assert file.read_masks().all()
        assert abs(float(file.read(1)[0, 2]) - nodata) <= 1


@pytest.mark.parametrize("internal", [True, False])
def test_the_mask_band_is_read_and_updated(internal):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal), create(heights(HOLE | COLLAR)) as file:
        file.write_mask(~(HOLE | COLLAR))
    fill("a.tif -o a.tif --overwrite")
    assert sorted(os.listdir()) == ["a.tif", "hole.npy"]
    with rasterio.open("a.tif") as file:
        assert_array_equal(file.read_masks(1) == 0, COLLAR)
        assert file.read(1)[HOLE].min() > 60


@pytest.mark.parametrize("alpha", ["yes", "premultiplied"])
@pytest.mark.parametrize("nodata", [None, 255])
def test_alpha_is_the_mask_band(alpha, nodata):
    colour = np.array([9, 8, 7, 255], "u1")[:, None, None]
    create(colour * ~(HOLE | COLLAR), photometric="rgb", alpha=alpha, nodata=nodata).close()
    fill("a.tif -o b.tif")
    with tifffile.TiffFile("a.tif") as before, tifffile.TiffFile("b.tif") as after:
        assert_array_equal(np.moveaxis(after.asarray(), -1, 0), colour * ~COLLAR)
        assert after.pages[0].extrasamples == before.pages[0].extrasamples


def test_four_bands_do_not_gain_alpha():
    create(np.moveaxis(noise(4), -1, 0), photometric="minisblack").close()
    fill("a.tif --mask hole.npy -o b.tif")
    with rasterio.open("a.tif") as before, rasterio.open("b.tif") as after:
        assert after.colorinterp == before.colorinterp


def test_the_fill_depends_on_the_shape_of_pixels_but_not_their_size():
    data = heights(HOLE, np.nan, "f8")
    for across, down in (1, 1), (30, 30), (0.0003, 0.0003), (10, 30):
        create(data, crs="EPSG:4326", transform=Affine(across, 0, 9, 0, -down, 45)).close()
        fill("a.tif -o b.tif --overwrite")
        assert_allclose(tifffile.imread("b.tif"), ops.inpaint(data, spacing=(down / across, 1)))


@pytest.mark.parametrize(
    "options", [{"compress": "jpeg", "photometric": "ycbcr"}, {"compress": "webp"}]
)
def test_lossy_compression_becomes_lossless(options):
    create(np.moveaxis(noise(3), -1, 0), **options).close()
    assert "Deflate" in fill("a.tif --mask hole.npy -o b.tif")["notes"][0]
    with rasterio.open("a.tif") as before, rasterio.open("b.tif") as after:
        assert_array_equal(after.read()[:, ~HOLE], before.read()[:, ~HOLE])


@pytest.mark.parametrize("cloud_optimised", [False, True])
def test_overviews_show_the_fill(cloud_optimised):
    with create(np.where(HOLE, 0, 80).astype("u1"), "plain.tif", nodata=0) as file:
        file.build_overviews([2, 4])
    if cloud_optimised:
        rasterio.shutil.copy("plain.tif", "a.tif", driver="COG")
    else:
        os.rename("plain.tif", "a.tif")
    fill("a.tif -o b.tif")
    with rasterio.open("a.tif") as before, rasterio.open("b.tif") as after:
        assert after.overviews(1) == [2, 4] and after.profile == before.profile
        assert after.tags(ns="IMAGE_STRUCTURE") == before.tags(ns="IMAGE_STRUCTURE")
    assert (tifffile.imread("b.tif", key=1) == 80).all()


def test_control_points_and_world_files_are_coordinates():
    points = [GroundControlPoint(r, c, 5e5 + c, 4e6 - r) for r, c in [(0, 0), (9, 0), (0, 9)]]
    create(heights(HOLE), nodata=-9999, transform=None, gcps=points).close()
    fill("a.tif -o b.tif")
    with rasterio.open("b.tif") as file:
        assert [(p.x, p.y) for p in file.gcps[0]] == [(p.x, p.y) for p in points]
        assert file.gcps[1] == PLACE["crs"]
    tifffile.imwrite("w.tif", noise())
    Path("w.tfw").write_text("30\n0\n0\n-30\n500015\n3999985\n")
    fill("w.tif --mask hole.npy -o c.tif")
    with rasterio.open("c.tif") as file:
        assert file.transform == PLACE["transform"]


def test_classes_are_refused_but_never_guessed():
    classes = np.where(HOLE, 0, noise(None, 1) + 1)
    create(classes, nodata=0).close()
    assert fill("a.tif -o b.tif")["filled"] == HOLE.sum()
    names = "<CategoryNames><Category>sea</Category><Category>land</Category></CategoryNames>"
    band = f'<PAMRasterBand band="1">{names}</PAMRasterBand>'
    Path("a.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    assert "category names" in refusal("a.tif -o c.tif")
    with create(classes, "t.tif", nodata=0) as file:
        file.write_colormap(1, {1: (0, 0, 255), 2: (0, 255, 0)})
    assert "colour table" in refusal("t.tif -o c.tif")
    assert fill("hole.npy --mask t.tif -o c.npy")["filled"] == (~HOLE).sum()
    column = '<FieldDefn index="0"><Name>cover</Name><Type>2</Type><Usage>2</Usage></FieldDefn>'
    rows = f'<GDALRasterAttributeTable>{column}<Row index="0"><F>sea</F></Row>'
    band = f'<PAMRasterBand band="1">{rows}</GDALRasterAttributeTable></PAMRasterBand>'
    Path("a.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    assert "category names" in refusal("a.tif -o c.tif")


def test_refusals():
    create(noise(), nodata=0).close()
    for suffix in "png", "jpg", "npy":
        assert "map coordinates" in refusal(f"a.tif -o b.{suffix}")
    Path("cut.tif").write_bytes(Path("a.tif").read_bytes()[:-300])
    assert "damaged" in refusal("cut.tif -o b.tif")
    create(noise() * 0, nodata=0).close()
    assert "no known pixel" in refusal("a.tif -o b.tif")


@pytest.mark.parametrize(("low", "high", "nodata"), [(0, 1, 255), (0, 255, 255), (0, 1, 0)])
def test_a_geotiff_as_the_mask(low, high, nodata):
    mask = np.where(HOLE, high, np.where(COLLAR & (nodata != high), nodata, low))
    create(mask.astype("u1"), "m.tif", nodata=nodata).close()
    np.save("a.npy", noise())
    assert fill("a.npy --mask m.tif -o b.npy")["filled"] == HOLE.sum()


@pytest.mark.parametrize("options", [{"nbits": 1}, {"photometric": "miniswhite"}])
def test_a_table_that_gdal_invents_is_not_classes(options):
    create(HOLE.astype("u1"), "m.tif", **options).close()
    fill("m.tif --mask hole.npy -o b.tif")
    with tifffile.TiffFile("m.tif") as before, tifffile.TiffFile("b.tif") as after:
        assert after.pages[0].photometric == before.pages[0].photometric
        assert not after.asarray().any()


def test_profile_xmp_and_rpcs_are_kept():
    profile, xmp = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), b"<x a='b'/>"
    tags = [(700, "B", len(xmp), xmp), (50844, "d", 92, tuple(np.arange(1.0, 93)))]
    tifffile.imwrite("a.tif", noise(3), iccprofile=profile, extratags=tags, metadata=None)
    fill("a.tif --mask hole.npy -o b.tif")
    with tifffile.TiffFile("b.tif") as file:
        kept = file.pages[0].tags
        assert (kept.valueof(34675), kept.valueof(700)) == (profile, xmp)
        assert_array_equal(kept.valueof(50844), np.arange(1.0, 93))


def test_distances_are_in_pixels():
    create(heights(HOLE), nodata=-9999).close()
    assert fill("a.tif --max-distance 2 -o b.tif")["left"] == 2 * 8
    assert (tifffile.imread("b.tif") == -9999).sum() == 2 * 8


@pytest.mark.parametrize(("dtype", "nodata"), [("i8", -(2**63)), ("u8", 2**64 - 1)])
def test_nodata_of_64_bits_is_not_rounded(dtype, nodata):
    data = np.full(SHAPE, 80, dtype)
    data[HOLE] = nodata
    tifffile.imwrite("a.tif", data, extratags=[(42113, "s", 0, str(nodata))])
    assert fill("a.tif -o b.tif")["filled"] == HOLE.sum()
    with tifffile.TiffFile("b.tif") as file:
        assert file.pages.first.tags.valueof(42113) == str(nodata)
        assert_array_equal(file.asarray(), 80)


def test_tags_that_gdal_drops_are_mentioned():
    tifffile.imwrite(
        "a.tif", heights(HOLE), extratags=[(42113, "s", 0, "-9999"), (271, "s", 0, "X")]
    )
    assert "Make" in fill("a.tif -o b.tif")["notes"][0]
