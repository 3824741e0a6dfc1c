"""The pyramid's iterations for tension on the four masks.

Run `python -m tests.benchmarks.pyramid [side]`.
"""

import sys

import numpy as np

import opsolve as ops
from tests.benchmarks.harness import header, heading, row
from tests.cases import MASKS, missing_mask, photograph

TOL = 1e-3

if __name__ == "__main__":
    image = photograph((int(sys.argv[1]) if sys.argv[1:] else 2048,) * 2)
    G = ops.stack([0.75**0.5 * ops.Laplacian(image.shape), 0.5 * ops.Gradient(image.shape)])
    heading()
    header("Mask", "lam", "Steps until every pixel is within 1e-3", "Steps taken at tol=1e-3")
    for kind in MASKS:
        known = ~missing_mask(kind, image.shape)
        A, data = ops.Sample(known), image[known]
        for lam in (0, 1e-3):
            exact = ops.solve(A, data, regularizer=G, lam=lam, tol=TOL / 100).x
            options = {"regularizer": G, "lam": lam, "postconditioner": ops.Pyramid(A, G, lam)}
            states = ops.iterate(A, data, tol=TOL / 100, **options)
            steps = next(s.iteration for s in states if np.abs(s.x - exact).max() <= TOL)
            result = ops.solve(A, data, tol=TOL, **options)
            assert np.linalg.norm(result.x - exact) <= TOL * np.linalg.norm(exact)
            row(kind, lam, steps, result.iterations)
