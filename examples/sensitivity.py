"""How far a change of 0.1% in the data, or in A, moves the solution of an ill-posed problem."""

import matplotlib.pyplot as plt
import numpy as np
from numpy.linalg import norm

import opsolve as ops

problem = ops.gallery.phillips(64, noise_level=0)
A, data, rng = problem.A.todense(), problem.data, np.random.default_rng(0)
print(f"condition number {ops.diagnostics.condition_number(A):.1e}")


def nudged(array):
    change = rng.standard_normal(array.shape)
    return array + 1e-3 * norm(array) / norm(change) * change


changes = {"the data": (A, nudged(data)), "A": (nudged(A), data)}
penalties = {"No regulariser": {}, "Gradient": {"regularizer": problem.regularizer, "lam": 0.1}}

figure, axes = plt.subplots(2, 2, figsize=(8, 5), sharex=True, layout="constrained")
for row, (name, options) in zip(axes, penalties.items(), strict=True):
    before = ops.solve(A, data, **options).x
    for ax, (what, changed) in zip(row, changes.items(), strict=True):
        after = ops.solve(*changed, **options).x
        moved = f"x moves by {norm(after - before) / norm(before):.1%}"
        print(f"{name}, 0.1% in {what}: {moved}")
        ax.plot(after, label="after")
        ax.plot(before, "k--", label="before")
        ax.set_title(f"{name}, 0.1% in {what}:\n{moved}")
axes[1, 1].legend()
figure.savefig("sensitivity.png", dpi=85)
