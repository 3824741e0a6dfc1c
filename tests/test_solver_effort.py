"""Solves take no more steps than their accuracy needs, and a poor start costs only time."""

import numpy as np
import pytest

import opsolve as ops
from tests import cases
from tests.test_solve import ITERATIVE, error, with_spectrum

SHAPE = (24, 24)
GRADIENT, BLUR = ops.Gradient(SHAPE), ops.Convolve(SHAPE, np.ones((5, 5)) / 25)


@pytest.mark.parametrize("method", ["cgls", "lsqr", "lsmr", "cg"])
@pytest.mark.parametrize(
    ("A", "G", "lam"),
    [
        (ops.Identity(SHAPE), GRADIENT, 30),
        (ops.Diagonal(np.linspace(1, 2, 24), shape=SHAPE), GRADIENT, 30),
        (BLUR, ops.stack([GRADIENT, 0.5 * ops.Identity(SHAPE)]), 1e-2),
    ],
)
def test_a_term_that_weighs_every_cell_lets_a_loose_solve_end_early(A, G, lam, method):
    data, a, g = A @ ops.gallery.scene(SHAPE), A.todense(), G.todense()
    exact = np.linalg.solve(a.T @ a + lam * g.T @ g, a.T @ data.ravel())
    options = {"regularizer": G, "lam": lam, "method": method, "preconditioner": None}
    errors = [error(s.x.ravel(), exact) for s in ops.iterate(A, data, tol=1e-2, **options)]
    assert errors[-1] <= 1e-2
    assert len(errors) <= 2.5 * (1 + np.argmax(np.less(errors, 1e-2)))


@pytest.mark.parametrize("method", ["cgls", "lsqr", "lsmr", "cg"])
@pytest.mark.parametrize("tol", [1e-1, 1e-3])
def test_a_ridge_bounds_the_error_in_a_weak_direction(method, tol):
    rng = np.random.default_rng(0)
    A = with_spectrum(rng, 90, 80, np.r_[np.linspace(1, 0.05, 79), 1e-3], False)
    data = A @ (rng.normal(size=80) + 30 * np.linalg.svd(A)[2][-1])
    exact = np.linalg.solve(A.T @ A + 1e-6 * np.eye(80), A.T @ data)
    result = ops.solve(A, data, lam=1e-6, method=method, tol=tol)
    assert result.converged
    assert error(result.x, exact) <= tol


@pytest.mark.parametrize("method", ITERATIVE)
def test_a_start_that_dwarfs_the_solution(method):
    rng, seen = np.random.default_rng(0), []
    A = with_spectrum(rng, 12, 6, np.linspace(1, 3, 6), False)
    data = rng.normal(size=(12, 3)) * [1e-30, 1e-12, 1]
    result = ops.solve(A, data, x0=np.ones(6), method=method, callback=seen.append)
    for x, exact in zip(result.x.T, np.linalg.lstsq(A, data)[0].T, strict=True):
        assert error(x, exact) <= 1e-6
    assert [state.iteration for state in seen] == list(range(1, result.iterations + 1))


@pytest.mark.parametrize("method", ITERATIVE)
def test_a_start_when_the_solution_is_zero(method):
    A = np.array([[1.0, 2], [3, 1], [0, 0]])
    options = {"x0": [0.3, 0.7], "lam": 0.1, "method": method}
    assert not ops.solve(A, [0, 0, 1], **options).x.any()
    assert not ops.solve(A, [1, 2, 3], weights=0, **options).x.any()


@pytest.mark.parametrize("lam", [0, 1e-3])
def test_the_pyramid_on_packed_cells_is_the_same_operator(lam):
    image = cases.photograph((40, 50))
    known = ~cases.missing_mask("holes", image.shape)
    A, G = ops.Sample(known), ops.Laplacian(image.shape)
    options = {"regularizer": G, "lam": lam, "x0": image / 2, "prior": image.T.mean()}
    options["postconditioner"] = ops.Pyramid(A, G, lam)
    packed = ops.solve(A, image[known], **options)
    plain = ops.solve(A, image[known], method="cgls", **options)
    assert packed.method == "cg"
    np.testing.assert_allclose(packed.history.gradient[:8], plain.history.gradient[:8], 1e-6)
    assert error(packed.x, plain.x) <= 2e-6


@pytest.mark.parametrize("other", ["mask", "lam", "regularizer", "nothing"])
def test_a_pyramid_vouches_only_for_its_own_problem(other):
    image = ops.gallery.scene(24)
    dense = np.random.default_rng(1).random(SHAPE) < 0.2
    known = dense & ~np.pad(np.ones((14, 14), bool), 5)
    G, lam = ops.Laplacian(SHAPE), 1e-6
    S = ops.Pyramid(
        ops.Sample(dense if other == "mask" else known),
        (1e3 if other == "regularizer" else 1) * G,
        1.0 if other == "lam" else lam,
    )
    options = {"regularizer": G, "lam": lam, "postconditioner": S, "tol": 1e-2}
    result = ops.solve(ops.Sample(known), image[known], **options)
    exact = cases.direct_fill(image, ~known, cases.energy("biharmonic", SHAPE), lam)
    assert error(result.x, exact) <= 1e-2
    assert (result.method == "cg") == (other == "nothing")


def test_a_pyramid_needs_a_number_as_lam():
    with pytest.raises(TypeError, match="lam must be a number"):
        ops.Pyramid(ops.Identity(SHAPE), GRADIENT, "auto")


@pytest.mark.parametrize("method", ["cgls", "lsqr", "lsmr", "cg"])
@pytest.mark.parametrize(("weak", "tol"), [(1, 1e-2), (1e-3, 1e-4), (1e-5, 1e-6)])
def test_a_singular_postconditioner_is_caught(method, weak, tol):
    rng = np.random.default_rng(0)
    A, data = rng.normal(size=(30, 8)) * np.geomspace(1, weak, 8), rng.normal(size=30)
    S = ops.Diagonal(np.r_[np.geomspace(1, 1 / weak, 8)[:-1], 0])
    with pytest.warns(ops.ConvergenceWarning, match="singular"):
        assert not ops.solve(A, data, postconditioner=S, method=method, tol=tol).converged


@pytest.mark.parametrize("method", ["auto", "sd", "cgls", "lsqr", "lsmr"])
@pytest.mark.parametrize("S", [None, np.diag(np.linspace(1, 1.5, 8))])
def test_data_that_cannot_be_fitted_give_zero_without_a_warning(method, S):
    rng = np.random.default_rng(0)
    A, data = rng.normal(size=(30, 8)), rng.normal(size=30)
    result = ops.solve(A, data - A @ np.linalg.lstsq(A, data)[0], method=method, postconditioner=S)
    assert result.converged
    assert np.abs(result.x).max() < 1e-14


def test_a_rate_needs_steps():
    with pytest.raises(ValueError, match="'svd' solve took 0"):
        ops.diagnostics.convergence_rate(ops.solve(np.eye(2), [1, 2]))


@pytest.mark.parametrize("method", ["cgls", "cg"])
@pytest.mark.parametrize("seed", range(8))
def test_a_huge_start_under_multigrid(seed, method):
    rng = np.random.default_rng(seed)
    A, G, x = 1e-2 * rng.normal(size=(2, 3)), rng.normal(size=(1, 3)), rng.normal(size=3)
    options = {"regularizer": G, "lam": 10, "x0": 1e7 * rng.normal(size=3), "tol": 1e-9}
    result = ops.solve(A, A @ x, method=method, **options)
    assert error(result.x, np.linalg.solve(np.r_[A, G], np.r_[A @ x, 0])) <= 1e-8


@pytest.mark.parametrize("lam", [1e9, 1e14])
def test_the_pyramid_under_a_huge_lam_fits_a_plane(lam):
    shape, rng = (64, 70), np.random.default_rng(0)
    cells, data = rng.choice(np.prod(shape), 50), rng.random(50)
    A, G = ops.Sample.at(shape, cells), ops.Hessian(shape)
    result = ops.solve(A, data, regularizer=G, lam=lam, postconditioner=ops.Pyramid(A, G, lam))
    basis = np.c_[np.ones(np.prod(shape)), np.argwhere(np.ones(shape))]
    assert error(result.x.ravel(), basis @ np.linalg.lstsq(basis[cells], data)[0]) < 1e-5
