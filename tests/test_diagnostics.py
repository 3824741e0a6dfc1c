import math

import numpy as np
import pylops
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import factorial

import opsolve as ops
from opsolve import diagnostics as dg
from opsolve import gallery

both = pytest.mark.parametrize("method", ["direct", "iterative"])
SPECTRA = {
    "even": lambda n: np.linspace(1, 0.1, n),
    "steep": lambda n: 0.05 ** np.arange(n),
    "repeated": lambda n: np.resize([1.0, 1.0, 0.3], n),
    "clustered": lambda n: 1 - 3e-4 * np.arange(n),
    "outlier": lambda n: np.r_[1, np.linspace(1e-6, 5e-7, n - 1)],
    "deficient": lambda n: 1.0 * (np.arange(n) < 3),
    "zero": np.zeros,
}


def with_values(values, shape, rng, is_complex=False):
    def frame(rows):
        entries = rng.standard_normal((rows, len(values) * (1 + is_complex)))
        return np.linalg.qr(entries.view(complex) if is_complex else entries)[0]

    return frame(shape[0]) * values @ frame(shape[1]).conj().T


@st.composite
def matrices(draw):
    shape = draw(st.integers(1, 60)), draw(st.integers(1, 60))
    values = SPECTRA[draw(st.sampled_from(sorted(SPECTRA)))](min(shape))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    scale = draw(st.sampled_from([1, 1e-200, 1e200]))
    return scale * with_values(values, shape, rng, draw(st.booleans()))


@both
@given(A=matrices())
def test_norm_and_leading_values_match_numpy(A, method):
    exact = np.linalg.svdvals(A)[:8]
    assert exact[0] / 1.001 <= dg.norm(A, method=method) <= exact[0] * (1 + 1e-12)
    found = dg.singular_values(A, len(exact), method=method)
    np.testing.assert_allclose(found, exact, rtol=1e-3, atol=1e-14 * exact[0])


@both
@given(A=matrices())
def test_condition_number_matches_numpy_or_says_that_it_cannot(A, method):
    high, low = np.linalg.svdvals(A)[[0, -1]]
    try:
        found = dg.condition_number(A, method=method)
    except ops.ConvergenceWarning:
        assert low < 1e-7 * high
    else:
        assert high / found == pytest.approx(low, rel=0.05, abs=4e-15 * high)


@both
@given(A=matrices())
def test_effective_rank_matches_numpy_within_its_error(A, method):
    found = dg.effective_rank(A, method=method)
    assert abs(found.value - np.linalg.matrix_rank(A, rtol=0.01)) <= 4 * found.error + 1e-9
    assert found.error < max(0.05 * found.value, 1)


@pytest.mark.parametrize("name", gallery.PROBLEMS)
def test_the_iterative_route_on_the_gallery(name):
    problem = gallery.PROBLEMS[name](20)
    exact = np.linalg.svdvals(problem.A.todense())
    found = dg.singular_values(problem.A, 10, method="iterative")
    np.testing.assert_allclose(found, exact[:10], rtol=1e-3, atol=1e-14 * exact[0])


@pytest.mark.parametrize("seed", range(5))
def test_one_value_hidden_among_many_is_found(seed):
    # The first Ritz value has a tiny residual here, and is wrong.
    values = np.r_[1.02, 0.5, np.linspace(0.999, 1, 50_000)]
    A = ops.Diagonal(values)
    assert dg.norm(A, seed=seed) == pytest.approx(1.02, rel=1e-3)
    assert dg.condition_number(A, seed=seed) == pytest.approx(2.04, rel=0.05)


def test_a_grid_has_its_known_values_with_repeats():
    line = 4 * np.sin(np.pi * np.arange(50) / 100) ** 2
    exact = np.sort(np.add.outer(line, line), axis=None)[::-1] ** 0.5
    G = ops.Gradient((50, 50))
    np.testing.assert_allclose(dg.singular_values(G, tol=1e-6), exact[:6], rtol=1e-6)
    rank = dg.effective_rank(G, 0.5)
    assert abs(rank.value - (exact > exact[0] / 2).sum()) < 3 * rank.error < 400
    values, counts = dg.spectrum(G)
    assert counts.sum() == pytest.approx(2500)
    assert counts @ values == pytest.approx(exact.sum(), rel=0.03)


def test_what_was_not_resolved_is_called_a_bound():
    A = ops.Diagonal(np.logspace(0, -8, 5000))
    with pytest.warns(ops.ConvergenceWarning, match="at least") as caught:
        assert 100 < dg.condition_number(A, maxiter=300) < 1e8
    assert caught[0].filename == __file__
    with pytest.warns(ops.ConvergenceWarning, match="lower bound"):
        assert dg.norm(A, maxiter=3) < 1
    with pytest.warns(ops.ConvergenceWarning, match="lower bounds"):
        assert (dg.singular_values(A, 3, maxiter=3) < 1).all()
    with pytest.warns(ops.ConvergenceWarning, match="may be off"):
        rank = dg.effective_rank(A, 1e-6, maxiter=300)
    assert abs(rank.value - 3750) < rank.error
    with pytest.warns(ops.ConvergenceWarning, match="rounding"):
        dg.condition_number(np.diag([1, 3e-15]))


@both
def test_a_singular_operator_has_no_finite_condition_number(method):
    for A in (ops.Mask(np.arange(100) % 3 > 0), ops.Gradient((6, 6)), np.zeros((3, 2))):
        assert dg.condition_number(A, method=method) == math.inf


@both
@pytest.mark.parametrize("shape", [(30, 12), (12, 30)])
@pytest.mark.parametrize("is_complex", [False, True])
def test_picard_coefficients_match_numpy(method, shape, is_complex):
    rng = np.random.default_rng(0)
    A = with_values(0.5 ** np.arange(12), shape, rng, is_complex)
    data = rng.standard_normal(2 * shape[0]).view(complex)
    left, exact, _ = np.linalg.svd(A)
    values, sizes = dg.picard(A, data, 5, method=method)
    np.testing.assert_allclose(values, exact[:5])
    np.testing.assert_allclose(sizes, abs(left.conj().T @ data)[:5], rtol=1e-4)


@both
def test_other_kinds_of_operator(method):
    matrix = np.random.default_rng(0).standard_normal((20, 8)).astype(np.float32)
    exact = np.linalg.cond(matrix.astype(float))
    for A in (matrix, scipy.sparse.csr_array(matrix), pylops.MatrixMult(matrix, dtype="float32")):
        assert dg.condition_number(A, method=method) == pytest.approx(exact, rel=0.05)
    real_fft = pylops.signalprocessing.FFT(16, real=True)  # Linear over the reals, and isometric.
    np.testing.assert_allclose(dg.singular_values(real_fft, 16, method=method), 1)
    assert dg.condition_number(real_fft, method=method) == pytest.approx(1)


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("scale", [1, 1e-170])
def test_trace_and_diagonal_have_honest_errors(is_complex, scale):
    A = with_values(np.linspace(1, 2, 40), (40, 40), np.random.default_rng(0), is_complex)
    A += np.diag(np.arange(40.0))
    operator = ops.asoperator(scale * A)
    np.testing.assert_array_equal(dg.diagonal(operator).value, scale * A.diagonal())
    assert dg.trace(operator).value / scale == pytest.approx(A.trace())
    for function, exact in ((dg.trace, A.trace()), (dg.diagonal, A.diagonal())):
        runs = [function(operator, method="iterative", seed=seed) for seed in range(60)]
        scores = np.array([abs(run.value - scale * exact) / run.error for run in runs])
        assert 0.75 < np.sqrt(np.mean(scores**2)) < 1.3


@both
def test_a_diagonal_operator_is_measured_exactly(method):
    weights = np.random.default_rng(0).random((30, 41))
    found = dg.diagonal(ops.Diagonal(weights), method=method)
    np.testing.assert_array_equal(found.value, weights)
    assert not found.error.any()
    assert float(dg.trace(ops.Diagonal(weights), method=method)) == pytest.approx(weights.sum())


def test_the_same_call_gives_the_same_bits():
    A = ops.Laplacian((50, 50))
    for function in (dg.norm, dg.singular_values, lambda A, seed: dg.trace(A, seed=seed).value):
        assert np.array_equal(function(A, seed=1), function(A, seed=1))
        assert not np.array_equal(function(A, seed=1), function(A, seed=2))


K = np.arange(1.0, 201)


@pytest.mark.parametrize(
    ("errors", "kind", "factor"),
    [
        (1 / K, "sublinear", 0.993),
        (K[:20] ** -2, "sublinear", 0.87),
        (1e-9 * 0.9**K, "linear", 0.9),
        (0.1 ** K[:4], "linear", 0.1),
        (0.8 ** K[:30] * (2 + (-1) ** K[:30]), "linear", 0.8),
        (0.5**K + 1e-16 * (2 + np.sin(K)), "linear", 0.5),
        ((0.5 ** K[:60] + 1e-7).astype(np.float32), "linear", 0.5),
        (0.1**K + 1e-3 * 0.999**K, "linear", 0.999),
        (1 / factorial(K[:14]), "superlinear", 0.09),
        (0.9 ** (1.618 ** K[:10]), "superlinear", 0.1),
        (np.r_[0.5 ** (2 ** K[:5]) / 3, 1e-16, 0], "quadratic", 3),
        (np.ones(10), "stalled", 1),
        (2 ** K[:10], "stalled", 2),
    ],
)
def test_rates(errors, kind, factor):
    rate = dg.convergence_rate(errors)
    assert rate.kind == kind
    assert rate.factor == pytest.approx(factor, rel=0.2 if kind == "superlinear" else 0.02)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: dg.norm(np.eye(2), tol=0), "tol"),
        (lambda: dg.norm(np.eye(2), method="svd"), "method"),
        (lambda: dg.norm(np.ones((0, 3))), "empty"),
        (lambda: dg.norm([[np.nan]]), "A contains NaN"),
        (lambda: dg.norm(ops.Function(np.cumsum, np.cumsum, 5, 5)), "adjoint"),
        (lambda: dg.norm(ops.Identity(10**6), method="direct"), "too large"),
        (lambda: dg.trace(ops.Identity(10**6), method="direct"), "too large"),
        (lambda: dg.singular_values(np.eye(2), 3), "k must"),
        (lambda: dg.picard(np.eye(2), np.ones(3)), "data"),
        (lambda: dg.effective_rank(np.eye(2), 2), "threshold"),
        (lambda: dg.trace(np.ones((2, 3))), "square"),
        (lambda: dg.diagonal(np.eye(2), probes=1), "probes"),
        (lambda: dg.convergence_rate([1, 0.1, 0, 0]), "errors"),
        (lambda: dg.convergence_rate([1, -1, 1, 1]), "errors"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_steepest_descent_shows_the_rate_of_the_theory():
    result = ops.solve(np.diag([1.0, 3.0]), [3, 1], method="sd", stop=60)  # Its worst case.
    rate = dg.convergence_rate(result)
    assert (rate.kind, rate.factor) == ("linear", pytest.approx((9 - 1) / (9 + 1)))
