"""Multigrid for composed and opaque problems, against assembled solves."""

import tracemalloc

import numpy as np
import pylops
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import opsolve as ops
from opsolve.solving.pyramid import Pyramid
from tests import cases, composed


def distance(x, exact):
    return np.linalg.norm(x.ravel() - exact.ravel()) / np.linalg.norm(exact)


@pytest.mark.parametrize(("measurement", "regularizer"), composed.PROBLEMS)
def test_composed_problems(measurement, regularizer, monkeypatch):
    monkeypatch.setattr("opsolve.solving.choice._NARROW", 25)  # Or a transform would take the blur.
    shape = (96, 124)
    A, weights, A_matrix = composed.measurement(measurement, shape)
    G, G_matrix = composed.regularizer(regularizer, shape)
    data = composed.noisy_data(A, shape)
    for lam in composed.lams(measurement):
        result = ops.solve(A, data, regularizer=G, lam=lam, weights=weights, tol=1e-4)
        exact = composed.assembled_solution(A_matrix(), G_matrix(), data, lam, weights)
        assert result.preconditioner == "multigrid"
        assert result.iterations <= 30
        assert distance(result.x, exact) <= 1e-4


@pytest.mark.parametrize("regularizer", ["edge weights", "periodic laplacian", "pylops"])
def test_exact_interpolation_with_an_opaque_picker(regularizer):
    image = cases.photograph((70, 90))
    missing = cases.missing_mask("random", image.shape)
    A = pylops.Restriction(image.size, np.flatnonzero(~missing))
    G, matrix = composed.regularizer(regularizer, image.shape)
    result = ops.solve(A, image[~missing], regularizer=G, lam=0)
    assert result.preconditioner == "multigrid"
    assert (result.x[~missing] == image[~missing]).all()
    assert (
        distance(result.x, cases.direct_fill(image, missing, (matrix().T @ matrix()).tocsr()))
        < 1e-6
    )


@pytest.mark.parametrize("fold", [1e4, 1e10])
@pytest.mark.parametrize("tol", [1e-2, 1e-6])
def test_extreme_weights_give_the_right_answer(fold, tol):
    shape = (80, 90)
    A, _, A_matrix = composed.measurement("sample", shape)
    G, G_matrix = composed.regularizer("edge weights", shape, fold)
    data = composed.noisy_data(A, shape)
    result = ops.solve(A, data, regularizer=G, lam=0.1, tol=tol)
    assert (
        distance(result.x, composed.assembled_solution(A_matrix(), G_matrix(), data, 0.1))
        < 10 * tol
    )


@pytest.mark.parametrize("kind", ["random", "holes"])
@pytest.mark.parametrize("tol", [1e-3, 1e-6])
def test_a_rough_null_space_gives_the_right_answer(kind, tol):
    image = cases.photograph((60, 64))
    known, G = ~cases.missing_mask(kind, image.shape), pylops.Gradient(image.shape)
    result = ops.solve(ops.Sample(known), image[known], regularizer=G, lam=0.1, tol=tol)
    B = sp.vstack([sp.identity(image.size, format="csr")[known.ravel()], 0.1**0.5 * G.tosparse()])
    rhs = np.r_[image[known], np.zeros(G.shape[0])]
    exact = sp.linalg.lsqr(B, rhs, atol=0, btol=0, conlim=0)[0]
    assert distance(result.x, exact) <= 10 * tol


@given(
    st.sampled_from([(90,), (9, 11), (1, 70), (4, 20), (18, 19), (4, 5, 6), (12, 10)]),
    st.sampled_from(["reflect", "mirror", "nearest", "wrap", "constant"]),
    st.sampled_from(["cut", "axis", "stencil", "hessian", "product", "complex", "identity"]),
    st.sampled_from(["sample", "few", "points", "blur"]),
    st.booleans(),
    st.integers(0, 1000),
)
def test_the_least_norm_minimiser_of_any_local_problem(shape, boundary, penalty, fit, hidden, seed):
    rng, ndim = np.random.default_rng(seed), len(shape)
    D = ops.Gradient(shape, boundary=boundary)
    G = {
        "cut": lambda: ops.Diagonal(rng.random(D.out_shape) < 0.7) @ D,
        "axis": lambda: ops.Gradient(shape, axes=-1, boundary=boundary),
        "stencil": lambda: ops.Stencil(
            shape, [[[1, 0, -1]]][0][0] * np.ones((1,) * ndim), boundary
        ),
        "hessian": lambda: ops.Hessian(shape),
        "product": lambda: D.H @ ops.Diagonal(1 + rng.random(D.out_shape)) @ D,
        "complex": lambda: 1j * D,
        "identity": lambda: ops.stack([D, ops.Mask(rng.random(shape) < 0.1)]),
    }[penalty]()
    A = {
        "sample": lambda: ops.Sample(rng.random(shape) < 0.3),
        "few": lambda: ops.Sample.at(shape, rng.integers(np.prod(shape), size=2)),
        "points": lambda: ops.Interpolate(
            shape, rng.random((2 + seed % 9, ndim)) * np.add(shape, -1)
        ),
        "blur": lambda: ops.Stencil(shape, np.ones((2,) * ndim), boundary),
    }[fit]()
    lam, data = 10.0 ** rng.integers(-4, 2), rng.standard_normal(A.out_shape)
    B = np.vstack([A.todense(), lam**0.5 * G.todense()])
    exact = np.linalg.lstsq(B, np.r_[data.ravel(), np.zeros(G.shape[0])], rcond=1e-10)[0]
    if hidden and penalty != "complex":
        A, G = composed.opaque(A), composed.opaque(G)
    result = ops.solve(A, data, regularizer=G, lam=lam, tol=1e-6)
    assert distance(result.x, exact) <= 1e-5


class Counted(ops.Operator):
    def __init__(self, inner):
        super().__init__(inner.in_shape, inner.out_shape)
        self.inner, self.calls = inner, np.zeros(2, int)

    def forward(self, x):
        self.calls[0] += 1
        return self.inner @ x

    def adjoint(self, y):
        self.calls[1] += 1
        return self.inner.H @ y


@pytest.mark.parametrize("measurement", ["sample", "points"])
@pytest.mark.parametrize("regularizer", ["edge weights", "laplacian", "periodic"])
def test_calls_and_memory(measurement, regularizer):
    probes, bytes_a_pixel = [], []
    for side in (90, 360):
        shape, seen = (side, side), []
        A = Counted(composed.measurement(measurement, shape)[0])
        G = Counted(composed.regularizer(regularizer, shape)[0])

        def record(state, seen=seen, A=A, G=G):
            seen.append(np.r_[A.calls, G.calls])

        tracemalloc.start()
        ops.solve(A, np.ones(A.out_shape).cumsum(), regularizer=G, lam=0.1, callback=record)
        bytes_a_pixel.append(tracemalloc.get_traced_memory()[1] / side**2)
        tracemalloc.stop()
        assert len(seen) > 1
        assert (np.diff(seen, axis=0) >= 1).all()
        probes.append(seen[0])
    assert (probes[1] <= probes[0]).all()
    assert probes[0].max() <= 30
    assert bytes_a_pixel[1] <= 1.1 * bytes_a_pixel[0]


def test_an_operator_that_is_not_local_gets_no_multigrid():
    image = cases.photograph((40, 50))
    known = ~cases.missing_mask("holes", image.shape)
    D = ops.Gradient(image.shape)
    far = ops.Sample.at(image.shape, [3]) - ops.Sample.at(image.shape, [1025])  # One long link.
    G = composed.opaque(ops.stack([D, far]))
    result = ops.solve(ops.Sample(known), image[known], regularizer=G, lam=1, method="cgls")
    assert result.preconditioner != "multigrid"
    assert "locally" in result.note
    matrix = sp.vstack([*composed.steps(image.shape), far.todense()])
    assert distance(result.x, cases.direct_fill(image, ~known, matrix.T @ matrix, 1)) < 1e-5


def test_a_single_precision_operator():
    image = cases.photograph((100, 110))
    known = ~cases.missing_mask("random", image.shape)
    G = pylops.Gradient(image.shape, kind="forward", dtype="float32")
    result = ops.solve(ops.Sample(known), image[known].astype("f4"), regularizer=G, lam=1)
    assert result.preconditioner == "multigrid"
    exact = cases.direct_fill(image, ~known, cases.energy("harmonic", image.shape), 1)
    assert distance(result.x, exact) < 1e-4


@pytest.mark.parametrize("method", ["cg", "cgls", "lsqr", "lsmr"])
def test_columns_priors_and_complex_data_under_multigrid(method):
    shape, rng = (40, 50), np.random.default_rng(0)
    A, weights, A_matrix = composed.measurement("weighted", shape)
    G, G_matrix = composed.regularizer("laplacian", shape)
    data, prior = rng.random((*A.out_shape, 2)) + 1j, rng.random(shape)
    options = {"regularizer": G, "lam": 0.5, "weights": weights, "prior": prior, "method": method}
    result = ops.solve(A, data, x0=rng.random(shape), **options)
    assert result.preconditioner == "multigrid"
    for k in range(2):
        rest = data[:, k].real - A @ prior
        exact = prior.ravel() + composed.assembled_solution(
            A_matrix(), G_matrix(), rest, 0.5, weights
        )
        assert distance(result.x[..., k], exact + 1j) < 1e-5
    assert_allclose(ops.solve(A, data[:, 1].real, **options).x.ravel(), exact, atol=1e-5)


@pytest.mark.parametrize("lam", [0, 1e-3])
@pytest.mark.parametrize("regularizer", ["gradient", "laplacian", "periodic"])
def test_the_pyramid(regularizer, lam):
    image = cases.photograph((100, 130))
    known = ~cases.missing_mask("lines", image.shape)
    A, (G, matrix) = ops.Sample(known), composed.regularizer(regularizer, image.shape)
    S = Pyramid(A, G, lam)
    ops.testing.check_operator(S)
    options = {"regularizer": G, "lam": lam, "tol": 1e-4}
    result = ops.solve(A, image[known], postconditioner=S, **options)
    exact = cases.direct_fill(image, ~known, (matrix().T @ matrix()).tocsr(), lam)
    assert distance(result.x, exact) <= 1e-3
    plain = ops.solve(A, image[known], preconditioner=None, method="cgls", **options)
    assert 5 * result.iterations <= plain.iterations


def test_the_pyramid_needs_a_local_problem():
    with pytest.raises(ValueError, match="A does not act locally"):
        Pyramid(np.ones((3, 900)), ops.Gradient((30, 30)), 1)


@pytest.mark.parametrize("weight", [0.1, 0.03, 1e-3])
@pytest.mark.parametrize("tol", [1e-3, 1e-6])
def test_a_region_without_data_behind_weak_edges(weight, tol):
    shape = (160, 170)
    rows, columns = np.indices(shape)
    radius, image = np.hypot(rows - 80, columns - 80), columns / 170 + np.sin(rows / 20)
    known = (np.random.default_rng(0).random(shape) < 0.003) & (radius > 14)
    w = np.where(abs(radius - 12) > 1.1, 1, weight)
    G = ops.Diagonal(w, (2, *shape)) @ ops.Gradient(shape)
    matrix = sp.vstack([composed.scaled(w, step) for step in composed.steps(shape)])
    exact = cases.direct_fill(image, ~known, (matrix.T @ matrix).tocsr())
    result = ops.solve(ops.Sample(known), image[known], regularizer=G, lam=0, tol=tol)
    assert distance(result.x, exact) <= tol
    filled = ops.inpaint(image, ~known, regularizer=G, tol=tol)
    assert np.abs(filled - exact).max() <= tol * np.ptp(image[known])


@pytest.mark.parametrize("lam", [1e7, 1e10])
def test_a_huge_lam_fits_a_plane(lam):
    shape, rng = (256, 276), np.random.default_rng(0)
    cells, data = rng.choice(np.prod(shape), 500), rng.random(500)
    result = ops.solve(ops.Sample.at(shape, cells), data, regularizer=ops.Hessian(shape), lam=lam)
    basis = np.c_[np.ones(np.prod(shape)), np.argwhere(np.ones(shape))]
    plane = basis @ np.linalg.lstsq(basis[cells], data)[0]
    assert distance(result.x, plane) < 1e5 / lam + 1e-6
    with pytest.warns(ops.ConvergenceWarning, match="rounding"):
        ops.solve(ops.Sample.at(shape, cells), data, regularizer=ops.Hessian(shape), lam=1e14)


def test_rounding_noise_from_a_transform_is_not_a_coupling():
    image = cases.photograph((90, 100))
    A = ops.Sample(~cases.missing_mask("random", image.shape)) @ pylops.Smoothing2D(
        (3, 3), image.shape
    )
    result = ops.solve(A, A @ image, regularizer=ops.Gradient(image.shape), lam=0.01)
    assert result.preconditioner == "multigrid"


@pytest.mark.parametrize("method", ["auto", "lsqr"])
@pytest.mark.parametrize("count", [0, 3])
def test_each_column_is_solved_as_if_alone(method, count):
    A, G = composed.measurement("sample", (40, 50))[0], ops.Laplacian((40, 50))
    data = np.random.default_rng(0).random((*A.out_shape, count)) * np.logspace(-9, 9, count)
    options = {"regularizer": G, "lam": 0.1, "method": method, "x0": 0}
    result = ops.solve(A, data, **options)
    assert result.x.shape == (40, 50, count)
    for k in range(count):
        assert distance(result.x[..., k], ops.solve(A, data[:, k], **options).x) < 1e-6
