"""`inpaint` and `Inpainter`: `solve` for a mask, one channel at a time."""

import copy
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opsolve.core import team, vectors
from opsolve.core.checks import Shape, as_amount, as_grid, as_mask, as_numbers
from opsolve.inpainting import domain, pixels
from opsolve.inpainting.model import Model
from opsolve.inpainting.planes import Plane
from opsolve.inpainting.regularizers import relative_steps
from opsolve.kernels.jit import Array
from opsolve.solvers.result import Result, summarised
from opsolve.solving.bounds import Bounds, as_bounds
from opsolve.solving.front import warn_if_unconverged
from opsolve.solving.tuning import warn_if_doubtful


class UnfilledWarning(UserWarning):
    """Some pixels stay missing, because the regulariser joins them to no known pixel."""


class Inpainter:
    """Set up once for one mask, and fill many images. The arguments are those of `inpaint`.

    Examples
    --------
    >>> inpainter = Inpainter([False, True, False], regularizer="harmonic")
    >>> inpainter.solve([1.0, 0.0, 3.0]).x
    array([1., 2., 3.])
    """

    def __init__(
        self,
        missing: ArrayLike | None,
        *,
        regularizer: Any = "tension",
        lam: Any = 0,
        noise: float | None = None,
        loss: Any = "squared",
        bounds: Any = None,
        channel_axis: Any = ...,
        nodata: float | None = None,
        ignore: ArrayLike | None = None,
        holes_only: bool = False,
        max_distance: float | None = None,
        spacing: ArrayLike | None = None,
        tol: float | None = None,
        maxiter: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self._known = None
        if missing is not None:
            self._known = as_mask(missing, "missing", "where pixels are to be filled", invert=True)
            if not team.current().any(self._known.any()):
                raise ValueError("missing is true everywhere: there is no known pixel to fill from")
        self._model = Model(regularizer, lam, noise, spacing, loss, tol, maxiter, progress)
        self._channel_axis, self._spacing, self._bounds = channel_axis, spacing, bounds
        self._nodata = None if nodata is None else as_numbers(nodata, "nodata").item()
        self._ignore = None if ignore is None else as_mask(ignore, "ignore", "outside the domain")
        self._holes_only = holes_only
        self._max_distance = (
            None if max_distance is None else as_amount(max_distance, "max_distance")
        )

    def solve(self, image: ArrayLike, *, channel_axis: Any = ...) -> Result:
        """Fill an image; `x` of the result has its shape and type."""
        return self._solve(image, self._channel_axis if channel_axis is ... else channel_axis)

    def _solve(self, image: ArrayLike, channel_axis: Any) -> Result:
        array = as_numbers(np.ma.getdata(image) if np.ma.isMA(image) else image, "image")
        members = team.current()
        axis = pixels.channel_axis_of(members.whole(as_grid(array.shape, "image")), channel_axis)
        is_signal = array.ndim - (axis is not None) == 1
        if members.size > 1 and is_signal and isinstance(self._model.regularizer, str):
            return self._as_column(image, axis)
        nodata = pixels.as_nodata(self._nodata, array.dtype)
        is_complex = array.dtype.kind == "c"
        if is_complex and np.iscomplexobj(self._model.regularizer):
            raise TypeError("regularizer must be real to fill a complex image; use solve")
        bounds = None if self._bounds is None else _limits(self._bounds, array, axis, nodata)
        # A lone channel becomes the result as it is; several are written into one copy.
        out = array.copy() if is_complex or axis is not None else None
        with vectors.scratch():
            planes = self._planes(array, axis, np.ma.getmask(image), nodata)
            solved = self._model.solved(planes, bounds, partial(_stacked, is_complex, axis))
            fills = [
                self._written(*next(solved), None if is_complex else nodata, part)
                for part in ([None] if out is None else pixels.parts(out, axis))
            ]
        results, lost = zip(*fills, strict=True)
        if any(lost):
            message = f"{sum(lost)} values stay missing: no known pixel reaches them"
            warnings.warn(message, UnfilledWarning, stacklevel=3)
        result = _joined(results, out, axis)
        if isinstance(image, np.ma.MaskedArray):
            mask = False if result.unfilled is None else result.unfilled
            x = np.ma.array(result.x, mask=mask, fill_value=image.fill_value)
            result = replace(result, x=x)
        warn_if_doubtful(result.selection, depth=2)
        warn_if_unconverged(result, depth=2)
        return result

    def _as_column(self, image: Any, axis: int | None) -> Result:
        """Fill a signal as an image one pixel wide, since multigrid splits no lone axis."""
        column = copy.copy(self)
        column._known, column._ignore = (
            None if mask is None else mask[:, None] for mask in (self._known, self._ignore)
        )
        result = column._solve(np.asanyarray(image)[:, None], axis and axis + 1)
        unfilled = None if result.unfilled is None else result.unfilled[:, 0]
        return replace(result, x=result.x[:, 0], unfilled=unfilled)

    def _planes(self, array: Array, axis: int | None, masked: Any, nodata: Any) -> Iterator[Plane]:
        """Each channel; a complex one as its real and then its imaginary part."""
        known, ignored, masked = (
            _per_channel(mask, name, array.shape, axis)
            for mask, name in (
                (self._known, "missing"),
                (self._ignore, "ignore"),
                (None if masked is np.ma.nomask else masked, "the image's mask"),
            )
        )
        for k, channel in enumerate(pixels.planes(array, axis)):
            is_complex = channel.dtype.kind == "c"
            gaps = pixels.union(
                masked[k],
                None if nodata is None else channel == nodata,
                np.isnan(channel) if is_complex else None,
            )
            usable = np.ones(channel.shape, bool) if known[k] is None else known[k]
            usable = usable if gaps is None else usable & ~gaps
            for part in pixels.parts(channel, None):
                yield Plane.read(part, usable, ignored[k], self._holes_only)

    def _written(
        self, plane: Plane, result: Result, lost: Array | None, nodata: Any, out: Array | None
    ) -> tuple[Result, int]:
        """One channel's result in its own type; also count the pixels that nothing reaches."""
        blank = lost
        if self._max_distance is not None:
            steps = relative_steps(self._spacing, plane.known.ndim)
            far = domain.beyond(self._max_distance, plane.known, steps) & ~plane.fixed
            blank, lost = pixels.union(lost, far), None if lost is None else lost & ~far
        x = plane.write(result.x, not result.lam, nodata, blank, out)
        result = replace(result, x=x, unfilled=pixels.union(blank, plane.left))
        return result, 0 if lost is None else team.current().total(int(np.count_nonzero(lost)))


def _per_channel(mask: Array | None, name: str, shape: Shape, axis: int | None) -> list[Any]:
    """A mask for each channel, from one for all or one each."""
    grid = shape if axis is None else shape[:axis] + shape[axis + 1 :]
    if mask is None or mask.shape == grid:
        return [mask] * (1 if axis is None else shape[axis])
    if mask.shape != shape:
        hint = "; for colour, give channel_axis" if axis is None and mask.ndim < len(shape) else ""
        raise ValueError(f"{name} has shape {mask.shape}, but image has {shape}{hint}")
    return [np.ascontiguousarray(plane) for plane in pixels.planes(mask, axis)]


def _limits(bounds: Any, array: Array, axis: int | None, nodata: Any) -> list[Bounds]:
    """Each channel's bounds, as values that the image's type can hold."""
    if array.dtype.kind == "c":
        raise TypeError("bounds apply to real numbers, but the image is complex")
    if axis is not None and isinstance(bounds, tuple | list):
        grid = array.shape[:axis] + array.shape[axis + 1 :]
        bounds = [np.expand_dims(side, axis) if np.shape(side) == grid else side for side in bounds]
    low, high = as_bounds(bounds, array.shape)
    if array.dtype.kind == "f":
        with np.errstate(over="ignore"):
            low, high = (side.astype(array.dtype).astype(float) for side in (low, high))
    elif ((low := np.ceil(low)) > (high := np.floor(high))).any():
        raise ValueError("bounds leave no whole number for an image of integers")
    if nodata is not None:  # A fill that lands on it then steps down, and not out of bounds.
        high = np.where(high == nodata, np.nextafter(high, low), high)
    return list(map(Bounds, pixels.planes(low, axis), pixels.planes(high, axis)))


def _stacked(is_complex: bool, axis: int | None, parts: list[Array]) -> Array:
    """A new image from its real planes."""
    if is_complex:
        parts = [real + 1j * imag for real, imag in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0].copy() if axis is None else np.stack(parts, axis)


def _joined(results: Sequence[Result], out: Array | None, axis: int | None) -> Result:
    """The planes' results as one, which reports on the worst."""
    x, unfilled = results[0].x if out is None else out, None
    gaps = [r.unfilled for r in results][:: 1 + (x.dtype.kind == "c")]
    if any(gap is not None for gap in gaps):
        full = [np.zeros(results[0].x.shape, bool) if gap is None else gap for gap in gaps]
        unfilled = _stacked(False, axis, full)
    return replace(summarised(results, x), unfilled=unfilled)


def inpaint(
    image: ArrayLike,
    missing: ArrayLike | None = None,
    *,
    regularizer: Any = "tension",
    lam: Any = 0,
    noise: float | None = None,
    loss: Any = "squared",
    bounds: Any = None,
    channel_axis: Any = ...,
    nodata: float | None = None,
    ignore: ArrayLike | None = None,
    holes_only: bool = False,
    max_distance: float | None = None,
    spacing: ArrayLike | None = None,
    tol: float | None = None,
    maxiter: int | None = None,
    progress: bool | None = None,
) -> Array:
    """Fill the gaps in an image; return a new array of its shape, type and units.

    Parameters
    ----------
    image
        An array with any number of axes. NaNs and a masked array's mask count as missing.
    missing
        Boolean, true where pixels are to be filled; one mask for all channels, or one each.
    regularizer
        "tension", "harmonic", "biharmonic", "thin-plate", "edge" (the best on photographs),
        "tv" (total variation), any operator on the grid, or a `Reweighted` rule.
    lam
        Zero keeps the known pixels bit for bit; more than zero also smooths them. "auto", or
        another of `solve`'s rules, chooses one value for all channels.
    noise
        The noise's standard deviation in the image's units, for a rule that chooses `lam`.
    loss
        "huber" (or a `Huber`) lets outliers among the known pixels pull less. It needs `lam`.
    bounds
        `(low, high)`: numbers or arrays, or None for no bound. The fill is the best within them.
    channel_axis
        The axis of colours, or None. A 3-D array that could be a colour image must say.
    nodata
        A value that marks missing pixels. No filled pixel equals it.
    ignore
        Boolean, true for pixels outside the domain, which are neither read nor changed.
    holes_only
        Whether to ignore the gaps that touch the border.
    max_distance
        Pixels farther than this many (smallest) steps from any known one stay missing.
    spacing
        The pixels' size along each axis. Only the ratios matter.
    tol
        The largest error of any pixel, as a share of the known values' range. By default 1e-5,
        or a quarter of a level for integer images where that is looser. For "tv" it is the
        objective's relative excess over its minimum, by default 1e-4.
    maxiter, progress
        As in `solve`.

    Examples
    --------
    >>> inpaint([0.0, np.nan, np.nan, 3.0], regularizer="harmonic").round(5)
    array([0., 1., 2., 3.])
    """
    inpainter = Inpainter(
        missing,
        regularizer=regularizer,
        lam=lam,
        noise=noise,
        loss=loss,
        bounds=bounds,
        nodata=nodata,
        ignore=ignore,
        holes_only=holes_only,
        max_distance=max_distance,
        spacing=spacing,
        tol=tol,
        maxiter=maxiter,
        progress=progress,
    )
    return inpainter._solve(image, channel_axis).x
