"""`solve` and `inpaint`, called by all ranks together."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import ArrayLike

from opsolve import inpainting, solving
from opsolve.core import algebra, team
from opsolve.core.checks import as_finite
from opsolve.core.foreign import asoperator
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.mpi import failure, ranks
from opsolve.mpi.slab import Slab
from opsolve.solvers.result import Result


def _jointly(slab: Slab, run: Callable[[], Result]) -> Result:
    """Run on the ranks that have rows. Idle ones learn how it ended, and get an empty x."""
    result = None
    if not slab.idle:
        with slab.together():
            result = run()
    with failure.guarded():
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
        return operator if operator.in_shape == slab.shape else slab.spread(operator)

    def run() -> Result:
        if options.get("regularizer") is not None:
            options["regularizer"] = placed(options["regularizer"], "regularizer")
        return solving.solve(placed(A, "A"), data, **options)

    return _jointly(slab, run)


def inpaint(
    slab: Slab, image: ArrayLike, missing: ArrayLike | None = None, **options: Any
) -> Result:
    """Fill an image of which each rank holds `slab.rows`, as `Inpainter.solve` does.

    The image's first axis is the one that is split, so channels come later. A regulariser of
    your own is built on `slab.window_shape`.
    """

    def run() -> Result:
        if np.shape(image)[:1] != slab.shape[:1]:
            raise ValueError(f"image has shape {np.shape(image)}, but this rank owns {slab.shape}")
        if options.get("channel_axis") in (0, -np.ndim(image)):
            raise ValueError("channel_axis cannot be the first axis, which is split over ranks")
        return inpainting.Inpainter(missing, **options).solve(image)

    return _jointly(slab, run)


class SharedColumns(Operator, native=True):
    """A rank's rows of a tall operator, for an x of which every rank holds an equal copy.

    Dot products count x once a rank, so the adjoint averages the ranks' parts.
    """

    def __init__(self, rows: Operator, members: team.Team) -> None:
        super().__init__(rows.in_shape, rows.out_shape, rows._own_dtype)
        self._parts, self._team = (rows,), members
        self._real_linear, self._adopts = rows._real_linear, rows._adopts

    def forward(self, x: Array) -> Array:
        return self._parts[0]._apply(x)

    def adjoint(self, y: Array) -> Array:
        return self._team.total(self._parts[0]._apply(y, adjoint=True)) / self._team.size


def solve_rows(A: Any, data: ArrayLike, *, comm: Any = None, **options: Any) -> Result:
    """`opsolve.solve` for the stack of every rank's A and data; each rank gets the whole x.

    `weights` belong to this rank's rows. The regulariser, `prior` and `x0` are whole, and the
    same on every rank.
    """
    comm = MPI.COMM_WORLD if comm is None else comm
    members = ranks.first_ranks(comm, comm.size) or team.ALONE
    with failure.guarded(), team.joined(members):
        A = asoperator(A, name="A")
        if len(set(members.collect(A.shape[1]))) > 1:
            raise ValueError("A must have the same number of columns on every rank")
        # Each rank adds the penalty on its own copy of x, so the data must count as many times.
        root = members.size**0.5
        if options.get("noise") is not None:
            options["noise"] = root * options["noise"]
        scaled = SharedColumns(root * A, members)
        return solving.solve(scaled, root * as_finite(data, "data"), **options)
