"""Rules for lam and stop, against dense formulas and the true solution."""

import warnings

import numpy as np
import pytest
import scipy.sparse

import opsolve as ops
from opsolve import gallery
from opsolve.selection import krylov, splits
from opsolve.selection.factored import Factored
from opsolve.selection.lams import LamScan
from opsolve.selection.waves import Waves
from opsolve.solving.request import as_request
from opsolve.solving.tuning import choose_lam, subject_of
from tests.benchmarks.selection import excess, tension
from tests.cases import photograph

WORDS = ("auto", "gcv", "cv", "holdout", "lcurve", "discrepancy")


@pytest.fixture
def iterative(monkeypatch):
    """Send small problems down the routes of large ones."""
    monkeypatch.setattr(Factored, "suits", staticmethod(lambda subject: False))


def regression(rows=60, columns=12, dtype=float, targets=()):
    rng = np.random.default_rng(0)

    def draw(*shape):
        values = rng.standard_normal(shape)
        return values + 1j * rng.standard_normal(shape) if dtype is complex else values

    A = draw(rows, columns) * np.geomspace(1, 0.05, columns)
    x = 1 + 0.7 * np.cumsum(draw(columns, *targets), axis=0)
    return A, A @ x + draw(rows, *targets), rng.uniform(0.5, 2, rows)


def dense_x(A, data, G, lam, weights):
    back = A.conj().T * weights
    return np.linalg.solve(back @ A + lam * G.T @ G, back @ data)


def dense_gcv(A, data, G, lam, weights, probes=None):
    A, data = (A.T * weights**0.5).T, (data.T * weights**0.5).T
    rest = np.eye(len(A)) - A @ dense_x(A, np.eye(len(A)), G, lam, 1)
    trace = np.trace(rest) if probes is None else np.vdot(probes, rest @ probes) / probes.shape[1]
    return np.mean(abs(rest @ data) ** 2) * (len(A) / trace.real) ** 2


def around(selection, reach=100):
    near = abs(np.log(selection.values / selection.value)) < np.log(reach)
    return selection.values[near], selection.scores[near]


@pytest.mark.parametrize("shape", [(60, 12), (20, 30)])
@pytest.mark.parametrize("penalty", [ops.Identity, ops.Gradient])
@pytest.mark.parametrize(("dtype", "targets"), [(float, ()), (complex, ()), (float, (3,))])
def test_gcv_matches_the_dense_formula(shape, penalty, dtype, targets):
    A, data, weights = regression(*shape, dtype, targets)
    G = penalty(shape[1])
    result = ops.solve(A, data, regularizer=G, lam="gcv", weights=weights)
    lams, scores = around(result.selection)
    wanted = [dense_gcv(A, data, G.todense(), lam, weights) for lam in lams]
    np.testing.assert_allclose(scores, wanted, rtol=1e-5)
    assert result.lam == result.selection.value == lams[np.argmin(scores)]
    x = dense_x(A, data, G.todense(), result.lam, weights)
    np.testing.assert_allclose(result.x, x, atol=1e-6)


@pytest.mark.parametrize("penalty", [ops.Identity, ops.Gradient])
@pytest.mark.parametrize("dtype", [float, complex])
def test_iterative_gcv_matches_the_dense_formula_for_its_probes(iterative, penalty, dtype):
    A, data, weights = regression(200, 80, dtype)
    G = penalty(80)
    selection = ops.solve(A, data, regularizer=G, lam="gcv", weights=weights).selection
    probes = subject_of(as_request(A, data, lam="gcv", weights=weights)).probes(None, 0)
    lams, scores = around(selection, 3)
    wanted = [dense_gcv(A, data, G.todense(), lam, weights, probes) for lam in lams]
    np.testing.assert_allclose(scores, wanted, rtol=3e-3)


@pytest.mark.parametrize("penalty", [ops.Identity, ops.Laplacian])
@pytest.mark.parametrize("boundary", ["reflect", "wrap"])
def test_gcv_by_transform_matches_the_dense_formula(iterative, penalty, boundary):
    x = gallery.scene((14, 17))
    A = ops.Convolve(x.shape, np.outer([1, 3, 1], [1, 2, 1]) / 20, boundary=boundary)
    G = penalty(x.shape) if penalty is ops.Identity else penalty(x.shape, boundary=boundary)
    data = A @ x + np.random.default_rng(0).normal(0, 0.03, x.shape)
    request = as_request(A, data, regularizer=G)
    assert isinstance(LamScan([subject_of(request)]).families[0], Waves)
    result = ops.solve(A, data, regularizer=G, lam="gcv")
    dense = A.todense(), data.ravel(), G.todense()
    lams, scores = around(result.selection)
    wanted = [dense_gcv(*dense, lam, np.ones(x.size)) for lam in lams]
    np.testing.assert_allclose(scores, wanted, rtol=2e-3)
    np.testing.assert_allclose(result.x.ravel(), dense_x(*dense, result.lam, 1), atol=1e-5)


@pytest.mark.parametrize("route", ["factored", "iterative"])
@pytest.mark.parametrize("penalty", [ops.Identity, ops.Gradient])
@pytest.mark.filterwarnings("ignore::opsolve.SelectionWarning")
def test_cross_validation_matches_refitting(request, route, penalty):
    if route == "iterative":
        request.getfixturevalue(route)
    (A, data, weights), G, prior = regression(), penalty(12), np.cos(2 * np.arange(12))
    rule = ops.CrossValidation(4, seed=3)
    result = ops.solve(A, data, regularizer=G, lam=rule, weights=weights, prior=prior)
    data = data - A @ prior

    def score(lam):
        total = 0
        for fold in splits.folds(np.ones(60, bool), 4, 3):
            x = dense_x(A, data, G.todense(), lam, weights * ~fold)
            total += (weights * (A @ x - data) ** 2)[fold].sum()
        return total / 60

    lams, scores = around(result.selection, 3)
    rtol = 1e-9 if route == "factored" else 5e-3
    np.testing.assert_allclose(scores, list(map(score, lams)), rtol=rtol)
    x = prior + dense_x(A, data, G.todense(), result.lam, weights)
    np.testing.assert_allclose(result.x, x, atol=1e-5)


def test_validation_scores_the_users_own_data():
    A, data, _ = regression()
    result = ops.solve(A[:40], data[:40], lam=ops.Validation(A[40:], data[40:]))
    lams, scores = around(result.selection)
    xs = [dense_x(A[:40], data[:40], np.eye(12), lam, 1) for lam in lams]
    np.testing.assert_allclose(scores, [np.mean((A[40:] @ x - data[40:]) ** 2) for x in xs])


def test_a_tall_table_is_read_in_blocks():
    A, data, weights = regression(9000, 400)
    weights[::7] = 0
    selection = ops.solve(A, data, lam="gcv", weights=weights).selection
    x = dense_x(A, data, np.eye(400), selection.value, weights)
    residual = selection.residual_norms[selection.values == selection.value]
    np.testing.assert_allclose(residual, np.sqrt(weights @ (A @ x - data) ** 2))


@pytest.mark.parametrize("name", ["shaw", "deblurring", "scattered"])
def test_the_discrepancy_principle_fits_to_the_noise(name):
    p = gallery.PROBLEMS[name](40)
    rule = ops.Discrepancy(1.1)
    x = ops.solve(p.A, p.data, regularizer=p.regularizer, lam=rule, noise=p.noise).x
    assert np.sqrt(np.mean((p.A @ x - p.data) ** 2)) == pytest.approx(1.1 * p.noise, rel=0.01)
    steps = ops.solve(p.A, p.data, stop=rule, noise=p.noise)
    residuals = steps.history.residual / np.sqrt(p.data.size)
    assert residuals[-1] <= 1.1 * p.noise < residuals[-2]


def test_the_corner_is_where_the_dense_l_curve_bends_most():
    p = gallery.shaw()
    lams = np.geomspace(1e-8, 1, 400)
    xs = np.array([dense_x(p.A.todense(), p.data, np.eye(64), lam, 1) for lam in lams])
    u, v = (np.log(np.linalg.norm(w, axis=1)) for w in ((p.A @ xs.T).T - p.data, xs))
    du, dv = np.gradient(u), np.gradient(v)
    curvature = (du * np.gradient(dv) - dv * np.gradient(du)) / np.hypot(du, dv) ** 3
    assert 0.5 < ops.solve(p.A, p.data, lam="lcurve").lam / lams[np.argmax(curvature)] < 2


@pytest.mark.parametrize(("share", "noise"), [(0.05, 0.1), (0.2, 0.03), (0.5, 0.01)])
def test_auto_loses_little_on_a_photograph(share, noise):
    x, rng = photograph((192, 192), "coffee"), np.random.default_rng(0)
    A = ops.Sample(rng.random(x.shape) < share)
    data, G = A @ x + rng.normal(0, noise, A.out_shape), tension(x.shape)
    lams = np.geomspace(1e-3, 30, 14)
    errors = [np.linalg.norm(ops.solve(A, data, regularizer=G, lam=lam).x - x) for lam in lams]
    found = np.linalg.norm(ops.solve(A, data, regularizer=G).x - x)
    assert 20 * np.log10(found / min(errors)) < 0.2


@pytest.mark.parametrize(
    ("name", "parameter", "penalty", "limit"),
    [
        ("gravity", "lam", ops.Gradient, 1.2),
        ("phillips", "lam", ops.Laplacian, 1.2),
        ("heat", "lam", None, 1.5),
        ("deblurring", "lam", ops.Gradient, 1.2),
        ("deblurring", "lam", None, 1.5),
        ("deblurring", "stop", None, 1.2),
        ("gravity", "stop", None, 1.2),
    ],
)
def test_auto_is_near_the_best_over_draws(name, parameter, penalty, limit):
    ratios = []
    for seed in range(20):
        p = gallery.PROBLEMS[name](40, seed=seed)
        G = penalty and penalty(p.x.shape)
        ratios += list(excess(p.A, p.data, p.x, None, ["auto"], parameter, regularizer=G))
    assert np.median(ratios) < limit and max(ratios) < 2 * limit


@pytest.mark.parametrize("name", ["gravity", "deblurring", "scattered", "inpainting"])
@pytest.mark.parametrize("rule", ["auto", "holdout"])
def test_units_do_not_change_the_choice(name, rule):
    p = gallery.PROBLEMS[name](40)
    lam = ops.solve(p.A, p.data, regularizer=p.regularizer, lam=rule).lam
    scaled = ops.solve(1e-6 * p.A, 1e9 * p.data, regularizer=1e4 * p.regularizer, lam=rule)
    assert scaled.lam * 1e20 == pytest.approx(lam, rel=0.05)


def test_a_large_offset_and_unread_values_do_not_change_the_choice():
    rng, x = np.random.default_rng(0), gallery.scene(64)
    known, data = rng.random(x.shape) < 0.3, x + rng.normal(0, 0.05, x.shape)
    G = tension(x.shape)
    lam = ops.solve(ops.Sample(known), data[known], regularizer=G).lam
    masked = ops.solve(ops.Mask(known), np.where(known, data, 1e9), regularizer=G)
    weighted = ops.solve(ops.Identity(x.shape), data, regularizer=G, weights=known)
    raised = ops.solve(ops.Sample(known), data[known] + 1e5, regularizer=G)
    assert [r.lam for r in (masked, weighted, raised)] == pytest.approx([lam] * 3, rel=0.1)


@pytest.mark.parametrize("parameter", ["lam", "stop"])
@pytest.mark.parametrize("word", WORDS)
def test_the_same_call_gives_the_same_bits(parameter, word):
    p = gallery.deblurring(32)
    options = {parameter: word, "noise": p.noise}
    first, second = (ops.solve(p.A, p.data, **options) for _ in range(2))
    assert np.array_equal(first.x, second.x)
    plain = ops.solve(p.A, p.data, **{parameter: first.selection.value})
    np.testing.assert_allclose(first.x, plain.x, atol=1e-5)


@pytest.mark.parametrize("size", [12, 64])
@pytest.mark.parametrize("word", ["auto", "gcv", "cv"])
@pytest.mark.parametrize("seed", range(3))
def test_pure_noise_widens_the_search(size, word, seed):
    rng = np.random.default_rng(seed)
    A = ops.Sample(rng.random((size, size)) < 0.7)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = ops.solve(
            A, rng.normal(size=A.out_shape), regularizer=tension(A.in_shape), lam=word
        )
    assert result.x.std() < 0.4
    inside = result.selection.values[0] < result.lam < result.selection.values[-1]
    assert inside or [w.category for w in caught] == [ops.SelectionWarning]
    assert all(w.filename == __file__ for w in caught)


@pytest.mark.parametrize("name", ["shaw", "deriv2", "deblurring", "inpainting"])
def test_noiseless_data_are_fitted(name):
    p = gallery.PROBLEMS[name](40, noise_level=0)
    result = ops.solve(p.A, p.data, regularizer=p.regularizer)
    assert np.linalg.norm(p.A @ result.x - p.data) < 0.1 * np.linalg.norm(p.data)
    assert name == "inpainting" or p.error(result.x) < 0.05


@pytest.mark.parametrize("size", [8, 48])
@pytest.mark.parametrize("value", [0.0, 3.0])
@pytest.mark.parametrize("word", ["auto", "gcv", "cv"])
@pytest.mark.filterwarnings("error:.*fit the noise")
def test_data_that_every_lam_fits(size, value, word):
    p = gallery.inpainting(size, known=0.5)
    result = ops.solve(p.A, np.full(p.A.out_shape, value), regularizer=p.regularizer, lam=word)
    np.testing.assert_allclose(result.x, value, atol=1e-5)
    assert not ops.solve(p.A, 0 * p.data, stop=word).x.any()


def test_a_long_krylov_run_gives_way_to_solves(iterative, monkeypatch):
    A, data, _ = regression(300, 100)
    A = scipy.sparse.csr_array(A)
    lam = ops.solve(A, data, lam="gcv").lam
    monkeypatch.setattr(krylov, "_MOST_STEPS", 3)
    assert ops.solve(A, data, lam="gcv").lam == pytest.approx(lam, rel=0.2)


def test_channels_with_their_own_masks_share_one_lam():
    problems = [
        gallery.inpainting(40, noise_level=level, seed=1 + (level > 0.1)) for level in (0.1, 0.4)
    ]
    requests = [as_request(p.A, p.data, regularizer=p.regularizer) for p in problems]
    low, high = (choose_lam([request])[0].value for request in requests)
    assert low < choose_lam(requests)[0].value < high


@pytest.mark.parametrize("method", ["sd", "lsqr", "lsmr", "cg", "svd"])
def test_stop_rules_serve_every_method(method):
    p = gallery.gravity(32)
    result = ops.solve(p.A, p.data, stop="auto", method=method)
    assert p.error(result.x) < 0.15
    assert np.array_equal(
        result.x, ops.solve(p.A, p.data, stop=result.selection.value, method=method).x
    )


def test_stop_rules_take_x0_lam_and_columns():
    p = gallery.deblurring(32)
    steps = ops.solve(p.A, p.data, stop="gcv").iterations
    shifted = p.data + p.A @ p.x
    assert ops.solve(p.A, shifted, x0=p.x, stop="gcv").iterations == steps
    assert ops.solve(p.A, np.stack([p.data] * 2, -1), stop="gcv").iterations == steps
    assert p.error(ops.solve(p.A, p.data, lam=1e-6, stop="auto").x) < 0.25
    assert len(list(ops.iterate(p.A, p.data, stop="gcv"))) == steps


def test_single_precision_and_foreign_operators():
    p = gallery.scattered(32)
    matrix = p.A.todense().astype(np.float32)
    A = ops.Function(
        lambda x: matrix @ x.ravel().astype("f"),
        lambda y: (y.astype("f") @ matrix).reshape(32, 32),
        (32, 32),
        400,
    )
    result = ops.solve(A, p.data.astype(np.float32), regularizer=p.regularizer)
    assert result.x.dtype == np.float32
    assert result.lam == pytest.approx(
        ops.solve(p.A, p.data, regularizer=p.regularizer).lam, rel=0.1
    )


def test_a_failed_trial_solve_is_reported():
    p = gallery.scattered(40)
    with pytest.warns(ops.ConvergenceWarning), pytest.warns(ops.SelectionWarning, match="maxiter"):
        ops.solve(p.A, p.data, regularizer=p.regularizer, maxiter=1)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (3, {"lam": "cv"}, "too few to split.*'gcv'"),
        (5, {"stop": "holdout"}, "too few.*'gcv'"),
        (2, {"lam": "auto"}, "too few.*noise="),
        (60, {"lam": "discrepancy"}, "needs noise=.*'auto'"),
        (60, {"lam": "discrepancy", "noise": 1e-3}, "stays above.*'auto'"),
        (60, {"stop": "discrepancy", "noise": 1e-3}, "stays above"),
        (60, {"lam": "lcurve"}, "no corner.*'auto'"),
        (60, {"stop": "lcurve"}, "no corner"),
        (60, {"lam": "best"}, "lam must be one of"),
        (60, {"stop": "best"}, "stop must be one of"),
        (60, {"lam": "auto", "stop": "auto"}, "only one"),
        (60, {"lam": 1, "noise": 1}, "noise serves only"),
        (60, {"lam": "auto", "noise": -1}, "noise must be"),
        (60, {"lam": "auto", "weights": 0}, "no data"),
        (60, {"lam": ops.HoldOut(like_gaps=True)}, "picks pixels"),
        (60, {"lam": ops.Validation(np.eye(5), np.ones(5))}, "Validation's A"),
        (60, {"lam": ops.Validation(np.eye(4), np.ones(5))}, "Validation's data"),
    ],
)
def test_refusals(rows, options, message):
    rng = np.random.default_rng(0)
    A = rng.standard_normal((rows, 4))
    with pytest.raises(ValueError, match=message):
        ops.solve(A, A @ np.ones(4) + rng.standard_normal(rows), **options)


@pytest.mark.parametrize(
    "make",
    [
        lambda: ops.CrossValidation(1),
        lambda: ops.HoldOut(1),
        lambda: ops.GCV(probes=0),
        lambda: ops.Discrepancy(0),
    ],
)
def test_rules_check_their_options(make):
    with pytest.raises(ValueError, match="must be"):
        make()
