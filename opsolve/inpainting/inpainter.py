"""`inpaint` and `Inpainter`: `solve` for a mask, one channel at a time."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opsolve.core import vectors
from opsolve.core.checks import Shape, as_amount, as_grid, as_mask, as_numbers
from opsolve.inpainting import domain, pixels
from opsolve.inpainting.planes import Plane
from opsolve.inpainting.regularizers import REACH, as_regularizer, relative_steps
from opsolve.kernels.jit import Array
from opsolve.operators.pointwise import Mask
from opsolve.solvers.result import Result
from opsolve.solving.front import warn_if_unconverged
from opsolve.solving.problem import Problem
from opsolve.solving.request import as_controls, as_lam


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
        lam: float = 0,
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
            if not self._known.any():
                raise ValueError("missing is true everywhere: there is no known pixel to fill from")
        self._regularizer, self._spacing, self._lam = regularizer, spacing, as_lam(lam)
        self._channel_axis, self._controls = channel_axis, as_controls(maxiter, None, progress)
        self._nodata = None if nodata is None else as_numbers(nodata, "nodata").item()
        self._tol = None if tol is None else as_amount(tol, "tol", positive=True)
        self._ignore = None if ignore is None else as_mask(ignore, "ignore", "outside the domain")
        self._holes_only = holes_only
        self._max_distance = (
            None if max_distance is None else as_amount(max_distance, "max_distance")
        )
        self._problems: list[tuple[tuple[Any, Any], Problem]] = []

    def solve(self, image: ArrayLike, *, channel_axis: Any = ...) -> Result:
        """Fill an image; `x` of the result has its shape and type."""
        return self._solve(image, self._channel_axis if channel_axis is ... else channel_axis)

    def _solve(self, image: ArrayLike, channel_axis: Any) -> Result:
        array = as_numbers(np.ma.getdata(image) if np.ma.isMA(image) else image, "image")
        axis = pixels.channel_axis_of(as_grid(array.shape, "image"), channel_axis)
        nodata = pixels.as_nodata(self._nodata, array.dtype)
        with vectors.scratch():
            fills = [
                self._fill(plane, nodata if array.dtype.kind != "c" else None)
                for plane in self._planes(array, axis, np.ma.getmask(image), nodata)
            ]
        results, lost = zip(*fills, strict=True)
        if any(lost):
            message = f"{sum(lost)} values stay missing: no known pixel reaches them"
            warnings.warn(message, UnfilledWarning, stacklevel=3)
        result = _joined(results, array.dtype, axis)
        if isinstance(image, np.ma.MaskedArray):
            mask = False if result.unfilled is None else result.unfilled
            x = np.ma.array(result.x, mask=mask, fill_value=image.fill_value)
            result = replace(result, x=x)
        warn_if_unconverged(result, depth=2)
        return result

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
            if is_complex and np.iscomplexobj(self._regularizer):
                raise TypeError("regularizer must be real to fill a complex image; use solve")
            gaps = pixels.union(
                masked[k],
                None if nodata is None else channel == nodata,
                np.isnan(channel) if is_complex else None,
            )
            usable = np.ones(channel.shape, bool) if known[k] is None else known[k]
            usable = usable if gaps is None else usable & ~gaps
            for part in (channel.real, channel.imag) if is_complex else (channel,):
                yield Plane.read(part, usable, ignored[k], self._holes_only)

    def _fill(self, plane: Plane, nodata: Any) -> tuple[Result, int]:
        """Fill one channel; also count the pixels that nothing reaches."""
        problem = self._problem(plane)
        tol = self._tol or pixels.default_tol(plane.original.dtype, plane.span)
        result = problem.solve(
            plane.data, tol, self._controls, centre=plane.centre, span=plane.span
        )
        blank = lost = problem.unreached
        if self._max_distance is not None:
            steps = relative_steps(self._spacing, plane.known.ndim)
            far = domain.beyond(self._max_distance, plane.known, steps) & ~plane.fixed
            blank, lost = pixels.union(lost, far), None if lost is None else lost & ~far
        x = plane.write(result.x, not self._lam, nodata, blank)
        result = replace(result, x=x, unfilled=pixels.union(blank, plane.left))
        return result, 0 if lost is None else np.count_nonzero(lost)

    def _problem(self, plane: Plane) -> Problem:
        """The set-up for these pixels. The last few are kept, for channels and images."""
        masks = fixed, ignored = plane.fixed, plane.ignored
        for others, problem in self._problems:
            if all(a is b or np.array_equal(a, b) for a, b in zip(masks, others, strict=True)):
                return problem
        is_plain = not self._lam and isinstance(self._regularizer, str)
        if is_plain and ignored is not None and not (domain.grown(~fixed, REACH) & ignored).any():
            ignored = None  # No gap feels the domain's edge, so the constant stencil serves.
        G = as_regularizer(self._regularizer, fixed.shape, self._spacing, ignored)
        problem = Problem(Mask(fixed), G, self._lam)
        self._problems = [(masks, problem), *self._problems[:3]]
        return problem


def _per_channel(mask: Array | None, name: str, shape: Shape, axis: int | None) -> list[Any]:
    """A mask for each channel, from one for all or one each."""
    grid = shape if axis is None else shape[:axis] + shape[axis + 1 :]
    if mask is None or mask.shape == grid:
        return [mask] * (1 if axis is None else shape[axis])
    if mask.shape != shape:
        hint = "; for colour, give channel_axis" if axis is None and mask.ndim < len(shape) else ""
        raise ValueError(f"{name} has shape {mask.shape}, but image has {shape}{hint}")
    return [np.ascontiguousarray(plane) for plane in pixels.planes(mask, axis)]


def _joined(results: Sequence[Result], dtype: np.dtype, axis: int | None) -> Result:
    """The planes' results as one, which reports on the worst."""
    worst = max(results, key=lambda r: (not r.converged, r.iterations))
    planes, gaps, unfilled = [r.x for r in results], [r.unfilled for r in results], None
    if dtype.kind == "c":
        pairs = zip(planes[::2], planes[1::2], strict=True)
        planes, gaps = [np.stack(pair, -1).view(dtype)[..., 0] for pair in pairs], gaps[::2]
    if any(gap is not None for gap in gaps):
        full = [np.zeros(planes[0].shape, bool) if gap is None else gap for gap in gaps]
        unfilled = full[0].copy() if axis is None else np.stack(full, axis)
    x = planes[0] if axis is None else np.stack(planes, axis, dtype=dtype)
    return replace(worst, x=x, unfilled=unfilled, error=max(r.error for r in results))


def inpaint(
    image: ArrayLike,
    missing: ArrayLike | None = None,
    *,
    regularizer: Any = "tension",
    lam: float = 0,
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
        "tension", "harmonic", "biharmonic", "thin-plate", or any operator on the grid.
    lam
        Zero keeps the known pixels bit for bit; more than zero also smooths them.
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
        or a quarter of a level for integer images where that is looser.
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
