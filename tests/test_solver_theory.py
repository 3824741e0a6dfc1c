"""What the textbooks promise of each method, and that `converged=True` is true."""

import tracemalloc
import warnings
from collections import Counter

import numpy as np
import pytest
import scipy.sparse.linalg as sla

import opsolve as ops
from opsolve import gallery
from opsolve.core import vectors
from tests.test_solve import ITERATIVE, METHODS, error, normal, with_spectrum


def iterates(A, data, method, **options):
    return [s.x for s in ops.iterate(A, data, method=method, preconditioner=None, **options)]


@pytest.fixture(params=range(4))
def problem(request):
    """Real or complex, of full rank or not, with singular values from 1 to 6."""
    rng, is_complex = np.random.default_rng(request.param), request.param % 2
    A = with_spectrum(rng, 60, 40, np.linspace(1, 6, 40 if request.param < 2 else 25), is_complex)
    data = normal(rng, 60, is_complex)
    return A, data, np.linalg.pinv(A, 1e-10) @ data


def test_cgls_is_monotone_and_reaches_the_least_norm(problem):
    A, data, exact = problem
    xs = iterates(A, data, "cgls")
    assert (np.diff([np.linalg.norm(A @ x - data) for x in xs]) <= 1e-13).all()
    # Rounding spoils this property once x is right to about six digits, in SciPy too.
    assert (np.diff([np.linalg.norm(x) for x in xs if error(x, exact) > 1e-6]) > 0).all()
    assert error(xs[-1], exact) < 1e-10


@pytest.mark.parametrize("size", [1, 2, 5, 10, 40])
def test_cgls_ends_within_n_steps(size):
    rng = np.random.default_rng(size)
    A = with_spectrum(rng, 2 * size, size, np.linspace(1, 2, size))
    for data in (rng.normal(size=2 * size), A @ rng.normal(size=size)):
        assert ops.solve(A, data, method="cgls", preconditioner=None).iterations <= size


@pytest.mark.parametrize("method", ["sd", "cgls"])
def test_the_energy_error_obeys_its_bound(method, problem):
    A, data, exact = problem
    factor, rate = (1, 35 / 37) if method == "sd" else (2, 5 / 7)
    for k, x in enumerate(iterates(A, data, method, stop=60), 1):
        assert error(A @ x, A @ exact) <= factor * rate**k + 1e-13


@pytest.mark.parametrize("method", ["lsqr", "lsmr", "cgls", "cg"])
@pytest.mark.parametrize("lam", [0, 0.7])
def test_iterates_match_scipy(method, lam, problem):
    A, data, _ = problem
    options = {"damp": lam**0.5, "atol": 0, "btol": 0, "conlim": 0}
    for k, x in enumerate(iterates(A, data, method, lam=lam, stop=12), 1):
        if method == "lsmr":
            assert error(x, sla.lsmr(A, data, maxiter=k, **options)[0]) < 1e-10
        else:
            assert error(x, sla.lsqr(A, data, iter_lim=k, **options)[0]) < 1e-10


@pytest.mark.parametrize("method", ITERATIVE)
def test_a_postconditioner_runs_the_method_on_z(method, problem):
    A, data, _ = problem
    S = with_spectrum(np.random.default_rng(9), 40, 55, np.linspace(1, 2, 40))
    xs = iterates(A, data, method, postconditioner=S, stop=6)
    assert error(np.array(xs), np.array(iterates(A @ S, data, method, stop=6)) @ S.T) < 1e-10


@pytest.mark.parametrize("method", ITERATIVE)
def test_a_step_costs_one_product_each_way_and_no_memory(method):
    values = np.linspace(1, 50, 20_000)

    def cost(steps):
        calls = Counter()

        class Opaque:
            shape = (values.size, values.size)

            def matvec(self, v):
                calls["matvec"] += 1
                return values * v

            def rmatvec(self, v):
                calls["rmatvec"] += 1
                return values * v

        tracemalloc.start()
        ops.solve(Opaque(), values, method=method, preconditioner=None, stop=steps)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return calls, peak / values.nbytes

    cost(2)
    (few, low), (many, high) = cost(10), cost(60)
    assert many - few == {"matvec": 50, "rmatvec": 50}
    assert high < low + 1 and high < 16


def test_columns_share_each_pass_over_the_operator(monkeypatch):
    A, shapes = ops.asoperator(np.random.default_rng(0).normal(size=(30, 9))), []
    forward = type(A).forward
    monkeypatch.setattr(type(A), "forward", lambda A, x: shapes.append(x.shape) or forward(A, x))
    ops.solve(A, np.eye(30, 4), method="cgls", stop=5)
    assert shapes == [(9, 4)] * 5


@pytest.mark.parametrize("shape", [(7,), (20_000,), (1, 1), (40_000, 3), (5, 300), (0, 2)])
@pytest.mark.parametrize("is_complex", [False, True])
def test_vector_primitives(shape, is_complex):
    rng = np.random.default_rng(0)
    x, y = normal(rng, shape, is_complex), normal(rng, shape, is_complex)
    a, b = rng.random((2, *shape[1:]))
    np.testing.assert_allclose(vectors.dot(x, y), (x.conj() * y).real.sum(axis=0), atol=1e-10)
    np.testing.assert_allclose(vectors.axpby(a, x, b, y.copy()), a * x + b * y, atol=1e-14)
    np.testing.assert_allclose(vectors.axpby(a, x, 0, y * np.nan), a * x)
    np.testing.assert_allclose(vectors.advance(a, x, y.copy()), np.linalg.norm(y + a * x, axis=0))
    for scale in (1e-250, 1e250):
        np.testing.assert_allclose(vectors.norm(scale * x), scale * np.linalg.norm(x, axis=0))


def random_problem(seed):
    """A condition number up to 1e6, from spectra that hide their small end, and the solution."""
    rng = np.random.default_rng(seed)
    columns = rng.integers(2, 30)
    rows, rank = columns + rng.integers(60), columns if seed % 3 else max(2, columns // 2)
    least, place = 10 ** -min(rng.uniform(0, 8), 6), np.linspace(0, 1, rank)
    values = [
        least**place,
        np.linspace(1, least, rank),
        np.where(place < 1, 1 - place / 2, least),
        np.where(place > 0, (2 - place) * least, 1),
        np.where(place < 0.5, 1, least),
    ][seed % 5]
    A = with_spectrum(rng, rows, columns, values) * 10.0 ** rng.integers(-3, 4)
    x = rng.normal(size=columns)
    if seed % 4 == 0:  # Little of a smooth solution lies along the weak directions.
        x = A.T @ (A @ x) + 10 ** rng.uniform(-5, 0) * np.linalg.norm(A) ** 2 * x
    data = A @ x
    data += rng.choice([0, 1e-6, 1e-3, 0.1]) * np.abs(data).mean() * rng.normal(size=rows)
    inverse, precise = np.linalg.pinv(A, 1e-11), A.astype(np.longdouble)
    exact = inverse @ data
    for _ in range(3):
        exact += inverse @ (inverse.T @ (precise.T @ (data - precise @ exact)).astype(float))
    return A, data, exact


def quietly(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ops.ConvergenceWarning)
        return ops.solve(*arguments, **options)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("tol", [1e-2, 1e-6, 1e-9])
def test_converged_is_true_on_random_problems(method, tol):
    claims, limit = 0, {"maxiter": 200} if method == "sd" else {}
    for seed in range(100):
        A, data, exact = random_problem(seed)
        result = quietly(A, data, method=method, tol=tol, **limit)
        claims += result.converged
        assert not result.converged or error(result.x, exact) <= 10 * tol, seed
        assert result.converged or method == "sd" or "rounding" in result.reason, seed
    assert claims >= (5 if method == "sd" else 30 if method == "cg" else 80 if tol < 1e-6 else 95)


@pytest.mark.parametrize("method", ["auto", "cgls", "lsqr", "lsmr", "cg"])
@pytest.mark.parametrize("user", [False, True])
def test_a_perfect_preconditioner_does_not_hide_rounding(method, user):
    rng = np.random.default_rng(0)
    A, exact = with_spectrum(rng, 4000, 100, np.logspace(0, -7, 100)), rng.normal(size=100)
    basis, noise = np.linalg.qr(A)[0], rng.normal(size=4000)
    data = A @ exact + noise - basis @ (basis.T @ noise)
    result = quietly(A, data, method=method, postconditioner=ops.Sketch(A) if user else None)
    assert not result.converged and "rounding" in result.reason


@pytest.mark.parametrize("method", ["auto", "cgls", "lsqr", "lsmr"])
def test_an_unreachable_tol_is_reported(method, problem):
    A, data, exact = problem
    with pytest.warns(ops.ConvergenceWarning, match="rounding"):
        result = ops.solve(A, data, method=method, tol=1e-18)
    assert error(result.x, exact) < 1e-12


@pytest.mark.parametrize("name", gallery.PROBLEMS)
def test_converged_is_true_on_the_gallery(name):
    images = ("inpainting", "scattered", "deblurring")
    problem = gallery.PROBLEMS[name](*[(12, 12) if name in images else 48])
    A, data = problem.A.todense(), problem.data.ravel()
    for G in (ops.Identity(problem.A.in_shape), problem.regularizer):
        for share in (1e-2, 1e-6, 1e-10):
            lam = share * (np.linalg.norm(A, 2) / np.linalg.norm(G.todense(), 2)) ** 2
            B = np.vstack([A, lam**0.5 * G.todense()])
            exact, _, _, values = np.linalg.lstsq(B, np.r_[data, np.zeros(G.shape[0])])
            if values[0] > 1e6 * values[-1]:
                continue
            for method in ("auto", "cgls", "lsqr", "lsmr", "cg"):
                options = {"regularizer": G, "lam": lam, "method": method}
                options["maxiter"] = None if method == "auto" else 500
                result = quietly(problem.A, problem.data, **options)
                assert result.converged or method != "auto", (G, share)
                assert not result.converged or error(result.x.ravel(), exact) < 1e-5, options


@pytest.mark.parametrize("method", ["cgls", "lsqr", "lsmr", "cg"])
@pytest.mark.parametrize("rank", [20, 40])
@pytest.mark.parametrize("offset", [1, 30, 1e3])
def test_an_operator_that_rounds_more_than_usual_does_not_diverge(method, rank, offset):
    for rng in map(np.random.default_rng, range(20)):
        A, data = with_spectrum(rng, 90, 40, np.linspace(1, 3, rank)), rng.normal(size=(90, 3))
        large = offset * np.ones_like(A)  # Cancels, as the means do in a lazy centring.
        result = ops.solve(ops.asoperator(A + large) - large, data, method=method)
        assert error(result.x, np.linalg.pinv(A, 1e-10) @ data) < 1e-6
