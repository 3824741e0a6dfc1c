"""Smooth noisy scattered points with a lam that is chosen for you, and see how it was chosen."""

import sys

import matplotlib.pyplot as plt
import numpy as np

import opsolve as ops

p = ops.gallery.scattered(40 if "--small" in sys.argv else 128, points=500, noise_level=0.08)
fit = ops.uncertainty(p.A, p.data, regularizer=p.regularizer, samples=40)
lam = fit.result.lam
print(f"lam {lam:.3g}, noise {fit.noise:.3f} (truly {p.noise:.3f}), error {p.error(fit.x):.3f}")

lams = lam * np.geomspace(1e-3, 1e3, 13)
path = ops.lam_path(p.A, p.data, lams, regularizer=p.regularizer, solutions=True, tol=1e-4)
errors = ops.bias_variance(p.A, p.x, p.noise, lams, regularizer=p.regularizer, samples=4)

figure, (top, bottom) = plt.subplots(2, 3, figsize=(10, 6.4), layout="constrained")
panels = {"lam / 1000": path.solutions[0], '"auto"': fit.x, "lam x 1000": path.solutions[-1]}
for axis, (name, x) in zip(top, panels.items(), strict=True):
    axis.imshow(x, vmin=p.x.min(), vmax=p.x.max())
    axis.set(title=f"{name}: error {p.error(x):.1%}", xticks=[], yticks=[])
ops.plot.validation_curve(fit.result, ax=bottom[0]).set_title("The rule's score")
ops.plot.bias_variance(errors, ax=bottom[1]).set_title("What the true surface shows")
figure.colorbar(bottom[2].imshow(fit.std, cmap="magma"), shrink=0.8)
bottom[2].set(title="Standard deviation", xticks=[], yticks=[])
figure.savefig("noisy_points.jpg", dpi=80)
