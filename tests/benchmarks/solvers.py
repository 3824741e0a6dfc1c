"""The plain solvers against PyLops and SciPy, and what the ready post-conditioners save.

Run `python -m tests.benchmarks.solvers [NAME ...]`.
"""

import sys
import time
from functools import partial

import numpy as np
import pylops
import scipy.sparse as sp
from scipy.optimize import Bounds, minimize
from scipy.sparse.linalg import cg, lsmr, lsqr

import opsolve as ops
from tests.benchmarks.harness import Watch, best_time, duration, header, heading, row, timed
from tests.benchmarks.operators import INPUTS
from tests.cases import along, differences, missing_mask, photograph


def error(x, exact):
    return np.linalg.norm(x - exact) / np.linalg.norm(exact)


def rested(function):
    """`best_time`, once the threads of the other BLAS, NumPy's or SciPy's, have gone to sleep."""
    time.sleep(0.12)
    return best_time(function, 0.15)


def compare(name, ours, theirs):
    row(name, duration(ours), duration(theirs), f"{theirs / ours:.1f}x")


def step():
    """One CGLS iteration at 4 megapixels: the difference between a long run and a short one."""
    # A side of 2048 would slow PyLops's derivatives, and flatter us.
    shape, lam, few, many = (2000, 2000), 1e-2, 2, 12
    known = ~missing_mask("random", shape)
    data, A, G = photograph(shape)[known], ops.Sample(known), ops.Gradient(shape)
    slopes = pylops.Gradient(shape, kind="forward")
    picks = pylops.Restriction(known.size, np.flatnonzero(known))
    # Scaling the few data rows spares PyLops a pass over the many others.
    B = pylops.VStack([lam**-0.5 * picks, slopes])
    b = np.r_[lam**-0.5 * data, np.zeros(slopes.shape[0])]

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


def steepest(B, b, steps):
    x, r = np.zeros(B.shape[1], b.dtype), b.copy()
    for _ in range(steps):
        q = B @ (s := B.T @ r)
        length = (s @ s) / (q @ q)
        x += length * s
        r -= length * q
    return x


def peer(method, B):
    """SciPy's run of so many steps with the same iterates. CG gets the normal matrix for free."""
    if method == "cg":
        N = B.T @ B
        return lambda b, steps: cg(N, B.T @ b, rtol=0, maxiter=steps)[0]
    if method == "sd":
        return lambda b, steps: steepest(B, b, steps)
    run, limit = (lsmr, "maxiter") if method == "lsmr" else (lsqr, "iter_lim")
    return lambda b, steps: run(B, b, atol=0, btol=0, conlim=0, **{limit: steps})[0]


def small():
    """SciPy is stopped at the first step that is within 1e-6 of the solution."""
    rng = np.random.default_rng(0)
    A, data = rng.normal(size=(100, 20)), rng.normal(size=100)
    exact = np.linalg.lstsq(A, data)[0]
    for method in ("auto", "cgls", "lsqr", "lsmr"):
        run = peer(method, A)
        steps = next(k for k in range(1, 99) if error(run(data, k), exact) <= 1e-6)
        ours, result = best_time(partial(ops.solve, A, data, method=method), 0.1)
        assert error(result.x, exact) <= 1e-6
        name = f"100 x 20 dense, {method}, against SciPy's {'lsmr' if method == 'lsmr' else 'lsqr'}"
        compare(name, ours, best_time(partial(run, data, steps), 0.1)[0])


def direct():
    rng = np.random.default_rng(0)
    for m, n in [(100, 20), (3001, 301), (301, 3001)]:
        A, data = rng.normal(size=(m, n)), rng.normal(size=m)
        theirs, (exact, *_) = rested(partial(np.linalg.lstsq, A, data))
        for method in ("svd", "auto")[: 1 + (m > 100)]:
            ours, result = rested(partial(ops.solve, A, data, method=method))
            assert error(result.x, exact) <= 1e-6
            compare(f"{m} x {n} dense, {method}, against NumPy's lstsq", ours, theirs)


def smoothing(shape, lam, dtype=float):
    """A fifth of the cells known, under a gradient penalty: operators, and one sparse matrix."""
    known = np.random.default_rng(0).random(shape) < 0.2
    slopes = [lam**0.5 * along(shape, {k: differences(n)}) for k, n in enumerate(shape)]
    B = sp.vstack([sp.eye_array(known.size, format="csr")[known.ravel()], *slopes], "csr", dtype)
    return ops.Sample(known), {"regularizer": ops.Gradient(shape), "lam": lam}, B


def methods(steps=10):
    """Whole calls with no preconditioner. SciPy's sparse matrix is assembled beforehand."""
    names = "sd", "cgls", "lsqr", "lsmr", "cg"
    print()
    header(f"{steps} steps: our time (SciPy's over ours)", *names)
    for label, (shape, dtype, colours) in INPUTS.items():
        A, options, B = smoothing(shape, 0.1, dtype)
        data, cells = np.random.default_rng(1).random(A.out_shape + colours, dtype), []
        bs = [np.pad(c, (0, B.shape[0] - len(c))) for c in np.atleast_2d(data.T)]
        for method in names:
            solve, run = partial(ops.solve, A, data, method=method, **options), peer(method, B)
            ours, result = best_time(partial(solve, stop=steps), 0.05)
            theirs, xs = timed(each := lambda run=run, bs=bs: [run(b, steps) for b in bs])
            theirs = best_time(each, 0.05)[0] if theirs < 0.1 else theirs
            assert error(result.x.ravel(), np.transpose(xs).ravel()) < 1e-3
            cells.append(f"{duration(ours)} ({theirs / ours:.1f}x)")
        row(label, *cells)


def quasi_newton(B, b, rows, exact, bounds=None, threshold=np.inf):
    """The seconds that L-BFGS-B takes to come within 1e-4; the first `rows` have Huber's loss."""

    def objective(x):
        pull = (r := B @ x - b).copy()
        pull[:rows] = pull[:rows].clip(-threshold, threshold)
        return pull @ (r - pull / 2), B.T @ pull

    options = {"ftol": 0, "gtol": 0, "maxiter": 10**5, "maxfun": 10**6}
    watch, start = Watch(lambda x: error(x, exact) <= 1e-4), np.zeros(B.shape[1])
    bounds = bounds and Bounds(*bounds)
    minimize(objective, start, (), "L-BFGS-B", True, bounds=bounds, callback=watch, options=options)
    return watch.seconds


def convex():
    """To 1e-4. The peer confirms our tighter solution, and is stopped as soon as it does."""
    rng = np.random.default_rng(0)
    dense = rng.normal(size=(2000, 200)) * np.logspace(0, -2, 200)
    problems = {"2000 x 200 dense": (dense, {}, dense, dense @ rng.random(200))}
    for shape in (64, 64), (301, 203):
        A, options, B = smoothing(shape, 0.1)
        problems["{} x {} grid".format(*shape)] = A, options, B, A @ photograph(shape)
    for name, (A, options, B, clean) in problems.items():
        data = clean + 0.02 * rng.standard_t(2, len(clean))
        b = np.pad(data, (0, B.shape[0] - len(data)))
        for kind, ours, theirs in (
            ("bounds", {"bounds": (0.2, 0.8)}, {"bounds": (0.2, 0.8)}),
            ("Huber", {"loss": ops.Huber(0.03)}, {"threshold": 0.03}),
        ):
            solve = partial(ops.solve, A, data, **options, **ours)
            exact, (seconds, result) = solve(tol=1e-7).x, best_time(partial(solve, tol=1e-4), 0.1)
            assert error(result.x, exact) <= 1e-4
            peers = [quasi_newton(B, b, len(data), exact.ravel(), **theirs) for _ in range(2)]
            compare(f"{name}, {kind}, against L-BFGS-B", seconds, min(peers))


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
    np.seterr(over="ignore")  # SciPy's lsmr overflows in a float32 estimate that is not used.
    header("Case", "opsolve", "Peer", "Ratio")
    for case in (step, small, direct, columns, convex, methods, conditioners):
        if case.__name__ in sys.argv[1:] or not sys.argv[1:]:
            case()
