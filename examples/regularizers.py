"""Fill one damaged photograph with each named regulariser, and write regularizers.jpg."""

import sys

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import cbook

import opsolve as ops

NAMES = "harmonic", "biharmonic", "thin-plate", "tension", "edge", "tv"
step = 6 if "--small" in sys.argv else 2

photo = plt.imread(cbook.get_sample_data("grace_hopper.jpg"))[60:480:step, 50:470:step] / 255
rows, columns = np.indices(photo.shape[:2]) / len(photo)
masks = {
    "10% known": np.random.default_rng(0).random(rows.shape) > 0.1,
    "scratches": (np.sin(22 * (rows + 0.4 * columns)) > 0.93) | (np.sin(17 * columns) > 0.96),
    "holes": np.hypot(rows % 0.34 - 0.2, columns % 0.34 - 0.16) < 0.07,
}

figure, grid = plt.subplots(len(masks), 1 + len(NAMES), figsize=(14, 6.8), layout="constrained")
for axes, (label, missing) in zip(grid, masks.items(), strict=True):
    axes[0].imshow(np.where(missing[..., None], 0.5, photo))
    axes[0].set_title(label)
    for ax, name in zip(axes[1:], NAMES, strict=True):
        filled = ops.inpaint(photo, missing, regularizer=name, channel_axis=-1, tol=1e-3)
        filled = filled.clip(0, 1)
        ax.imshow(filled)
        ax.set_title(f"{name}: {-10 * np.log10(np.mean((filled - photo) ** 2)):.1f} dB")
for ax in grid.flat:
    ax.set_axis_off()
figure.savefig("regularizers.jpg", pil_kwargs={"quality": 82})
