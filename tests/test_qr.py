"""The QR route, against NumPy and extended precision."""

import numpy as np
import pytest
import scipy.sparse as sp

import opsolve as ops
from tests.test_solve import error, normal, reference, with_spectrum


@pytest.mark.parametrize("shape", [(9001, 20), (90, 90), (20, 9001)], ids=str)
@pytest.mark.parametrize("lam", [0, 0.3])
@pytest.mark.parametrize("kinds", [(False, False), (False, True), (True, True)], ids=str)
def test_it_minimises_the_whole_objective(shape, lam, kinds):
    rng, (m, n) = np.random.default_rng(0), shape
    A, data = normal(rng, shape, kinds[0]), normal(rng, (m, 2), kinds[1])
    weights, prior = rng.random(m) + 0.1, rng.normal(size=(n, 2))
    result = ops.solve(A, data, lam=lam, weights=weights, prior=prior)
    left, values, right = np.linalg.svd(weights[:, None] ** 0.5 * A, full_matrices=False)
    pull = left.conj().T @ (weights[:, None] ** 0.5 * (data - A @ prior))
    assert result.method == "qr"
    assert error(result.x, prior + right.conj().T * (values / (values**2 + lam)) @ pull) < 1e-10


@pytest.mark.parametrize("shape", [(400, 250, 249), (50, 400, 30)], ids=str)
def test_any_small_problem_is_factorised_with_its_regularizer(shape):
    rng, (m, n, k) = np.random.default_rng(0), shape
    A, G, data = rng.normal(size=(m, n)), np.diff(np.eye(k + 1, n), axis=0), rng.normal(size=(m, 2))
    weights, prior = rng.random(m), rng.normal(size=(n, 2))
    options = {"regularizer": sp.csr_array(G), "lam": 2, "weights": weights, "prior": prior}
    result = ops.solve(1j * ops.asoperator(A), data, **options)
    assert result.method == "qr"
    assert error(result.x, reference(1j * A, data, G, 2, weights, prior)) < 1e-10


@pytest.mark.parametrize("shape", [(400, 50), (50, 400)], ids=str)
def test_a_lost_rank_is_left_to_the_svd(shape):
    rng = np.random.default_rng(0)
    A, data = with_spectrum(rng, *shape, np.ones(49)), rng.normal(size=(shape[0], 1))
    result = ops.solve(A, data)
    assert result.method == "svd" and error(result.x, reference(A, data)) < 1e-10


@pytest.mark.parametrize("shape", [(400, 50), (50, 400)], ids=str)
@pytest.mark.parametrize("units", [(1e-200, 1), (1e200, 1), (1e90, 1e-200), (1, 1e-300), (1, 0)])
def test_extreme_scales_only_scale_x(shape, units):
    rng = np.random.default_rng(0)
    A, data = rng.normal(size=shape), rng.normal(size=shape[0])
    x = ops.solve(units[0] * A, units[1] * data).x
    wanted = np.linalg.lstsq(A, data)[0] * (units[1] / units[0])
    np.testing.assert_allclose(x, wanted, rtol=1e-8)


def precise(A, data, lam):
    """The minimiser, by Gram and Schmidt twice over in extended precision."""
    wide = A.shape[0] < A.shape[1]
    Q = np.vstack([A.T if wide else A, lam**0.5 * np.eye(min(A.shape))]).astype(np.longdouble)
    inverse = np.eye(min(A.shape), dtype=Q.dtype)  # Of R.
    for k in range(len(inverse)):
        for _ in range(2):
            overlap = Q[:, k] @ Q[:, :k]
            Q[:, k] -= Q[:, :k] @ overlap
            inverse[:, k] -= inverse[:, :k] @ overlap
        inverse[:, k] /= (length := np.sqrt(Q[:, k] @ Q[:, k]))
        Q[:, k] /= length
    Q = Q[: max(A.shape)]
    return (Q @ (data @ inverse) if wide else inverse @ (data @ Q)).astype(float)


@pytest.mark.filterwarnings("ignore::opsolve.ConvergenceWarning")
def test_what_it_claims_is_true_however_ill_conditioned():
    rng, claims = np.random.default_rng(0), 0
    for _ in range(150):
        m, n = rng.permutation([30, 140])
        A = with_spectrum(rng, m, n, np.logspace(0, -rng.uniform(0, 12), 30))
        A *= np.logspace(0, rng.choice([0, 7]), n)
        data = A @ rng.normal(size=n) + 10 ** rng.uniform(-12, 2) * rng.normal(size=m)
        lam = rng.choice([0, 10 ** rng.uniform(-20, 0)])
        result = ops.solve(A, data, lam=lam)
        if result.method == "qr":
            claims += 1
            assert error(result.x, precise(A, data, lam)) < 2e-6
    assert claims > 75


def test_a_large_matrix_iterates_first_and_is_factorised_if_that_is_slow():
    rng = np.random.default_rng(0)
    A, exact = rng.normal(size=(1300, 1250)), rng.normal(size=1250)
    for matrix, method in [(A, "qr"), (A + 200 * np.eye(1300, 1250), "cgls")]:
        result = ops.solve(matrix, matrix @ exact)
        assert result.method == method and error(result.x, exact) < 1e-6
