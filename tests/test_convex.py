"""Bounds, Huber's loss and reweighting rules in `solve`, against SciPy's convex solvers."""

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal

import opsolve as ops


def stacked(A, data, G, lam):
    matrix = np.vstack([ops.asoperator(A).todense(), np.sqrt(lam) * G.todense()])
    return matrix, np.concatenate([np.ravel(data), np.zeros(G.shape[0])])


def bounded(matrix, rhs, low, high):
    return scipy.optimize.lsq_linear(matrix, rhs, (low, high), "bvls", 1e-14, max_iter=9999).x


def robust(matrix, data, threshold, penalty, bounds=(-np.inf, np.inf)):
    """The minimiser of Huber's loss, by L-BFGS-B."""
    n = matrix.shape[1]

    def objective(x):
        r = matrix @ x - data
        pull = np.clip(r, -threshold, threshold)
        return pull @ (r - pull / 2) + np.sum((penalty @ x) ** 2) / 2, (
            matrix.T @ pull + penalty.T @ (penalty @ x)
        )

    options = {"ftol": 0, "gtol": 1e-12, "maxiter": 20_000, "maxfun": 10**5, "maxcor": 40}
    return scipy.optimize.minimize(
        objective, np.zeros(n), method="L-BFGS-B", jac=True, bounds=[bounds] * n, options=options
    ).x


def distance(x, exact):
    return np.linalg.norm(x.ravel() - exact) / np.linalg.norm(exact)


def with_outliers(data, seed=0):
    rng = np.random.default_rng(seed)
    return data + (rng.random(data.shape) < 0.1) * rng.normal(0, 5 * data.std(), data.shape)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("bounds", [(0, None), (None, 0.1), (-0.2, 0.3)])
def test_bounds_on_badly_scaled_columns(seed, bounds):
    rng = np.random.default_rng(seed)
    A, data = rng.normal(size=(40, 25)) * np.logspace(0, seed, 25), 3 * rng.normal(size=40)
    low, high = (d if b is None else b for b, d in zip(bounds, (-np.inf, np.inf), strict=True))
    x, exact = ops.solve(A, data, bounds=bounds).x, bounded(A, data, low, high)
    assert distance(x, exact) <= 2e-6
    assert low <= x.min() and x.max() <= high


PROBLEMS = {
    "shaw": (lambda: ops.gallery.shaw(64), 1e-5),
    "phillips": (lambda: ops.gallery.phillips(100), 1e-4),
    "heat": (lambda: ops.gallery.heat(100), 1e-6),
    "deblurring": (lambda: ops.gallery.deblurring(20), 1e-3),
    "scattered": (lambda: ops.gallery.scattered(20), 1e-5),
    "inpainting": (lambda: ops.gallery.inpainting(20, known=0.3), 1e-2),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_bounds_on_the_gallery(name):
    p, lam = PROBLEMS[name][0](), PROBLEMS[name][1]
    low, high = np.quantile(p.x, [0.2, 0.9])
    result = ops.solve(p.A, p.data, regularizer=p.regularizer, lam=lam, bounds=(low, high))
    exact = bounded(*stacked(p.A, p.data, p.regularizer, lam), low, high)
    assert distance(result.x, exact) <= 2e-6
    assert np.isin(result.x, [low, high]).sum() >= 0.9 * np.isin(exact, [low, high]).sum() > 0
    assert result.iterations <= 30


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("confined", [False, True])
def test_huber_on_the_gallery(name, confined):
    p, lam = PROBLEMS[name][0](), 0.05
    data, threshold = with_outliers(p.data), 0.1 * p.data.std()
    bounds = tuple(np.quantile(p.x, [0.2, 0.9])) if confined else (-np.inf, np.inf)
    options = {"regularizer": p.regularizer, "lam": lam, "bounds": bounds}
    result = ops.solve(p.A, data, loss=ops.Huber(threshold), **options)
    penalty = np.sqrt(lam) * p.regularizer.todense()
    exact = robust(p.A.todense(), data.ravel(), threshold, penalty, bounds)
    assert distance(result.x, exact) <= 1e-5
    assert result.iterations <= 60


def test_the_default_threshold_is_that_of_the_final_residual():
    rng = np.random.default_rng(0)
    A, weights = rng.normal(size=(200, 5)), rng.random(200) * (np.arange(200) >= 120)
    data = with_outliers(A.sum(axis=1) + rng.normal(0, 0.1, 200))
    x = ops.solve(A, data, weights=weights, loss="huber").x
    A, data = (np.sqrt(weights) * A.T).T[120:], (np.sqrt(weights) * data)[120:]
    threshold = 1.345 * 1.482602 * np.median(np.abs(A @ x - data))
    assert_allclose(x, robust(A, data, threshold, np.zeros((1, 5))), atol=1e-5)


@pytest.mark.parametrize("outlier", [0, 50])
def test_huber_finds_an_exact_line(outlier):
    A = np.stack([np.ones(20), np.arange(20)], axis=1)
    data = A @ [1, 2] + outlier * (np.arange(20) == 7)
    assert_allclose(ops.solve(A, data, loss="huber").x, [1, 2], atol=1e-5)


def test_huber_on_complex_data():
    data = np.array([0, 0, 60 + 80j])
    x = ops.solve(np.ones((3, 1)), data, loss=ops.Huber(1)).x
    assert_allclose(x, [0.3 + 0.4j], atol=1e-6)


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_scale_changes_nothing(scale):
    p = ops.gallery.shaw(32)
    data, options = with_outliers(p.data), {"lam": 1e-2, "loss": "huber"}
    plain = ops.solve(p.A, data, bounds=(0.3, 1.2), **options)
    scaled = ops.solve(p.A, scale * data, bounds=(0.3 * scale, 1.2 * scale), **options)
    assert_allclose(scaled.x / scale, plain.x, atol=1e-6)


def test_columns_priors_and_bounds_as_arrays():
    rng = np.random.default_rng(0)
    A, data, prior = rng.normal(size=(9, 6)), rng.normal(size=(9, 3)), rng.normal(size=(6, 3))
    low, high = np.array([0, 0, -np.inf, 0.25, -1, 0]), np.array([np.inf, 1, 0, 0.25, 1, 0.1])
    x = ops.solve(A, data, lam=4, prior=prior, bounds=(low, high)).x
    for k in range(3):
        matrix, rhs = np.vstack([A, 2 * np.eye(6)]), np.concatenate([data[:, k], 2 * prior[:, k]])
        assert_allclose(x[:, k], bounded(matrix, rhs, low, high + 1e-12), atol=1e-6)


def test_bounds_that_change_nothing_cost_one_round():
    result = ops.solve(np.eye(2), [1, 2], bounds=(0, 3))
    assert result.iterations == 1
    assert_allclose(result.x, [1, 2])


def test_corners():
    assert_array_equal(ops.solve(np.eye(2), [-1, -2], bounds=(0, None)).x, [0, 0])
    assert_array_equal(ops.solve(np.eye(2), [0, 0], bounds=(1, 2), loss="huber").x, [1, 1])
    assert_allclose(ops.solve([[1, 0, 0], [0, 1, 0]], [-1, 2], bounds=(0, None)).x, [0, 2, 0])
    x = ops.solve(np.eye(2), np.float32([0, 1]), bounds=(0.3, 0.6)).x
    assert x.dtype == np.float32
    assert 0.3 <= float(x[0]) < 0.3001 and 0.5999 < float(x[1]) <= 0.6


def test_a_rule_that_tends_to_the_lasso():
    rng = np.random.default_rng(0)
    A = np.linalg.qr(rng.normal(size=(30, 12)))[0]
    truth = np.array([3, -2, 0.2, 0, 0, -0.4, 5, 0, 0, 1.5, 0, 0.1])
    rule = ops.Reweighted(lambda x: ops.Diagonal((np.abs(x) + 1e-12) ** -0.5))
    x = ops.solve(A, A @ truth, regularizer=rule, lam=1).x
    assert distance(x, np.sign(truth) * np.maximum(np.abs(truth) - 1, 0)) <= 2e-6


def test_a_rule_that_never_settles_says_so():
    rule = ops.Reweighted(lambda x: ops.Diagonal(np.where(x > 0.5, 3.0, 0.1)))
    with pytest.warns(ops.ConvergenceWarning, match="maxiter"):
        assert not ops.solve(np.eye(1), [1], regularizer=rule, lam=1, maxiter=50).converged


def test_rounds_can_be_watched_and_limited():
    p = ops.gallery.shaw(32)
    options = {"lam": 1e-3, "bounds": (0.3, 1.2)}
    states, result = list(ops.iterate(p.A, p.data, **options)), ops.solve(p.A, p.data, **options)
    assert [state.iteration for state in states] == list(range(1, result.iterations + 1))
    assert all(state.x.min() >= 0.3 for state in states)
    assert_array_equal(states[-1].x, result.x)
    with pytest.warns(ops.ConvergenceWarning):
        assert not ops.solve(p.A, p.data, maxiter=3, **options).converged


def test_outliers_do_not_mislead_the_choice_of_lam():
    p = ops.gallery.scattered(32, points=600)
    clean = p.error(ops.solve(p.A, p.data, regularizer=p.regularizer).x)
    x = ops.solve(p.A, with_outliers(p.data), regularizer=p.regularizer, loss="huber").x
    assert p.error(x) <= 1.6 * clean


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"bounds": 0}, "bounds must be a pair"),
        ({"bounds": (1, 0)}, "low is above high"),
        ({"bounds": (np.nan, 1)}, "bounds must be real"),
        ({"bounds": (np.inf, None)}, "finite x"),
        ({"bounds": (np.zeros(5), 1)}, "bounds has shape"),
        ({"bounds": (0, 1), "stop": 2}, "stop"),
        ({"bounds": (0, 1), "regularizer": ops.Gradient(3), "lam": 0}, "outside bounds"),
        ({"bounds": (0, 1), "x0": [1j, 0, 0]}, "complex"),
        ({"loss": "l1"}, "loss must be one of"),
        ({"loss": "huber", "regularizer": ops.Gradient(3), "lam": 0}, "needs lam > 0"),
        ({"regularizer": ops.Reweighted(lambda x: ops.Gradient(4)), "lam": 1}, "rule's"),
    ],
)
def test_bad_input_is_named(options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        ops.solve(ops.Sample([True, False, True]), [0, 2], **options)


@pytest.mark.parametrize("loss", ["huber", ops.Huber(0.1)])
@pytest.mark.parametrize("wild", [1e9, 1e20, 3.4e38])
def test_it_does_not_matter_how_far_out_an_outlier_lies(loss, wild):
    rng = np.random.default_rng(0)
    A = rng.normal(size=(60, 8))
    data, signs = A.sum(axis=1) + rng.normal(0, 0.1, 60), np.array([1, -1, 1])
    near, far = (ops.solve(A, np.r_[size * signs, data[3:]], loss=loss) for size in (50, wild))
    assert far.converged
    assert distance(far.x, near.x) < 1e-5


def test_huge_data_that_the_model_explains_are_no_outliers():
    groups = np.repeat(np.eye(3), [9, 4, 4], axis=0)
    noise = np.random.default_rng(0).normal(0, 0.1, 17)
    result = ops.solve(groups, groups @ [1, 1e4, 1e8] + noise, loss=ops.Huber(1.0), tol=1e-11)
    assert_allclose(result.x, [1, 1e4, 1e8] + np.linalg.lstsq(groups, noise)[0], atol=1e-3)


def test_the_greatest_float_is_no_bound():
    x = ops.solve(np.eye(2), [-1e-3, 1e-3], bounds=(0, np.finfo(float).max)).x
    assert_allclose(x, [0, 1e-3], atol=1e-9)


def test_watching_the_rounds_of_several_columns_changes_nothing():
    rng = np.random.default_rng(0)
    A, data, seen = rng.normal(size=(30, 6)), rng.normal(size=(30, 3)), []
    alone = ops.solve(A, data, bounds=(0, None))
    watched = ops.solve(A, data, bounds=(0, None), callback=seen.append)
    assert_array_equal(alone.x, watched.x)
    assert alone.iterations == watched.iterations == len(seen)
