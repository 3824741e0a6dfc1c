"""The estimators' coefficients, against scikit-learn, NIST and exact arithmetic."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.sparse.linalg import aslinearoperator, lsqr
from sklearn.datasets import load_digits
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import opsolve as ops
from opsolve.core.tiles import Table
from opsolve.learn import LeastSquaresClassifier, LeastSquaresRegressor, RandomFeatures
from opsolve.learn.centring import centred
from opsolve.testing import check_operator
from tests.nist import REGRESSIONS

FORMS = {"dense": np.array, "sparse": scipy.sparse.csr_array, "operator": aslinearoperator}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
stored_forms = pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
# By the SVD, by a sketch, and by plain iteration on a tall and on a wide matrix.
SHAPES = [(60, 8), (4000, 100), (600, 250), (250, 600)]


def sample(m, n, targets=(), seed=0):
    rng = np.random.default_rng(seed)
    X = (1 + rng.standard_normal((m, n))) * (rng.random((m, n)) < 0.4)
    y = X @ rng.standard_normal((n, *targets)) + rng.standard_normal((m, *targets)) + 50
    return X, y, rng.uniform(0.2, 3, m) * (rng.random(m) < 0.9)


def assert_near(found, wanted, tol=1e-5):
    assert np.shape(found) == np.shape(wanted)
    assert np.linalg.norm(found - wanted) <= tol * np.linalg.norm(wanted)


def parameters(model):
    return np.r_[model.intercept_, model.coef_]


def rational_fit(X, y):
    """The bias and weights, from the normal equations in exact arithmetic."""
    table = np.vectorize(Fraction)(np.column_stack([np.ones(len(X)), X, y]))
    system = table[:, :-1].T @ table
    for k in range(len(system)):
        pivot = system[k] / system[k, k]
        system -= np.outer(system[:, k], pivot)
        system[k] = pivot
    return system[:, -1].astype(float)


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@every_form
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize(("bias", "weighted"), [(True, True), (True, False), (False, True)])
def test_coefficients_match_ridge(form, shape, bias, weighted):
    X, y, weights = sample(*shape, targets=(2,))
    weights = weights if weighted else None
    ours = LeastSquaresRegressor(fit_intercept=bias).fit(form(X), y, weights)
    theirs = Ridge(fit_intercept=bias, solver="cholesky").fit(X, y, weights)
    assert_near(ours.coef_, theirs.coef_)
    assert_near(ours.intercept_, theirs.intercept_ + np.zeros(2))
    assert_near(ours.predict(form(X)), theirs.predict(X))


@stored_forms
@pytest.mark.parametrize("shape", SHAPES[:3], ids=str)
def test_badly_scaled_columns_match_ridge(form, shape):
    X, y, weights = sample(*shape)
    scale = np.logspace(-4, 6, shape[1])
    ours = LeastSquaresRegressor().fit(form(X * scale), y, weights)
    theirs = Ridge(solver="cholesky").fit(X * scale, y, weights)
    assert_near(ours.coef_, theirs.coef_)
    assert_near(ours.coef_ * scale, theirs.coef_ * scale, 1e-4)


@every_form
def test_one_feature_in_other_units(form):
    X = np.random.default_rng(0).standard_normal((500, 2))
    y, X = X.sum(axis=1), form(X * [1, 1e6])
    assert LeastSquaresRegressor().fit(X, y).score(X, y) > 0.9999


@stored_forms
@pytest.mark.parametrize("classes", [2, 10])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 5, 1: 0.2}])
def test_coefficients_match_ridge_classifier(form, classes, class_weight):
    X, y = load_digits(n_class=classes, return_X_y=True)
    weights = np.random.default_rng(0).random(len(y))
    ours = LeastSquaresClassifier(class_weight=class_weight).fit(form(X), y, weights)
    theirs = RidgeClassifier(class_weight=class_weight, solver="cholesky").fit(X, y, weights)
    assert_near(ours.coef_, np.atleast_2d(theirs.coef_))
    assert_near(ours.decision_function(form(X)), theirs.decision_function(X))
    assert np.array_equal(ours.predict(form(X)), theirs.predict(X))


@stored_forms
@pytest.mark.parametrize("name", REGRESSIONS)
def test_certified_regressions(form, name):
    X, y, certified = REGRESSIONS[name]
    assert_allclose(parameters(LeastSquaresRegressor(lam=0).fit(form(X), y)), certified, 1e-5)
    widened = form(np.column_stack([np.ones(len(X)), X]))
    model = LeastSquaresRegressor(lam=0, fit_intercept=False).fit(widened, y)
    assert_allclose(model.coef_, certified, 1e-5)


@stored_forms
@pytest.mark.parametrize("seed", range(3))
def test_every_coefficient_of_collinear_data_in_wild_units(form, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((30, 1)) + 1e-5 * rng.standard_normal((30, 5)) + 100
    y = X.sum(axis=1) + 1e-3 * rng.standard_normal(30)
    X *= np.logspace(-12, 12, 5)
    model = LeastSquaresRegressor(lam=0).fit(form(X), y)
    assert_allclose(parameters(model), rational_fit(X, y), 1e-6)


@stored_forms
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_mean_that_dwarfs_the_spread(form, shape):
    X, y, weights = sample(*shape)
    X[:, :2] = np.round(8 * X[:, :2])
    near = LeastSquaresRegressor().fit(X, y, weights)
    X[:, :2] += [1e15, -1e12]
    assert_near(LeastSquaresRegressor().fit(form(X), y, weights).coef_, near.coef_)


@every_form
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_least_norm_weights_leave_the_bias_out(form, shape):
    X, y, weights = sample(*shape)
    X[:, 0], X[:, 1], X[:, 2], X[:, 3] = 0, 1234.567, X[:, 4], 2 * X[:, 5]
    X[:, 6] = X[:, 6] > 0
    X[:, 7] = 1 - X[:, 6]
    model = LeastSquaresRegressor(lam=0).fit(form(X), y, weights)
    shifted, root = X - X[0], np.sqrt(weights)
    mean, level = np.average(X, 0, weights), np.average(y, 0, weights)
    A = root[:, None] * (shifted - np.average(shifted, 0, weights))
    wanted = np.linalg.lstsq(A, root * (y - level), rcond=1e-10)[0]
    assert_near(model.coef_, wanted)
    assert_near(model.intercept_, level - mean @ wanted)


@stored_forms
def test_a_column_and_its_shifted_copy_share_their_weight(form):
    t = np.random.default_rng(0).integers(100, size=77)
    model = LeastSquaresRegressor(lam=0).fit(form(np.column_stack([t, t + 1.7e9])), 2 * t)
    assert_allclose(model.coef_, [1, 1])


@stored_forms
@pytest.mark.parametrize("rows", [200, 60_000])
def test_least_norm_in_wild_units(form, rows):
    X, y, _ = sample(rows, 20)
    scale, plain = np.logspace(-9, 9, 20), LeastSquaresRegressor(lam=0).fit(X, y).coef_
    X = np.column_stack([X * scale, X[:, -1] * scale[-1]])
    wanted = np.r_[(plain / scale)[:-1], [plain[-1] / scale[-1] / 2] * 2]
    assert_allclose(LeastSquaresRegressor(lam=0).fit(form(X), y).coef_, wanted, 1e-4)


@every_form
def test_a_column_that_is_constant_but_for_rounding(form):
    X, y, _ = sample(200, 4)
    X[:, 0] = (abs(X + 9) / abs(X + 9).sum(axis=1, keepdims=True)).sum(axis=1)
    assert np.ptp(X[:, 0]) > 0
    wanted = np.r_[0, LeastSquaresRegressor(lam=0).fit(X[:, 1:], y).coef_]
    assert_near(LeastSquaresRegressor(lam=0).fit(form(X), y).coef_, wanted)


@every_form
@pytest.mark.parametrize("lam", [0, 1])
def test_nothing_to_learn(form, lam):
    X, y, _ = sample(30, 3)
    for features, target in [(X, 0 * y + 0.1), (0 * X + 0.3, y), (X[:1], y[:1])]:
        model = LeastSquaresRegressor(lam).fit(form(features), target)
        assert not model.coef_.any()
        assert_allclose(model.intercept_, target.mean())
    xor = LeastSquaresRegressor(lam).fit(
        form(np.array([[0, 0], [0, 1], [1, 0], [1, 1]])), [0, 1, 1, 0]
    )
    assert_allclose(parameters(xor), [0.5, 0, 0], atol=1e-12)


@every_form
@pytest.mark.parametrize("shape", [(60, 36), (4000, 144), (300, 576)], ids=str)
def test_smooth_weight_images(form, shape):
    X, y, _ = sample(*shape, targets=(3,))
    G = ops.Gradient((int(shape[1] ** 0.5),) * 2)
    model = LeastSquaresRegressor(5, regularizer=G).fit(form(X), y)
    A, penalty = X - X.mean(axis=0), G.todense()
    assert_near(model.coef_.T, np.linalg.solve(A.T @ A + 5 * penalty.T @ penalty, A.T @ y))


def test_an_operator_on_a_grid_as_features():
    blur = ops.Convolve((6, 5), np.ones((3, 3)))
    y = np.random.default_rng(0).random(30)
    model = LeastSquaresRegressor().fit(blur, y)
    assert_near(model.predict(blur), Ridge().fit(blur.todense(), y).predict(blur.todense()))


@every_form
def test_stopping_early_gives_lsqrs_iterate(form):
    X, y, _ = sample(200, 40)
    model = LeastSquaresRegressor(lam=0, stop=3).fit(form(X), y)
    assert model.n_iter_ == 3
    assert_near(model.coef_, lsqr(X - X.mean(axis=0), y - y.mean(), iter_lim=3)[0])


def exact_gcv(X, y, weights, lams):
    """From the hat matrix of the model with a column of ones."""
    root = np.sqrt(weights[weights > 0])
    A, b = root[:, None] * np.c_[np.ones(len(X)), X][weights > 0], root * y[weights > 0]
    penalty, gram = np.diag(np.r_[0, np.ones(X.shape[1])]), A.T @ A
    rests = (np.eye(len(A)) - A @ np.linalg.solve(gram + lam * penalty, A.T) for lam in lams)
    return np.array([np.sum((rest @ b) ** 2) / np.trace(rest) ** 2 for rest in rests])


@every_form
@pytest.mark.parametrize("shape", [(150, 30), (80, 120)], ids=str)
def test_auto_minimises_gcv_with_the_bias_counted(form, shape):
    X, y, weights = sample(*shape)
    y += 4 * np.random.default_rng(1).standard_normal(len(y))
    model = LeastSquaresRegressor("auto").fit(form(X), y, weights)
    chosen, *others = exact_gcv(X, y, weights, [model.lam_, *np.logspace(-2, 4, 40)])
    assert chosen <= 1.001 * min(others)
    theirs = Ridge(model.lam_).fit(X, y, weights)
    assert_near(parameters(model), parameters(theirs))


@pytest.mark.filterwarnings("ignore::opsolve.SelectionWarning")
@pytest.mark.parametrize("shape", [(300, 50), (100, 300)], ids=str)
@pytest.mark.parametrize("rule", ["auto", "cv"])
def test_pure_noise_is_not_fitted(shape, rule):
    X, y = sample(*shape)[0], np.random.default_rng(1).standard_normal(shape[0])
    fresh = sample(*shape, seed=2)[0]
    assert LeastSquaresRegressor(rule).fit(X, y).predict(fresh).std() < 0.3


def test_stopping_by_a_rule_beats_running_on():
    X, y, _ = sample(2000, 180)
    y += 8 * np.random.default_rng(1).standard_normal(len(y))
    early, late = (LeastSquaresRegressor(0, stop=s).fit(X[:200], y[:200]) for s in ("auto", None))
    assert early.n_iter_ < 20
    assert early.score(X[200:], y[200:]) > max(late.score(X[200:], y[200:]), 0.1)


def test_random_state_seeds_the_folds():
    X, y, _ = sample(60, 30)
    lams = [LeastSquaresRegressor("cv", random_state=s).fit(X, y).lam_ for s in (None, None, 1)]
    assert lams[0] == lams[1] != lams[2]


def test_validation_data_are_given_the_bias():
    X, y, _ = sample(300, 40)
    y += 4 * np.random.default_rng(1).standard_normal(len(y))
    ours = LeastSquaresRegressor(ops.Validation(X[60:], y[60:])).fit(X[:60], y[:60])
    models = (Ridge(lam).fit(X[:60], y[:60]) for lam in np.logspace(-1, 3, 30))
    assert ours.score(X[60:], y[60:]) > max(m.score(X[60:], y[60:]) for m in models) - 1e-3


def test_cross_validation_on_random_labels_is_chance():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((400, 300)), rng.integers(2, size=400)
    assert LeastSquaresClassifier().fit(X, y).score(X, y) > 0.95
    assert 0.42 < cross_val_score(LeastSquaresClassifier(), X, y).mean() < 0.58


@pytest.mark.parametrize("dtype", ["f4", ">f4", ">f8", "u1", "i8", "?"])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, lambda X: X[::-1, ::2]])
def test_types_and_layouts(dtype, layout):
    X, y, _ = sample(2500, 240)
    X = layout(abs(40 * X).astype(dtype))
    X.flags.writeable = False
    model, single = LeastSquaresRegressor().fit(X, y), "f4" in dtype
    assert model.coef_.dtype == model.predict(X).dtype == (np.float32 if single else np.float64)
    assert_near(model.coef_, Ridge().fit(X.astype(float), y).coef_, 1e-4 if single else 1e-5)


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_a_memory_map_is_not_copied(dtype, tmp_path):
    rng = np.random.default_rng(0)
    np.save(tmp_path / "X.npy", rng.integers(100, 120, (60_000, 200), np.uint8).astype(dtype))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    y, model = X[:, 0] + rng.random(len(X)), LeastSquaresRegressor()
    model.fit(X[:5000], y[:5000])  # Compiling takes memory too.
    assert peak_bytes(lambda: model.fit(X, y).predict(X)) < 3 * X.size
    assert abs(model.coef_[0] - 1) < 0.01


def test_sparse_features_stay_sparse():
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((30_000, 20_000), density=2e-4, format="csr", rng=rng)
    X = scipy.sparse.hstack([X, 1e9 + rng.random((30_000, 1))], format="csr")
    y, model, before = rng.random(30_000), LeastSquaresRegressor(), X.copy()
    model.fit(X, y)
    assert peak_bytes(lambda: model.fit(X, y)) < 20e6
    assert (before != X).nnz == 0
    residual = y - model.predict(X)
    assert_near(X[:, :-1].T @ residual, model.coef_[:-1], 1e-4)


def test_threads_do_not_change_the_bits():
    X, y, _ = sample(9000, 120, targets=(3,))
    count, fits = ops.get_threads(), []
    try:
        for threads in (1, 3):
            ops.set_threads(threads)
            fits.append(LeastSquaresRegressor().fit(X, y).coef_)
    finally:
        ops.set_threads(count)
    assert np.array_equal(*fits)


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray])
def test_tiles_cover_the_matrix(layout):
    rng = np.random.default_rng(0)
    X, origin = layout(rng.random((1700, 1100))), rng.random(1100)
    A, mixer = Table(X, origin), scipy.sparse.random_array((9, 1700), density=0.1, rng=rng)
    for count in [(), (3,), (70,)]:
        x, y = rng.random((1100, *count)), rng.random((1700, *count))
        assert_near(A @ x, (X - origin) @ x, 1e-12)
        assert_near(A.H @ y, (X - origin).T @ y, 1e-12)
    picker = scipy.sparse.eye_array(5, 1700, k=3, format="csr")
    for rows in (mixer, mixer.toarray(), picker, 2 * picker):
        assert_near(A._combine_rows(rows), rows @ (X - origin), 1e-12)


@stored_forms
def test_the_centred_operator_describes_itself_truly(form):
    X, y, weights = sample(40, 5)
    X[:, 0] += 1000
    A, matrix = centred(form(X), y, weights, scored=False)[0], X - np.average(X, 0, weights)
    check_operator(A)
    kept, mixer = weights > 0, scipy.sparse.csr_array(X.T * weights)
    assert_near(A.todense()[kept], matrix[kept], 1e-10)
    assert_near(A._column_squares(weights), weights @ matrix**2, 1e-10)
    assert_near(scipy.sparse.csr_array(A._combine_rows(mixer)).toarray(), mixer @ matrix, 1e-8)


@stored_forms
@pytest.mark.parametrize("width", [20_000, 20_001])
def test_random_features_approximate_the_gaussian_kernel(form, width):
    X = sample(150, 6)[0]
    features = RandomFeatures(width).fit(form(X))
    assert_allclose(features.gamma_, 1 / X.var(axis=0).sum())
    F = features.transform(form(X)).todense()
    assert abs(F @ F.T - rbf_kernel(X, gamma=features.gamma_)).max() < 0.04


def test_random_features_fit_as_their_matrix_does():
    X, y = load_digits(return_X_y=True)
    model = make_pipeline(RandomFeatures(300), LeastSquaresClassifier(0.1)).fit(X[::2], y[::2])
    A = model[0].transform(X[::2])
    check_operator(model[0].transform(X[:20]))
    assert_near(model[1].coef_, RidgeClassifier(0.1).fit(A.todense(), y[::2]).coef_)
    linear = LeastSquaresClassifier().fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > linear.score(X[1::2], y[1::2]) + 0.03


@pytest.mark.parametrize(("samples", "width"), [(80_000, 300), (2000, 6000)])
def test_random_features_are_never_held_whole(samples, width):
    X = np.random.default_rng(0).random((samples, 3), np.float32)
    y = np.sin(4 * X[:, 0]) * X[:, 1]
    model = make_pipeline(RandomFeatures(width), LeastSquaresRegressor(tol=1e-2))
    assert peak_bytes(lambda: model.fit(X, y)) < 0.4 * 8 * samples * width
    assert model.score(X, y) > 0.99


def test_random_features_are_seeded():
    X, state = sample(20, 3)[0], np.random.get_state()[1].copy()  # noqa: NPY002
    draws = [RandomFeatures(random_state=seed).fit(X).projections_ for seed in (None, None, 1)]
    assert np.array_equal(draws[0], draws[1]) and not np.allclose(draws[0], draws[2])
    assert np.array_equal(state, np.random.get_state()[1])  # noqa: NPY002


@pytest.mark.parametrize("options", [{"lam": "auto"}, {"lam": "cv"}, {"lam": 0, "stop": "auto"}])
@pytest.mark.parametrize(("n", "units"), [(20, 1e10), (1700, 1e3), (1700, 1e6), (1700, 1e10)])
def test_one_long_column_does_not_mislead_a_rule(n, units, options):
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((7000, n), density=10 / n, rng=rng)
    X = scipy.sparse.hstack([X, units * rng.random((7000, 1))], "csr")
    y = X @ np.r_[rng.standard_normal(n), 1 / units] + 0.3 * rng.standard_normal(7000)
    model = LeastSquaresRegressor(**options).fit(X[:6000], y[:6000])
    assert model.score(X[6000:], y[6000:]) > 0.9
