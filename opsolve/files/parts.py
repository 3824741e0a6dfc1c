"""Arrays whose rows a team holds between them, as its leader reads them to write one file."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from opsolve.core import team
from opsolve.kernels.jit import Array

_BLOCK_BYTES = 1 << 23


class Scattered:
    """Stands for the whole array on the leader. Indexing it fetches just that part."""

    def __init__(self, fetch: Callable[[tuple], Array], shape: tuple[int, ...], dtype: Any) -> None:
        self._fetch, self.shape, self.dtype, self.ndim = fetch, shape, dtype, len(shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Array:
        first, *rest = index if isinstance(index, tuple) else (index,)
        if isinstance(first, slice):
            return self._fetch((range(len(self))[first], *rest))
        return self[(slice(first, first + 1), *rest)][0]


def blocks(array: Array | Scattered, multiple: int = 1) -> Iterator[slice]:
    """Runs of a few megabytes of rows, each a multiple of so many."""
    row = math.prod(array.shape[1:]) * array.dtype.itemsize
    step = max(_BLOCK_BYTES // row // multiple, 1) * multiple
    return (slice(top, min(top + step, len(array))) for top in range(0, len(array), step))


def led(action: Callable[..., Any], *arrays: Array | None) -> Any:
    """Have the leader alone call `action` on the whole arrays; all share its result or failure."""
    members = team.current()
    if members.size == 1:
        return action(*arrays)
    heights = members.collect(next((len(array) for array in arrays if array is not None), 0))
    top = sum(heights[: members.rank])

    def exchange(request: Any) -> Any:
        if (request := members.collect(request)[0]) is None:
            return None
        array, (rows, *rest) = arrays[request[0]], request[1]
        assert array is not None
        ahead = rows[len(range(rows.start, top, rows.step)) :]
        mine = slice(max(ahead.start - top, 0), max(ahead.stop - top, 0), rows.step)
        return members.gather(array[(mine, *rest)])

    def whole(k: int, array: Array | None) -> Scattered | None:
        if array is None:
            return None
        shape = (sum(heights), *array.shape[1:])
        return Scattered(lambda index: np.concatenate(exchange((k, index))), shape, array.dtype)

    result = None
    with team.agreed():
        if members.rank:
            while exchange(None) is not None:
                pass
        else:
            try:
                with team.joined(team.ALONE):
                    result = action(*map(whole, range(len(arrays)), arrays))
            except Exception:
                exchange(None)
                raise
            exchange(None)
    return members.collect(result)[0]
