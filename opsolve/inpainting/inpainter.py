"""`inpaint` and `Inpainter`: `solve` for a mask, one channel at a time."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opsolve.core import vectors
from opsolve.core.checks import Shape, as_amount, as_grid, as_mask, as_numbers
from opsolve.inpainting import pixels
from opsolve.inpainting.regularizers import as_regularizer
from opsolve.kernels.jit import Array
from opsolve.operators.pointwise import Mask
from opsolve.solvers.result import Result
from opsolve.solving.front import as_controls, as_lam, warn_if_unconverged
from opsolve.solving.problem import Problem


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
        self._problems: list[tuple[Array, Problem]] = []

    def solve(self, image: ArrayLike, *, channel_axis: Any = ...) -> Result:
        """Fill an image; `x` of the result has its shape and type."""
        return self._solve(image, self._channel_axis if channel_axis is ... else channel_axis)

    def _solve(self, image: ArrayLike, channel_axis: Any) -> Result:
        array = as_numbers(np.ma.getdata(image) if np.ma.isMA(image) else image, "image")
        axis = pixels.channel_axis_of(as_grid(array.shape, "image"), channel_axis)
        knowns = self._knowns(array.shape, axis, np.ma.getmask(image))
        with vectors.scratch():
            results = list(map(self._fill, pixels.planes(array, axis), knowns))
        result = max(results, key=lambda r: (not r.converged, r.iterations))
        result = replace(result, error=max(r.error for r in results))
        if axis is not None:
            result = replace(result, x=np.stack([r.x for r in results], axis, dtype=array.dtype))
        if any(r.unfilled is not None for r in results):
            gaps = [
                np.zeros(r.x.shape, bool) if r.unfilled is None else r.unfilled for r in results
            ]
            result = replace(result, unfilled=gaps[0] if axis is None else np.stack(gaps, axis))
            message = f"{sum(map(np.count_nonzero, gaps))} values stay missing: no known pixel reaches them"
            warnings.warn(message, UnfilledWarning, stacklevel=3)
        if isinstance(image, np.ma.MaskedArray):
            mask = False if result.unfilled is None else result.unfilled
            result = replace(
                result, x=np.ma.array(result.x, mask=mask, fill_value=image.fill_value)
            )
        warn_if_unconverged(result, depth=2)
        return result

    def _knowns(self, shape: Shape, axis: int | None, masked: Any) -> list[Array]:
        """For each channel, the pixels that neither `missing` nor a masked array's mask covers."""
        grid = shape if axis is None else shape[:axis] + shape[axis + 1 :]
        known = np.ones(grid, bool) if self._known is None else self._known
        if known.shape not in (grid, shape):
            hint = (
                "; for colour, give channel_axis"
                if axis is None and known.ndim < len(shape)
                else ""
            )
            raise ValueError(f"missing has shape {known.shape}, but image has {shape}{hint}")
        knowns = pixels.planes(known, axis) if known.shape == shape else [known] * shape[axis or 0]
        if masked is np.ma.nomask:
            return knowns
        return [k & ~m for k, m in zip(knowns, pixels.planes(masked, axis), strict=True)]

    def _fill(self, plane: Array, known: Array) -> Result:
        """Fill one channel."""
        if self._nodata is not None:
            known = known & (plane != self._nodata)
        if plane.dtype.kind == "c":
            if np.iscomplexobj(self._regularizer):
                raise TypeError("regularizer must be real to fill a complex image; use solve")
            known = known & ~np.isnan(plane)
            real, imag = self._fill(plane.real, known), self._fill(plane.imag, known)
            x = np.empty_like(plane)
            x.real, x.imag = real.x, imag.x
            return replace(imag if real.converged else real, x=x, error=max(real.error, imag.error))
        values = (
            plane
            if plane.dtype == float and plane.flags.c_contiguous
            else vectors.copy(plane, float)
        )
        summary = pixels.summarise(values, known)
        if not math.isfinite(summary.mean):
            known = known & ~np.isnan(values)
            summary = pixels.summarise(values, known)
            if not math.isfinite(summary.mean):
                raise ValueError("image contains infinity; to fill it, mark it in missing")
        span = summary.high - summary.low or abs(summary.high) or 1.0
        problem = self._problem(known)
        result = problem.solve(
            values,
            self._tol or pixels.default_tol(plane.dtype, span),
            self._controls,
            centre=min(max(summary.mean, summary.low), summary.high),
            span=span,
        )
        x, unfilled = pixels.restore(result.x, plane.dtype), problem.unreached
        if not self._lam and plane.dtype.itemsize >= 8 and plane.dtype != float:
            np.copyto(x, plane, where=known)  # These do not survive the trip through float64.
        if unfilled is not None:
            blank = np.nan if plane.dtype.kind == "f" else plane
            np.copyto(x, blank if self._nodata is None else self._nodata, "unsafe", unfilled)
        return replace(result, x=x, unfilled=unfilled)

    def _problem(self, known: Array) -> Problem:
        """The set-up for these known pixels. The last few are kept, for channels and images."""
        for other, problem in self._problems:
            if other is known or np.array_equal(other, known):
                return problem
        G = as_regularizer(self._regularizer, known.shape, self._spacing)
        problem = Problem(Mask(known), G, self._lam)
        self._problems = [(known, problem), *self._problems[:3]]
        return problem


def inpaint(
    image: ArrayLike,
    missing: ArrayLike | None = None,
    *,
    regularizer: Any = "tension",
    lam: float = 0,
    channel_axis: Any = ...,
    nodata: float | None = None,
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
        A value that marks missing pixels.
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
        spacing=spacing,
        tol=tol,
        maxiter=maxiter,
        progress=progress,
    )
    return inpainter._solve(image, channel_axis).x
