"""The plain solvers against PyLops and SciPy, and what the ready post-conditioners save.

Run `python -m tests.benchmarks.solvers [step] [small] [columns] [conditioners]`.
"""

import sys

import numpy as np
import pylops
import scipy.sparse as sp
from scipy.sparse.linalg import lsqr

import opsolve as ops
from tests.benchmarks.harness import best_time, duration, header, heading, row, timed
from tests.cases import missing_mask, photograph


def error(x, exact):
    return np.linalg.norm(x - exact) / np.linalg.norm(exact)


def compare(name, ours, theirs):
    row(name, duration(ours), duration(theirs), f"{theirs / ours:.1f}x")


def step():
    """One CGLS iteration at 4 megapixels: the difference between a long run and a short one."""
    # A side of 2048 would slow PyLops's derivatives, and flatter us.
    shape, lam, few, many = (2000, 2000), 1e-2, 2, 12
    known = ~missing_mask("random", shape)
    data, A, G = photograph(shape)[known], ops.Sample(known), ops.Gradient(shape)
    differences = pylops.Gradient(shape, kind="forward")
    picks = pylops.Restriction(known.size, np.flatnonzero(known))
    # Scaling the few data rows spares PyLops a pass over the many others.
    B = pylops.VStack([lam**-0.5 * picks, differences])
    b = np.r_[lam**-0.5 * data, np.zeros(differences.shape[0])]

    def ours(steps):
        return ops.solve(A, data, regularizer=G, lam=lam, method="cgls", stop=steps).x.ravel()

    def theirs(steps, preallocate):
        return pylops.cgls(B, b, niter=steps, tol=0, preallocate=preallocate)[0].ravel()

    def per_step(run):
        (short, _), (long, x) = best_time(lambda: run(few)), best_time(lambda: run(many), 2)
        return (long - short) / (many - few), x

    seconds, x = per_step(ours)
    peers = [per_step(lambda steps, p=p: theirs(steps, p)) for p in (False, True)]
    assert all(error(x, other) < 1e-10 for _, other in peers)
    compare("One CGLS step, 2000 x 2000, against PyLops", seconds, min(t for t, _ in peers))


def loosest_lsqr(A, data, exact):
    """SciPy's lsqr, stopped at the first step that is within 1e-6 of the solution."""

    def run(steps):
        return lsqr(A, data, atol=0, btol=0, conlim=0, iter_lim=steps)[0]

    steps = next(k for k in range(1, 1000) if error(run(k), exact) <= 1e-6)
    return lambda: run(steps)


def small():
    rng = np.random.default_rng(0)
    A, data = rng.normal(size=(100, 20)), rng.normal(size=100)
    exact = np.linalg.lstsq(A, data)[0]
    theirs, _ = best_time(loosest_lsqr(A, data, exact))
    for method in ("auto", "cgls", "lsqr"):
        ours, result = best_time(lambda method=method: ops.solve(A, data, method=method))
        assert error(result.x, exact) <= 1e-6
        compare(f"100 x 20 dense, {method}, against SciPy's lsqr", ours, theirs)


def columns():
    rng = np.random.default_rng(0)
    for kind, A in (
        ("4000 x 2000 dense", rng.normal(size=(4000, 2000))),
        ("100,000 x 20,000 sparse", sp.random_array((100_000, 20_000), density=5e-4, rng=rng)),
    ):
        A, data = ops.asoperator(A), rng.normal(size=(A.shape[0], 16))

        def run(data, A=A):
            return ops.solve(A, data, method="cgls", stop=10).x

        together, x = best_time(lambda data=data, run=run: run(data))
        apart, xs = best_time(lambda data=data, run=run: [run(column) for column in data.T])
        assert error(x, np.transpose(xs)) < 1e-6
        compare(f"16 columns, {kind}, against one at a time", together, apart)


def conditioners():
    rng, shape = np.random.default_rng(0), (256, 256)
    bell = np.exp(-(np.arange(-8, 9) ** 2) / 18)
    blur = ops.Convolve(shape, np.outer(bell, bell) / bell.sum() ** 2)
    mixing = np.logspace(0, -2, 200)[:, None] * np.linalg.qr(rng.normal(size=(200, 200)))[0]
    sparse = sp.random_array((20_000, 4000), density=2e-3, rng=rng) * np.logspace(0, 2, 4000)
    print()
    header("Problem", "Picked", "Steps", "Steps without", "Time", "Time without")
    for name, A, options in (
        ("Deblurring, 256 x 256", blur, {"regularizer": ops.Gradient(shape), "lam": 1e-4}),
        ("20,000 x 200 dense", rng.normal(size=(20_000, 200)) @ mixing, {}),
        ("20,000 x 4000 sparse, uneven columns", sparse, {"lam": 1e-3}),
    ):
        A = ops.asoperator(A)
        options = {"data": rng.normal(size=A.out_shape), "method": "cgls", **options}
        ours, auto = best_time(lambda A=A, options=options: ops.solve(A, **options))
        theirs, plain = timed(lambda A=A, o=options: ops.solve(A, preconditioner=None, **o))
        assert error(auto.x, plain.x) < 2e-6
        steps = auto.iterations, plain.iterations
        row(name, auto.preconditioner, *steps, duration(ours), duration(theirs))


if __name__ == "__main__":
    heading("pylops")
    header("Case", "opsolve", "Peer", "Ratio")
    for case in (step, small, columns, conditioners):
        if case.__name__ in sys.argv[1:] or not sys.argv[1:]:
            case()
