"""Why inpainting needs a regulariser.

A reads the known pixels, so its singular values are one for each of those and zero for the rest.
Every fill fits the data equally well, and the one of least norm is black. A penalty gives the
missing pixels singular values of their own.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import opsolve as ops

problem = ops.gallery.inpainting(48 if "--small" in sys.argv else 192, known=0.25, holes=3)
A, G, data, lam = problem.A, problem.regularizer, problem.data, 0.01

plain = ops.solve(A, data)
smooth = ops.solve(A, data, regularizer=G, lam=lam)
print(f"A has rank {ops.diagnostics.effective_rank(A).value:.0f} for {A.shape[1]} unknowns")

figure, axes = plt.subplots(1, 4, figsize=(12, 3.4), layout="constrained")
panels = {"The true image": problem.x}
for name, x in (("No regulariser", plain.x), ("Tension", smooth.x)):
    misfit = np.linalg.norm(A @ x - data) / np.linalg.norm(data)
    panels[f"{name}\nmisfit {misfit:.1%}, error {problem.error(x):.0%}"] = x
for ax, (title, image) in zip(axes, panels.items(), strict=False):
    ax.imshow(image, cmap="gray", vmin=0, vmax=1)
    ax.set(title=title, xticks=[], yticks=[])

# All the singular values, on a copy of the problem that is small enough to factor.
small = ops.gallery.inpainting(24, known=0.25, holes=3)
stacked = ops.stack([small.A, lam**0.5 * small.regularizer])
ops.plot.singular_values(small.A, ax=axes[3], label="A: zero from there on", linewidth=6)
ops.plot.singular_values(stacked, ax=axes[3], label="A with the penalty", markersize=2)
axes[3].set_title("Singular values at 24 x 24")
figure.savefig("no_regularizer.jpg", dpi=85)
