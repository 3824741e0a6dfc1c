"""PNG, JPEG, TIFF and .npy come back whole, read by another library."""

import io
import struct
from pathlib import Path

import numpy as np
import png
import pytest
import rasterio
import skimage.data
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

import opsolve as ops
from tests.commands import HOLE, SHAPE, fill, folder, noise, read_png, refusal, write_png  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
RAMP = (np.indices(SHAPE).sum(0)[..., None] * [1, 2, 3] + 20).astype("u1")


@pytest.mark.parametrize("interlace", [False, True])
@pytest.mark.parametrize(
    ("bands", "bits"), [(1, 1), (1, 2), (1, 4), *((n, b) for n in (1, 2, 3, 4) for b in (8, 16))]
)
def test_png_keeps_depth_bands_and_known_pixels(bands, bits, interlace):
    image = noise(bands, bits)
    write_png("a.png", image, bitdepth=bits, interlace=interlace, gamma=0.5)
    assert fill("a.png --mask hole.npy -o b.png")["filled"] == HOLE.sum()
    out, info = read_png("b.png")
    assert (info["bitdepth"], info["planes"], info["gamma"]) == (bits, bands, 0.5)
    assert_array_equal(out[~HOLE], image[~HOLE])
    if bands % 2:
        assert_array_equal(out, ops.inpaint(image, HOLE, channel_axis=-1).clip(0, 2**bits - 1))


def test_sixteen_bit_colour_holds_1000():
    write_png("a.png", np.where(HOLE[..., None], 0, [1000] * 3).astype("u2"))
    fill("a.png --mask hole.npy -o b.png")
    assert (read_png("b.png")[0] == 1000).all()


def test_palette_is_filled_in_colour():
    palette = [(200, 0, 0), (0, 255, 0), (0, 0, 200)]
    write_png("a.png", np.array([[0, 1, 2]], "u1"), palette=palette, greyscale=False, bitdepth=2)
    np.save("m.npy", [[False, True, False]])
    fill("a.png --mask m.npy -o b.png")
    assert read_png("b.png")[0].tolist() == [[[200, 0, 0], [100, 0, 100], [0, 0, 200]]]


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_hidden_colour_does_not_bleed(suffix):
    row = np.array([[[255, 0, 0, 255], [9, 9, 9, 9], [0, 255, 0, 0]]], "u1")
    Image.fromarray(row).save(f"a.{suffix}")
    np.save("m.npy", [[False, True, False]])
    fill(f"a.{suffix} --mask m.npy -o b.{suffix}")
    out = np.asarray(Image.open(f"b.{suffix}"))
    assert_array_equal(out[0, ::2], row[0, ::2])
    assert_allclose(out[0, 1], [255, 0, 0, 127.5], atol=0.5)


@pytest.mark.parametrize("bits", [4, 8, 16])
def test_a_fill_is_never_the_transparent_colour(bits):
    write_png("a.png", np.array([[4, 4, 0, 6, 6, 5]], "u2"), bitdepth=bits, transparent=5)
    np.save("m.npy", [[0, 0, 1, 0, 0, 0]])
    fill("a.png --mask m.npy --regularizer harmonic -o b.png")
    out, info = read_png("b.png")
    assert info["transparent"] == (5,)
    assert out.ravel().tolist() in ([4, 4, 4, 6, 6, 5], [4, 4, 6, 6, 6, 5])


@pytest.mark.parametrize("how", ["alpha", "key", "palette"])
def test_transparent_pixels_are_filled_only_on_request(how):
    if how == "alpha":
        Image.fromarray(np.where(HOLE[..., None], 0, [9, 8, 7, 255]).astype("u1")).save("a.png")
    else:
        image = Image.frombytes("P", SHAPE[::-1], HOLE.tobytes())
        image.putpalette([9, 8, 7, 0, 255, 0])
        image = image.convert("RGB") if how == "key" else image
        image.save("a.png", transparency=(0, 255, 0) if how == "key" else 1)
    assert fill("a.png -o same.png")["filled"] == 0
    assert_array_equal(np.asarray(Image.open("same.png").convert("RGBA"))[..., 3] == 0, HOLE)
    assert fill("a.png --transparent -o b.png")["filled"] == HOLE.sum()
    assert (np.asarray(Image.open("b.png").convert("RGBA")) == [9, 8, 7, 255]).all()


@pytest.mark.parametrize("source", ["png", "jpg", "tif"])
@pytest.mark.parametrize("target", ["png", "jpg", "tif"])
def test_profile_and_resolution_cross_formats(source, target):
    Image.fromarray(RAMP).save(f"a.{source}", icc_profile=PROFILE, dpi=(300, 600))
    fill(f"a.{source} --mask hole.npy -o b.{target}")
    before, after = Image.open(f"a.{source}"), Image.open(f"b.{target}")
    assert after.info["icc_profile"] == PROFILE
    assert_allclose(np.array(after.info["dpi"], float), (300, 600), atol=0.02)
    slack = 6 if target == "jpg" else 0
    assert_allclose(np.asarray(after, int)[~HOLE], np.asarray(before)[~HOLE], atol=slack)


@pytest.mark.parametrize("turn", range(1, 9))
@pytest.mark.parametrize(
    ("source", "target"), [("jpg", "png"), ("jpg", "jpg"), ("png", "png"), ("tif", "tif")]
)
def test_mask_lines_up_with_the_picture_as_displayed(turn, source, target):
    def shown(path):
        with open(path, "rb") as file:
            return np.asarray(ImageOps.exif_transpose(Image.open(file)), int)

    exif = Image.Exif()
    exif[274], exif[271] = turn, "Camera"
    stained = np.where(HOLE[..., None], 255, RAMP)
    Image.fromarray(stained).save(
        f"a.{source}", exif=exif, **({"quality": 100, "subsampling": 0} if source == "jpg" else {})
    )
    Image.fromarray(shown(f"a.{source}")[..., 0] > 200).save("painted.png")
    Image.fromarray(RAMP).save("truth.png", exif=exif)
    fill(f"a.{source} --mask painted.png -o b.{target}")
    assert_allclose(shown(f"b.{target}"), shown("truth.png"), atol=8)
    assert Image.open(f"b.{target}").getexif()[271] == "Camera"
    Image.fromarray(HOLE).save("tagged.png", exif=exif)
    fill(f"a.{source} --mask tagged.png -o c.{target}")
    assert_array_equal(shown(f"c.{target}"), shown(f"b.{target}"))


def test_jpeg_keeps_its_tables_and_drops_the_unfilled_thumbnail():
    directories = struct.pack("<IHHHIHHI", 8, 1, 274, 3, 1, 1, 0, 26)
    directories += struct.pack("<HHHIIHHIII", 2, 513, 4, 1, 56, 514, 4, 1, 9, 0)
    exif = b"Exif\0\0II*\0" + directories + b"THUMBNAIL"
    Image.fromarray(RAMP).save("a.jpg", quality=61, exif=exif, comment="note", xmp=b"<x/>")
    assert "lossy" in fill("a.jpg --mask hole.npy -o b.jpg")["notes"][0]
    before, after = Image.open("a.jpg"), Image.open("b.jpg")
    assert (after.quantization, after.layer) == (before.quantization, before.layer)
    assert (after.info["comment"], after.info["xmp"]) == (b"note", b"<x/>")
    assert b"THUMBNAIL" in before.info["exif"] and b"THUMBNAIL" not in Path("b.jpg").read_bytes()


def test_png_keeps_text():
    text = PngImagePlugin.PngInfo()
    text.add_text("Author", "Ada")
    Image.fromarray(RAMP).save("a.png", pnginfo=text)
    fill("a.png --mask hole.npy -o b.png")
    assert Image.open("b.png").text == {"Author": "Ada"}


@pytest.mark.parametrize("source", ["jpg", "tif"])
@pytest.mark.parametrize("target", ["jpg", "tif"])
def test_cmyk_stays_cmyk(source, target):
    Image.new("CMYK", SHAPE[::-1], (10, 60, 200, 30)).save(f"a.{source}")
    fill(f"a.{source} --mask hole.npy -o b.{target}")
    out = Image.open(f"b.{target}")
    assert out.mode == "CMYK" and np.abs(np.asarray(out) - [10, 60, 200, 30]).max() <= 1
    assert "CMYK" in refusal(f"a.{source} --mask hole.npy -o b.png")


@pytest.mark.parametrize(
    ("image", "options"),
    [
        (noise(3, 16), {"compression": "lzw", "predictor": True, "byteorder": ">"}),
        (noise(3, 16), {"compression": "zstd", "tile": (16, 16), "bigtiff": True}),
        (noise(3), {"compression": "packbits", "planarconfig": "separate"}),
        (noise(5), {"photometric": "minisblack", "planarconfig": "contig"}),
        (noise(4), {"photometric": "rgb", "extrasamples": ["assocalpha"]}),
        (noise(None, 16).astype("f4") - 9, {"compression": "zlib", "predictor": True}),
        (noise(None, 16).astype("i4") - 9, {}),
        (noise(None, 12), {"bitspersample": 12}),
        (noise(None, 4), {"bitspersample": 4}),
        (noise(None, 1) > 0, {"compression": "zlib"}),
        (noise(), {"photometric": "miniswhite"}),
    ],
)
def test_tiff_keeps_its_layout_and_tags(image, options):
    planar = options.get("planarconfig") == "separate"
    options = {"photometric": "rgb" if image.ndim == 3 else None, **options}
    tags = {"description": "a scan", "metadata": None, "extratags": [(65000, "H", 2, (4, 5))]}
    tifffile.imwrite("a.tif", np.moveaxis(image, -1, 0) if planar else image, **options, **tags)
    fill("a.tif --mask hole.npy -o b.tif")
    with rasterio.open("a.tif") as before, rasterio.open("b.tif") as after:
        assert_array_equal(after.read()[:, ~HOLE], before.read()[:, ~HOLE], strict=True)
        assert (after.read()[:, HOLE] != before.read()[:, HOLE]).any()
    with tifffile.TiffFile("a.tif") as before, tifffile.TiffFile("b.tif") as after:
        assert after.byteorder == before.byteorder
        for tag in before.pages[0].tags:
            if not tag.name.endswith(("Offsets", "ByteCounts")):
                assert after.pages[0].tags[tag.code].value == tag.value


@pytest.mark.parametrize(
    ("mode", "compression"), [("RGB", "jpeg"), ("YCbCr", "jpeg"), ("1", "group4"), ("P", None)]
)
def test_other_tiffs_become_lossless_and_look_the_same(mode, compression):
    Image.fromarray(RAMP).convert(mode).save("a.tif", compression=compression)
    assert fill("a.tif --mask hole.npy -o b.tif")["notes"]
    before, after = (np.asarray(Image.open(f).convert("RGB"), int) for f in ("a.tif", "b.tif"))
    assert_array_equal(after[~HOLE], before[~HOLE])


@pytest.mark.parametrize("dtype", [">f4", "<f8", ">i2", "u1", "f2", "c8", "i8", "?"])
@pytest.mark.parametrize("order", "CF")
def test_npy_keeps_type_and_order(dtype, order):
    array = np.asarray(noise(), dtype, order=order)
    np.save("a.npy", array)
    fill("a.npy --mask hole.npy -o b.npy")
    out = np.load("b.npy")
    assert out.dtype == array.dtype and out.flags.f_contiguous == (order == "F")
    assert_array_equal(out, ops.inpaint(array, HOLE))


@pytest.mark.parametrize(("shape", "axis"), [((9,), None), ((6, 7, 8), None), ((7, 3, 8), 1)])
def test_npy_nans_in_any_number_of_axes(shape, axis):
    array = noise(shape=shape).astype(float)
    array.flat[2::5] = np.nan
    np.save("a.npy", array)
    fill(f"a.npy -o b.npy --preview p.png {'--channel-axis 1' if axis else ''}")
    assert_array_equal(np.load("b.npy"), ops.inpaint(array, channel_axis=axis))


def test_npy_colours_are_never_mixed():
    np.save("a.npy", np.where(HOLE[..., None], np.nan, [200.0, 30, 30]))
    assert "--channel-axis" in refusal("a.npy -o b.npy")
    np.save("each.npy", np.isnan(np.load("a.npy")))
    for options in "--channel-axis -1", "--mask hole.npy", "--mask each.npy --channel-axis 2":
        fill(f"a.npy {options} -o b.npy --overwrite")
        assert (np.load("b.npy") == [200, 30, 30]).all()


def test_a_band_with_nothing_known_is_left():
    array = np.where(HOLE[..., None], np.nan, [1.0, np.nan, 3.0])
    np.save("a.npy", array)
    assert fill("a.npy --channel-axis 2 -o b.npy")["left"] == HOLE.size
    assert_array_equal(np.load("b.npy"), np.broadcast_to([1, np.nan, 3], array.shape))


@pytest.mark.parametrize(
    ("source", "image", "target", "cause"),
    [
        ("png", noise(3, 16), "jpg", "uint16"),
        ("png", noise(4), "jpg", "transparency"),
        ("npy", noise().astype("f4"), "png", "float32"),
        ("npy", noise().astype("i2"), "jpg", "int16"),
        ("npy", noise(9), "tif --channel-axis none", "3-D"),
        ("npy", noise(9), "png --channel-axis 2", "9 bands"),
    ],
)
def test_an_output_that_cannot_hold_the_data_is_refused(source, image, target, cause):
    (write_png if source == "png" else np.save)(f"a.{source}", image)
    assert cause in refusal(f"a.{source} --mask hole.npy -o b.{target}")


@pytest.mark.parametrize(("suffix", "cause"), [("png", "animated"), ("tif", "2 pages")])
def test_several_frames_are_refused(suffix, cause):
    frames = [Image.fromarray(noise()), Image.fromarray(~noise())]
    frames[0].save(f"a.{suffix}", save_all=True, append_images=frames[1:])
    assert cause in refusal(f"a.{suffix} --mask hole.npy -o b.{suffix}")


@pytest.mark.parametrize("share", [0, 0.002, 0.01, 0.5, 0.9])
@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "npy"])
def test_a_truncated_file_gets_one_line(suffix, share):
    path, image = Path(f"a.{suffix}"), noise(shape=(100, 100))
    np.save(path, image) if suffix == "npy" else Image.fromarray(image).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    assert ("damaged" if share else "is empty") in refusal(f"{path} -o b.{suffix}")
    assert "--mask" in refusal(f"hole.npy --mask {path} -o b.npy")


def test_a_huge_header_is_refused_before_decoding():
    side = 10**6
    with open("a.png", "wb") as file:
        header = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
        png.write_chunks(file, [(b"IHDR", header), (b"IDAT", b""), (b"IEND", b"")])
    with open("a.npy", "wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (side, side)}
        np.lib.format.write_array_header_1_0(file, header)
    tifffile.imwrite("a.tif", noise())
    with tifffile.TiffFile("a.tif", mode="r+") as file:
        for name in "ImageWidth", "ImageLength":
            file.pages[0].tags[name].overwrite(side)
    jpeg = io.BytesIO()
    Image.fromarray(noise()).save(jpeg, "JPEG")
    sizes = struct.pack(">HH", *SHAPE), struct.pack(">HH", 65000, 65000)
    Path("a.jpg").write_bytes(jpeg.getvalue().replace(*sizes, 1))
    for suffix in "png", "npy", "tif":
        assert "too large: 1000000 x 1000000" in refusal(f"a.{suffix} -o b.{suffix}")
    assert "too large: 65000 x 65000" in refusal("a.jpg -o b.jpg --max-memory 100")


@pytest.mark.parametrize("array", [np.array(["a"]), np.array([{}]), np.float64(1), np.ones((0, 3))])
def test_npy_without_pixels_is_refused(array):
    np.save("a.npy", array)
    line = refusal("a.npy -o b.npy")
    assert "not an array of numbers" in line or "no pixels" in line


@pytest.mark.parametrize("block", [b"II*\0\xff\xff\xff\x7f", b"MM\0*\0\0\0\x08\0\0\0\0\0\0note"])
def test_exif_is_carried_byte_for_byte_even_if_damaged(block):
    Image.fromarray(RAMP).save("a.jpg", exif=b"Exif\0\0" + block, dpi=(72, 72))
    fill("a.jpg --mask hole.npy -o b.png")
    assert Image.open("b.png").info["exif"].endswith(block)


@pytest.mark.parametrize(
    ("dtype", "options"), [("u1", {}), (">u2", {}), ("u1", {"big_tiff": True})]
)
def test_a_tiff_keeps_its_exif_and_gps(dtype, options):
    tags = {271: "Camera", 34665: {36867: "2020:01:02 03:04:05", 33434: 0.125, 34855: 400}}
    tags[34853] = {1: "N", 2: (51.0, 30.0, 7.5)}
    Image.fromarray(RAMP[..., 0].astype(dtype)).save("a.tif", tiffinfo=tags, **options)
    assert fill("a.tif --mask hole.npy -o b.tif")["notes"] == []
    with Image.open("b.tif") as image:
        exif = image.getexif()
        assert (exif[271], exif.get_ifd(34665), exif.get_ifd(34853)) == tuple(tags.values())
        assert_array_equal(np.asarray(image)[~HOLE], RAMP[~HOLE, 0])
    assert "GPS" in fill("a.tif --mask hole.npy -o c.npy")["notes"][0]


def test_a_photograph_with_strokes_on_it_is_no_mask():
    painted = skimage.data.astronaut()[::4, ::4].copy()
    painted[20:30] = 255
    for name in "a.png", "painted.png":
        Image.fromarray(painted).save(name)
    assert "not a mask" in refusal("a.png --mask painted.png -o b.png")


def test_masks_that_are_feathered_on_white_paper_or_numbered():
    write_png("a.png", RAMP)
    ramp = np.tile(np.linspace(0, 255, SHAPE[1]), (SHAPE[0], 1))
    write_png("feathered.png", ramp.astype("u1"))
    assert fill("a.png --mask feathered.png -o b.png")["filled"] == HOLE.size / 2
    write_png("paper.png", np.where(HOLE[..., None], [255, 0, 0], 255).astype("u1"))
    assert fill("a.png --mask paper.png --invert -o c.png")["filled"] == HOLE.sum()
    np.save("labels.npy", HOLE * np.arange(SHAPE[1]))
    assert fill("a.png --mask labels.npy -o d.png")["filled"] == HOLE.sum()


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_with_lost_data_but_its_end_marker_is_refused(mode, progressive):
    Image.fromarray(noise(3)).convert(mode).save("a.jpg", quality=95, progressive=progressive)
    whole = Path("a.jpg").read_bytes()
    middle = (whole.rindex(b"\xff\xda") + len(whole)) // 2
    Path("cut.jpg").write_bytes(whole[:middle] + whole[-2:])
    assert "is a damaged or unsupported JPEG file" in refusal("cut.jpg --mask hole.npy -o b.jpg")
    Path("padded.jpg").write_bytes(whole[:-2] + bytes(40) + whole[-2:])
    assert fill("padded.jpg --mask hole.npy -o b.jpg")["filled"] == HOLE.sum()
