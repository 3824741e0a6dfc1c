"""A team of MPI ranks."""

import atexit
import os
import sys
import time
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn

import numpy as np
from mpi4py import MPI

from opsolve.core.team import Messages, Team
from opsolve.kernels import threads

PATIENCE = 2.0  # Seconds for the other ranks to fail, or to leave, too.
_FAREWELL = 2  # The tag with which a rank that exits tells the next one.
_SPINS = 2000
_OURS: list[Any] = []  # Communicators.
_SUBSETS = MPI.Comm.Create_keyval()


def abort(message: str) -> NoReturn:
    """End the whole job."""
    print(f"opsolve: {message}", file=sys.stderr, flush=True)
    time.sleep(0.1)  # The launcher drops output that is still in its pipes.
    MPI.COMM_WORLD.Abort(1)
    os._exit(1)  # MPICH's Abort can return, and this rank would run on until it is killed.


@atexit.register
def _leave() -> None:
    requests, end = [], time.monotonic() + PATIENCE
    for comm in [] if MPI.Is_finalized() else filter(None, _OURS):
        requests.append(comm.Isend(b"", (comm.rank + 1) % comm.size, _FAREWELL))
        requests.append(comm.Irecv(bytearray(), (comm.rank - 1) % comm.size, _FAREWELL))
    if requests:
        wait(requests, lambda: time.monotonic() > end)


def wait(requests: list[Any], is_futile: Callable[[], bool] = bool) -> bool:
    """Wait without holding a core, as MPI's own polling would when ranks outnumber cores."""
    spins = 0
    while not MPI.Request.Testall(requests):
        spins += 1
        if spins < _SPINS and hasattr(os, "sched_yield"):
            os.sched_yield()
        elif is_futile():
            return False
        else:
            time.sleep(5e-5)
    return True


class Ranks(Team):
    """The ranks of a communicator that is ours alone."""

    def __init__(self, comm: Any) -> None:
        self.comm, self.rank, self.size = comm, comm.rank, comm.size

    def _reduce(self, value: Any, operation: Any) -> Any:
        array = np.array(value, order="C")
        wait([self.comm.Iallreduce(MPI.IN_PLACE, array.reshape(-1), operation)])
        return array if array.ndim else array.item()

    def total(self, value: Any) -> Any:
        return self._reduce(value, MPI.SUM)

    def greatest(self, value: Any) -> Any:
        # MPI leaves the maximum of NaNs open, and ranks that disagreed would part ways.
        value = np.where(np.isnan(value), np.inf, value) if np.isnan(value).any() else value
        return self._reduce(value, MPI.MAX)

    def collect(self, thing: Any) -> list[Any]:
        # Every call begins with this, and no rank that took part can have left yet.
        if not wait([self.comm.Ibarrier()], lambda: self.comm.Iprobe(tag=_FAREWELL)):
            abort(f"rank {(self.rank - 1) % self.size} exited while the others wait for it")
        return self.comm.allgather(thing)

    def gather(self, thing: Any) -> list[Any]:
        wait([self.comm.Ibarrier()])
        return self.comm.gather(thing) or []

    def swap(self, outgoing: Messages, incoming: Messages) -> None:
        requests = [self.comm.Irecv([array, MPI.BYTE], peer, 0) for peer, array in incoming]
        wait(requests + [self.comm.Isend([array, MPI.BYTE], peer) for peer, array in outgoing])


def _subset(comm: Any, count: int) -> Any:
    """Our own communicator for the first ranks. It is kept on `comm`, as MPI has only so many."""
    if (made := comm.Get_attr(_SUBSETS)) is None:
        comm.Set_attr(_SUBSETS, made := {})
    if count not in made:
        made[count] = comm.Split(0 if comm.rank < count else MPI.UNDEFINED)
        _OURS.append(made[count])
    return made[count]


def first_ranks(comm: Any, count: int) -> Ranks | None:
    """The team of a communicator's first ranks; the others get None."""
    own = _subset(comm, count)
    return None if own == MPI.COMM_NULL else Ranks(own)


def everyone(comm: Any = None) -> Ranks:
    """The team of all a communicator's ranks; by default, the job's."""
    comm = MPI.COMM_WORLD if comm is None else comm
    return Ranks(_subset(comm, comm.size))


@cache
def _machine() -> Ranks:
    return Ranks(MPI.COMM_WORLD.Split_type(MPI.COMM_TYPE_SHARED))


def on_this_machine() -> int:
    """How many ranks share this one's memory."""
    return _machine().size


def share_cores() -> None:
    """Give this rank a thread for each core it was given, counting a shared core in part."""
    mine = threads.usable_cores()
    users = Counter(core for cores in _machine().collect(mine) for core in cores)
    threads.set_default(max(int(sum(1 / users[core] for core in mine) + 1e-6), 1))
