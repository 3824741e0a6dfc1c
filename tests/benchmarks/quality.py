"""How good the fills are, and how quick, beside scikit-image, OpenCV and GDAL.

python -m tests.benchmarks.quality photographs [--set tuning|unseen] [--side N] [--grey]
python -m tests.benchmarks.quality speed|named [--side N]
python -m tests.benchmarks.quality terrain
"""

import argparse
import warnings
from functools import partial

import cv2
import numpy as np
import skimage
from matplotlib import cbook, image
from rasterio.fill import fillnodata
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from skimage.restoration import inpaint_biharmonic
from sklearn.datasets import load_sample_image

import opsolve as ops
from opsolve.inpainting.regularizers import NAMED
from tests import cases
from tests.benchmarks import harness
from tests.benchmarks.selection import field

PHOTOGRAPHS = {
    "tuning": [
        skimage.data.astronaut,
        skimage.data.camera,
        skimage.data.coffee,
        skimage.data.chelsea,
        partial(load_sample_image, "china.jpg"),
    ],
    "unseen": [  # No parameter was tuned on these.
        skimage.data.rocket,
        skimage.data.coins,
        lambda: skimage.data.stereo_motorcycle()[0],
        partial(load_sample_image, "flower.jpg"),
        lambda: image.imread(cbook.get_sample_data("grace_hopper.jpg")),
    ],
}


def square(photo, side, grey=False):
    """The middle square, resampled, in 8 bits and with a last axis of channels."""
    photo, short = np.atleast_3d(photo), min(photo.shape[:2])
    top, left = ((size - short) // 2 for size in photo.shape[:2])
    photo = skimage.transform.resize(photo[top : top + short, left : left + short], (side, side))
    if grey and photo.shape[-1] == 3:
        photo = skimage.color.rgb2gray(photo)[..., None]
    return skimage.util.img_as_ubyte(photo)


def ours(name):
    return partial(ops.inpaint, regularizer=name, channel_axis=-1)


def opencv(flag, photo, missing):
    return cv2.inpaint(photo, missing.view(np.uint8), 3, flag).reshape(photo.shape)


def scikit_image(photo, missing):
    return skimage.util.img_as_ubyte(inpaint_biharmonic(photo, missing, channel_axis=-1))


METHODS = {
    "OpenCV Telea": partial(opencv, cv2.INPAINT_TELEA),
    "OpenCV Navier-Stokes": partial(opencv, cv2.INPAINT_NS),
    "scikit-image": scikit_image,
    '"tension"': ours("tension"),
    '"edge"': ours("edge"),
}


def damaged(photos, side, grey):
    """Each photograph under each mask: the truth, the input and the mask."""
    for seed, load in enumerate(photos):
        photo = square(load(), side, grey)
        for kind in cases.MASKS:
            missing = cases.missing_mask(kind, (side, side), seed)
            yield photo, photo * ~missing[..., None], missing


def photographs(options):
    examples = list(damaged(PHOTOGRAPHS[options.set], options.side or 320, options.grey))
    harness.header("PSNR in dB (SSIM)", *cases.MASKS, "Mean")
    for name, method in METHODS.items():
        scores = []
        for photo, holed, missing in examples:
            filled = method(holed, missing)
            similarity = structural_similarity(photo, filled, channel_axis=-1)
            scores.append((peak_signal_noise_ratio(photo, filled), similarity))
        means = np.reshape(scores, (-1, len(cases.MASKS), 2)).mean(axis=0)
        harness.row(name, *(f"{p:.2f} ({s:.3f})" for p, s in (*means, means.mean(axis=0))))


def speed(options):
    side = options.side or 1024
    names = "OpenCV Telea", '"harmonic"', "Ratio", '"tension"', '"edge"', "Solves"
    harness.header("Image", "Mask", *names)
    for grey in (False, True):
        examples = damaged([skimage.data.astronaut], side, grey)
        for kind, (_, holed, missing) in zip(cases.MASKS, examples, strict=True):
            telea, harmonic, tension, edge = (
                harness.best_time(partial(method, holed, missing), 0.2)[0]
                for method in (METHODS["OpenCV Telea"], *map(ours, ("harmonic", "tension", "edge")))
            )
            cells = [*map(harness.duration, (telea, harmonic)), f"{telea / harmonic:.1f}x"]
            cells += [*map(harness.duration, (tension, edge)), f"{edge / tension:.1f}"]
            harness.row("grey" if grey else "RGB", kind, *cells)


FILLS = {
    **{f'"{name}"': {"regularizer": name} for name in NAMED},
    "bounds": {"bounds": (0, 1)},
    "Huber": {"lam": 0.1, "loss": "huber"},
    'lam="auto"': {"lam": "auto"},
}
IMAGES = [  # The grid, the colours, the type, and whether a ragged third is ignored.
    ((64, 64), (), "float64", False),
    ((301, 457), (), "float64", False),
    ((301, 457), (), "float32", True),
    ((301, 457), (3,), "float32", False),
    ((37, 53, 45), (), "float64", False),
    ((907, 1103), (), "float32", False),
]


def named(options):
    """Every kind of fill, on blots and specks, beside scikit-image's biharmonic one."""
    harness.header("Image", "scikit-image", *FILLS)
    for grid, colours, dtype, has_coast in IMAGES:
        if options.side and options.side not in grid:
            continue
        rng = np.random.default_rng(0)
        missing = (field(grid, 1) > 0.22) | (rng.random(grid) < 0.03)
        image = cases.photograph(grid, "coffee") if len(grid) == 2 else 0.5 + field(grid)
        image = np.multiply.outer(image, [1, 0.8, 0.5]) if colours else image
        image = (image + rng.normal(0, 0.02, image.shape)).clip(0, 1).astype(dtype)
        arguments = {"channel_axis": -1 if colours else None}
        peer, _ = harness.best_time(partial(inpaint_biharmonic, image, missing, **arguments), 0)
        if has_coast:
            arguments["ignore"] = field(grid, 2) / 4 + np.linspace(0, 1, grid[-1]) > 0.67
        runs = (
            partial(ops.inpaint, image, missing, **fill, **arguments) for fill in FILLS.values()
        )
        cells = [harness.duration(harness.best_time(run, 0.05)[0]) for run in runs]
        size = " x ".join(map(str, image.shape))
        harness.row(f"{size}, {dtype}{', coast' * has_coast}", harness.duration(peer), *cells)


def terrain(options):
    heights = cbook.get_sample_data("jacksboro_fault_dem.npz")["elevation"].astype(np.float32)

    def gdal(smoothing, holed, missing):
        return fillnodata(holed.copy(), ~missing, sum(holed.shape), smoothing)

    methods = {f"GDAL, {k} smoothing passes": partial(gdal, k) for k in (0, 3, 20)}
    methods['"tension"'] = ops.inpaint
    harness.header("RMS error in metres (time)", *cases.MASKS)
    for name, method in methods.items():
        cells = []
        for kind in cases.MASKS:
            missing = cases.missing_mask(kind, heights.shape)
            seconds, filled = harness.best_time(partial(method, heights * ~missing, missing), 0.1)
            error = np.sqrt(np.mean((filled - heights)[missing] ** 2))
            cells.append(f"{error:.1f} ({harness.duration(seconds)})")
        harness.row(name, *cells)


def main():
    parts = {part.__name__: part for part in (photographs, speed, named, terrain)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts, nargs="?")
    parser.add_argument("--set", choices=PHOTOGRAPHS, default="unseen")
    parser.add_argument("--side", type=int)
    parser.add_argument("--grey", action="store_true")
    options = parser.parse_args()
    harness.heading("scikit-image", "opencv-python-headless", "rasterio")
    warnings.simplefilter("ignore")
    for name in [options.part] if options.part else parts:
        parts[name](options)
        print()


if __name__ == "__main__":
    main()
