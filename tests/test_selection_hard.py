"""The rules where they can go wrong: ridge on images, luck on few data, and large pictures."""

import warnings

import numpy as np
import pytest
import scipy.ndimage

import opsolve as ops
from opsolve import gallery
from opsolve.inpainting import mosaic
from opsolve.learn import LeastSquaresRegressor
from opsolve.preconditioners.multigrid import probing
from opsolve.solving import tuning
from tests.benchmarks.selection import excess
from tests.cases import photograph


def blurred(kind, noise, side=64):
    """One blur for each route of the search."""
    x, kernel = photograph((side, side), "camera"), np.outer(np.hanning(9), np.hanning(7))
    kernel /= kernel.sum()
    if kind == "transform":
        A = ops.Convolve(x.shape, kernel)
    elif kind == "skewed":
        A = ops.Convolve(x.shape, np.triu(kernel), boundary="constant")
    else:
        A = ops.Function(
            lambda v: scipy.ndimage.gaussian_filter(v, 1)[::2],
            lambda v: scipy.ndimage.gaussian_filter(np.kron(v, [[1], [0]]), 1),
            *(x.shape, (side // 2, side)),
        )
    return A, A @ x + np.random.default_rng(0).normal(0, noise, A.out_shape), x


@pytest.mark.parametrize("kind", ["transform", "skewed", "halved"])
def test_auto_aims_at_x_under_a_ridge(kind):
    A, data, x = blurred(kind, 0.03)
    assert excess(A, data, x, None, ["auto"], tol=1e-4) < 1.15


@pytest.mark.filterwarnings("ignore::opsolve.SelectionWarning")
@pytest.mark.parametrize("parameter", ["lam", "stop"])
def test_auto_smooths_enough_for_a_very_smooth_x(parameter):
    t, A, ratios = np.linspace(0, 1, 80), np.tri(80), []
    x = t * np.sin(9 * t)
    for seed in range(5):
        data = A @ x + np.random.default_rng(seed).normal(0, 0.08, 80)
        ratios += list(excess(A, data, x, None, ["auto"], parameter))
    assert np.median(ratios) < 1.3


@pytest.mark.filterwarnings("ignore::opsolve.ConvergenceWarning")
@pytest.mark.parametrize("parameter", ["lam", "stop"])
@pytest.mark.parametrize("word", ["gcv", "cv", "holdout"])
def test_a_rule_that_fits_the_noise_warns(parameter, word):
    outcomes = []
    for seed in range(12):
        p = gallery.foxgood(seed=seed)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ops.SelectionWarning)
            result = ops.solve(p.A, p.data, **{parameter: word})
        assert bool(caught) == bool(result.selection.doubt)
        outcomes.append((p.error(result.x), bool(caught)))
    errors, warned = np.transpose(outcomes)
    assert (errors > 1).any() and warned[errors > 1].all() and not warned[errors < 0.05].any()


@pytest.mark.filterwarnings("ignore::opsolve.SelectionWarning")
@pytest.mark.parametrize("penalty", [ops.Identity, ops.Gradient])
@pytest.mark.parametrize("size", [20, 64])
def test_clean_data_of_a_rough_x_are_not_smoothed(penalty, size):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        A, x = rng.normal(size=(size, size)), rng.normal(size=size)
        data = A @ x + rng.normal(0, 1e-6, size)
        found = ops.solve(A, data, regularizer=penalty(size), lam="auto").x
        assert np.linalg.norm(found - x) < 1.5 * np.linalg.norm(np.linalg.solve(A, data) - x)


@pytest.mark.parametrize("noise", [0, 1e-6, 1e-2, 0.1])
@pytest.mark.parametrize("kind", ["random", "diagonal"])
def test_an_iteration_too_large_to_factorise_stops_near_its_best_step(kind, noise, monkeypatch):
    monkeypatch.setattr("opsolve.selection.doubts._MOST_MODELLED", 0)
    rng = np.random.default_rng(0)
    A = ops.Diagonal(np.geomspace(1, 0.03, 5000))
    A = ops.asoperator(rng.normal(0, 0.07, (200, 200))) if kind == "random" else A
    x = rng.normal(size=A.in_shape)
    data = A @ x + rng.normal(0, noise, A.out_shape)
    found, best = (
        np.linalg.norm(ops.solve(A, data, stop=rule).x - x) / np.linalg.norm(x)
        for rule in ("auto", ops.Validation(ops.Identity(x.shape), x))
    )
    assert found < max(2 * best, 1e-3)


@pytest.mark.parametrize("sigma", [0.35, 0.45, 0.7])
@pytest.mark.parametrize("noise", [0.03, 0.3])
def test_the_noise_of_a_mild_blur_is_not_taken_for_a_rough_x(sigma, noise):
    rng, taps = np.random.default_rng(0), np.exp(-(np.arange(-5, 6) ** 2) / 2 / sigma**2)
    A = ops.Convolve((60, 60), np.outer(taps, taps) / taps.sum() ** 2)
    x = scipy.ndimage.gaussian_filter(rng.normal(size=A.in_shape), 5)
    data = A @ x + noise * (A @ x).std() * rng.normal(size=x.shape)
    found, best = (
        ops.solve(A, data, stop=rule) for rule in ("auto", ops.Validation(ops.Identity(x.shape), x))
    )
    assert np.linalg.norm(found.x - x) < 1.05 * np.linalg.norm(best.x - x)
    assert not found.selection.doubt


@pytest.mark.parametrize("centre", [3, 4])
def test_a_clean_white_x_is_recovered_from_a_mild_blur(centre):
    A = ops.Convolve((60, 60), np.outer([1, centre, 1], [1, centre, 1]) / (centre + 2) ** 2)
    x = np.random.default_rng(0).normal(size=A.in_shape)
    assert np.linalg.norm(ops.solve(A, A @ x, stop="auto").x - x) < 0.01 * np.linalg.norm(x)


def test_data_that_may_be_clean_or_noisy_ask_for_the_noise():
    rng, doubts = np.random.default_rng(0), 0
    for _ in range(12):
        A = rng.normal(size=(20, 20))
        data = A @ rng.normal(size=20) + rng.normal(0, 2, 20)
        with warnings.catch_warnings(record=True, action="always") as caught:
            ops.solve(A, data, lam="auto")
        doubts += any("cannot tell how noisy" in str(w.message) for w in caught)
        assert not ops.solve(A, data, lam="auto", noise=2).selection.doubt
    assert doubts


@pytest.mark.filterwarnings("ignore::opsolve.SelectionWarning")
def test_gcv_that_fits_the_noise_of_a_large_problem_warns():
    t, kernel = np.linspace(0, 1, 2000), np.exp(-0.5 * np.linspace(-8, 8, 1601) ** 2)
    A, x = ops.Convolve(2000, kernel / kernel.sum(), boundary="wrap"), np.sin(np.pi * t) ** 2
    outcomes = []
    for seed in range(30):
        data = A @ x + np.random.default_rng(seed).normal(0, 0.01, 2000)
        result = ops.solve(A, data, lam="gcv", tol=1e-3)
        outcomes.append((np.std(result.x - x) / np.std(x), bool(result.selection.doubt)))
    errors, warned = np.transpose(outcomes)
    assert (errors > 0.5).any() and warned[errors > 0.5].all() and not warned[errors < 0.05].any()


@pytest.mark.parametrize(
    ("options", "noise"),
    [({"lam": "auto"}, 0.01), ({"lam": "auto"}, 0.018), ({"stop": "auto"}, 0.018)],
)
def test_too_low_a_noise_is_noticed(options, noise):
    A, data, _ = blurred("transform", 0.03)
    with pytest.warns(ops.SelectionWarning, match="suggests a noise of 0.03"):
        ops.solve(A, data, noise=noise, tol=1e-2, **options)
    assert not ops.solve(A, data, noise=0.03, **options).selection.doubt


@pytest.mark.parametrize("least", [1, 0.5, 0.1, 0.01])
def test_signal_is_not_taken_for_more_noise(least):
    A, rng = ops.Diagonal(np.geomspace(1, least, 3000)), np.random.default_rng(0)
    data = A @ rng.normal(size=3000) + rng.normal(0, 1e-3, 3000)
    assert not ops.solve(A, data, lam="auto", noise=1e-3).selection.doubt


def test_estimators_are_not_judged_by_their_coefficients():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 100))
    for _ in range(12):
        y = X @ rng.normal(size=100) + rng.normal(0, 0.01, 100)
        assert not LeastSquaresRegressor(lam="auto").fit(X, y).selection_.doubt


def test_clean_data_do_not_send_the_search_on_and_on(monkeypatch):
    monkeypatch.setattr(tuning, "_STRAIN", 100)
    A, data, x = blurred("skewed", 0, 40)
    options = {"regularizer": ops.Gradient(x.shape), "tol": 1e-2}
    with pytest.warns(ops.SelectionWarning, match="would take long"):
        result = ops.solve(A, data, **options)
    assert np.linalg.norm(result.x - x) < 0.1 * np.linalg.norm(x)


@pytest.mark.parametrize("size", [1e-200, 1e200])
@pytest.mark.parametrize("parameter", ["lam", "stop"])
def test_data_whose_squares_are_out_of_range_are_refused(size, parameter):
    p = gallery.shaw()
    with pytest.raises(ValueError, match="rescale"):
        ops.solve(p.A, size * p.data, **{parameter: "auto"})


def test_the_folds_of_a_wide_blur_use_its_transform(monkeypatch):
    A, data, x = blurred("transform", 0.03)
    options = {"regularizer": ops.Gradient(x.shape), "lam": "holdout"}
    monkeypatch.setattr("opsolve.solving.choice._NARROW", 1000)
    by_multigrid = ops.solve(A, data, **options).lam
    monkeypatch.undo()
    monkeypatch.setattr(probing, "_Prober", None)
    assert ops.solve(A, data, **options).lam == pytest.approx(by_multigrid, rel=0.05)


def test_a_round_corner_is_found_whatever_the_probes():
    rng, (down, across) = np.random.default_rng(0), np.indices((90, 80))
    known = rng.random(down.shape) < 0.5
    noisy = np.sin(down / 9) * np.cos(across / 11) + rng.normal(0, 0.2, down.shape)
    A, G = ops.Sample(known), ops.Laplacian(known.shape)
    options = {"A": A, "data": noisy[known], "regularizer": G}
    for seed in range(3):
        found = ops.solve(lam=ops.LCurve(seed=seed), **options)
        path = ops.lam_path(lams=found.lam * np.geomspace(0.3, 3, 41), **options)
        slope = np.gradient(np.log(path.residual_norms) + 1j * np.log(path.penalty_norms))
        curvature = (np.gradient(slope) / slope).imag / abs(slope)
        assert path.lams[2 + curvature[2:-2].argmax()] == pytest.approx(found.lam, rel=0.15)


def noisy_picture(shape):
    rng = np.random.default_rng(0)
    x = scipy.ndimage.gaussian_filter(rng.normal(size=shape), 2.5)
    x /= x.std()
    return x, x + rng.normal(0, 0.3, shape), rng.random(shape) < 0.5


@pytest.mark.parametrize("shape", [(400, 380), (150_000,), (8, 130, 130), (30, 5000)])
def test_a_large_image_is_judged_by_tiles(monkeypatch, shape):
    x, noisy, missing = noisy_picture(shape)
    errors = []
    for values in (2**17, 2**30):
        monkeypatch.setattr(mosaic, "VALUES", values)
        errors.append(np.linalg.norm(ops.inpaint(noisy, missing, lam="auto") - x))
    assert 20 * np.log10(errors[0] / errors[1]) < 0.1


def test_tiles_that_miss_the_data_give_way(monkeypatch):
    monkeypatch.setattr(mosaic, "VALUES", 2**17)
    _, noisy, _ = noisy_picture((1000, 1000))
    known = np.arange(1000)[:, None] % 100 < 12 + np.zeros(1000)
    plane = mosaic.Plane.read(noisy, known, None, False)
    (part,) = mosaic.mosaic([plane])
    assert part.known.sum() >= 10_000


def test_validation_data_keep_the_whole_grid(monkeypatch):
    monkeypatch.setattr(mosaic, "VALUES", 2**17)
    x, noisy, missing = noisy_picture((400, 380))
    filled = ops.inpaint(noisy, missing, lam=ops.Validation(ops.Identity(x.shape), x))
    assert np.std(filled - x) < 0.2


def test_channels_choose_as_columns_do():
    x, noisy, missing = noisy_picture((48, 48))
    image = np.stack([noisy, 2 + x, -noisy.T], axis=-1)
    fill = ops.Inpainter(missing, channel_axis=-1, regularizer="harmonic", lam="auto").solve(image)
    plain = ops.solve(ops.Sample(~missing), image[~missing], regularizer=ops.Gradient((48, 48)))
    assert fill.lam == pytest.approx(plain.lam, rel=0.1)
    np.testing.assert_allclose(fill.x, plain.x, atol=0.02)
