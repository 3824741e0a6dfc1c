"""What `inpaint` leaves alone: ignored, border, distant and unreachable pixels."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsolve as ops
from opsolve.inpainting.coasts import Coastal
from tests import cases

IMAGE = cases.photograph((60, 80))


@pytest.mark.parametrize("lam", [0, 0.3])
@pytest.mark.parametrize("name", ["harmonic", "biharmonic", "thin-plate", "tension"])
@pytest.mark.parametrize("gap", [1, 2, 3])
@pytest.mark.usefixtures("either")
def test_ignoring_a_margin_is_cropping(name, lam, gap):
    ignore, missing = np.ones(IMAGE.shape, bool), np.zeros(IMAGE.shape, bool)
    ignore[10:, :60], missing[9 + gap : 40, 20 : 61 - gap] = False, True
    image = np.where(ignore, np.inf, IMAGE)
    filled = ops.inpaint(image, missing, ignore=ignore, regularizer=name, lam=lam)
    crop = np.s_[10:, :60]
    exact = cases.direct_fill(IMAGE[crop], missing[crop], cases.energy(name, (50, 60)), lam)
    assert_allclose(filled[crop], exact, atol=1e-5)
    assert_array_equal(filled[ignore], np.inf)


@pytest.mark.parametrize(("shape", "lam"), [((36, 40), 0), ((36, 40), 0.01), ((9, 10, 11), 0)])
def test_a_thin_plate_keeps_multigrid_along_a_ragged_coast(shape, lam):
    rng = np.random.default_rng(0)
    image, across = rng.random(shape), np.indices(shape)[-1] / shape[-1]
    ignore, missing = rng.random(shape) < across**2, rng.random(shape) < 0.9
    with warnings.catch_warnings(action="ignore", category=ops.UnfilledWarning):
        options = {"ignore": ignore, "regularizer": "thin-plate", "lam": lam}
        result = ops.Inpainter(missing, **options).solve(image)
    assert result.preconditioner == "multigrid" and result.iterations < 100
    G, known = ops.Hessian(shape).todense(), (~missing & ~ignore).ravel()
    G = G[~G[:, ignore.ravel()].any(axis=1)]
    change = np.where(known, image.ravel() - (mean := image.ravel()[known].mean()), 0)
    if lam:
        B = np.vstack([np.diag(known), lam**0.5 * G])
        change = np.linalg.lstsq(B, np.append(change, np.zeros(len(G))), 1e-10)[0]
    else:
        change[~known] = np.linalg.lstsq(G[:, ~known], -G @ change, 1e-10)[0]
    filled = ~ignore & ~np.isnan(result.x)
    assert_allclose(result.x[filled], mean + change.reshape(shape)[filled], atol=1e-4)


def test_ignore_with_the_users_own_regularizer():
    row = np.array([1, np.nan, 9, 50, np.nan, 2])
    filled = ops.inpaint(row, ignore=row == 50, regularizer=ops.Gradient(6))
    assert_allclose(filled, [1, 5, 9, 50, 2, 2], atol=1e-4)


@pytest.mark.parametrize("name", ["harmonic", "tension"])
def test_an_island_without_data_stays_missing_and_is_reported(name):
    moat, island = np.zeros((2, *IMAGE.shape), bool)
    moat[10:30, 10:30], island[13:27, 13:27] = True, True
    missing = island | cases.missing_mask("scratches", IMAGE.shape) & ~moat
    with pytest.warns(ops.UnfilledWarning, match="196 values"):
        result = ops.Inpainter(missing, ignore=moat & ~island, regularizer=name).solve(IMAGE)
    assert_array_equal(np.isnan(result.x), island)
    assert_array_equal(result.unfilled, island)


@pytest.mark.usefixtures("either")
def test_holes_only_leaves_the_collar():
    rows, columns = np.indices(IMAGE.shape)
    collar, hole = rows + columns < 30, np.hypot(rows - 24, columns - 22) < 10
    heights = np.where(collar | hole, -9999, 80 + 50 * IMAGE).astype("i2")
    result = ops.Inpainter(None, nodata=-9999, holes_only=True).solve(heights)
    assert_array_equal(result.x == -9999, collar)
    assert_array_equal(result.unfilled, collar)
    assert 70 < result.x[hole].min() < result.x[hole].max() < 140
    masked = ops.inpaint(np.ma.masked_equal(heights, -9999), holes_only=True)
    assert_array_equal(masked.mask, collar)


def test_max_distance():
    row = np.array([[0, *[np.nan] * 7, 8]])
    filled = ops.inpaint(row, max_distance=2, regularizer="harmonic")
    assert_allclose(filled, [[0, 1, 2, np.nan, np.nan, np.nan, 6, 7, 8]], atol=1e-4)


@pytest.mark.parametrize(
    ("row", "dtype", "nodata", "allowed"),
    [
        ([-3, 0, 3], "i2", 0, (-1, 1)),
        ([20, 10, 0, 0], "u1", 0, (1,)),
        ([235, 245, 255, 255], "u1", 255, (254,)),
        ([-1, 0, 1], "f4", 0, None),
    ],
)
def test_a_filled_value_never_equals_nodata(row, dtype, nodata, allowed):
    row = np.array(row, dtype)
    filled = ops.inpaint(row, nodata=nodata, regularizer="thin-plate")[row == nodata]
    assert (filled != nodata).all()
    assert np.isin(filled, allowed).all() if allowed else np.abs(filled).max() < 1e-4


@pytest.mark.parametrize("nodata", [-3.4028234663852886e38, -3.4028235e38, -3.402823466385289e38])
def test_nodata_as_headers_print_it(nodata):
    row = np.array([1, np.finfo("f4").min, 3], "f4")
    assert_allclose(ops.inpaint(row, nodata=nodata), [1, 2, 3], atol=1e-4)


def test_a_coast_is_probed_once_for_all_the_rounds(monkeypatch):
    calls, probed = [], Coastal._probed
    monkeypatch.setattr(Coastal, "_probed", lambda *given: calls.append(1) or probed(*given))
    ignore = np.random.default_rng(0).random(IMAGE.shape) < 0.05
    assert ops.Inpainter(None, ignore=ignore, lam=1, loss="huber").solve(IMAGE).iterations > 2
    assert len(calls) == 1
