"""One biharmonic fill through each interface, beside scikit-image, at the default tolerances.

python -m tests.benchmarks.interfaces [small] [middling] [large]
"""

import sys
from functools import partial

import numpy as np
import scipy.ndimage
from skimage.restoration import inpaint_biharmonic

import opsolve as ops
from tests import cases
from tests.benchmarks import harness

SIZES = {"small": (64, 16), "middling": (347, 40), "large": (1531, 90)}  # A plane's side, a cube's.
CAP = 10


def blobs(shape):
    """About a tenth of the pixels, in patches of all sizes."""
    noise = np.random.default_rng(7).standard_normal(shape)
    field = scipy.ndimage.gaussian_filter(noise, 1 + shape[0] / 150)
    return field > np.quantile(field, 0.9)


def images(side, edge):
    grey = cases.photograph((side, side), "coffee")
    colour = np.stack([grey, grey.T, grey[::-1]], axis=-1)
    yield "grey float64", grey, None
    yield "grey float32", grey.astype("f4"), None
    yield "colour uint8", (255 * colour).astype("u1"), -1
    yield "volume float64", cases.photograph((edge, edge * edge)).reshape((edge,) * 3), None


def by_hand(image, missing):
    known, G = ~missing, ops.Laplacian(missing.shape)
    return ops.solve(ops.Sample(known), image[known], regularizer=G, lam=0).x


def compare(image, axis):
    missing = blobs(image.shape if axis is None else image.shape[:-1])
    options = {"regularizer": "biharmonic", "channel_axis": axis}
    calls = [
        partial(ops.inpaint, image, missing, **options),
        partial(ops.Inpainter(missing, **options).solve, image),
        partial(by_hand, image, missing),
    ]
    times, results = zip(*(harness.best_time(call, 0.2) for call in calls), strict=True)
    assert np.abs(results[2].clip(0, 255) - results[0].clip(0)).max() <= 3e-3 * np.ptp(image)
    peer = partial(inpaint_biharmonic, image, missing, channel_axis=axis)
    timer = partial(harness.best_time, budget=0.2) if image.size < 2e4 else harness.timed
    theirs = harness.capped(lambda: timer(peer)[0], CAP)
    bound, theirs = "> " * (theirs is None), theirs or CAP
    ratios = (f"{harness.duration(t)} ({bound}{theirs / t:.1f}x)" for t in times)
    return bound + harness.duration(theirs), *ratios


if __name__ == "__main__":
    harness.heading("scikit-image")
    harness.header("Image", "Shape", "scikit-image", "`inpaint`", "`Inpainter` again", "`solve`")
    for size in sys.argv[1:] or SIZES:
        for name, image, axis in images(*SIZES[size]):
            harness.row(name, " x ".join(map(str, image.shape)), *compare(image, axis))
