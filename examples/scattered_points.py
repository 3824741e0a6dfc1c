"""Fit a thin-plate surface on a fine grid to noisy values at points in the unit square."""

import sys

import matplotlib.pyplot as plt
import numpy as np

import opsolve as ops

side = 96 if "--small" in sys.argv else 512
rng = np.random.default_rng(0)


def surface(v, u):
    return np.sin(7 * u * v + 2 * u) + np.exp(-40 * ((u - 0.3) ** 2 + (v - 0.7) ** 2))


points = rng.random((600, 2))  # In the order of the grid's axes: row, column.
values = surface(*points.T) + rng.normal(0, 0.05, len(points))

shape, step = (side, side), 1 / (side - 1)
A = ops.Interpolate(shape, points, extent=(0, 1))
# With a cell's area in it, the penalty is an integral, and lam means the same on any grid.
G = step * ops.Hessian(shape, spacing=step)
result = ops.solve(A, values, regularizer=G, lam=1e-4, tol=1e-4)

truth = surface(*np.mgrid[:side, :side] * step)
error = np.sqrt(np.mean((result.x - truth) ** 2))
print(f"{result.iterations} iterations, RMS error {error:.3f}")

figure, axes = plt.subplots(1, 3, figsize=(9, 3.2), layout="constrained")
scale = {"vmin": truth.min(), "vmax": truth.max()}
axes[0].scatter(*points.T[::-1], c=values, s=12, **scale)
for axis, image in zip(axes[1:], (result.x, truth), strict=True):
    axis.imshow(image, origin="lower", extent=(0, 1, 0, 1), **scale)
titles = f"{len(points)} values, noise 0.05", f"Fit: RMS error {error:.3f}", "The true surface"
for axis, title in zip(axes, titles, strict=True):
    axis.set(title=title, aspect=1, xlim=(0, 1), ylim=(0, 1), xticks=[0, 1], yticks=[0, 1])
figure.savefig("scattered_points.jpg", dpi=90)
