"""Fill a depth map from 1% of its pixels, guided by a sharp picture of the same scene.

The regulariser is a gradient whose weights drop wherever the picture has an edge.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import opsolve as ops

side = 128 if "--small" in sys.argv else 512
rng = np.random.default_rng(0)

# Discs at different depths in front of a sloping floor.
rows, columns = np.mgrid[:side, :side] / side
depth, picture = 1 - 0.4 * rows, 0.15 + 0.1 * columns
for k, (row, column, radius) in enumerate(
    [(0.35, 0.3, 0.22), (0.5, 0.68, 0.2), (0.72, 0.42, 0.16)]
):
    disc = np.hypot(rows - row, columns - column) < radius
    depth[disc] = 0.55 - 0.2 * k + 0.2 * (columns[disc] - column)
    picture[disc] = 0.45 + 0.25 * k
picture += rng.normal(0, 0.01, picture.shape)
known = rng.random(depth.shape) < 0.01

A, gradient = ops.Sample(known), ops.Gradient(depth.shape)
weights = np.maximum(np.exp(-(((gradient @ picture) / 0.08) ** 2)), 0.05)
regularizers = {"Gradient": gradient, "Guided": ops.Diagonal(weights) @ gradient}

panels = {"1% of the depths": np.where(known, depth, np.nan)}
for name, G in regularizers.items():
    result = ops.solve(A, depth[known], regularizer=G, lam=0, tol=1e-4)
    error = np.sqrt(np.mean((result.x - depth) ** 2))
    print(f"{name}: {result.iterations} iterations, RMS error {error:.4f}")
    panels[f"{name}: RMS error {error:.3f}"] = result.x

figure, axes = plt.subplots(1, 4, figsize=(11, 3), layout="constrained")
axes[0].imshow(picture, cmap="gray")
axes[0].set(title="The guide", xticks=[], yticks=[])
axes[1].scatter(*np.nonzero(known)[::-1], c=depth[known], s=2, vmin=0.1, vmax=1)
for axis, (title, image) in zip(axes[1:], panels.items(), strict=True):
    axis.imshow(image, vmin=0.1, vmax=1)
    axis.set(title=title, xticks=[], yticks=[])
figure.savefig("guided_fill.jpg", dpi=90)
