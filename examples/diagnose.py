"""A tour of the plots: why a problem is ill-posed, why a solve is slow, and what S does."""

import matplotlib.pyplot as plt
import numpy as np

import opsolve as ops

figure, axes = plt.subplots(2, 3, figsize=(12, 7), layout="constrained")
axes = axes.ravel()

problem = ops.gallery.gravity(40)
ops.plot.picard(problem.A, problem.data, noise=problem.noise, ax=axes[0])
axes[0].set_title("picard: gravity")

problem = ops.gallery.deblurring(48)
A, data = problem.A, problem.data
ops.plot.singular_values(ops.gallery.deblurring(24).A, ax=axes[1]).set_title(
    "singular_values: blur"
)
ops.plot.l_curve(A, data, ops.iterate(A, data, method="cgls", stop=400), ax=axes[2])
axes[2].set_title("l_curve: CGLS on the blur")

problem, lam = ops.gallery.inpainting(48, known=0.05), 1e-3
A, G, data = problem.A, problem.regularizer, problem.data
S = ops.Pyramid(A, G, lam)
ops.plot.clustering(ops.stack([A, lam**0.5 * G]), S, ax=axes[3]).set_title("clustering: inpainting")
routes = {"plain": {"preconditioner": None}, "pyramid": {"postconditioner": S}, "multigrid": {}}
runs = {name: ops.solve(A, data, regularizer=G, lam=lam, **way) for name, way in routes.items()}
ops.plot.convergence(runs, ax=axes[4]).set_title("convergence: the same problem")

A, data = np.array([[1, 0.4], [0.4, 0.5]]), [0.4, -0.6]
paths = {name: ops.iterate(A, data, method=name, stop=60) for name in ("sd", "cgls")}
ops.plot.path(A, data, paths, ax=axes[5]).set_title("path")
figure.savefig("diagnose.png", dpi=80)
