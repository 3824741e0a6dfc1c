"""Time and true error of each diagnostic on a megapixel operator with a known spectrum.

python -m tests.benchmarks.diagnostics [--side N] [--cap SECONDS]
"""

import argparse
import warnings

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import svds

import opsolve as ops
from opsolve import diagnostics
from tests import cases
from tests.benchmarks import harness


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--side", type=int, default=1024)
    parser.add_argument("--cap", type=float, default=15)
    options = parser.parse_args()
    shape = (options.side,) * 2
    harness.heading()
    warnings.simplefilter("error", ops.ConvergenceWarning)

    # I - Laplacian has no gap anywhere in its spectrum, which is the slow case for all of these.
    A = ops.Identity(shape) - ops.Laplacian(shape)
    matrix = sp.csr_array(sp.identity(A.shape[0]) + cases.energy("harmonic", shape))
    line = 4 * np.sin(np.pi * np.arange(options.side) / (2 * options.side)) ** 2
    exact = 1 + np.sort(np.add.outer(line, line), axis=None)[::-1]

    def scipy_values(k):  # ARPACK gets tol squared, and 1e-3 there is enough for 1e-3 here.
        return np.sort(svds(matrix, k, tol=0.03, return_singular_vectors=False, random_state=0))

    jobs = {
        "norm": (diagnostics.norm, exact[0], lambda: scipy_values(1)),
        "singular_values": (diagnostics.singular_values, exact[:6], lambda: scipy_values(6)[::-1]),
        "condition_number": (diagnostics.condition_number, exact[0] / exact[-1], None),
        "effective_rank": (
            lambda A: diagnostics.effective_rank(A, 0.3).value,
            (exact > 0.3 * exact[0]).sum(),
            None,
        ),
        "trace": (lambda A: diagnostics.trace(A).value, exact.sum(), None),
        "diagonal": (lambda A: diagnostics.diagonal(A).value.ravel(), matrix.diagonal(), None),
    }
    diagnostics.singular_values(ops.Identity((99, 99)) - ops.Laplacian((99, 99)))  # Compiles.
    harness.header("Function", "Time", "Relative error", "SciPy's `svds`", "Its error")
    for name, (function, truth, peer) in jobs.items():
        theirs = peer and harness.capped(lambda peer=peer: harness.timed(peer), options.cap)
        cells = []
        for run in filter(None, (harness.timed(lambda f=function: f(A)), theirs)):
            error = np.linalg.norm(run[1] - truth) / np.linalg.norm(truth)
            cells += harness.duration(run[0]), f"{error:.0e}"
        missing = [] if theirs else [f"over {options.cap:g} s" if peer else "", ""]
        harness.row(f"`{name}`", *cells, *missing)


if __name__ == "__main__":
    main()
