"""One rank's share of a grid."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np
from mpi4py import MPI
from numpy.typing import ArrayLike

from opsolve.core import team
from opsolve.core.checks import ShapeLike, as_count, as_grid
from opsolve.core.foreign import asoperator
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.mpi import failure, ranks
from opsolve.operators.spread import Halo, Spread

T = TypeVar("T")

failure.install_hook()
ranks.share_cores()


class Slab:
    """This rank's rows of a grid that is split along its first axis. All ranks make one together.

    Parameters
    ----------
    shape
        The whole grid's shape.
    margin
        How many of the neighbours' rows the window holds on each side. Multigrid needs two more
        than twice the regulariser's reach.
    counts
        How many rows each rank owns; by default as even as can be.
    comm
        An mpi4py communicator; by default all ranks.

    Attributes
    ----------
    rows, shape
        This rank's own rows, as a slice of the grid, and their shape. Data and results live here.
    window, window_shape
        The same with the margins. Stencils are built here.
    idle
        Whether this rank has no rows, because there are more ranks than rows.
    """

    def __init__(
        self,
        shape: ShapeLike,
        margin: int = 4,
        counts: Sequence[int] | None = None,
        comm: Any = None,
    ) -> None:
        comm = MPI.COMM_WORLD if comm is None else comm
        self.everyone = ranks.everyone(comm)
        with failure.together(self.everyone):
            self.grid, margin = as_grid(shape), as_count(margin, "margin", 1)
            height = self.grid[0]
            if counts is None:
                counts = [(height + k) // comm.size for k in reversed(range(comm.size))]
            busy = [as_count(count, "counts") for count in counts if count]
            if len(counts) != comm.size or sum(busy) != height or not all(counts[: len(busy)]):
                raise ValueError(f"counts must share {height} rows among the ranks, zeros last")
            if len(set(self.everyone.collect((self.grid, margin, *counts)))) > 1:
                raise ValueError("every rank must give Slab the same arguments")
        cuts = (0, *accumulate(busy))
        members = ranks.first_ranks(comm, len(busy))
        self.idle, self._team = members is None, members
        if members is None:
            self.rows, self.window = slice(height, height), slice(max(height - margin, 0), height)
        else:
            self._slabs = team.Slabs(members, cuts, margin)
            self.rows = slice(*cuts[comm.rank : comm.rank + 2])
            self.window = slice(self._slabs.window.start, self._slabs.window.stop)
            members.slabs = self._slabs if members.size > 1 else None
        self.shape, self.window_shape = (
            (part.stop - part.start, *self.grid[1:]) for part in (self.rows, self.window)
        )

    @contextmanager
    def together(self) -> Iterator[None]:
        """Within this block, opsolve's functions act on the whole grid. Idle ranks must skip it."""
        if self._team is None:
            raise ValueError("this rank has no rows: skip the block if slab.idle, or use slab.run")
        with failure.together(self._team):
            yield

    def run(self, work: Callable[[], T]) -> T | None:
        """Call `work` within `together`. Idle ranks get None, or the others' exception."""
        with team.joined(self.everyone), team.agreed():
            if self.idle:
                return None
            with self.together():
                return work()

    @property
    def halo(self) -> Operator:
        """The halo exchange, as an operator from `shape` to `window_shape`."""
        return Halo(self._slabs, self.grid[1:])

    def spread(self, operator: Any) -> Operator:
        """Turn a local operator built on `window_shape` into this rank's part of the whole one."""
        return Spread(asoperator(operator), self._slabs)

    def gather(self, rows: ArrayLike) -> Array:
        """The whole array on every rank, from each one's rows; for grids that fit in memory."""
        return np.concatenate(self.everyone.collect(np.asarray(rows)))
