"""Inpaint 16 megapixels, composed by hand from A, G and the pyramid S, beside multigrid."""

import sys
import time
import tracemalloc

import matplotlib.pyplot as plt
import numpy as np

import opsolve as ops

photo = ops.gallery.scene(128 if "--small" in sys.argv else 4096)
known = np.random.default_rng(0).random(photo.shape) < 0.05
A, data, lam = ops.Sample(known), photo[known], 1e-3
G = ops.stack([0.75**0.5 * ops.Laplacian(known.shape), 0.5 * ops.Gradient(known.shape)])

for name in ("pyramid", "multigrid"):
    tracemalloc.start()
    start = time.perf_counter()
    S = ops.Pyramid(A, G, lam) if name == "pyramid" else None
    result = ops.solve(A, data, regularizer=G, lam=lam, postconditioner=S, tol=1e-3)
    seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1] / 1e9
    tracemalloc.stop()
    print(f"{name}: {result.iterations} iterations, {seconds:.1f} s, peak {peak:.2f} GB")
plt.imsave("pyramid.jpg", np.hstack([A.H @ data, result.x]), cmap="gray", vmin=0, vmax=1)
