"""Filling a picture: `Inpainter`, plus what alpha, odd depths and nodata need."""

import time
import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from opsolve.core import team
from opsolve.files.gaps import Gaps
from opsolve.files.picture import FileError, Picture
from opsolve.inpainting import Inpainter, UnfilledWarning
from opsolve.inpainting.pixels import restore
from opsolve.kernels.jit import Array
from opsolve.solvers.result import ConvergenceWarning, Result


class Fill(NamedTuple):
    """The new picture; the gaps that were filled and left; the solve, if one was needed."""

    picture: Picture
    filled: Array
    left: Array
    result: Result | None
    seconds: float


class Filler:
    """Fills pictures with these options of `Inpainter`, keeping the set-up while the gaps agree."""

    def __init__(self, **options: Any) -> None:
        self.options = options
        self._last: tuple[tuple[Any, ...], Inpainter] | None = None

    def fill(self, picture: Picture, gaps: Gaps) -> Fill:
        start, pixels = time.perf_counter(), picture.pixels
        members, unknown = team.current(), gaps.missing | gaps.ignore
        # A band with nothing known stays as it is, and does not stop the others.
        live = np.array([members.any(not plane.all()) for plane in np.moveaxis(unknown, -1, 0)])
        if not live.any():
            raise FileError("has no known pixel to fill from: all are masked, nodata or NaN")
        smoothing = self.options.get("lam", 0) != 0
        if not (smoothing or members.any((gaps.missing & live).any())):
            return Fill(picture, gaps.missing & live, gaps.missing | gaps.collar, None, 0.0)
        weighted = _alpha_varies(picture, unknown)
        if weighted and "bounds" in self.options:
            raise FileError("has varying transparency, with which --bounds cannot be kept")
        values = _premultiplied(picture) if weighted else pixels
        bands = slice(None) if live.all() else np.flatnonzero(live)
        missing, ignore = (m if m.shape[-1] == 1 else m[..., bands] for m in gaps[:2])
        with warnings.catch_warnings():  # The caller reports both from the result.
            warnings.simplefilter("ignore", UnfilledWarning)
            warnings.simplefilter("ignore", ConvergenceWarning)
            result = self._inpainter(missing, ignore, picture).solve(values[..., bands])
        x, kept = result.x, gaps.ignore
        if not live.all():
            x = values.copy()
            x[..., bands] = result.x
        if result.unfilled is not None or not live.all():
            kept = np.ones(pixels.shape, bool)
            kept[..., bands] = ignore | (False if result.unfilled is None else result.unfilled)
        filled = gaps.missing & ~kept
        x = _storable(_straight(x, picture) if weighted else x, picture)
        # Otherwise all that was to be kept has come back as it was.
        if any(
            v is not None for v in (picture.bits, picture.alpha, picture.nodata, result.unfilled)
        ):
            np.copyto(x, pixels, where=kept if smoothing else ~filled)
        invalid = None if picture.invalid is None else picture.invalid & ~filled
        left = (gaps.missing & kept) | gaps.collar
        picture = replace(picture, pixels=x, invalid=invalid)
        return Fill(picture, filled, left, result, time.perf_counter() - start)

    def _inpainter(self, missing: Array, ignore: Array, picture: Picture) -> Inpainter:
        members = team.current()
        key: tuple[Any, ...] = (missing, ignore, picture.spacing, picture.grid)
        same = self._last is not None and all(map(np.array_equal, key, self._last[0]))
        if not members.all(same) or self._last is None:
            missing, ignore = (m[..., 0] if m.shape[-1] == 1 else m for m in (missing, ignore))
            options = {"spacing": picture.spacing, **self.options}
            if members.any(ignore.any()):
                options["ignore"] = ignore
            self._last = key, Inpainter(missing, channel_axis=-1, **options)
        return self._last[1]


def _alpha_varies(picture: Picture, unknown: Array) -> bool:
    if picture.alpha is None or picture.premultiplied:
        return False
    known = ~np.broadcast_to(unknown, picture.pixels.shape)[..., picture.alpha]
    alpha = picture.pixels[..., picture.alpha][known]
    ends = [-float(alpha.min()), float(alpha.max())] if alpha.size else [-np.inf, -np.inf]
    least, most = team.current().greatest(np.array(ends))
    return bool(-least < most)


def _premultiplied(picture: Picture) -> Array:
    """Colours times opacity, so that the colour of an invisible pixel counts for nothing."""
    values = picture.pixels.astype(float)
    with np.errstate(invalid="ignore"):
        for band in picture.colours:
            values[..., band] *= values[..., picture.alpha] / picture.full
    return values


def _straight(values: Array, picture: Picture) -> Array:
    """The inverse of `_premultiplied`, in place."""
    opacity = values[..., picture.alpha] / picture.full
    for band in picture.colours:
        np.divide(values[..., band], opacity, out=values[..., band], where=opacity > 0)
    return restore(np.nan_to_num(values, copy=False), picture.pixels.dtype)


def _storable(x: Array, picture: Picture) -> Array:
    """Bring values within the file's depth and off its nodata value, in place."""
    if picture.bits:
        np.minimum(x, picture.full, out=x)
    if picture.alpha is not None:
        alpha = x[..., picture.alpha : picture.alpha + 1]
        np.clip(alpha, 0, picture.full, out=alpha)
        if picture.premultiplied and x.dtype.kind == "u":
            np.minimum(x, alpha, out=x)
    nodata = picture.nodata
    if nodata is not None and x.dtype.kind != "c":
        for band in picture.colours:
            plane = x[..., band]
            if x.dtype.kind == "f":
                # GDAL takes floats within a few roundings of nodata to be nodata.
                step = max(abs(nodata) * 1e-6, float(np.finfo(x.dtype).tiny))
                if np.isfinite(nodata) and abs(nodata) < 1e30:
                    plane[np.abs(plane - nodata) < step] = nodata + step
            elif (clash := plane == nodata).any():
                plane[clash] = int(nodata) + (-1 if nodata == picture.full else 1)
    return x
