"""Checks that every rank runs: mpiexec -n 3 python -m tests.mpi_checks [NAME ...]."""

import sys
import warnings
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import scipy.sparse.linalg
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_array_equal

import opsolve as ops
from opsolve import mpi
from opsolve.solving import band

band._MOST_ENTRIES = 0  # Iterations are compared, so small serial fills must cycle too.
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


def check_row_preconditioners():
    rng = np.random.default_rng(0)
    tall = rng.random((900, 30)) @ np.vander(np.linspace(0, 1, 30)) ** 0.1 * np.logspace(-3, 3, 30)
    tall += rng.random(tall.shape) * np.logspace(-5, 1, 30)
    square = rng.normal(size=(900, 400)) * np.logspace(-2, 2, 400)
    mine = np.array_split(np.arange(900), [0, 500, 510][: WORLD.size - 1])[WORLD.rank]
    for A, name in (tall, "sketch"), (square, "column scaling"):
        data = rng.random(900)
        result = mpi.solve_rows(A[mine], data[mine])
        assert result.converged and result.iterations < (30 if name == "sketch" else 100), result
        assert result.preconditioner == name or WORLD.size == 1
        exact = np.linalg.lstsq(A / (sizes := np.linalg.norm(A, axis=0)), data)[0] / sizes
        assert np.linalg.norm(result.x - exact) < 2e-6 * np.linalg.norm(exact)
        assert all(np.array_equal(x, result.x) for x in WORLD.allgather(result.x))


def check_a_stack_of_unlike_operators():
    rng = np.random.default_rng(0)
    matrix, data = rng.random((20, 20)), rng.random((4, 20))
    parts = [scipy.sparse.linalg.aslinearoperator(matrix), ops.FFT(20), matrix.T, ops.Gradient(20)]
    parts = [ops.asoperator(part) for part in parts[: WORLD.size]]
    whole = np.vstack([part.todense() for part in parts])
    options, seen = {"lam": 0.3, "x0": 1, "method": "lsqr", "preconditioner": None, "stop": 6}, []
    serial = ops.solve(whole, data[: WORLD.size].ravel(), **options)
    part = parts[WORLD.rank]
    mine = data[WORLD.rank].reshape(part.out_shape)
    result = mpi.solve_rows(part, mine, callback=seen.append, **options)
    assert_allclose([result.x, seen[-1].x], [serial.x] * 2, atol=1e-7)
    assert_allclose(result.history.tolist(), serial.history.tolist(), rtol=1e-5)


def check_rules_on_rows():
    rng = np.random.default_rng(0)
    A = rng.normal(size=(700, 100)) * np.logspace(0, -2, 100)
    x = rng.normal(size=100)
    data, mine = A @ x + rng.normal(size=700), np.s_[WORLD.rank : 600 : WORLD.size]
    held = np.s_[600 + WORLD.rank :: WORLD.size]
    for name in "lam", "stop":
        for rule, noise, factor in ("gcv", None, 3), ("cv", None, 3), ("discrepancy", 1.1, 1.02):
            serial = ops.solve(A[:600], data[:600], noise=noise, **{name: rule}).selection
            found = mpi.solve_rows(A[mine], data[mine], noise=noise, **{name: rule}).selection
            assert 1 / factor < found.value / serial.value < factor, (found, serial)
            assert rule == "cv" or abs(found.noise / serial.noise - 1) < 0.03
    serial = ops.solve(A[:600], data[:600], lam=ops.Validation(A[600:], data[600:]))
    result = mpi.solve_rows(A[mine], data[mine], lam=ops.Validation(A[held], data[held]))
    # One process factorises and ranks iterate, so compare the depth of the flat minimum.
    errors = [np.mean((A[600:] @ found.x - data[600:]) ** 2) for found in (result, serial)]
    assert_allclose([errors[0], result.selection.scores.min()], errors[1], rtol=2e-3)
    assert_allclose(result.x, ops.solve(A[:600], data[:600], lam=result.lam).x, atol=1e-4)


def check_rules_on_slabs():
    shape, rng = (90, 80), np.random.default_rng(0)
    slab, truth = mpi.Slab(shape), scene(shape)
    noisy, known = truth + 0.2 * rng.normal(size=shape), rng.random(shape) < 0.5
    known[65:] = False
    A, G = ops.Sample(known), ops.Laplacian(shape)
    mine = ops.Sample(known[slab.rows]), noisy[slab.rows][known[slab.rows]]
    for rule in "auto", "holdout", "lcurve", "discrepancy":
        options = {"lam": rule, "noise": 0.2 if rule == "discrepancy" else None}
        serial = ops.solve(A, noisy[known], regularizer=G, **options)
        result = mpi.solve(slab, *mine, regularizer=ops.Laplacian(slab.window_shape), **options)
        factor = {"discrepancy": 1.05, "holdout": 5}.get(
            rule, 1.5
        )  # Ranks draw other random numbers.
        assert 1 / factor < result.lam / serial.lam < factor, (rule, result.lam, serial.lam)
        agree(slab, result, ops.solve(A, noisy[known], regularizer=G, lam=result.lam), 1e-6, 9)
    blur, options = np.ones((3, 3)) / 9, {"stop": "discrepancy", "noise": 0.15}
    serial = ops.solve(ops.Convolve(shape, blur), noisy, **options)
    A = ops.Convolve(slab.window_shape, blur)
    agree(slab, mpi.solve(slab, A, noisy[slab.rows], **options), serial, 1e-8, 0)
    image = np.where(known, noisy, np.nan)
    result, serial = (
        mpi.inpaint(slab, image[slab.rows], lam="auto"),
        ops.Inpainter(None, lam="auto"),
    )
    assert 1 / 1.5 < result.lam / serial.solve(image).lam < 1.5
    assert_allclose(slab.gather(result.x), ops.inpaint(image, lam=result.lam), atol=1e-4)


def fills_alike(image, missing=None, counts=None, slack=2, **options):
    slab = mpi.Slab(image.shape, counts=counts)
    serial = ops.Inpainter(missing, **options).solve(image)
    options = {k: v[slab.rows] if k == "ignore" else v for k, v in options.items()}
    result = mpi.inpaint(
        slab, image[slab.rows], None if missing is None else missing[slab.rows], **options
    )
    assert result.converged and result.x.dtype == image.dtype
    level = 1 if image.dtype.kind == "u" else 2e-5 * np.ptp(image[np.isfinite(image)].real)
    assert_allclose(slab.gather(result.x) * 1.0, serial.x, rtol=0, atol=level)
    assert abs(result.iterations - serial.iterations) <= slack, (result, serial)
    if serial.unfilled is not None:
        assert_array_equal(slab.gather(result.unfilled), serial.unfilled)


def check_inpaint():
    image, holes = scene(SHAPE), gaps("holes", SHAPE)
    fills_alike(image, holes, uneven(len(image)))
    fills_alike(image.astype("f4"), gaps("top", SHAPE), regularizer="biharmonic")
    fills_alike(image, gaps("sparse", SHAPE), regularizer="thin-plate", lam=0.1, spacing=(1, 2))
    colours = (127 + 100 * scene((90, 70, 3))).astype("u1")
    fills_alike(colours, gaps("holes", (90, 70)), channel_axis=-1)
    fills_alike(scene((2, 400)), gaps("holes", (2, 400)))
    fills_alike(scene((3000,)), gaps("sparse", (3000, 1))[:, 0], regularizer="harmonic")
    fills_alike(np.where(holes, np.nan, image + 1j * image**2)[::3, ::3])
    coast = np.zeros(SHAPE, bool)
    coast[20:60, 100:130] = True  # Only the first rank's gaps feel it.
    fills_alike(image, holes, ignore=coast)
    fills_alike(image, holes | np.roll(holes, 150, 1), holes_only=True, max_distance=40)


def check_a_users_regularizer():
    shape = (90, 80)
    slab, image, holes, coast = (
        mpi.Slab(shape),
        scene(shape),
        gaps("holes", shape),
        np.zeros(shape, bool),
    )
    coast[5:16, 28:36] = True  # Only the first rank's stencil varies.
    serial = ops.inpaint(image, holes, regularizer=ops.Hessian(shape), ignore=coast)
    options = {"regularizer": ops.Hessian(slab.window_shape), "ignore": coast[slab.rows]}
    result = mpi.inpaint(slab, image[slab.rows], holes[slab.rows], **options)
    assert result.preconditioner == "multigrid"
    assert_allclose(slab.gather(result.x), serial, atol=4e-5)


def check_one_warning():
    shape = (40, 30)
    slab, ring = mpi.Slab(shape), np.zeros(shape, bool)
    ring[14:38, 5:20] = True
    island = np.zeros(shape, bool)
    island[17:35, 8:17] = True
    image = np.ma.array(scene(shape), mask=island)[slab.rows].shrink_mask()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = mpi.inpaint(slab, image, ignore=(ring & ~island)[slab.rows])
    assert [str(w.message)[:10] for w in caught] == ["162 values"] * (WORLD.rank == 0)
    assert_array_equal(slab.gather(result.x.mask), island)


def check_refusals():
    slab = mpi.Slab((40, 10))
    A, data = ops.Identity(slab.shape), np.ones(slab.shape)
    with pytest.raises(ValueError, match="lam"):
        mpi.solve(slab, A, data, lam=-1)
    if WORLD.size > 1:
        G = ops.Gradient(slab.window_shape, boundary="wrap")
        with pytest.raises(ValueError, match="wraps around"):
            mpi.solve(slab, A, data, regularizer=G, lam=1)
        for options in {"regularizer": "tv"}, {"bounds": (0, 1)}, {"loss": "huber", "lam": 1}:
            with pytest.raises(ValueError, match="one process"):
                mpi.inpaint(slab, data, **options)
    flat = mpi.Slab((2, 5))  # Idle ranks hear of it too.
    with pytest.raises(ValueError, match="no known pixel"):
        mpi.inpaint(flat, np.full(flat.shape, np.nan))
    assert_allclose(mpi.solve(slab, A, data, lam=1).x, 0.5)


def check_unlike_calls():
    slab, rank = mpi.Slab((40, 10), counts=uneven(40)), WORLD.rank
    A, data = ops.Identity(slab.shape), scene((40, 10))[slab.rows]
    G, gappy = ops.Gradient(slab.window_shape), np.where(data > 0.5, np.nan, data)
    tall = np.random.default_rng(rank).random((30, 4))
    # These may differ.
    mine = {"weights": 1 + rank + 0 * data, "callback": None if rank else lambda state: None}
    assert mpi.solve(slab, A, data, regularizer=slab.spread(G), lam=1, **mine).converged
    known = np.random.default_rng(rank).random(slab.shape) < 0.5
    watched = {"lam": "gcv", "callback": mine["callback"], "progress": None if rank else False}
    assert mpi.solve(slab, ops.Sample(known), data[known], regularizer=G, **watched).converged
    assert mpi.solve_rows(tall, tall[:, 0] ** 2, **watched).converged
    along = ops.Gradient(slab.shape, axes=1)
    assert mpi.solve(slab, A, data, regularizer=along, lam=1).converged
    if WORLD.size == 1:
        return
    for name, value in ("tol", 0.1 ** (2 + rank)), ("lam", 1 + rank), ("maxiter", 2 + rank):
        for call in (
            lambda o: mpi.solve(slab, A, data, regularizer=G, **{"lam": 1} | o),
            lambda o: mpi.inpaint(slab, gappy, **o),
            lambda o: mpi.solve_rows(tall, tall[:, 0], **o),
        ):
            with pytest.raises(ValueError, match=f"{name} must be alike"):
                call({name: value})
    with pytest.raises(ValueError, match="prior must be alike"):
        mpi.solve_rows(tall, tall[:, 0], lam=1, prior=tall[0])
    with pytest.raises(ValueError, match="one process"):
        mpi.solve(slab, A, data, method="svd")
    cut = ops.Laplacian(slab.shape)
    for wrong in cut, ops.stack([2 * ops.Gradient(slab.shape), A]), ops.Sample(data > -2) @ cut:
        with pytest.raises(ValueError, match=r"regularizer reads .* slab\.window_shape"):
            mpi.solve(slab, A, data, regularizer=wrong, lam=1)
    with pytest.raises(ValueError, match="A reads neighbouring rows"):
        mpi.solve(slab, cut, data, lam=1)


def leave_early():
    slab = mpi.Slab((40, 10))
    if WORLD.rank == 1:
        sys.exit("no such tile")
    mpi.solve(slab, ops.Identity(slab.shape), np.ones(slab.shape))


def leave_in_a_callback():
    slab = mpi.Slab((40, 10))
    callback = sys.exit if WORLD.rank == 1 else None
    mpi.solve(slab, ops.Identity(slab.shape), np.ones(slab.shape), callback=callback)


def outlive_an_abort():
    world = SimpleNamespace(Abort=lambda code: None)
    with mock.patch.object(mpi.ranks, "MPI", SimpleNamespace(COMM_WORLD=world)):
        try:
            mpi.ranks.abort("the end")
        finally:
            print("ran on", flush=True)


def fail_on_one_rank():
    slab = mpi.Slab((40, 10))
    mpi.solve(slab, ops.Identity(slab.shape), np.full(slab.shape, [1, np.nan, 1][WORLD.rank]))


def fail_outside():
    slab = mpi.Slab((40, 10))
    mpi.solve(slab, ops.Identity(slab.shape), np.full(slab.shape, 1 / (WORLD.rank - 2)))


def barrier():
    mpi.ranks.wait([WORLD.Ibarrier()])


def main(names, run=lambda check: check()):
    for name in sys.argv[1:] or [name for name in names if name.startswith("check_")]:
        run(names[name])
        if WORLD.rank == 0:
            print(name, "passed", flush=True)


if __name__ == "__main__":
    main(globals())
