"""Deblur with no penalty at all, by stopping CGLS before it fits the noise."""

import sys

import matplotlib.pyplot as plt

import opsolve as ops

p = ops.gallery.deblurring(64 if "--small" in sys.argv else 192, blur=2.5)
result = ops.solve(p.A, p.data, stop="auto")
print(f"stopped after {result.iterations} steps, with error {p.error(result.x):.3f}")

errors = []
late = ops.solve(p.A, p.data, stop=200, callback=lambda state: errors.append(p.error(state.x)))

figure, axes = plt.subplots(1, 4, figsize=(12, 3.2), layout="constrained")
panels = {"Data": p.data, f'"auto", {result.iterations} steps': result.x, "200 steps": late.x}
for axis, (name, x) in zip(axes, panels.items(), strict=False):
    axis.imshow(x, cmap="gray", vmin=0, vmax=1)
    axis.set(title=f"{name}: error {p.error(x):.1%}", xticks=[], yticks=[])
ops.plot.convergence(errors, ax=axes[3]).set(xscale="log", title="The true error")
axes[3].plot(result.iterations, p.error(result.x), "o")
figure.savefig("early_stopping.jpg", dpi=80)
