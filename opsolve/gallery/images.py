"""Problems on a two-dimensional grid."""

import math

import numpy as np

from opsolve.core.checks import Shape, ShapeLike, as_amount, as_count, as_grid
from opsolve.gallery.problem import Problem, observed
from opsolve.inpainting.regularizers import NAMED
from opsolve.kernels.jit import Array
from opsolve.operators import Convolve, Gradient, Interpolate, Laplacian, Sample

# In shares of the sides: row, column, width, height of the hill.
_HILLS = ((0.25, 0.3, 0.18, 0.4), (0.7, 0.75, 0.12, 0.3), (0.75, 0.25, 0.2, -0.25))


def _as_size(size: ShapeLike) -> Shape:
    shape = as_grid(size, "size")
    if len(shape) > 2 or min(shape) < 2:
        raise ValueError(f"size must be a side or a pair of sides, each at least 2; got {size}")
    return shape * (2 // len(shape))


def _axes(shape: Shape) -> tuple[Array, Array]:
    return np.linspace(0, 1, shape[0])[:, None], np.linspace(0, 1, shape[1])


def _disc(shape: Shape, row: float, column: float, radius: float) -> Array:
    down, across = _axes(shape)
    return (across - column) ** 2 < radius**2 - (down - row) ** 2


def scene(size: ShapeLike = 128, edges: bool = True) -> Array:
    """Return a synthetic grey image in [0, 1]: hills and ripples, and shapes with sharp `edges`.

    Examples
    --------
    >>> scene((20, 30)).shape
    (20, 30)
    """
    shape = _as_size(size)
    down, across = _axes(shape)
    image = 0.06 * np.sin(9 * down) * np.cos(14 * across**2)
    image += 0.3 + 0.15 * across
    for row, column, width, height in _HILLS:
        profile = height * np.exp(-(((down - row) / width) ** 2))
        image += profile * np.exp(-(((across - column) / width) ** 2))
    if edges:
        image[_disc(shape, 0.3, 0.72, 0.15)] = 0.95
        image[_disc(shape, 0.3, 0.72, 0.06)] = 0.1
        bars = (abs(across - 0.32) < 0.2) & ((across - 0.12) % 0.16 < 0.08)
        image[(abs(down - 0.72) < 0.14) & bars] = 0.8
    return image


def inpainting(
    size: ShapeLike = 128,
    *,
    known: float = 0.2,
    holes: int = 0,
    noise_level: float = 0.02,
    seed: int = 0,
) -> Problem:
    """Some pixels of `scene`, with the tension penalty.

    `A.H @ data` shows them in place, and `A.H @ np.ones(A.out_shape) > 0` is their mask.

    Parameters
    ----------
    size
        The image's side, or its shape.
    known
        The share of the pixels, outside the holes, that are known.
    holes
        The number of round holes, each 10% to 30% of the side across.
    noise_level
        The noise's deviation, as a share of the exact data's root mean square.
    seed
        Fixes everything that is random.

    Examples
    --------
    >>> inpainting(10, known=1).A.shape
    (100, 100)
    """
    x, rng = scene(size), np.random.default_rng(seed)
    if as_amount(known, "known", positive=True) > 1:
        raise ValueError(f"known must be a share of the pixels, at most 1; got {known}")
    mask = rng.random(x.shape, np.float32) < known
    for _ in range(as_count(holes, "holes")):
        mask[_disc(x.shape, rng.random(), rng.random(), rng.uniform(0.05, 0.15))] = False
    if not mask.any():
        raise ValueError("no pixel is known: raise size or known, or make fewer holes")
    G = NAMED["tension"](x.shape, [1.0, 1.0], None)
    return observed(Sample(mask), x, G, noise_level, rng)


def scattered(
    size: ShapeLike = 64, *, points: int = 400, noise_level: float = 0.02, seed: int = 0
) -> Problem:
    """A smooth surface read at a number of random `points`, with the Laplacian as penalty.

    The other parameters are those of `inpainting`.

    Examples
    --------
    >>> scattered(10, points=30).A.shape
    (30, 100)
    """
    x, rng = scene(size, edges=False), np.random.default_rng(seed)
    A = Interpolate(x.shape, rng.random((as_count(points, "points", 1), 2)), extent=(0, 1))
    return observed(A, x, Laplacian(x.shape), noise_level, rng)


def deblurring(
    size: ShapeLike = 64, *, blur: float = 1.5, noise_level: float = 0.02, seed: int = 0
) -> Problem:
    """`scene` under a Gaussian of deviation `blur` pixels, with the gradient as penalty.

    The image is reflected at its borders. The other parameters are those of `inpainting`.

    Examples
    --------
    >>> deblurring((20, 30)).data.shape
    (20, 30)
    """
    x, blur = scene(size), as_amount(blur, "blur", positive=True)
    if blur > max(x.shape):
        raise ValueError(f"blur must not exceed the image's side, {max(x.shape)}; got {blur}")
    reach = math.ceil(4 * blur)
    bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) / blur) ** 2)
    A = Convolve(x.shape, np.outer(bell, bell) / bell.sum() ** 2, boundary="reflect")
    return observed(A, x, Gradient(x.shape), noise_level, np.random.default_rng(seed))
