"""Paths, bias and variance, uncertainty, the three-way split, and their plots."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.ndimage

import opsolve as ops
from opsolve import gallery
from tests.cases import missing_mask
from tests.test_selection import dense_x, regression


@pytest.mark.parametrize("name", ["gravity", "deblurring", "scattered", "inpainting"])
@pytest.mark.parametrize("ridge", [False, True])
def test_a_path_matches_single_solves(name, ridge):
    p, lams = gallery.PROBLEMS[name](36), [0.1, 1e-3, 0.03, 3.0, 0.01, 1.0]
    G = ops.Identity(p.x.shape) if ridge else p.regularizer
    xs = [ops.solve(p.A, p.data, regularizer=G, lam=lam, prior=0.5).x for lam in lams]
    residuals = [np.linalg.norm(p.A @ x - p.data) for x in xs]
    penalties = [np.linalg.norm(G @ (x - 0.5)) for x in xs]
    for solutions, rtol in ((False, 1e-2), (True, 1e-4)):
        path = ops.lam_path(p.A, p.data, lams, regularizer=G, prior=0.5, solutions=solutions)
        np.testing.assert_allclose(path.residual_norms, residuals, rtol=rtol)
        np.testing.assert_allclose(path.penalty_norms, penalties, rtol=rtol)
    np.testing.assert_allclose(path.solutions, xs, atol=1e-4)


@pytest.mark.parametrize(("size", "exact"), [(10, True), (30, False)])
def test_bias_and_variance_match_monte_carlo(size, exact):
    p, lams, rng = gallery.deblurring(size), [1e-3, 0.03, 1.0], np.random.default_rng(1)
    weights = rng.uniform(0.5, 2, p.x.shape)
    curves = ops.bias_variance(
        p.A, p.x, 0.05, lams, regularizer=p.regularizer, weights=weights, samples=32
    )
    A, G, x, weights = p.A.todense(), p.regularizer.todense(), p.x.ravel(), weights.ravel()
    data = (A @ x + rng.normal(0, 0.05 / weights**0.5, (3000, x.size))).T
    for k, lam in enumerate(lams):
        xs = dense_x(A, data, G, lam, weights).T
        assert curves.squared_bias[k] == pytest.approx(((xs.mean(0) - x) ** 2).sum(), rel=0.02)
        assert curves.variance[k] == pytest.approx(xs.var(0).sum(), rel=0.03 if exact else 0.1)
        assert curves.total[k] == pytest.approx(((xs - x) ** 2).sum(1).mean(), rel=0.05)
    assert curves.exact == exact


@pytest.mark.parametrize("dtype", [float, complex])
def test_deviations_match_the_dense_covariance(dtype):
    (A, data, weights), G = regression(dtype=dtype), ops.Gradient(12)
    found = ops.uncertainty(A, data, regularizer=G, lam=2, weights=weights, noise=3, samples=4000)
    covariance = 9 * np.linalg.inv(A.conj().T * weights @ A + 2 * (G.H @ G).todense())
    np.testing.assert_allclose(found.std**2, covariance.diagonal().real, rtol=0.08)


@pytest.mark.parametrize("told", [True, False])
def test_intervals_cover_data_drawn_from_the_model(told):
    rng, shape, lam, noise = np.random.default_rng(0), (40, 40), 0.5, 0.1
    G, hits = ops.Gradient(shape), []
    A = ops.Sample((rng.random(shape) < 0.4) & ~missing_mask("holes", shape))
    energy = (G.H @ G).todense() + 1 / G.shape[1]  # The mean, which the model leaves free, too.
    root = np.linalg.inv(np.linalg.cholesky(energy)).T * noise / lam**0.5
    for seed in range(6):
        x = (root @ rng.standard_normal(len(root))).reshape(shape)
        data = A @ x + rng.normal(0, noise, A.out_shape)
        options = {"lam": lam, "noise": noise} if told else {}
        low, high = ops.uncertainty(
            A, data, regularizer=G, samples=30, seed=seed, **options
        ).interval()
        hits.append((low < x) & (x < high))
    assert 0.93 < np.mean(hits) < 0.97


def test_what_nothing_determines_has_no_bound():
    known = np.random.default_rng(0).random((20, 20)) < 0.5
    known[3] = False
    G = ops.Gradient(known.shape, axes=1)
    std = ops.uncertainty(ops.Mask(known), np.ones((20, 20)), regularizer=G, lam=1, noise=1).std
    assert np.array_equal(np.isinf(std).all(axis=1), np.isinf(std).any(axis=1))
    assert np.flatnonzero(np.isinf(std[:, 0])).tolist() == [3]
    std = ops.uncertainty([[1, 0, 0], [0, 1, 1]], [1, 2], noise=1).std
    assert np.isinf(std).tolist() == [False, True, True]


def test_the_parts_share_out_the_known_rows():
    known = np.random.default_rng(0).random((30, 30)) < 0.5
    split = ops.split_rows(ops.Mask(known), 0.3, 0.1, seed=4)
    assert np.array_equal(np.sum(split, axis=0), known)
    np.testing.assert_allclose(np.sum(split, axis=(1, 2)) / known.sum(), [0.6, 0.3, 0.1], atol=0.01)
    assert np.array_equal(split, ops.split_rows(ops.Mask(known), 0.3, 0.1, seed=4))
    assert not np.array_equal(split, ops.split_rows(ops.Mask(known), 0.3, 0.1, seed=5))


def test_parts_like_the_gaps_do_not_flatter_a_fill():
    x = gallery.scene(96)
    known = ~missing_mask("holes", x.shape)
    A, G = ops.Mask(known), ops.Laplacian(x.shape)
    split = ops.split_rows(A, 0.1, 0.1, like_gaps=True)
    assert np.array_equal(np.sum(split, axis=0), known)
    assert 0.05 < split.test.sum() / known.sum() < 0.12
    assert scipy.ndimage.distance_transform_edt(split.test).max() > 4
    shaped, scattered = (
        ops.evaluate(A, x, regularizer=G, split=parts, lam=1e-3).best.test
        for parts in (split, ops.split_rows(A, 0.1, 0.1))
    )
    assert shaped > 1.5 * scattered


@pytest.mark.parametrize("size", [12, 48])
@pytest.mark.parametrize("options", [{}, {"stop": "auto", "lam": 1e-3}])
def test_the_test_part_changes_neither_choice_nor_fit(size, options):
    p = gallery.scattered(size)
    split = ops.split_rows(p.A)
    first, second = (
        ops.evaluate(p.A, data, regularizer=p.regularizer, split=split, **options).best
        for data in (p.data, np.where(split.test, 1e6, p.data))
    )
    assert first.result.selection.value == second.result.selection.value
    assert np.array_equal(first.result.x, second.result.x)
    errors = [np.sqrt(np.mean((p.A @ first.result.x - p.data)[part] ** 2)) for part in split]
    np.testing.assert_allclose([first.train, first.validation, first.test], errors)
    assert second.test > 1e5


def test_regularizers_are_compared_on_the_validation_part():
    p = gallery.scattered(32)
    report = ops.evaluate(p.A, p.data, regularizer={"ridge": None, "smooth": p.regularizer})
    assert report.winner == "smooth" and str(report).endswith("best")
    fit = report.best.result
    alone = ops.solve(
        p.A, p.data, regularizer=p.regularizer, lam=fit.lam, weights=report.split.train
    )
    np.testing.assert_allclose(fit.x, alone.x, atol=1e-4)


@pytest.mark.filterwarnings("ignore::opsolve.SelectionWarning")
def test_random_labels_score_as_chance():
    rng = np.random.default_rng(0)
    A, labels = rng.standard_normal((500, 600)), rng.choice([-1.0, 1.0], 500)
    report = ops.evaluate(A, labels)
    hits = np.sign(A @ report.best.result.x) == labels
    assert 0.38 < hits[report.split.test].mean() < 0.62
    assert ops.solve(A, labels, lam="cv").selection.scores.min() > 0.95


ONES = np.ones((10, 2)), np.ones(10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.lam_path(*ONES, [1, 0]), "lams"),
        (lambda: ops.bias_variance(ONES[0], np.ones(3), 1), "x has shape"),
        (lambda: ops.uncertainty(np.eye(3), np.ones(3)), "give noise="),
        (lambda: ops.uncertainty(*ONES, regularizer=ops.Gradient(2), lam=0), "lam > 0"),
        (lambda: ops.uncertainty(*ONES, stop=2), "no model"),
        (lambda: ops.split_rows(np.eye(5)), "too few"),
        (lambda: ops.split_rows(np.eye(50), 0.5, 0.5), "nothing to train"),
        (lambda: ops.split_rows(gallery.inpainting(40).A, like_gaps=True), "scattered"),
        (lambda: ops.evaluate(*ONES, split=[np.ones(10, bool)] * 3), "overlap"),
        (lambda: ops.evaluate(*ONES, lam="gcv"), "validation part"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("parameter", ["lam", "stop"])
def test_plots_mark_the_choice(parameter):
    p = gallery.shaw()
    result = ops.solve(p.A, p.data, **{parameter: "cv" if parameter == "lam" else "lcurve"})
    curve, mark = ops.plot.validation_curve(result).lines
    assert mark.get_xydata().tolist() == [[result.selection.value, np.nanmin(curve.get_ydata())]]
    result = ops.solve(p.A, p.data, **{parameter: "auto"})
    norms = np.linalg.norm(p.A @ result.x - p.data), np.linalg.norm(result.x)
    np.testing.assert_allclose(ops.plot.tradeoff_curve(result).lines[1].get_xydata(), [norms])
    with pytest.raises(TypeError, match="a rule chose"):
        ops.plot.validation_curve(ops.solve(p.A, p.data, lam=1))
    plt.close("all")
