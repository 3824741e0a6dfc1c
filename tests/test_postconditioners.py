"""Column scaling, the transform and the sketch, by hand and as `preconditioner="auto"` picks."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator

import opsolve as ops
from opsolve.testing import check_operator
from tests.test_solve import error, normal, reference, with_spectrum

KRYLOV = ["cgls", "lsqr", "lsmr", "cg"]


def uneven(rng, rows=1500, columns=400, decades=3):
    """Sparse and of full rank, with columns of very different lengths."""
    A = sp.random_array((rows, columns), density=0.03, rng=rng, data_sampler=rng.standard_normal)
    return sp.csr_array(A * np.logspace(0, decades, columns))


def blur(shape, boundary="reflect"):
    bell = np.exp(-(np.arange(-8, 9) ** 2) / 18)
    return ops.Convolve(shape, np.outer(bell, bell) / bell.sum() ** 2, boundary=boundary)


def suited(name):
    rng = np.random.default_rng(0)
    if name == "ColumnScaling":
        return uneven(rng, decades=2), {}
    if name == "Sketch":
        return with_spectrum(rng, 3000, 60, np.logspace(0, -3, 60)), {}
    return blur((48, 40)), {"regularizer": ops.Gradient((48, 40)), "lam": 1e-3}


@pytest.mark.parametrize("name", ["ColumnScaling", "Spectral", "Sketch"])
def test_each_cuts_the_iterations_fivefold(name):
    A, terms = suited(name)
    S = getattr(ops, name)(A, **terms)
    check_operator(S)
    data = np.random.default_rng(1).normal(size=ops.asoperator(A).out_shape)
    plain = ops.solve(A, data, method="cgls", preconditioner=None, **terms)
    result = ops.solve(A, data, method="cgls", postconditioner=S, **terms)
    assert 5 * result.iterations <= plain.iterations and error(result.x, plain.x) < 1e-6


@pytest.mark.parametrize("kind", [ops.ColumnScaling, ops.Spectral, ops.Sketch])
def test_bad_arguments_are_named(kind):
    for options in ({"lam": -1}, {"weights": [1, -1]}, {"regularizer": np.eye(2)}):
        with pytest.raises(ValueError, match=next(iter(options))):
            kind(np.eye(2), **options)


def test_column_scaling_is_exact_or_close():
    rng = np.random.default_rng(0)
    A, w = normal(rng, (50, 9), True) * np.logspace(0, 6, 9), rng.random(50)
    G = np.diff(np.eye(9), axis=0)
    exact = (w @ np.abs(A) ** 2 + 3 * (G**2).sum(axis=0)) ** -0.5
    assert ops.ColumnScaling(A, ops.Gradient(9), 3, w).factors == pytest.approx(exact)
    estimate = ops.ColumnScaling(aslinearoperator(A), G, 3, w).factors
    assert estimate == pytest.approx(exact, rel=0.5)


@pytest.mark.parametrize("shape", [(21,), (16, 13), (10, 11, 12)])
@pytest.mark.parametrize("boundary, factor", [("reflect", 1), ("wrap", 1), ("wrap", 1j)])
def test_the_transform_is_exact_where_it_diagonalises(shape, boundary, factor):
    rng = np.random.default_rng(0)
    kernel = np.ones((3,) * len(shape))
    if boundary == "wrap":
        kernel = kernel + factor * rng.random(kernel.shape)
    A, G = ops.Convolve(shape, kernel, boundary=boundary), ops.Laplacian(shape, boundary=boundary)
    S = ops.Spectral(A, G, 0.1)
    check_operator(S)
    v = normal(rng, (*shape, 2), True)
    assert S.transform == ("dct" if boundary == "reflect" else "fft")
    assert error(S.H @ ((A.H @ A + 0.1 * G.H @ G) @ (S @ v)), v) < 1e-10


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, aslinearoperator])
@pytest.mark.parametrize("decades", [1, 8])
@pytest.mark.parametrize("is_complex", [False, True])
def test_the_sketch_finds_the_row_space(form, decades, is_complex):
    rng = np.random.default_rng(0)
    A = with_spectrum(rng, 2000, 20, np.logspace(0, -decades, 14), is_complex)
    A = np.hstack([A, np.zeros((2000, 1))])
    S = ops.Sketch(form(A))
    values = np.linalg.svd(A @ S.todense(), compute_uv=False)[:14]
    assert S.rank == 14 and 0.7 < values.min() <= values.max() < 1.4
    null = np.linalg.svd(A, full_matrices=False)[2][14:]
    assert np.linalg.norm(null @ S.todense()) < 1e-6 * np.linalg.norm(S.todense())


@pytest.mark.parametrize("method", ["auto", *KRYLOV])
@pytest.mark.parametrize("lam", [0, 0.5])
def test_auto_sketches_tall_problems_and_keeps_the_least_norm(method, lam):
    rng = np.random.default_rng(0)
    A = rng.random((4000, 100)) * np.logspace(0, 2, 100)
    A[:, 0], A[:, 1], A[:, 2] = 0, A[:, 90], np.eye(1, 4000)
    data, weights, x0 = rng.normal(size=(4000, 3)), rng.random(4000), rng.normal(size=(100, 3))
    result = ops.solve(A, data, lam=lam, weights=weights, x0=x0, method=method, maxiter=99)
    assert result.preconditioner == "sketch" and result.iterations < 20
    assert error(result.x, reference(A, data, None, lam, weights, x0=x0)) < 1e-6


@pytest.mark.parametrize("form", [sp.csr_array, aslinearoperator])
def test_auto_scales_columns_only_if_the_minimiser_is_unique(form):
    rng = np.random.default_rng(0)
    A, data = uneven(rng, 900, 300, 2).tolil(), rng.normal(size=900)
    A[:, 7] = 0
    result = ops.solve(form(A.tocsr()), data, method="cgls")
    assert result.preconditioner == "column scaling"
    assert error(result.x, np.linalg.lstsq(A.toarray(), data)[0]) < 1e-6
    A[:, 0] = A[:, [299]] / 100
    result = ops.solve(form(A.tocsr()), data, method="cgls")
    assert result.preconditioner == "none" and "unique" in result.note
    assert error(result.x, np.linalg.lstsq(A.toarray(), data)[0]) < 1e-6


@pytest.mark.parametrize("boundary, name", [("reflect", "dct"), ("wrap", "fft")])
def test_auto_deblurs_by_a_transform(boundary, name):
    A, data = blur((48, 40), boundary), np.random.default_rng(0).random((48, 40))
    options = {"regularizer": ops.Gradient((48, 40), boundary=boundary), "lam": 1e-3}
    result = ops.solve(A, data, **options)
    assert result.preconditioner == name and result.iterations <= 3
    assert error(result.x, ops.solve(A, data, preconditioner=None, **options).x) < 1e-6


def test_auto_integrates_a_gradient_to_the_least_norm():
    G, image = ops.Gradient((64, 50)), np.random.default_rng(0).random((64, 50))
    result = ops.solve(G, G @ image)
    assert error(result.x, image - image.mean()) < 1e-6


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_the_sketch_sees_the_rank_of_a_single_precision_matrix(form):
    rng = np.random.default_rng(0)
    A = rng.integers(2**22, size=(4000, 100)).astype(np.float32)
    A[:, 0], data = A[:, 1] + A[:, 2], rng.normal(size=4000)
    result = ops.solve(form(A), data)
    assert result.preconditioner == "sketch"
    assert error(result.x, np.linalg.lstsq(A.astype(float), data)[0]) < 1e-6


def test_the_sketch_of_a_barely_tall_or_zero_matrix():
    rng = np.random.default_rng(0)
    A, data = with_spectrum(rng, 1000, 250, np.logspace(0, -4, 250)), rng.normal(size=1000)
    result = ops.solve(A, data, method="cgls")
    assert result.preconditioner == "sketch" and error(result.x, np.linalg.lstsq(A, data)[0]) < 1e-6
    assert not ops.solve(0 * A, data).x.any()
