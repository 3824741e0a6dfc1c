"""The Huber loss, as weights on the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from opsolve.core import vectors
from opsolve.core.checks import as_amount, as_choice
from opsolve.kernels.jit import Array

_DEVIATIONS = 1.345 / 0.6744897501960817  # In medians of the magnitude, for normal noise.
_FENCE = 300  # In typical deviations of the data from their median.
_PLATEAU = 7  # A window this wide holds more of a lone outlier's neighbours than outliers.
_ESTIMATES = 40  # After this many rounds the threshold stands, so that the objective does too.


@dataclass(frozen=True)
class Huber:
    """A `loss` that is quadratic up to a threshold and linear beyond, so outliers pull less.

    Parameters
    ----------
    threshold
        In the units of the weighted residual, `sqrt(w) (A x - data)`. By default 1.345 robust
        standard deviations of the solution's own residual, which is what `loss="huber"` means.

    Examples
    --------
    >>> import opsolve as ops
    >>> ops.solve([[1], [1], [1]], [0, 0, 100], loss=ops.Huber(1.0)).x.round(4)
    array([0.5])
    """

    threshold: float | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None:
            as_amount(self.threshold, "threshold", positive=True)


def as_loss(loss: Any) -> Huber | None:
    """The loss, or None for squares."""
    if isinstance(loss, Huber):
        return loss
    return Huber() if as_choice(loss, "loss", ["squared", "huber"]) == "huber" else None


def without_plateaus(image: Array, counted: Array) -> Array:
    """Leave out areas of one value, such as a black ground, which would hide the noise."""
    from scipy.ndimage import maximum_filter

    top, bottom = (maximum_filter(np.where(counted, v, -np.inf), _PLATEAU) for v in (image, -image))
    varied = counted & (top > -bottom)
    return varied if varied.any() else counted


class Fence:
    """Draws wild data in, such as a stray -3.4e38, beside which the rest would be mere rounding.

    The Huber minimiser does not change while they stay outliers on their own side.
    """

    def __init__(self, data: Array, counted: Array) -> None:
        self._data, self.counted = data, counted
        self.middle = float(np.median(data[counted])) if counted.any() else 0.0
        self._offsets = np.where(counted, data, self.middle) - self.middle
        sizes = np.abs(self._offsets[self._offsets != 0])
        self._reach = _FENCE * float(np.median(sizes)) if sizes.size else 0.0

    @property
    def beyond(self) -> Array:
        """Which data lie outside."""
        return np.abs(self._offsets) > self._reach

    def drawn_in(self) -> Array:
        """The data, with those outside put on the fence, and the uncounted in the middle."""
        moved = self.middle + np.clip(self._offsets, -self._reach, self._reach)
        return np.where(self.counted & ~self.beyond, self._data, moved)

    def widened(self, misfit: Array, threshold: float) -> bool:
        """Let in the data that a fit to `drawn_in` has followed, and say if there were any."""
        followed = self.beyond & (np.sign(self._offsets) * misfit <= threshold)
        if followed.any():
            self._reach = _FENCE * float(np.abs(self._offsets[followed]).max())
        return bool(followed.any())


class RobustRows:
    """Primal-dual Newton steps on the Huber loss.

    An outlier first gets the classic weight, threshold / |misfit|. That falls towards zero, the
    loss's true curvature there, as its dual variable confirms it. Classic weights alone would
    take hundreds of rounds over rows near the threshold.
    """

    def __init__(self, threshold: float | None, misfit: Array, counted: Array) -> None:
        self._counted, self._is_given = counted, threshold is not None
        self._least = 1e-8 * vectors.largest(misfit) or np.finfo(float).tiny ** 0.5
        self.threshold, self._dual = threshold or self._least, np.zeros(misfit.shape)
        self.restart()

    def restart(self) -> None:
        """Let the threshold follow the residual for some more rounds."""
        self._estimates = 0 if self._is_given or not self._counted.any() else _ESTIMATES

    def weigh(self, misfit: Array) -> tuple[Array, Array]:
        """Each row's factor on its weight, and the residual that goes with it."""
        sizes = np.abs(misfit)
        if self._estimates:
            self._estimates -= 1
            self.threshold = max(_DEVIATIONS * float(np.median(sizes[self._counted])), self._least)
        doubt = np.maximum(1 - self._dual * np.sign(misfit.real), 1e-3)
        outer = self.threshold / np.maximum(sizes, self.threshold)
        self._misfit, self._factors = misfit, np.where(outer < 1, outer * doubt, 1)
        return self._factors, outer * misfit / np.sqrt(self._factors)

    def _pull(self, misfit: Array) -> Array:
        return misfit * (self.threshold / np.maximum(np.abs(misfit), self.threshold))

    def advance(self, change: Array, others: float, limit: float) -> float:
        """How far to go along a step that changes the fit so; `others` is the rest's curvature."""
        pull, modelled = self._pull(self._misfit), self._factors * change
        descent = others + vectors.dot(modelled, change)

        def slope(length: float) -> float:
            gained = pull - self._pull(self._misfit - length * change)
            return length * others + vectors.dot(gained, change) - descent

        length = limit
        while length > 1e-6 and slope(length) > 0.5 * descent:
            length /= 2
        if change.dtype.kind != "c":  # A complex row also curves across its own direction.
            self._dual = np.clip((pull - modelled) / self.threshold, -1, 1)
        return length
