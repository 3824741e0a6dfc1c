"""The processes that hold a problem's vectors between them: by default, this one alone.

Whatever sums over a vector, or branches on its values, asks the current team, so that all its
members take the same steps. `opsolve.mpi` supplies teams of more than one.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from opsolve.kernels.jit import Array

T = TypeVar("T")
Messages = list[tuple[int, Array]]


class Team:
    """A team of one. Every member must call each method, in the same order."""

    rank, size = 0, 1
    slabs: "Slabs | None" = None  # How grids are split, if they are.

    def total(self, value: T) -> T:
        """The sum of the members' numbers or arrays."""
        return value

    def greatest(self, value: T) -> T:
        """The greatest of the members' numbers, or of their arrays entry by entry."""
        return value

    def collect(self, thing: T) -> list[T]:
        """Each member's small object."""
        return [thing]

    def gather(self, thing: T) -> list[T]:
        """Each member's object, on member 0 alone; the others get an empty list."""
        return [thing]

    def swap(self, outgoing: Messages, incoming: Messages) -> None:
        """Send contiguous arrays to other members, and fill others with theirs."""

    def any(self, flag: Any) -> bool:
        """Whether any member's flag is set."""
        return bool(self.greatest(float(flag)))

    def all(self, flag: Any) -> bool:
        """Whether every member's flag is set."""
        return not self.any(not flag)

    def share(self, height: int) -> slice:
        """This member's even share of so many rows. If they run out, the last is repeated."""
        each, extra = divmod(height, self.size)
        start = min(self.rank * each + min(self.rank, extra), height - 1)
        return slice(start, start + max(each + (self.rank < extra), 1))

    def whole(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of the grid of which this member's rows have `shape`."""
        return shape if self.slabs is None else (self.slabs.cuts[-1], *shape[1:])

    def window_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of what `widen` makes of this member's rows."""
        return shape if self.slabs is None else (len(self.slabs.window), *shape[1:])

    def nearby(self, function: Callable[[Array], Array], rows: Array, reach: float) -> Array:
        """This member's rows of a function of the grid that looks at most `reach` rows away."""
        if self.slabs is None:
            return function(rows)
        slabs = replace(self.slabs, margin=int(min(reach, self.slabs.cuts[-1])))
        return function(slabs.widen(rows))[slabs.inner]

    def beside(self, ends: Array, outside: Any) -> Array:
        """From each member's first and last row, the rows just before and after this one's."""
        rows = np.full_like(ends, outside)
        peers = [(p, k) for k, p in enumerate([self.rank - 1, self.rank + 1]) if 0 <= p < self.size]
        self.swap(*([(p, array[k : k + 1]) for p, k in peers] for array in (ends, rows)))
        return rows

    def widen(self, rows: Array) -> Array:
        """This member's rows of a grid, with its neighbours' nearest ones around them."""
        return rows if self.slabs is None else self.slabs.widen(rows)

    def narrow(self, window: Array) -> Array:
        """This member's own rows of a widened grid."""
        return window if self.slabs is None else window[self.slabs.inner]


ALONE = Team()
_current: ContextVar[Team] = ContextVar("team", default=ALONE)
current = _current.get


@contextmanager
def joined(team: Team) -> Iterator[None]:
    """Make a team the current one."""
    token = _current.set(team)
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def agreed() -> Iterator[None]:
    """Raise on every member what one raises in this block, in which none may wait for another."""
    members = current()
    try:
        yield
    except Exception as error:
        members.collect(error)
        raise
    failures: list[Exception | None] = members.collect(None)
    for failure in filter(None, failures):
        raise failure


@dataclass(frozen=True, eq=False)
class Slabs:
    """A grid's first axis, of which member k owns `cuts[k]` to `cuts[k + 1]`.

    A member's window is its own rows and `margin` more on each side, within the grid.
    """

    team: Team
    cuts: tuple[int, ...]
    margin: int

    def _window(self, rank: int) -> range:
        low, high = self.cuts[rank] - self.margin, self.cuts[rank + 1] + self.margin
        return range(max(low, 0), min(high, self.cuts[-1]))

    def _shared(self, owner: int, reader: int) -> slice:
        """The owner's rows in the reader's window, counted from the start of this member's."""
        theirs, first = self._window(reader), self.window.start
        low = max(self.cuts[owner], theirs.start)
        return slice(low - first, max(low, min(self.cuts[owner + 1], theirs.stop)) - first)

    @cached_property
    def window(self) -> range:
        """This member's window, in the grid's rows."""
        return self._window(self.team.rank)

    @cached_property
    def inner(self) -> slice:
        """This member's own rows, within its window."""
        return self._shared(self.team.rank, self.team.rank)

    @cached_property
    def traffic(self) -> tuple[list[tuple[int, slice]], ...]:
        """The rows of the window that each other member reads, and those that it supplies."""
        me = self.team.rank
        peers = [rank for rank in range(self.team.size) if rank != me]
        sent = [(peer, self._shared(me, peer)) for peer in peers]
        received = [(peer, self._shared(peer, me)) for peer in peers]
        return tuple(
            [(p, rows) for p, rows in way if rows.stop > rows.start] for way in (sent, received)
        )

    def share(self, window: Array) -> Array:
        """Overwrite the margins of a contiguous window with their owners' rows; return it."""
        self.team.swap(*([(peer, window[rows]) for peer, rows in way] for way in self.traffic))
        return window

    def widen(self, rows: Array) -> Array:
        """A new window, from this member's own rows."""
        window = np.empty((len(self.window), *rows.shape[1:]), rows.dtype)
        window[self.inner] = rows
        return self.share(window)

    def margins(self, rows: Array) -> tuple[Array, Array]:
        """The window's rows before and after this member's own, with no copy of those."""
        (sent, received), start, count = self.traffic, self.inner.start, len(rows)
        both = np.empty((len(self.window) - count, *rows.shape[1:]), rows.dtype)
        self.team.swap(
            [(p, np.ascontiguousarray(rows[r.start - start : r.stop - start])) for p, r in sent],
            [
                (p, both[r.start - count * (r.start > start) :][: r.stop - r.start])
                for p, r in received
            ],
        )
        return both[:start], both[start:]

    def fold(self, window: Array) -> Array:
        """The adjoint of `widen`: add each margin to its owner's rows. It overwrites `window`."""
        sent, received = self.traffic
        additions = [(peer, np.empty_like(window[rows])) for peer, rows in sent]
        self.team.swap([(peer, window[rows]) for peer, rows in received], additions)
        for (_, rows), (_, addition) in zip(sent, additions, strict=True):
            window[rows] += addition
        return window[self.inner]

    def resized(self, size: int) -> "Slabs":
        """The split of a coarser axis, whose row J goes to the owner of row 2 J."""
        return replace(self, cuts=(*(min((cut + 1) // 2, size) for cut in self.cuts[:-1]), size))
