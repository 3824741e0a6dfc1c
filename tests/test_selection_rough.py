"""A rough x under a mild blur, which passes for noise with a rule that only predicts data."""

import warnings

import numpy as np
import pytest
import scipy.ndimage
import scipy.optimize
import scipy.sparse

import opsolve as ops
from opsolve.selection.spectrum import Quadrature, Spectrum
from opsolve.solving.request import as_request
from opsolve.solving.tuning import choose_lam
from tests.benchmarks.selection import MODES, excess, mild, points
from tests.cases import photograph

pytestmark = pytest.mark.filterwarnings("error::opsolve.SelectionWarning")
SHAPE = 60, 60


def error(A, data, x, mode, **options):
    found = ops.solve(A, data, **MODES[mode](A.in_shape, "auto"), **options).x
    return np.linalg.norm(found - x) / np.linalg.norm(x - x.mean())


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("boundary", ["reflect", "constant"])
@pytest.mark.parametrize("centre", [4, 6, 12])
def test_clean_points_are_recovered(mode, boundary, centre):
    A = ops.Convolve(SHAPE, mild(centre), boundary)
    x = 1.0 * (np.random.default_rng(0).random(SHAPE) < 0.02)
    assert error(A, A @ x, x, mode) < 1e-3
    assert error(A, A @ x, x, mode, noise=1e-4) < 0.01


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("noise", [0, 0.1])
def test_points_on_a_picture_are_kept(mode, noise):
    rng, A = np.random.default_rng(1), ops.Convolve(SHAPE, mild(6))
    x = photograph(SHAPE, "moon") + points(SHAPE, rng)
    data = A @ x + rng.normal(0, noise * (A @ x).std(), SHAPE)
    unsmoothed = ops.solve(A, data, tol=1e-8).x
    limit = 1e-3 + 1.3 * np.linalg.norm(unsmoothed - x) / np.linalg.norm(x - x.mean())
    assert error(A, data, x, mode) < limit


@pytest.mark.parametrize("mode", ["gradient", "identity"])
def test_channels_with_their_own_weights_keep_their_points(mode):
    rng, A = np.random.default_rng(2), ops.Convolve(SHAPE, mild(6))
    xs, weights = points((3, *SHAPE), rng), rng.uniform(0.5, 2, (3, *SHAPE))
    channels = zip(xs, weights, strict=True)
    requests = [as_request(A, A @ x, weights=w, **MODES[mode](SHAPE, "auto")) for x, w in channels]
    options = MODES[mode](SHAPE, choose_lam(requests)[0].value)
    found = ops.solve(A, A @ xs[0], weights=weights[0], **options).x
    assert np.linalg.norm(found - xs[0]) < 1e-3 * np.linalg.norm(xs[0])


@pytest.mark.parametrize("mode", MODES)
def test_weighted_columns_keep_their_points(mode):
    rng, A = np.random.default_rng(2), ops.Convolve(SHAPE, mild(6))
    x = points((*SHAPE, 3), rng)
    assert error(A, A @ x, x, mode, weights=rng.uniform(0.5, 2, SHAPE)) < 1e-3


@pytest.mark.parametrize("size", [1e-90, 1e90, 1 + 2j])
@pytest.mark.parametrize("mode", MODES)
def test_units_do_not_matter(size, mode):
    A, x = ops.Convolve(SHAPE, mild(6)), size * points(SHAPE, np.random.default_rng(3))
    assert error(A, A @ x, x, mode) < 1e-3


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("centre", [4, 12, 60])
def test_the_noise_on_a_picture_is_still_smoothed(centre, weighted):
    rng, A = np.random.default_rng(4), ops.Convolve(SHAPE, mild(centre))
    x = photograph(SHAPE, "camera")
    data = A @ x + rng.normal(0, 0.1, SHAPE)
    # Weights that do not follow the noise make it fall with A.
    options = {"weights": rng.uniform(0.05, 1, SHAPE)} if weighted else {}
    options["regularizer"] = ops.Gradient(SHAPE)
    assert ops.solve(A, data, **options).selection.rule == "guarded gcv"
    assert excess(A, data, x, None, ["auto"], **options) < (2 if weighted else 1.2)


def test_a_bright_mean_does_not_hide_the_noise_from_a_ridge():
    A, x = ops.Convolve((64, 64), mild(6)), photograph((64, 64), "camera")
    data = A @ x + np.random.default_rng(5).normal(0, 0.11, x.shape)
    assert excess(A, data, x, None, ["auto"]) < 1.1


@pytest.mark.parametrize("mode", MODES)
def test_a_small_problem_keeps_points_on_a_background(mode):
    A, errors = ops.Convolve((18, 18), mild(4)), []
    for seed in range(7):
        rng = np.random.default_rng(seed)
        x = 1 + scipy.ndimage.gaussian_filter(rng.normal(0, 2, A.in_shape), 4)
        x += points(A.in_shape, rng)
        with warnings.catch_warnings(action="ignore"):
            errors.append(error(A, A @ x, x, mode))
    assert np.median(errors) < 0.05


def test_points_that_may_be_outliers_are_kept_with_a_warning():
    A, x = ops.Convolve(SHAPE, mild(300)), points(SHAPE, np.random.default_rng(6))
    with pytest.warns(ops.SelectionWarning, match="give noise="):
        assert error(A, A @ x, x, "gradient") < 1e-3


def test_a_ridge_cannot_tell_a_white_x_from_noise_without_a_blur():
    x = np.random.default_rng(7).normal(size=SHAPE)
    with pytest.warns(ops.SelectionWarning, match="give noise="):
        assert error(ops.Identity(SHAPE), x, x, "identity") < 1e-3


def test_the_top_node_of_a_coarse_rule_does_not_bias_the_noise():
    rng = np.random.default_rng(2)
    A = scipy.sparse.random_array((2000, 2000), density=0.005, rng=rng, format="csr")
    A.data = rng.normal(0, 0.3, A.nnz)
    data = A @ rng.normal(size=2000) + rng.normal(0, 0.03, 2000)
    assert 0.5 < ops.solve(A, data, lam="auto", tol=1e-3).lam / 0.03**2 < 2


def test_a_wide_problem_gets_no_needlessly_small_lam():
    rng = np.random.default_rng(0)
    A = rng.normal(0, 0.02, (1700, 3000))
    x = rng.normal(size=3000)
    result = ops.solve(A, A @ x, lam="auto")
    assert result.lam > 1e-5
    assert np.linalg.norm(result.x - x) < 1.1 * np.sqrt(3000 - 1700)


def test_the_fit_is_the_likeliest():
    nodes, counts = np.geomspace(0.01, 1, 40), np.full(40, 500.0)
    energies = (0.1 + nodes + 30 * nodes**6) * np.random.default_rng(8).chisquare(counts)

    def cost(logs):
        variances = np.exp(logs) @ nodes ** np.array([[0], [1], [6]])
        return np.sum(energies / variances + counts * np.log(variances))

    model = Spectrum(Quadrature(nodes, energies), Quadrature(nodes, counts)).chosen
    assert -15 < model.cost - scipy.optimize.minimize(cost, np.zeros(3)).fun < 0.1
    assert model.variance == pytest.approx(0.1, rel=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_rounded_heights_at_scattered_points_are_smoothed(seed):
    rng = np.random.default_rng(seed)
    x = scipy.ndimage.gaussian_filter(rng.normal(size=(96, 96)), 14)
    x *= 20 / np.ptp(x)
    A = ops.Interpolate(x.shape, rng.random((4000, 2)) * 95)
    found = ops.solve(A, np.round(A @ x), regularizer=ops.Gradient(x.shape)).x
    assert np.abs(found - x).max() < 2


def test_outliers_do_not_keep_the_other_noise():
    t = np.linspace(0, 1, 500)
    x = np.sin(9 * t) + t
    data = x + np.random.default_rng(0).normal(0, 0.02, 500)
    data[[100, 250, 400]] += 2
    with warnings.catch_warnings(action="ignore"):
        found = ops.solve(np.eye(500), data, regularizer=ops.Gradient(500)).x
    assert np.linalg.norm(found - x) < 0.4 * np.linalg.norm(data - x)
