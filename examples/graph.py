"""Spread a few labels over a nearest-neighbour graph: inpainting, with a graph for the grid."""

import sys

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection
from scipy.spatial import KDTree

import opsolve as ops

count = 1500 if "--small" in sys.argv else 3000
rng = np.random.default_rng(0)

# Two interleaved spirals, with two labelled points on each.
arm = np.arange(count) % 2 * 2 - 1
angle = np.sqrt(rng.uniform(1, 100, count))
points = (arm * angle)[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1)
points += rng.normal(0, 0.3, points.shape)
known = np.arange(count) < 4

distances, neighbours = KDTree(points).query(points, k=range(2, 12))
edges = np.stack([np.repeat(np.arange(count), 10), neighbours.ravel()], axis=1)
G = ops.Incidence(count, edges, weights=np.exp(-(distances.ravel() ** 2)))
result = ops.solve(ops.Sample(known), arm[known], regularizer=G, lam=0, tol=1e-4)

right = np.mean(np.sign(result.x) == arm)
print(f"{result.iterations} iterations, {right:.1%} of the labels right")

figure, axes = plt.subplots(1, 2, figsize=(7, 3.6), layout="constrained")
colours = {"cmap": "coolwarm", "vmin": -1, "vmax": 1}
axes[0].add_collection(LineCollection(points[edges], colors="0.7", linewidths=0.3, zorder=0))
axes[0].scatter(*points[known].T, c=arm[known], s=70, edgecolors="black", **colours)
axes[1].scatter(*points.T, c=result.x, s=5, **colours)
for axis, title in zip(axes, ("4 labels on a graph", f"{right:.1%} right"), strict=True):
    axis.set(title=title, aspect=1, xticks=[], yticks=[])
figure.savefig("graph.jpg", dpi=90)
