"""Run a kernel's range on a pool of Python threads.

Numba's own threading layers are unsafe either after `fork` or under concurrent callers.
Kernels that release the GIL, run by plain threads, are safe in both cases.
"""

import operator
import os
import threading
from collections.abc import Sequence
from itertools import pairwise
from queue import SimpleQueue
from typing import Any

from opsolve.kernels.jit import Kernel

# Waking a thread costs about as much as this many multiply-adds on array elements.
_WORK_PER_THREAD = 200_000


class _Share:
    """One part of a range. Whichever thread takes it first runs it."""

    def __init__(self, kernel: Kernel, arguments: tuple[Any, ...]) -> None:
        self.pending = [(kernel, arguments)]
        self.error: BaseException | None = None
        self.done = threading.Lock()
        self.done.acquire()

    def run(self) -> None:
        try:
            kernel, arguments = self.pending.pop()
        except IndexError:
            return
        try:
            kernel(*arguments)
        except BaseException as error:
            self.error = error
        finally:
            self.done.release()


class _Pool:
    """Daemon workers on one queue; half the latency of `ThreadPoolExecutor`."""

    def __init__(self) -> None:
        self.count: int | None = None
        self.reset()

    def reset(self) -> None:
        self.queue: SimpleQueue[_Share] = SimpleQueue()
        self.workers = 0
        self.growing = threading.Lock()

    def submit(self, shares: list[_Share]) -> None:
        with self.growing:
            while self.workers < len(shares):
                threading.Thread(target=self._work, name="opsolve", daemon=True).start()
                self.workers += 1
        for share in shares:
            self.queue.put(share)

    def _work(self) -> None:
        while True:
            self.queue.get().run()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


def set_threads(count: int) -> None:
    """Set how many threads the kernels use. Results do not depend on it.

    Examples
    --------
    >>> import opsolve as ops
    >>> ops.set_threads(2)
    >>> ops.get_threads()
    2
    """
    if operator.index(count) < 1:
        raise ValueError(f"count must be at least 1, got {count}")
    _pool.count = operator.index(count)


def get_threads() -> int:
    """Return the thread count: as set, else `OPSOLVE_NUM_THREADS`, else the usable cores."""
    if _pool.count is None:
        setting = os.environ.get("OPSOLVE_NUM_THREADS")
        if setting and not (setting.isdecimal() and int(setting) > 0):
            raise ValueError(f"OPSOLVE_NUM_THREADS must be a positive integer, got {setting!r}")
        _pool.count = int(setting or len(usable_cores()))
    return _pool.count


def usable_cores() -> set[int]:
    """The cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def set_default(count: int) -> None:
    """Use this many threads, unless the user has said how many."""
    if _pool.count is None and not os.environ.get("OPSOLVE_NUM_THREADS"):
        _pool.count = count


def split(count: int, cost: int) -> Sequence[int]:
    """Where `parallel` cuts a range, its ends included."""
    parts = count * cost // _WORK_PER_THREAD
    if parts < 2 or (parts := min(parts, count, get_threads())) < 2:
        return 0, count
    return [count * part // parts for part in range(parts + 1)]


def parallel(kernel: Kernel, count: int, cost: int, *arguments: Any) -> None:
    """Call `kernel(start, stop, *arguments)` over `range(count)`; an item takes `cost` work."""
    if count * cost < 2 * _WORK_PER_THREAD or len(cuts := split(count, cost)) == 2:
        kernel(0, count, *arguments)
        return
    shares = [_Share(kernel, (*ends, *arguments)) for ends in pairwise(cuts)]
    _pool.submit(shares[1:])
    # The caller also takes what no worker has reached, so a busy pool never blocks it.
    for share in shares:
        share.run()
    for share in shares:
        share.done.acquire()
        if share.error is not None:
            raise share.error
