"""Masks with strokes of several strengths."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw
from scipy import ndimage

from opsolve.files import masks, read


@pytest.fixture
def marked(tmp_path):
    def saved(pixels, suffix="png", **options):
        path = tmp_path / f"mask.{suffix}"
        Image.fromarray(pixels).save(path, **options)
        return masks.marked(read(path))

    return saved


def soft_square(peak):
    return ndimage.gaussian_filter(np.pad(np.full((100, 100), peak, "u1"), 50), 6)


def test_a_faint_speck_leaves_a_soft_stroke_as_it_is(marked):
    mask = soft_square(255)
    assert marked(mask).sum() == 9876
    expected = mask > 127
    mask[5, 5], expected[5, 5] = 40, True
    assert_array_equal(marked(mask), expected)


def test_each_soft_stroke_is_cut_at_half_its_own_peak(marked):
    squares = [soft_square(peak) for peak in (255, 60, 200, 120)]
    expected = np.hstack([square > square.max() / 2 for square in squares])
    assert_array_equal(marked(np.hstack(squares)), expected)


@pytest.mark.parametrize(
    ("suffix", "grey", "width"),
    [("jpg", 100, 8), ("jpg", 45, 8), ("jpg", 140, 1), ("png", 45, 8), ("png", 45, 1)],
)
def test_a_faint_stroke_beside_a_white_one_counts(marked, suffix, grey, width):
    mask = np.zeros((200, 200), "u1")
    mask[20:180, 20:28], mask[20:180, 32 : 32 + width] = 255, grey
    assert_array_equal(marked(mask, suffix), mask > 0)


@pytest.mark.parametrize("quality", [30, 50, 75, 95])
def test_the_ringing_of_a_jpeg_is_no_stroke(marked, quality):
    image, rng = Image.new("L", (160, 160)), np.random.default_rng(0)
    for width in 2, 4, 9, 20:
        ImageDraw.Draw(image).line(rng.integers(160, size=4).tolist(), 255, width)
    mask = np.array(image)
    assert not marked(mask, "jpg", quality=quality)[mask == 0].any()


# JPEG does not keep the corners of strokes as faint as those on 240.
@pytest.mark.parametrize(
    ("suffix", "ground"), [*product(["png", "jpg"], [60, 110, 128, 140, 200, 225]), ("png", 240)]
)
def test_white_strokes_on_a_grey_ground(marked, suffix, ground):
    mask = np.full((200, 200), ground, np.uint8)
    mask[21:180, 21:30] = mask[101:105, 50:170] = 255
    mask[5, 5] -= 30  # One dark speck changes nothing.
    assert_array_equal(marked(mask, suffix), mask == 255)


@pytest.mark.parametrize("suffix", ["png", "jpg"])
@pytest.mark.parametrize(("paper", "ink"), [(255, 60), (230, 60), (200, 100), (160, 60)])
def test_dull_paper_around_grey_strokes_is_still_paper(marked, suffix, paper, ink):
    mask = np.full((200, 200), paper, np.uint8)
    mask[21:180, 21:30] = mask[101:105, 50:170] = ink
    assert_array_equal(marked(mask, suffix), mask == paper)


@pytest.mark.parametrize("suffix", ["png", "jpg"])
@pytest.mark.parametrize("paper", [200, 230, 238, 255])
def test_dull_paper_around_red_strokes_is_still_paper(marked, suffix, paper):
    mask = np.full((192, 192, 3), paper, np.uint8)
    mask[16:176, 16:32] = 255, 0, 0
    assert_array_equal(marked(mask, suffix), mask[..., 1] == paper)
