"""`solve` and `iterate`: the objective, the options and bad input, for every method."""

import io
import sys
import warnings

import numpy as np
import pylops
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.linalg import LinearOperator

import opsolve as ops
from opsolve.solvers import progress

ITERATIVE = ["sd", "cgls", "lsqr", "lsmr", "cg"]
METHODS = ["auto", "svd", *ITERATIVE]
every_method = pytest.mark.parametrize("method", METHODS)
every_iteration = pytest.mark.parametrize("method", ITERATIVE)


def normal(rng, shape, is_complex=False):
    return rng.normal(size=shape) + (1j * rng.normal(size=shape) if is_complex else 0)


def with_spectrum(rng, rows, columns, values, is_complex=False):
    left, right = (
        np.linalg.qr(normal(rng, (size, len(values)), is_complex))[0] for size in (rows, columns)
    )
    return left * values @ right.conj().T


def error(x, exact):
    return np.linalg.norm(x - exact) / np.linalg.norm(exact)


def reference(A, data, G=None, lam=0.0, weights=1.0, prior=0.0, x0=0.0):
    """The minimiser nearest x0, for data in columns."""
    root, shape = np.sqrt(np.broadcast_to(weights, len(A)))[:, None], (A.shape[1], data.shape[1])
    B, b, x0 = root * A, root * data, np.broadcast_to(x0, shape)
    if lam:
        G = np.sqrt(lam) * (np.eye(shape[0]) if G is None else G)
        B, b = np.vstack([B, G]), np.vstack([b, G @ np.broadcast_to(prior, shape)])
    return x0 + np.linalg.lstsq(B, b - B @ x0, rcond=1e-11)[0]


@pytest.fixture
def system():
    rng = np.random.default_rng(0)
    return with_spectrum(rng, 30, 12, np.linspace(1, 4, 12)), rng.normal(size=30)


@every_method
@settings(max_examples=60)
@given(st.integers(1, 12), st.integers(1, 12), st.integers(0, 2**30))
def test_agrees_with_a_dense_reference(method, rows, columns, seed):
    rng = np.random.default_rng(seed)

    def coin():
        return rng.random() < 0.5

    rank, count = rng.integers(1, min(rows, columns) + 1), rng.integers(1, 4)
    A = with_spectrum(rng, rows, columns, rng.uniform(1, 3, rank), coin())
    data, options, given = normal(rng, (rows, count), coin()), {}, {}
    if coin():
        options["weights"] = rng.uniform(0.5, 2, rows)
    if coin():
        options["x0"] = normal(rng, (columns, count))
    if coin():
        options["lam"] = rng.uniform(0.1, 3)
        if coin():
            options["prior"] = normal(rng, (columns, count), coin())
        if coin():
            G = with_spectrum(rng, columns + 2, columns, rng.uniform(1, 2, columns), coin())
            given["regularizer"] = G
        if coin():
            S = with_spectrum(rng, columns, columns + coin(), rng.uniform(1, 2, columns))
            given.update({"postconditioner": S} if coin() else {"preconditioner": S @ S.T})
    exact = reference(A, data, given.get("regularizer"), **options)
    if count == 1 and coin():
        data, exact = data[:, 0], exact[:, 0]
        options.update({k: v[:, 0] for k, v in options.items() if k in ("x0", "prior")})
    opaque = LinearOperator(A.shape, A.dot, A.conj().T.dot, dtype=A.dtype)
    A = [A, sp.csr_array(A), opaque][rng.integers(3)]
    result = ops.solve(A, data, method=method, **options, **given)
    assert result.converged and result.x.shape == exact.shape
    assert error(result.x, exact) < 1e-6


@every_method
def test_stopping_does_not_depend_on_scale(method, system):
    assert error(ops.solve(ops.Identity(2), [1e-3, 2e-3], method=method).x, [1e-3, 2e-3]) < 1e-14
    A, data = system
    base = ops.solve(A, data, lam=0.1, method=method)
    for scale in (1e-12, 1e12, 1e-200, 1e200):
        result = ops.solve(A, scale * data, lam=0.1, method=method)
        assert error(result.x / scale, base.x) < 1e-9 and result.iterations == base.iterations
    scales = np.array([1e-200, 1, 1e200])
    result = ops.solve(A, data[:, None] * scales, lam=0.1, method=method)
    assert error(result.x / scales, base.x[:, None] * np.ones(3)) < 1e-9


@every_method
@pytest.mark.parametrize("scale", [1e-12, 1e12, 1e-100, 1e100, 1e-200, 1e200])
def test_an_operator_of_any_scale_is_solved_or_reported(method, scale, system):
    A, data = system
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        result = ops.solve(scale * A, data, method=method)
    assert result.converged or (abs(np.log10(scale)) > 50 and method in ITERATIVE)
    assert not result.converged or error(result.x * scale, np.linalg.lstsq(A, data)[0]) < 1e-6


@every_method
def test_unconverged_does_not_look_like_success(method):
    values = np.logspace(0, -4, 12)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = ops.solve(ops.Diagonal(values), np.ones(12), method=method)
    if method == "sd":  # It would need 10^9 steps.
        assert not result.converged and len(caught) == 1
    else:
        assert result.converged and not caught and error(result.x, 1 / values) < 1e-6
    if method != "svd":
        with pytest.warns(ops.ConvergenceWarning, match="maxiter") as caught:
            result = ops.solve(ops.Diagonal(values), np.ones(12), method=method, maxiter=2)
        assert not result.converged and result.iterations == 2
        assert caught[0].filename == __file__


@every_method
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_badly_scaled_columns(method, form):
    features = np.random.default_rng(0).normal(size=(200, 2))
    target, A = features.sum(axis=1), features * [1, 1e6]
    with warnings.catch_warnings():
        # These two work with the squared condition number, 1e12, and may say so.
        warnings.simplefilter("ignore" if method in ("sd", "cg") else "error")
        result = ops.solve(form(A), target, method=method)
    if result.converged or method == "cg":
        assert error(A @ result.x, target) < 1e-4


@every_method
def test_small_cases(method):
    def solve(*arguments, **options):
        return ops.solve(*arguments, method=method, **options).x

    for x0 in (0.2, 1 / 3):
        assert solve([[1]], [1], lam=4, x0=[x0]) == pytest.approx([0.2])
    assert solve([[1], [1]], [0, 1], weights=[1, 3]) == pytest.approx([0.75])
    assert solve([[1], [1]], [9, 1], weights=[0, 3]) == pytest.approx([1])
    A = np.array([[2.0, 1], [1, 3], [0, 1]])
    for options in ({}, {"x0": np.ones(2)}, {"x0": np.ones(2), "lam": 1, "prior": 0}):
        assert not solve(A, np.zeros(3), **options).any()
    for x0 in ([1.0, 2.0], [0.1, 0.7]):
        assert solve(A, A @ x0, x0=x0) == pytest.approx(x0, rel=1e-14)
    assert not solve(np.zeros((3, 2)), np.ones(3)).any()
    assert solve(np.zeros((0, 2)), np.zeros(0)).tolist() == [0, 0]
    assert solve(A, np.zeros((3, 0))).shape == (2, 0)


@every_method
def test_types_are_kept(method, system):
    A, data = system
    exact = np.linalg.lstsq(A, data)[0]
    for dtype in ("<f4", ">f4", "c8", "c16"):
        factor = 1 + 2j if "c" in dtype else 1
        x = ops.solve(A.astype("f4"), (factor * data).astype(dtype), method=method).x
        assert x.dtype == np.dtype(dtype).newbyteorder("=") and error(x, factor * exact) < 1e-4
    x = ops.solve(ops.Identity(2), np.array([200, 100], np.uint8), lam=1, method=method).x
    assert x.dtype == float and x == pytest.approx([100, 50])
    with pytest.warns(ops.ConvergenceWarning, match="rounding"):
        ops.solve(A, data.astype("f4"), method=method, tol=1e-12)


@every_method
def test_an_operator_that_computes_in_single_precision(method, system):
    A, data = system
    single = A.astype("f4")
    B = ops.Function(lambda x: single @ x.astype("f4"), lambda y: y.astype("f4") @ single, 12, 30)
    assert error(ops.solve(B, data, method=method).x, np.linalg.lstsq(A, data)[0]) < 1e-4


@every_method
def test_memory_is_not_shared_and_runs_do_not_differ(method):
    same = ops.Function(lambda x: x, lambda y: y, (4, 3), (4, 3))
    data = np.asfortranarray(np.arange(24.0).reshape(8, 3))[::2]
    x0, prior = np.ones((4, 3)), np.full((4, 3), 2.0)
    for array in (data, x0, prior):
        array.flags.writeable = False
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    first, second = (
        ops.solve(same, data, regularizer=same, lam=1, prior=prior, x0=x0, method=method).x
        for _ in range(2)
    )
    assert error(first, (data + 2) / 2) < 1e-6 and np.array_equal(first, second)
    assert not any(np.shares_memory(first, array) for array in (data, x0, prior))
    assert np.array_equal(state, np.random.get_state()[1])  # noqa: NPY002


@every_method
def test_real_linear_operators(method):
    rng = np.random.default_rng(0)
    matrix, data = normal(rng, (14, 4), True), normal(rng, 14, True)
    A = pylops.Real(14) @ pylops.MatrixMult(matrix, dtype=complex)
    real = np.linalg.lstsq(np.hstack([matrix.real, -matrix.imag]), data.real)[0]
    assert error(ops.solve(A, data, method=method).x, real[:4] + 1j * real[4:]) < 1e-6
    fourier, signal = pylops.signalprocessing.FFT(16, real=True), rng.normal(size=16)
    assert error(ops.solve(fourier, fourier @ signal, method=method).x, signal) < 1e-6


@every_method
def test_lam_zero_with_the_identity_gives_the_best_fit_nearest_the_prior(method):
    rng = np.random.default_rng(0)
    A, data, prior = rng.normal(size=(3, 8)), rng.normal(size=3), rng.normal(size=8)
    exact = prior + np.linalg.pinv(A) @ (data - A @ prior)
    scaling = ops.Diagonal(np.arange(1, 9))
    for options in ({}, {"x0": np.ones(8)}, {"postconditioner": scaling}):
        assert (
            error(ops.solve(A, data, lam=0, prior=prior, method=method, **options).x, exact) < 1e-6
        )
    least = ops.solve(A, data, regularizer=ops.Identity(8), lam=0, x0=prior, method=method)
    assert error(least.x, np.linalg.pinv(A) @ data) < 1e-6


@every_method
@pytest.mark.parametrize("options", [{}, {"preconditioner": None}, {"postconditioner": np.eye(7)}])
def test_lam_zero_interpolates(method, options):
    A, G = ops.Sample.at(7, [0, 0, 3, 6]), ops.Gradient(7)
    x = ops.solve(A, [0, 0.2, 3.1, 0.1], regularizer=G, lam=0, method=method, **options).x
    assert x == pytest.approx([0.1, 1.1, 2.1, 3.1, 2.1, 1.1, 0.1], abs=1e-5) and x[3] == 3.1


@every_method
def test_lam_zero_with_a_general_operator_is_the_limit_or_refused(method):
    rng = np.random.default_rng(0)
    A, data = with_spectrum(rng, 6, 9, [1, 2, 3]), rng.normal(size=(6, 2))
    G, prior = np.diff(np.eye(9), axis=0), rng.normal(size=(9, 2))
    options = {"regularizer": G, "lam": 0, "prior": prior, "x0": np.ones(9), "method": method}
    if method in ITERATIVE:
        with pytest.raises(ValueError, match="lam=0 with a regularizer"):
            ops.solve(A, data, **options)
    else:
        limit = reference(A, data, G, 1e-8, prior=prior)
        assert error(ops.solve(A, data, **options).x, limit) < 1e-6


def test_the_limit_keeps_the_least_norm_where_both_operators_are_blind():
    G = ops.Gradient(5)
    x = ops.solve(G, G @ np.arange(5.0), regularizer=ops.Laplacian(5), lam=0).x
    assert x == pytest.approx(np.arange(5.0) - 2)


def test_truncated_svd(system):
    A, data = system
    left, values, right = np.linalg.svd(A, full_matrices=False)
    for lam in (0, 0.5):
        result = ops.solve(A, data, method="svd", stop=4, lam=lam)
        exact = right[:4].T @ (values / (values**2 + lam) * (left.T @ data))[:4]
        assert error(result.x, exact) < 1e-12 and "stop" in result.reason


def test_the_svd_does_not_depend_on_the_units_of_the_unknowns():
    powers = np.vander(np.linspace(3, 9, 80), 9) * np.logspace(0, -6, 9)[::-1]
    exact = 1 / np.linalg.norm(powers, axis=0)
    assert np.abs(ops.solve(powers, powers @ exact, tol=1e-4).x / exact - 1).max() < 1e-5
    rng = np.random.default_rng(0)
    u, v = rng.normal(size=(2, 50))
    x = ops.solve(np.stack([u, 2 * u, 1e8 * v, 0 * v], axis=1), 5 * u + v).x
    assert x == pytest.approx([1, 2, 1e-8, 0], rel=1e-6, abs=1e-15)


def test_auto_picks_and_says_why(system):
    A, data = system
    assert (ops.solve(A, data).method, ops.solve(A, data).note) == ("svd", "the problem is small")
    for options in ({"maxiter": 99}, {"callback": id}, {"stop": 3}, {"preconditioner": np.eye(12)}):
        assert ops.solve(A, data, **options).method == "cgls"
    known = np.arange(144).reshape(12, 12) % 5 == 0
    grid = ops.Sample(known), np.arange(29.0)
    options = {"regularizer": ops.Gradient((12, 12)), "lam": 1}
    assert ops.solve(*grid, **options).preconditioner == "multigrid"
    for plain in ({"method": "sd"}, {"stop": 3}, {"preconditioner": None}):
        assert ops.solve(*grid, **options, **plain).preconditioner == "none"


def test_auto_falls_back_on_the_svd():
    rng = np.random.default_rng(0)
    A, exact = with_spectrum(rng, 540, 540, np.logspace(0, -6, 540)), rng.normal(size=540)
    result = ops.solve(sp.csr_array(A), A @ exact)
    assert result.method == "svd" and "not converged" in result.note
    assert error(result.x, exact) < 1e-8


@every_iteration
def test_each_column_converges_by_its_own_measure(method):
    A = ops.Diagonal(np.linspace(1, 3, 40))
    data = np.stack([np.eye(40)[3], np.ones(40) * 1e-9, np.zeros(40)], axis=1)
    result = ops.solve(A, data, method=method)
    singles = [ops.solve(A, column, method=method) for column in data.T]
    assert result.iterations == max(single.iterations for single in singles)
    for x, single in zip(result.x.T, singles, strict=True):
        np.testing.assert_allclose(x, single.x, rtol=1e-9, atol=1e-25)


@every_iteration
def test_callback_loop_stop_and_history_agree(method, system):
    (A, data), seen = system, []
    options = {"method": method, "lam": 0.3, "postconditioner": np.diag(np.linspace(1, 2, 12))}
    result = ops.solve(A, data, callback=seen.append, **options)
    states = list(ops.iterate(A, data, **options))
    assert [state.iteration for state in states] == list(range(1, result.iterations + 1))
    assert all(np.array_equal(a.x, b.x) for a, b in zip(seen, states, strict=True))
    assert np.array_equal(states[-1].x, result.x)
    stopped = ops.solve(A, data, stop=3, **options)
    assert np.array_equal(stopped.x, states[2].x) and stopped.iterations == 3
    for state, record in zip(states[:8], result.history, strict=False):
        r, x = data - A @ state.x, state.x
        gradient = options["postconditioner"] @ (A.T @ r - 0.3 * x)
        assert record.gradient == state.gradient == pytest.approx(np.linalg.norm(gradient))
        assert record.solution == pytest.approx(np.linalg.norm(x))
        if method != "cg":
            assert record.residual == state.residual == pytest.approx((r @ r + 0.3 * x @ x) ** 0.5)


def test_states_of_a_large_loop_are_safe_to_keep():
    values = np.linspace(1, 2, 20_000)
    kept = [(s.x, s.x.copy()) for s in ops.iterate(ops.Diagonal(values), values, stop=5)]
    assert len(kept) == 5 and all(np.array_equal(*pair) for pair in kept)


def test_a_loop_checks_at_once_and_warns_at_maxiter(system):
    with pytest.raises(ValueError, match="takes no steps"):
        ops.iterate(*system, method="svd")
    with pytest.warns(ops.ConvergenceWarning) as caught:
        assert len(list(ops.iterate(*system, maxiter=2))) == 2
    assert caught[0].filename == __file__


@pytest.mark.parametrize("terminal", [False, True])
@pytest.mark.parametrize("wanted", [None, False, True])
def test_progress_shows_only_where_wanted(wanted, terminal, system, monkeypatch):
    stream = type("Stream", (io.StringIO,), {"isatty": lambda self: terminal})()
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0.0)
    ops.solve(*system, method="cgls", progress=wanted)
    assert ("solving" in stream.getvalue()) == (terminal if wanted is None else wanted)


@every_method
@pytest.mark.parametrize(
    "options, name",
    [
        ({"data": [1, np.nan]}, "data"),
        ({"data": [1, np.inf]}, "data"),
        ({"data": [1, 2, 3]}, "data"),
        ({"data": ["a", "b"]}, "data"),
        ({"A": [[1, np.nan], [0, 1]]}, "A"),
        ({"lam": -1}, "lam"),
        ({"lam": np.nan}, "lam"),
        ({"lam": [1, 2]}, "lam"),
        ({"weights": [1, -1]}, "weights"),
        ({"weights": [1, 1, 1]}, "weights"),
        ({"weights": [1, 1j]}, "weights"),
        ({"x0": [1, np.nan]}, "x0"),
        ({"x0": [1, 2, 3]}, "x0"),
        ({"prior": [1, 2]}, "prior"),
        ({"regularizer": np.eye(3), "lam": 1}, "regularizer"),
        ({"tol": 0}, "tol"),
        ({"maxiter": 1.5}, "maxiter"),
        ({"stop": -1}, "stop"),
        ({"callback": 3}, "callback"),
        ({"progress": "yes"}, "progress"),
        ({"method": "gmres"}, "method"),
        ({"preconditioner": "best"}, "preconditioner"),
        ({"preconditioner": -np.eye(2)}, "preconditioner"),
        ({"preconditioner": [[1, 1], [0, 1]]}, "preconditioner"),
        ({"postconditioner": np.eye(3)}, "postconditioner"),
        ({"postconditioner": np.ones((2, 1))}, "postconditioner"),
        ({"postconditioner": np.eye(2), "preconditioner": np.eye(2)}, "not both"),
        ({"A": ops.Function(lambda x: x, lambda y: y * [1, 0], 2, 2)}, "adjoint"),
    ],
)
def test_bad_input_is_named(method, options, name):
    with pytest.raises((ValueError, TypeError), match=name):
        ops.solve(**{"A": np.eye(2), "data": [1, 2], "method": method, **options})


def test_the_svd_refuses_large_problems():
    with pytest.raises(ValueError, match="small problems"):
        ops.solve(ops.Identity(10**5), np.ones(10**5), method="svd")


@every_iteration
def test_a_singular_postconditioner_is_not_success(method, system):
    with pytest.warns(ops.ConvergenceWarning, match="singular"):
        ops.solve(*system, method=method, postconditioner=np.diag(np.arange(12) > 0))


@every_iteration
def test_nan_from_an_operator_is_not_success(method, system):
    (A, data), calls = system, []

    def forward(x):
        calls.append(0)
        return A @ x * (np.nan if len(calls) > 3 else 1)

    with pytest.warns(ops.ConvergenceWarning, match="broke down"):
        ops.solve(ops.Function(forward, A.T.dot, 12, 30), data, method=method)
