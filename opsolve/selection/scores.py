"""The rules' formulas. Each gives a score for every value measured, and the least is best."""

from functools import partial

import numpy as np

from opsolve.kernels.jit import Array
from opsolve.selection.scan import Measures

_CAUTION, _LEAN = 16, 0.15  # Both measured: on the gallery, and on photographs.
# Lengths along the L-curve, in natural logarithms: over which a bend is measured, and that each
# leg of an L must have.
_ARM, _LEG = 0.02, 0.3


def gcv(m: Measures) -> Array:
    """Generalised cross-validation: the mean squared error to expect on new data."""
    return np.divide(
        m.count * m.residual, m.freedom**2, out=np.full(len(m.values), np.nan), where=m.freedom > 0
    )


def upre(m: Measures, noise: float) -> Array:
    """The same where the noise is known: the unbiased predictive risk, or Mallows's Cp."""
    return (m.residual + 2 * noise**2 * (m.count - m.freedom)) / m.count


def guard(m: Measures) -> Array:
    """A factor that outweighs what those two can gain by luck, which goes as trace(H^2)^(1/2)."""
    return 1 + _CAUTION * np.sqrt(m.spread) / m.count


def fill_guard(m: Measures, share: float) -> Array:
    """A factor for GCV with this share of the cells known. It sees only the errors in the gaps."""
    return 1 + _LEAN * share * (1 - m.freedom / m.count) ** 3


def held_out(m: Measures) -> Array:
    """The mean squared error on the data held out."""
    return m.held


def discrepancy(m: Measures, noise: float) -> Array:
    """The residual's root mean square, as a multiple of the noise."""
    return np.sqrt(m.residual / m.count) / noise


def just_under(values: Array, limit: float) -> Array:
    """A score that is least for the greatest value within the limit; failing that, the least."""
    return np.where(values > limit, values / limit, 1 - values / limit)


def bend(m: Measures, sign: int) -> Array:
    """Minus the L-curve's curvature. `sign` is that of the residual's change along the values."""
    tiny = np.finfo(float).tiny
    points = np.log(m.residual + tiny) / 2 + 0.5j * np.log(m.roughness + tiny)
    along = np.concatenate([[0], np.cumsum(abs(np.diff(points)))])
    knots = np.unique(np.round(along * 4 / _ARM), return_index=True)[1]
    if sign > 0 and len(knots) > 3:  # A polygon would bend most where the values lie far apart.
        from scipy.interpolate import CubicSpline

        curve = CubicSpline(along[knots], points[knots])
    else:
        curve = partial(np.interp, xp=along, fp=points)
    before, after = curve(along - _ARM), curve(along + _ARM)
    turn = sign * np.angle((after - points) * (points - before).conj())
    first = _LEG if sign > 0 else _ARM  # A run's first step can pass the whole flat leg.
    return np.where((along >= first) & (along <= along[-1] - _LEG), -turn / _ARM, np.nan)
