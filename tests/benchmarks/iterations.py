"""Iterations against the grid's side: named fills to 1e-3, or composed problems to 1e-4.

python -m tests.benchmarks.iterations [--composed] [--sides N ...]
"""

import argparse

import opsolve as ops
from tests import cases, composed
from tests.benchmarks import harness


def named(sides):
    harness.header("Side", "Regulariser", *cases.MASKS)
    for side in sides:
        image = cases.photograph((side, side))
        masks = [cases.missing_mask(kind, image.shape) for kind in cases.MASKS]
        for name in ("harmonic", "biharmonic", "tension"):
            fills = (ops.Inpainter(mask, regularizer=name, tol=1e-3).solve(image) for mask in masks)
            harness.row(side, name, *(fill.iterations for fill in fills))


def most_iterations(measurement, regularizer, shape, fold=100):
    A, weights, _ = composed.measurement(measurement, shape)
    G, data = composed.regularizer(regularizer, shape, fold)[0], composed.noisy_data(A, shape)
    return max(
        ops.solve(A, data, regularizer=G, lam=lam, weights=weights, tol=1e-4).iterations
        for lam in composed.lams(measurement)
    )


def composed_problems(sides):
    harness.header("A", "G", *sides)
    for problem in composed.PROBLEMS:
        harness.row(*problem, *(most_iterations(*problem, (side, side)) for side in sides))
    extreme = (most_iterations("sample", "edge weights", (side, side), 1e4) for side in sides)
    harness.row("sample", "edge weights, 1e4-fold", *extreme)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--composed", action="store_true")
    parser.add_argument("--sides", type=int, nargs="+", default=[256, 1024, 2048])
    options = parser.parse_args()
    (composed_problems if options.composed else named)(options.sides)
