"""The estimators against scikit-learn's: `python -m tests.benchmarks.learning [CASE [FOLDER]]`.

FOLDER holds MNIST's IDX files, which the cases ridge, lsqr, auto and features need.
"""

import sys
import tracemalloc
import warnings
from functools import partial

import numpy as np
import scipy.sparse
from sklearn.linear_model import Ridge, RidgeClassifier, RidgeClassifierCV
from sklearn.pipeline import make_pipeline

from examples.mnist import load
from opsolve.learn import LeastSquaresClassifier, LeastSquaresRegressor, RandomFeatures
from tests.benchmarks.harness import best_time, duration, header, heading, row, timed
from tests.benchmarks.solvers import rested


def gap(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


def traced(function):
    """The seconds that one call takes, and the peak of the memory that it allocates."""
    tracemalloc.start()
    seconds, _ = timed(function)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, f"{peak / 1e6:.0f} MB"


def mnist(folder, quick, slow=()):
    """Time quick models at their best and slow ones once."""
    X, X_test, y, y_test = load(folder)
    header("Model", "Time", "Peak memory", "Test error", "lam", "Weights' error")
    for model in [*quick, *slow]:
        fit = partial(model.fit, X, y)
        seconds, peak = traced(fit)
        if model in quick:
            seconds = best_time(fit, 2.5)[0]
        lam = next(getattr(model, a) for a in ("lam_", "alpha_", "alpha") if hasattr(model, a))
        exact = RidgeClassifier(lam, solver="cholesky").fit(X, y).coef_ if lam else None
        error = f"{gap(model.coef_, exact):.0e}" if lam else ""
        row(model, duration(seconds), peak, f"{1 - model.score(X_test, y_test):.2%}", lam, error)


def ridge(folder):
    ours = [LeastSquaresClassifier(), LeastSquaresClassifier(lam=0)]
    mnist(folder, [RidgeClassifier(solver="cholesky"), *ours])


def lsqr(folder):
    mnist(folder, [LeastSquaresClassifier()], [RidgeClassifier(solver="lsqr")])


def auto(folder):
    mnist(folder, [LeastSquaresClassifier(lam="auto")], [RidgeClassifierCV()])


def features(folder):
    X, X_test, y, y_test = load(folder)
    X, X_test = X.astype(np.float32), X_test.astype(np.float32)
    model = make_pipeline(RandomFeatures(3000), LeastSquaresClassifier(lam=0.03, tol=0.01))
    seconds, peak = traced(lambda: model.fit(X, y))
    header("Features", "Time", "Peak memory", "Steps", "Test error")
    row(3000, duration(seconds), peak, model[1].n_iter_, f"{1 - model.score(X_test, y_test):.2%}")


def sparse_problem(m=200_000, n=100_000, per_row=20, targets=20):
    rng = np.random.default_rng(0)
    columns = rng.integers(n, size=m * per_row, dtype=np.int32)
    starts = np.arange(0, columns.size + 1, per_row, np.int32)
    X = scipy.sparse.csr_array((rng.random(columns.size), columns, starts), (m, n))
    X.sum_duplicates()
    return X, X @ rng.standard_normal((n, targets)) + rng.standard_normal((m, targets)) + 3


def sparse():
    """Each peer gets the loosest tol at which its error is within our default tol."""
    X, y = sparse_problem()
    exact = Ridge(solver="sparse_cg", tol=1e-12).fit(X, y[:, 0]).coef_
    models = [LeastSquaresRegressor()]
    for solver in ("sparse_cg", "lsqr"):
        peers = (
            Ridge(solver=solver, tol=float(f"{10**power:.1e}"))
            for power in np.arange(-4.5, -9, -0.25)
        )
        models.append(next(p for p in peers if gap(p.fit(X, y[:, 0]).coef_, exact) <= 1e-5))
    header("Model", "Time", "Peak memory", "Error of the first target's weights")
    for model in models:
        fit = partial(model.fit, X, y)
        peak, seconds = traced(fit)[1], timed(fit)[0]
        row(model, duration(seconds), peak, f"{gap(model.coef_[0], exact):.0e}")


# Samples, features, and the decades over which the columns are scaled.
SIZES = [(100, 10, 0), (2000, 50, 0), (2003, 499, 0), (20_000, 200, 0), (1_000_000, 20, 0)]
SIZES += [(500, 5000, 0), (1200, 1000, 5), (1000, 3000, 5)]


def sizes():
    """Dense features, against Cholesky on the normal matrix; the classifier has 5 classes."""
    header("Our time (Ridge's over ours)", "Regressor", "float32", "Classifier", "Weights' error")
    rng = np.random.default_rng(0)
    for m, n, decades in SIZES:
        X = rng.standard_normal((m, n))
        y = X @ rng.standard_normal(n) + rng.standard_normal(m)
        X *= np.logspace(0, decades, n)
        cells, models = [], []
        for pair, *arguments in (
            ((LeastSquaresRegressor(), Ridge()), X, y),
            ((LeastSquaresRegressor(), Ridge()), X.astype(np.float32), y.astype(np.float32)),
            ((LeastSquaresClassifier(), RidgeClassifier()), X, y.argsort().argsort() * 5 // m),
        ):
            ours, theirs = (rested(partial(model.fit, *arguments))[0] for model in pair)
            cells.append(f"{duration(ours)} ({theirs / ours:.1f}x)")
            models.append(pair)
        error = max(gap(ours.coef_, theirs.coef_) for ours, theirs in models[::2])
        assert gap(models[1][0].coef_, models[0][1].coef_) < 1e-3
        row(f"{m:,} x {n:,}" + f", {decades} decades" * bool(decades), *cells, f"{error:.0e}")


CASES = {case.__name__: case for case in (ridge, lsqr, auto, features, sparse, sizes)}

if __name__ == "__main__":
    heading("scikit-learn")
    warnings.filterwarnings("ignore", module="sklearn")  # Ridge finds float32 matrices singular.
    for name in sys.argv[1:2] or ("sparse", "sizes"):
        CASES[name](*sys.argv[2:])
