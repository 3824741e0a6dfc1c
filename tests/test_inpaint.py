"""`inpaint` and `Inpainter`, against sparse direct solves."""

import functools

import numpy as np
import pytest
import scipy.ndimage
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import opsolve as ops
from tests import cases

NAMES = ("harmonic", "biharmonic", "thin-plate", "tension")
photograph = functools.cache(cases.photograph)


def error(filled, exact, known_values):
    return np.abs(filled - exact).max() / np.ptp(known_values)


@pytest.mark.parametrize("kind", cases.MASKS)
@pytest.mark.parametrize("name", NAMES)
def test_every_pixel_is_within_tol(name, kind):
    image = photograph((193, 256))
    missing = cases.missing_mask(kind, image.shape)
    exact = cases.direct_fill(image, missing, cases.energy(name, image.shape))
    for tol in (1e-3, 1e-5):
        filled = ops.inpaint(image, missing, regularizer=name, tol=tol)
        assert error(filled, exact, image[~missing]) <= tol
        assert_array_equal(filled[~missing], image[~missing])


@pytest.mark.parametrize("lam", [1e-8, 0.1, 1e4])
@pytest.mark.parametrize("name", NAMES)
def test_denoising_fill(name, lam):
    image = photograph((67, 101))
    missing = cases.missing_mask("holes", image.shape)
    exact = cases.direct_fill(image, missing, cases.energy(name, image.shape), lam)
    filled = ops.inpaint(image, missing, regularizer=name, lam=lam)
    assert error(filled, exact, image[~missing]) <= 1e-5


@pytest.mark.parametrize("tol", [1e-6, 1e-5, 1e-4, 1e-3, 1e-2])
@pytest.mark.parametrize("known", [(9, 7), (40, 45)])
def test_a_fill_that_overshoots_is_within_tol_in_either_precision(known, tol):
    rng, missing = np.random.default_rng(0), np.ones((70, 90), bool)
    missing[: known[0], : known[1]] = False
    image = 1e4 + (rng.random(missing.shape) > 0.5)
    exact = cases.direct_fill(image - 1e4, missing, cases.energy("thin-plate", image.shape))
    filled = ops.inpaint(image, missing, regularizer="thin-plate", tol=tol)
    assert np.abs(exact).max() > 5
    assert np.abs(filled - 1e4 - exact).max() <= tol


@pytest.mark.parametrize("lam", [0, 1e-8, 5e-6, 1e-3])
@pytest.mark.parametrize("shape", [(150, 170), (12, 900), (3000,)])
@pytest.mark.parametrize("name", ["harmonic", "thin-plate"])
@pytest.mark.usefixtures("either")
def test_rough_data_are_within_every_tol(name, shape, lam):
    rng = np.random.default_rng(1)
    missing = scipy.ndimage.gaussian_filter(rng.standard_normal(shape), 5) > 0
    image = (rng.random(shape) > 0.5).astype(float)
    exact = cases.direct_fill(image, missing, cases.energy(name, shape), lam)
    for tol in np.geomspace(1e-6, 0.1, 11):
        filled = ops.inpaint(image, missing, regularizer=name, lam=lam, tol=tol)
        assert np.abs(filled - exact).max() <= tol


@pytest.mark.parametrize("lam", [0, 1])
@pytest.mark.parametrize("shape", [(8299,), (5000,), (3, 392), (4, 1400)])
@pytest.mark.parametrize("name", ["biharmonic", "thin-plate"])
def test_a_far_spike_bends_a_long_gap(name, shape, lam):
    missing, image = np.ones(shape, bool), np.zeros(shape)
    missing[..., : shape[-1] // 5 : 3], image[..., 3] = False, 1
    exact = cases.direct_fill(image, missing, cases.energy(name, shape), lam)
    for tol in (2e-3, 1e-4, 1e-5):
        filled = ops.inpaint(image, missing, regularizer=name, lam=lam, tol=tol)
        assert np.abs(filled - exact).max() <= tol


@pytest.mark.parametrize("lam", [0, 0.1])
def test_the_history_does_not_depend_on_the_precision(lam):
    image = 300 * photograph((67, 101))
    known, G = ~cases.missing_mask("random", image.shape), ops.Gradient(image.shape)
    loose, tight = (
        ops.solve(ops.Sample(known), image[known], regularizer=G, lam=lam, tol=tol).history
        for tol in (1e-4, 1e-10)
    )
    for field in loose.dtype.names:  # A solve sharpens its last estimate of the error.
        assert_allclose(loose[field][:-1], tight[field][: len(loose) - 1], rtol=1e-3)


@pytest.mark.parametrize("side", [256, 1024])
@pytest.mark.parametrize("kind", cases.MASKS)
def test_iterations_do_not_grow(kind, side):
    image, missing = photograph((side, side)), cases.missing_mask(kind, (side, side))
    for name, most in (("harmonic", 6), ("biharmonic", 12), ("tension", 12)):
        result = ops.Inpainter(missing, regularizer=name, tol=1e-3).solve(image)
        assert result.preconditioner == "multigrid"
        assert result.iterations <= most


SHAPES = [
    (2,),
    (3001,),
    (1, 211),
    (211, 1),
    (2, 97),
    (97, 3),
    (31, 37),
    (13, 17, 19),
    (1, 40, 1, 9),
]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("name", ["harmonic", "biharmonic", "tension"])
@pytest.mark.parametrize("lam", [0, 0.5])
@pytest.mark.usefixtures("either")
def test_any_grid(shape, name, lam):
    rng = np.random.default_rng(0)
    image, missing = rng.random(shape), rng.random(shape) > 0.1
    missing.flat[:2] = False, True
    exact = cases.direct_fill(image, missing, cases.energy(name, shape), lam)
    filled = ops.inpaint(image, missing, regularizer=name, lam=lam, channel_axis=None)
    assert_allclose(filled, exact, rtol=0, atol=1e-5)


@pytest.mark.usefixtures("either")
@pytest.mark.parametrize("name", NAMES)
def test_the_step_along_an_axis_of_one_pixel_changes_nothing(name):
    image, missing = 1e4 + np.random.default_rng(0).random((1, 162)), np.ones((1, 162), bool)
    missing[0, 40:43] = False
    filled = ops.inpaint(image, missing, regularizer=name, spacing=(1, 91.3))
    G = ops.Gradient(162, spacing=91.3).todense()
    slope = G.T @ G
    normal = (
        0.75 * slope @ slope + 0.25 * slope if name == "tension" else cases.energy(name, (162,))
    )
    assert_allclose(filled - 1e4, cases.direct_fill(image - 1e4, missing, normal), atol=1e-5)


@given(
    st.lists(st.integers(1, 14), min_size=1, max_size=2).map(tuple),
    st.sampled_from(NAMES),
    st.integers(1, 6),
    st.integers(0, 99),
)
@pytest.mark.usefixtures("either")
def test_the_fill_nearest_the_mean_where_it_is_not_unique(shape, name, count, seed):
    rng = np.random.default_rng(seed)
    image, missing = 5 + rng.random(shape), np.ones(shape, bool)
    missing.flat[rng.integers(missing.size, size=count)] = False
    normal, free = cases.energy(name, shape).toarray(), missing.ravel()
    if not normal.diagonal()[free].all():
        return  # Thin-plate joins nothing on a grid of two cells.
    mean = image[~missing].mean()
    exact = np.where(free, 0, image.ravel() - mean)
    exact[free] = -np.linalg.pinv(normal[free][:, free], 1e-11) @ (normal @ exact)[free]
    filled = ops.inpaint(image, missing, regularizer=name, tol=1e-7)
    assert_allclose(filled.ravel(), exact + mean, atol=1e-5)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.usefixtures("either")
def test_constants_stay_constant(name):
    checkerboard, corner = np.indices((40, 50)).sum(axis=0) % 2 == 0, np.zeros((40, 50), bool)
    corner[:25, :30] = True
    for missing in (checkerboard, corner):
        assert_allclose(ops.inpaint(np.full((40, 50), 7.5), missing, regularizer=name), 7.5)


def test_a_long_gap_in_a_signal():
    t = np.linspace(0, 1, 5000)
    cubic = (t - 0.2) * (t - 0.5) * (t - 0.9)
    filled = ops.inpaint(cubic, (t > 0.1) & (t < 0.9), regularizer="biharmonic")
    assert error(filled, cubic, cubic) <= 1e-5


@pytest.mark.usefixtures("either")
def test_the_fill_does_not_depend_on_units():
    image = photograph((60, 70))
    missing = cases.missing_mask("holes", image.shape)
    filled = ops.inpaint(image, missing)
    for size in (30, 0.0003):
        assert_array_equal(ops.inpaint(image, missing, spacing=size), filled)
    for factor, offset in ((1e-200, 0), (1e200, 0), (1, 1e6)):
        moved = ops.inpaint(factor * image + offset, missing)
        assert_allclose((moved - offset) / factor, filled, atol=2e-5)
        assert_array_equal(moved[~missing], (factor * image + offset)[~missing])


def test_spacing():
    image = photograph((60, 70))
    missing = cases.missing_mask("random", image.shape)
    down, right = (cases.along(image.shape, {a: cases.differences(image.shape[a])}) for a in (0, 1))
    laplacian = down.T @ down + right.T @ right / 16
    filled = ops.inpaint(image, missing, regularizer="biharmonic", spacing=(10, 40))
    assert_allclose(filled, cases.direct_fill(image, missing, laplacian @ laplacian), atol=1e-5)


@pytest.mark.parametrize("dtype", ["u1", "i2", ">u2", "i8", "f2", "f4", ">f4", ">f8", "c8", "c16"])
@pytest.mark.usefixtures("either")
def test_types_and_units_are_kept(dtype):
    exact = 80 + 2 * np.add.outer(np.arange(20), np.arange(30))
    image = (exact + 1j * exact[::-1] if "c" in dtype else exact).astype(dtype)
    missing = np.zeros(image.shape, bool)
    missing[5:12, 8:20] = True
    filled = ops.inpaint(np.where(missing, 0, image).astype(dtype), missing)
    assert filled.dtype == image.dtype
    assert_allclose(filled, image, atol=2e-3)


def test_integers_are_clipped_and_floats_are_not():
    row, missing = np.array([200, 225, 250, 0, 0, 0]), np.arange(6) > 2
    fill = functools.partial(ops.inpaint, missing=missing, regularizer="thin-plate")
    assert_array_equal(fill(row.astype("u1"))[3:], 255)
    assert_allclose(fill(row.astype(float))[3:], [275, 300, 325], atol=1e-3)
    huge = np.array([2**63 - 1, 0, 2**63 - 3])
    assert_array_equal(ops.inpaint(huge, huge == 0)[::2], huge[::2])


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.usefixtures("either")
def test_channels_are_filled_apart(axis):
    rng = np.random.default_rng(0)
    planes, gaps = rng.random((3, 20, 24)), rng.random((3, 20, 24)) < 0.5
    image = np.moveaxis(np.where(gaps, np.nan, planes), 0, axis)
    expected = np.stack([ops.inpaint(p, g) for p, g in zip(planes, gaps, strict=True)], axis)
    assert_array_equal(ops.inpaint(image, channel_axis=axis), expected)
    assert_array_equal(ops.inpaint(image, np.moveaxis(gaps, 0, axis), channel_axis=axis), expected)


def test_every_way_to_mark_a_gap():
    image = photograph((30, 40))
    gaps = np.random.default_rng(0).random((4, *image.shape)) < 0.2
    damaged = np.select(gaps, [np.inf, 1e30, np.nan, -9999], image)
    damaged = np.ma.array(np.asfortranarray(damaged), mask=gaps[1])
    before = damaged.copy()
    filled = ops.inpaint(damaged, gaps[0], nodata=-9999)
    assert not filled.mask.any()
    assert_array_equal(filled, ops.inpaint(image, gaps.any(axis=0)))
    assert_array_equal(damaged.data, before.data)


def test_nothing_missing_gives_a_copy():
    image = photograph((8, 9))
    filled = ops.inpaint(image)
    assert_array_equal(filled, image)
    assert not np.shares_memory(filled, image)


def test_a_hand_composed_solve_takes_the_same_path():
    image = photograph((150, 160))
    known = ~cases.missing_mask("lines", image.shape)
    result = ops.solve(
        ops.Sample(known), image[known], regularizer=ops.Laplacian(known.shape), lam=0
    )
    assert result.preconditioner == "multigrid"
    assert_array_equal(result.x[known], image[known])
    assert_allclose(result.x, ops.inpaint(image, ~known, regularizer="biharmonic"), atol=5e-5)


@pytest.mark.usefixtures("either")
def test_an_inpainter_serves_many_images_and_forgets_later_changes():
    image = photograph((40, 50))
    missing = cases.missing_mask("holes", image.shape)
    expected = ops.inpaint(image, missing), ops.inpaint(image[::-1], missing)
    inpainter = ops.Inpainter(missing)
    missing[:] = False
    assert_array_equal(inpainter.solve(image).x, expected[0])
    assert_array_equal(inpainter.solve(image[::-1]).x, expected[1])


def test_an_unconverged_fill_says_so():
    image = photograph((100, 100))
    with pytest.warns(ops.ConvergenceWarning, match="maxiter"):
        result = ops.Inpainter(cases.missing_mask("lines", image.shape), maxiter=1).solve(image)
    assert not result.converged


GREY, NONE = np.ones((6, 7)), np.zeros((6, 7), bool)


@pytest.mark.parametrize(
    ("image", "missing", "options", "words"),
    [
        (GREY, NONE.astype("u1"), {}, "missing must be boolean"),
        (GREY, NONE.T, {}, r"missing has shape \(7, 6\), but image has \(6, 7\)"),
        (GREY, ~NONE, {}, "no known pixel"),
        (GREY * np.nan, None, {}, "no known pixel"),
        (GREY * np.inf, NONE, {}, "image contains infinity"),
        (np.ones((6, 7, 3)), None, {}, "channel_axis"),
        (np.ones((0, 7)), None, {}, "image"),
        ("photo.png", None, {}, "image must hold numbers"),
        (GREY, NONE, {"regularizer": "smooth"}, "regularizer must be one of"),
        (GREY, NONE, {"regularizer": ops.Gradient((7, 6))}, "regularizer"),
        (GREY, NONE, {"lam": -1}, "lam"),
        (GREY, NONE, {"tol": 0}, "tol"),
        (GREY, NONE, {"spacing": (1, 0)}, "spacing"),
        (GREY, NONE, {"ignore": NONE.T}, "ignore has shape"),
        (GREY, NONE, {"max_distance": -1}, "max_distance"),
        (GREY.astype("u1"), NONE, {"nodata": -9999}, "nodata"),
    ],
)
def test_bad_input_is_named(image, missing, options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        ops.inpaint(image, missing, **options)
