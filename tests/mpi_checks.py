"""Checks that every rank runs: mpiexec -n 3 python -m tests.mpi_checks [NAME ...]."""

import sys

import numpy as np
import pytest
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_array_equal

import opsolve as ops
from opsolve import mpi

WORLD = MPI.COMM_WORLD
SHAPE = (301, 290)


def scene(shape):
    return np.sin(sum((k + 1) * index / 23 for k, index in enumerate(np.indices(shape))))


def gaps(kind, shape):
    rows, columns = np.indices(shape)[:2]
    if kind == "holes":  # They cross every slab's border.
        return np.hypot(rows / shape[0] - 0.5, columns / shape[1] - 0.4) < 0.35
    sparse = np.random.default_rng(0).random(shape) > 0.05
    return sparse | (rows > shape[0] // 5) if kind == "top" else sparse  # Most ranks know nothing.


def uneven(height):
    counts = [2 + 7 * rank for rank in range(WORLD.size - 1)]
    return [*counts[:1], height - sum(counts), *counts[1:]]


def agree(slab, result, serial, tol, slack=2):
    assert result.converged
    assert np.linalg.norm(slab.gather(result.x) - serial.x) <= 2 * tol * np.linalg.norm(serial.x)
    assert abs(result.iterations - serial.iterations) <= slack, (result, serial)


def check_adjoints():
    slab, rng = mpi.Slab((23, 9), counts=None), np.random.default_rng(WORLD.rank)
    whole = np.random.default_rng(9).random((23, 9))
    for make in (ops.Gradient, ops.Laplacian, ops.Hessian):
        mine = slab.spread(make(slab.window_shape)) @ whole[slab.rows]
        assert_allclose(mine, (make(whole.shape) @ whole)[..., slab.rows, :], atol=1e-14)
    assert_array_equal(slab.halo @ whole[slab.rows], whole[slab.window])
    both = ops.stack([ops.Laplacian(slab.window_shape), 2j * ops.Gradient(slab.window_shape)])
    for A in (slab.halo, slab.spread(both)):
        x, y = rng.random(A.in_shape), rng.random(A.out_shape)
        products = WORLD.allreduce(np.array([np.vdot(y, A @ x), np.vdot(A.H @ y, x)]))
        assert_allclose(*products, rtol=1e-13)


def check_multigrid():
    for shape, kind, make, lam, is_even in [
        (SHAPE, "holes", ops.Gradient, 0, True),
        (SHAPE, "top", ops.Laplacian, 0, True),
        (SHAPE, "sparse", ops.Laplacian, 0.1, False),
        (SHAPE, "holes", ops.Hessian, 0, False),
        ((70, 60, 50), "sparse", ops.Gradient, 0, True),
        ((3000, 20), "top", ops.Gradient, 1, True),
        ((2, 500), "sparse", ops.Laplacian, 0, True),
    ]:
        slab = mpi.Slab(shape, counts=None if is_even else uneven(shape[0]))
        image, known = scene(shape), ~gaps(kind, shape)
        serial = ops.solve(ops.Sample(known), image[known], regularizer=make(shape), lam=lam)
        mine, G = known[slab.rows], make(slab.window_shape)
        result = mpi.solve(slab, ops.Sample(mine), image[slab.rows][mine], regularizer=G, lam=lam)
        assert result.preconditioner == "multigrid"
        agree(slab, result, serial, 1e-6)


def check_composed():
    slab, image, known = mpi.Slab(SHAPE), scene(SHAPE), ~gaps("sparse", SHAPE)

    def weighted(rows):
        w, shape = 1.5 + image[rows], image[rows].shape
        return ops.stack([ops.Diagonal(w) @ ops.Laplacian(shape), 0.5 * ops.Gradient(shape)])

    serial = ops.solve(ops.Mask(known), image, regularizer=weighted(np.s_[:]), lam=0.1)
    A, G = ops.Mask(known[slab.rows]), weighted(slab.window)
    agree(slab, mpi.solve(slab, A, image[slab.rows], regularizer=G, lam=0.1), serial, 1e-6)
    blur, window = np.ones((3, 3)) / 9, slab.window_shape
    serial = ops.solve(ops.Convolve(SHAPE, blur), image, regularizer=ops.Gradient(SHAPE), lam=0.1)
    A, G = ops.Convolve(window, blur), ops.Gradient(window)
    agree(slab, mpi.solve(slab, A, image[slab.rows], regularizer=G, lam=0.1), serial, 1e-6)


def check_methods():
    shape = (21, 16)
    slab, image, known = mpi.Slab(shape), scene(shape), ~gaps("holes", shape)
    data, weights = np.stack([image, 1j * image**2], axis=-1), 2 + image
    for method in ("sd", "cgls", "lsqr", "lsmr", "cg"):
        for preconditioner in ("auto", None):
            options = {"lam": 1, "method": method, "preconditioner": preconditioner, "tol": 1e-4}
            whole = {"regularizer": ops.Gradient(shape), "weights": weights, "prior": image}
            serial = ops.solve(ops.Mask(known), data, **whole, **options)
            mine = {name: whole[name][slab.rows] for name in ("weights", "prior")}
            mine["regularizer"], mine["x0"] = ops.Gradient(slab.window_shape), 0.0
            result = mpi.solve(slab, ops.Mask(known[slab.rows]), data[slab.rows], **mine, **options)
            agree(slab, result, serial, 1e-4, slack=5 + serial.iterations // 5)


def check_rows():
    rng = np.random.default_rng(0)
    features, targets, weights = rng.random((200, 12)), rng.random((200, 2)), rng.random(200)
    mine = np.array_split(np.arange(200), [0, 30, 31][: WORLD.size - 1])[WORLD.rank]
    for options in ({}, {"lam": 2}, {"lam": 2, "regularizer": ops.Gradient((3, 4)), "prior": 1}):
        serial = ops.solve(features, targets, weights=weights, method="svd", **options)
        result = mpi.solve_rows(features[mine], targets[mine], weights=weights[mine], **options)
        assert result.converged
        assert_allclose(result.x, serial.x, atol=1e-6)


def check_refusals():
    slab = mpi.Slab((40, 10))
    A, data = ops.Identity(slab.shape), np.ones(slab.shape)
    with pytest.raises(ValueError, match="lam"):
        mpi.solve(slab, A, data, lam=-1)
    if WORLD.size > 1:
        G = ops.Gradient(slab.window_shape, boundary="wrap")
        with pytest.raises(ValueError, match="wraps around"):
            mpi.solve(slab, A, data, regularizer=G, lam=1)
    assert_allclose(mpi.solve(slab, A, data, lam=1).x, 0.5)


def fail_on_one_rank():
    slab = mpi.Slab((40, 10))
    mpi.solve(slab, ops.Identity(slab.shape), np.full(slab.shape, [1, np.nan, 1][WORLD.rank]))


def fail_outside():
    slab = mpi.Slab((40, 10))
    mpi.solve(slab, ops.Identity(slab.shape), np.full(slab.shape, 1 / (WORLD.rank - 2)))


if __name__ == "__main__":
    for name in sys.argv[1:] or [name for name in list(globals()) if name.startswith("check_")]:
        globals()[name]()
        if WORLD.rank == 0:
            print(name, "passed", flush=True)
