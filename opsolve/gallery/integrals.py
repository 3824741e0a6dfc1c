"""Classic ill-posed problems: integral equations of the first kind, by the midpoint rule.

Each has `size` unknowns and as many data. `noise_level` is the noise's deviation as a share of
the exact data's root mean square, and `seed` fixes the noise.
"""

import numpy as np

from opsolve.core.checks import as_count
from opsolve.gallery.problem import Problem, observed
from opsolve.kernels.jit import Array
from opsolve.operators import Gradient, asoperator

_LARGEST = 8192  # The matrices are dense.


def _cells(size: int, start: float, stop: float) -> tuple[Array, float]:
    """The midpoints of equal cells, and their width."""
    if as_count(size, "size", 2) > _LARGEST:
        raise ValueError(f"size must be at most {_LARGEST}, as the matrix is dense; got {size}")
    width = (stop - start) / size
    return start + width * (np.arange(size) + 0.5), width


def _problem(matrix: Array, x: Array, noise_level: float, seed: int) -> Problem:
    rng = np.random.default_rng(seed)
    return observed(asoperator(matrix), x, Gradient(x.shape), noise_level, rng)


def baart(size: int = 64, *, noise_level: float = 0.01, seed: int = 0) -> Problem:
    """Kernel exp(s cos t), for s in [0, pi/2] and t in [0, pi]; x = sin t. Severely ill-posed.

    Examples
    --------
    >>> baart(8).A.shape
    (8, 8)
    """
    t, width = _cells(size, 0, np.pi)
    return _problem(width * np.exp(np.outer(t / 2, np.cos(t))), np.sin(t), noise_level, seed)


def deriv2(size: int = 64, *, noise_level: float = 0.01, seed: int = 0) -> Problem:
    """The second derivative of data that vanish at 0 and 1; x = t. Mildly ill-posed.

    Examples
    --------
    >>> deriv2(4).x
    array([0.125, 0.375, 0.625, 0.875])
    """
    t, width = _cells(size, 0, 1)
    green = np.minimum.outer(t, t) * (np.maximum.outer(t, t) - 1)
    return _problem(width * green, t, noise_level, seed)


def foxgood(size: int = 64, *, noise_level: float = 0.01, seed: int = 0) -> Problem:
    """Kernel sqrt(s^2 + t^2) on [0, 1]; x = t. Severely ill-posed.

    Examples
    --------
    >>> foxgood(8).A.shape
    (8, 8)
    """
    t, width = _cells(size, 0, 1)
    return _problem(width * np.hypot.outer(t, t), t, noise_level, seed)


def gravity(size: int = 64, *, noise_level: float = 0.01, seed: int = 0) -> Problem:
    """The density of a line of mass on [0, 1], from its downward pull 0.25 above it.

    Examples
    --------
    >>> gravity(8).A.shape
    (8, 8)
    """
    (t, width), depth = _cells(size, 0, 1), 0.25
    pull = depth / np.hypot(depth, np.subtract.outer(t, t)) ** 3
    x = np.sin(np.pi * t) + 0.5 * np.sin(2 * np.pi * t)
    return _problem(width * pull, x, noise_level, seed)


def heat(size: int = 64, *, noise_level: float = 0.01, seed: int = 0) -> Problem:
    """The past temperature of a wall's surface, a pulse, from the temperature at unit depth.

    Examples
    --------
    >>> bool(np.triu(heat(8).A.todense(), 1).any())  # Heat does not flow back in time.
    False
    """
    t, width = _cells(size, 0, 1)
    response = np.exp(-0.25 / t) / (2 * np.sqrt(np.pi * t**3))
    lags = np.subtract.outer(np.arange(size), np.arange(size))
    x = np.exp(-(((t - 0.25) / 0.1) ** 2))
    return _problem(width * np.tril(response[lags]), x, noise_level, seed)


def phillips(size: int = 64, *, noise_level: float = 0.01, seed: int = 0) -> Problem:
    """The bump 1 + cos(pi t / 3) for |t| < 3, convolved with itself on [-6, 6]. Mildly ill-posed.

    Examples
    --------
    >>> phillips(4).x
    array([0., 1., 1., 0.])
    """

    def bump(t: Array) -> Array:
        return 1 + np.cos(np.pi * np.minimum(abs(t) / 3, 1))

    t, width = _cells(size, -6, 6)
    return _problem(width * bump(np.subtract.outer(t, t)), bump(t), noise_level, seed)


def shaw(size: int = 64, *, noise_level: float = 0.01, seed: int = 0) -> Problem:
    """Two light sources seen through a slit, by angle in [-pi/2, pi/2]. Severely ill-posed.

    Examples
    --------
    >>> shaw(8).A.shape
    (8, 8)
    """
    t, width = _cells(size, -np.pi / 2, np.pi / 2)
    amplitude = np.add.outer(np.cos(t), np.cos(t)) * np.sinc(np.add.outer(np.sin(t), np.sin(t)))
    x = 2 * np.exp(-6 * (t - 0.8) ** 2) + np.exp(-2 * (t + 0.5) ** 2)
    return _problem(width * amplitude**2, x, noise_level, seed)
