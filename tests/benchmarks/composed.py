"""Composed problems at one megapixel: time to a relative error of 1e-4, beside PyLops.

python -m tests.benchmarks.composed [--lam X] [--cap SECONDS]
"""

import argparse
import contextlib
from functools import partial

import numpy as np
import pylops
from pylops.optimization import basic

import opsolve as ops
from tests import composed
from tests.benchmarks import harness

TOL, SHAPE = 1e-4, (1000, 1000)


def their_regularizer(name):
    D, w = pylops.Gradient(SHAPE, kind="forward"), composed.edge_weights(SHAPE)
    down, right = (pylops.FirstDerivative(SHAPE, axis, kind="forward") for axis in (0, 1))
    rolls = [pylops.Roll(SHAPE, axis, -1) - pylops.Identity(SHAPE) for axis in (0, 1)]
    return {
        "gradient": D,
        "pylops": D,
        "laplacian": D.H @ D,
        "edge weights": pylops.Diagonal(np.stack([w, w])) @ D,
        "oblique": pylops.VStack([0.8 * down + 0.6 * right, 0.06 * down - 0.08 * right]),
        "periodic": pylops.VStack(rolls),
    }[name]


PROBLEMS = [
    *(("sample", G) for G in ("edge weights", "oblique", "periodic")),
    *(("mask", "edge weights"), ("repeats", "laplacian"), ("restriction", "pylops")),
    *(("points", "gradient"), ("blocks", "laplacian"), ("blur", "gradient")),
]


def race(method, A, G, data, lam, exact):
    """PyLops's time. Its A is a sparse matrix, which is faster than its own operators."""
    B = pylops.VStack([pylops.MatrixMult(A), lam**0.5 * G])
    rhs, start = np.r_[data.ravel(), np.zeros(G.shape[0])], np.full(A.shape[1], data.mean())
    watch = harness.Watch(lambda x: np.linalg.norm(x - exact) <= TOL * np.linalg.norm(exact))
    with contextlib.suppress(StopIteration):
        if method == "cg":
            N = pylops.MatrixMult((A.T @ A).tocsr()) + lam * (G.H @ G)
            basic.cg(N, A.T @ data.ravel(), start, niter=10**6, tol=0, callback=watch)
        else:
            basic.cgls(B, rhs, start, niter=10**6, tol=0, callback=watch)
    return watch.seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lam", type=float, nargs="+", default=[1e-3, 1, 100])
    parser.add_argument("--cap", type=float, default=20)
    options, ratios = parser.parse_args(), []
    harness.heading("pylops")
    harness.header("A", "G", "lam", "Iterations", "opsolve", "PyLops, CG or CGLS", "Ratio")
    for k, (measurement, regularizer) in enumerate(PROBLEMS):
        A, _, matrix = composed.measurement(measurement, SHAPE)
        G, data = composed.regularizer(regularizer, SHAPE)[0], composed.noisy_data(A, SHAPE)
        lam = options.lam[k % len(options.lam)]
        solve = partial(ops.solve, A, data, regularizer=G, lam=lam)
        exact = solve(tol=1e-8).x.ravel()
        ours, result = harness.timed(partial(solve, tol=TOL))
        assert np.linalg.norm(result.x.ravel() - exact) <= TOL * np.linalg.norm(exact)
        best, theirs = options.cap, (matrix().tocsr(), their_regularizer(regularizer))
        for method in ("cg", "cgls"):
            seconds = harness.capped(partial(race, method, *theirs, data, lam, exact), best)
            best = min(best, seconds or best)
        ratios.append(best / ours)
        bound = "> " * (best == options.cap)
        times = harness.duration(ours), bound + harness.duration(best), f"{bound}{ratios[-1]:.0f}x"
        harness.row(measurement, regularizer, f"{lam:g}", result.iterations, *times)
    print(f"\nGeometric mean {harness.geometric_mean(ratios):.1f}x, least {min(ratios):.1f}x")


if __name__ == "__main__":
    main()
