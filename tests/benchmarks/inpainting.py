"""Time to a largest pixel error of 1e-3, set-up included, beside the peers.

python -m tests.benchmarks.inpainting [--size ROWS COLUMNS] [--cap SECONDS] [--seed N]
"""

import argparse
import contextlib
from functools import partial

import numpy as np
import pyamg
import pylops
import scipy.sparse as sp
from scipy.sparse.linalg import splu
from skimage.restoration import inpaint_biharmonic

import opsolve as ops
from tests import cases
from tests.benchmarks import harness

TOL = 1e-3


def assemble(image, missing, name):
    rows = cases.energy(name, image.shape)[missing.ravel()]
    return rows[:, missing.ravel()], -(rows @ np.where(missing, 0, image).ravel())


def superlu(image, missing, name, watch):
    matrix, rhs = assemble(image, missing, name)
    options = {"permc_spec": "MMD_AT_PLUS_A", "options": {"SymmetricMode": True}}
    watch(splu(sp.csc_array(matrix), diag_pivot_thresh=0, **options).solve(rhs))


def amg(image, missing, name, watch, classical):
    matrix, rhs = assemble(image, missing, name)
    matrix = sp.csr_matrix(matrix)
    matrix.indices, matrix.indptr = matrix.indices.astype("i4"), matrix.indptr.astype("i4")
    if classical:
        levels = pyamg.ruge_stuben_solver(matrix)
    else:  # Planes are what the biharmonic operator barely sees.
        planes = np.column_stack([np.ones(len(rhs)), np.argwhere(missing) / len(image)])
        levels = pyamg.smoothed_aggregation_solver(
            matrix, planes[:, : 1 + 2 * (name != "harmonic")]
        )
    start = np.full(len(rhs), image[~missing].mean())
    levels.solve(rhs, start, tol=1e-15, maxiter=10_000, accel="cg", callback=watch)


def pylops_cgls(image, missing, name, watch):
    G = pylops.Gradient(image.shape, kind="forward")
    G = G if name == "harmonic" else G.H @ G
    free = pylops.Restriction(image.size, np.flatnonzero(missing))
    free = pylops.LinearOperator(free, dims=(image.size,))
    rhs, B = -G.matvec(np.where(missing, 0, image).ravel()), G @ free.H
    start = np.full(B.shape[1], image[~missing].mean())
    pylops.optimization.basic.cgls(B, rhs, start, niter=10**6, tol=0, callback=watch)


def scikit_image(image, missing, name, watch):
    watch.accurate = lambda x: True  # It solves directly, with a border rule of its own, and clips.
    watch(inpaint_biharmonic(image, missing)[missing])


PEERS = {
    "PyAMG classical": partial(amg, classical=True),
    "PyAMG aggregation": partial(amg, classical=False),
    "SuperLU": superlu,
    "PyLops CGLS": pylops_cgls,
    "scikit-image": scikit_image,
}


def race(peer, image, missing, name, exact, limit):
    watch = harness.Watch(lambda x, wanted=exact[missing]: np.abs(x - wanted).max() <= limit)
    with contextlib.suppress(StopIteration):
        peer(image, missing, name, watch)
    return watch.seconds


def compare(image, missing, name, cap):
    """Return the table's cells, and the fastest peer's time over ours."""
    exact, limit = ops.inpaint(image, missing, regularizer=name, tol=1e-8), np.ptp(image[~missing])
    ours, filled = harness.best_time(lambda: ops.inpaint(image, missing, regularizer=name, tol=TOL))
    assert np.abs(filled - exact).max() <= TOL * limit
    cells, best = [harness.duration(ours)], cap
    for peer in PEERS.values():
        if peer is scikit_image and name != "biharmonic":
            cells.append("-")
            continue
        # A peer that is far behind another cannot change the ratio.
        allowed = min(cap, 1.5 * best + 1)
        seconds = harness.capped(
            partial(race, peer, image, missing, name, exact, TOL * limit), allowed
        )
        cells.append(f"> {allowed:.2g} s" if seconds is None else harness.duration(seconds))
        best = min(best, seconds or cap)
    return [*cells, f"{'> ' * (best == cap)}{best / ours:.0f}x"], best / ours


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, nargs=2, default=(1000, 1100))
    parser.add_argument("--cap", type=float, default=12)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    image, ratios = cases.photograph(options.size), []
    harness.heading("pyamg", "pylops", "scikit-image")
    harness.header("Regulariser", "Mask", "opsolve", *PEERS, "Ratio")
    for name in ("harmonic", "biharmonic"):
        for kind in cases.MASKS:
            missing = cases.missing_mask(kind, image.shape, options.seed)
            cells, ratio = compare(image, missing, name, options.cap)
            harness.row(name, kind, *cells)
            ratios.append(ratio)
    print(f"\nGeometric mean {harness.geometric_mean(ratios):.1f}x, least {min(ratios):.1f}x")


if __name__ == "__main__":
    main()
