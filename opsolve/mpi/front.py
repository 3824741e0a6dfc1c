"""`solve` and `inpaint`, called by all ranks together."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opsolve import inpainting, solving
from opsolve.core import algebra, team
from opsolve.core.checks import as_numbers
from opsolve.core.foreign import asoperator
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.mpi.checks import match_options, no_seams
from opsolve.mpi.slab import Slab
from opsolve.solvers.result import Result


def alike(data: ArrayLike, name: str) -> Array:
    """This rank's numbers, in the type that holds every rank's: the type decides the steps."""
    array = as_numbers(data, name)
    return array.astype(np.result_type(*team.current().collect(array.dtype)), copy=False)


def _jointly(slab: Slab, run: Callable[[], Result]) -> Result:
    """Run on the ranks that have rows. Idle ones learn how it ended, and get an empty x."""
    result = slab.run(run)
    brief = slab.everyone.collect(result and replace(result, x=result.x[:0], unfilled=None))[0]
    assert brief is not None
    return result or brief


def solve(slab: Slab, A: Any, data: ArrayLike, **options: Any) -> Result:
    """`opsolve.solve` for an x that is split into slabs; `x` of the result is this rank's rows.

    Build an operator that reads single cells, such as `Sample`, on `slab.shape`, and one that
    reads neighbours on `slab.window_shape`. Arrays hold this rank's rows. Options are `solve`'s.
    """

    def placed(thing: Any, name: str) -> Operator:
        operator = algebra.adopt(asoperator(thing, name=name), 0, slab.shape)
        operator = algebra.adopt(operator, 0, slab.window_shape)
        no_seams(operator, slab.shape, name)
        return operator if operator.in_shape == slab.shape else slab.spread(operator)

    def run() -> Result:
        match_options(options)
        if options.get("regularizer") is not None:
            options["regularizer"] = placed(options["regularizer"], "regularizer")
        return solving.solve(placed(A, "A"), alike(data, "data"), **options)

    return _jointly(slab, run)


def inpaint(
    slab: Slab, image: ArrayLike, missing: ArrayLike | None = None, **options: Any
) -> Result:
    """Fill an image of which each rank holds `slab.rows`, as `Inpainter.solve` does.

    The image's first axis is the one that is split, so channels come later. A regulariser of
    your own is built on `slab.window_shape`.
    """

    def run() -> Result:
        match_options(options)
        if np.shape(image)[:1] != slab.shape[:1]:
            raise ValueError(f"image has shape {np.shape(image)}, but this rank owns {slab.shape}")
        if options.get("channel_axis") in (0, -np.ndim(image)):
            raise ValueError("channel_axis cannot be the first axis, which is split over ranks")
        dtype = np.asarray(image).dtype
        masks: tuple[Any, ...] = missing, options.get("ignore")
        kind = dtype, np.shape(image)[1:], np.ma.isMA(image), *(np.ndim(m) for m in masks)
        if len(set(team.current().collect(kind))) > 1:
            raise ValueError("image and its masks must differ between ranks only in their rows")
        # A masked array drops a mask that is false everywhere, as one rank's may be.
        full = np.ma.array(image, mask=np.ma.getmaskarray(image)) if np.ma.isMA(image) else image
        return inpainting.Inpainter(missing, **options).solve(full)

    return _jointly(slab, run)
