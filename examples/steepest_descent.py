"""Steepest descent and CGLS on two nearly equal columns, with and without a post-conditioner.

The rows of A are (1, 1 + a), (1, 1 + 2a), (1, 1 + 3a). From zero, steepest descent is lucky for
a few steps; from a bad start it hardly moves. CGLS needs two steps, and one more for rounding.
S makes the columns orthogonal, which cures the speed. It cannot cure the noise: as a shrinks,
the minimiser itself moves away from the true x.
"""

import matplotlib.pyplot as plt
import numpy as np

import opsolve as ops

truth, noise = np.array([1, 1.2]), np.random.default_rng(1).normal(0, 0.1, 3)

figure, axes = plt.subplots(
    3, 3, figsize=(10, 7.5), sharex=True, sharey="row", layout="constrained"
)
for a, column in zip((1, 1e-2, 1e-5), axes.T, strict=True):
    A = np.column_stack([np.ones(3), 1 + a * np.arange(1, 4)])
    data = A @ truth + noise
    S = np.array([[1, -(1 + 2 * a) / a], [0, 1 / a]])  # A S has columns (1, 1, 1) and (-1, 0, 1).
    best = np.linalg.lstsq(A, data)[0]
    # The worst start for steepest descent has equal gradients along both singular vectors.
    _, values, directions = np.linalg.svd(A)
    worst = best + np.linalg.norm(best) * (values[-1] / values) ** 2 @ directions
    print(f"a = {a:g}: the minimiser is {best.round(2)}")
    panels = [
        ("from zero\nerror against the minimiser", None, best),
        ("from the worst start\nerror against the minimiser", worst, best),
        ("from zero\nerror against the true x", None, truth),
    ]
    for ax, (ylabel, x0, target) in zip(column, panels, strict=True):
        for method, colour, marker in (("sd", "C0", "."), ("cgls", "C1", "o")):
            for post, line in ((None, "-"), (S, "--")):
                states = ops.iterate(A, data, x0=x0, method=method, postconditioner=post, stop=20)
                errors = [np.linalg.norm(s.x - target) / np.linalg.norm(target) for s in states]
                style = {"color": colour, "linestyle": line, "marker": marker, "fillstyle": "none"}
                ops.plot.convergence(np.maximum(errors, 1e-16), ax=ax, **style)
        ax.set_ylabel(ylabel)
        ax.label_outer()
    column[0].set_title(f"a = {a:g}, condition {ops.diagnostics.condition_number(A):,.0f}")
names = "steepest descent", "steepest descent with S", "CGLS", "CGLS with S"
figure.legend(axes[0, 0].lines, names, loc="outside lower center", ncols=4)
figure.savefig("steepest_descent.png", dpi=80)
