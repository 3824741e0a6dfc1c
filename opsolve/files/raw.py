"""Some rows of an array that lies in a file as it would in memory, in C order."""

import math
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from opsolve.files.picture import FileError
from opsolve.kernels.jit import Array


class Raw(NamedTuple):
    """The array's first byte in the file, its shape and type, and the axis that counts rows."""

    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    axis: int

    def _runs(self, file: Any, rows: slice, part: Array) -> Iterator[Array]:
        """The bytes of each unbroken run of `part`, with the file at that run's place."""
        height = self.shape[self.axis]
        count = 1 if rows == slice(0, height) else math.prod(self.shape[: self.axis])
        row = math.prod(self.shape[self.axis + 1 :]) * self.dtype.itemsize
        for k, run in enumerate(part.reshape(count, -1).view(np.uint8)):
            file.seek(self.offset + (k * height + rows.start) * row)
            yield run

    def read(self, file: Any, rows: slice) -> Array:
        """These rows, in the machine's byte order."""
        shape = list(self.shape)
        shape[self.axis] = rows.stop - rows.start
        part = np.empty(shape, self.dtype)
        if any(file.readinto(run) < len(run) for run in self._runs(file, rows, part)):
            raise FileError("is damaged: it is cut short")
        return part.astype(self.dtype.newbyteorder("="), copy=False)

    def write(self, file: BinaryIO, rows: slice, part: Array) -> None:
        for run in self._runs(file, rows, np.ascontiguousarray(part, self.dtype)):
            file.write(run.data)
