"""Matrices that are read or made one tile at a time, and so never copied or held whole."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from opsolve.core import vectors
from opsolve.core.operator import Operator
from opsolve.kernels import sparse as kernels
from opsolve.kernels.jit import Array
from opsolve.kernels.threads import parallel

_CACHED = 100_000  # Entries of a tile that stays in a core's cache.
_SMALL_PRODUCT = 1_000_000  # Up to this many multiply-adds, BLAS neither packs nor threads.
_GROUPS = 16  # A sum over rows has this many parts, whatever the number of threads.


class Tiling(NamedTuple):
    """The size of the tiles, and whether our threads share them or BLAS's share each one."""

    height: int
    width: int
    threaded: bool


class Tiled(Operator, native=True):
    """A real matrix given by `_tile` and `_tiling`. Its products are summed in float64."""

    _adopts, _tabulated = (True, True), True

    def _tile(self, rows: slice, columns: slice) -> Array:
        """A part of the matrix in float64, which the caller leaves unchanged."""
        raise NotImplementedError

    def _tiling(self, count: int | None) -> Tiling:
        """The tiles for a product with `count` vectors, or for a sketch."""
        raise NotImplementedError

    def _cut(self, count: int | None) -> tuple[list[slice], list[slice], Callable[..., None]]:
        """Bands of rows, strips of columns, and what calls a function on each of some jobs."""
        height, width, threaded = self._tiling(count)
        m, n = self.shape

        def each(function: Callable[[Any], None], jobs: list) -> None:
            def run(start: int, stop: int) -> None:
                for job in jobs[start:stop]:
                    function(job)

            parallel(run, len(jobs), threaded * m * n // (len(jobs) or 1))

        bands = [slice(i, min(i + height, m)) for i in range(0, m, height)]
        return bands, [slice(j, min(j + width, n)) for j in range(0, n, width)], each

    def forward(self, x: Array) -> Array:
        source = _real_columns(x)
        out = vectors.allocate((self.shape[0], source.shape[1]), float)
        bands, strips, each = self._cut(source.shape[1])

        def multiply(rows: slice) -> None:
            np.matmul(self._tile(rows, strips[0]), source[strips[0]], out=out[rows])
            for columns in strips[1:]:
                out[rows] += self._tile(rows, columns) @ source[columns]

        each(multiply, bands)
        return _like(out, x)

    def adjoint(self, y: Array) -> Array:
        source = _real_columns(y)
        bands, strips, each = self._cut(source.shape[1])
        groups = min(max(_GROUPS // len(strips), 1), len(bands))
        sums = np.zeros((groups, source.shape[1], self.shape[1]))

        def multiply(job: tuple[int, slice]) -> None:
            group, columns = job
            for rows in bands[group * len(bands) // groups : (group + 1) * len(bands) // groups]:
                sums[group, :, columns] += source[rows].T @ self._tile(rows, columns)

        each(multiply, [(group, columns) for group in range(groups) for columns in strips])
        return _like(np.ascontiguousarray(sums.sum(axis=0).T), y)

    def _column_squares(self, row_weights: Array | None = None) -> Array:
        weights = np.ones(self.shape[0]) if row_weights is None else row_weights.ravel()
        bands, strips, each = self._cut(None)
        squares = np.zeros(self.shape[1])

        def add(columns: slice) -> None:
            for rows in bands:
                squares[columns] += weights[rows] @ np.square(self._tile(rows, columns))

        each(add, strips)
        return squares

    def _combine_rows(self, mixer: Any) -> Any:
        if not scipy.sparse.issparse(mixer):
            return self.rmatmat(mixer.T).T
        if mixer.dtype.kind == "c":
            return None
        mixer = scipy.sparse.csc_array(mixer, dtype=float)
        bands, strips, each = self._cut(None)
        used = [rows for rows in bands if mixer.indptr[rows.start] < mixer.indptr[rows.stop]]
        out = np.empty((mixer.shape[0], self.shape[1]))

        def add(columns: slice) -> None:
            width = columns.stop - columns.start
            sums = out if len(strips) == 1 else np.empty((len(out), width))
            sums.fill(0)
            for rows in used:
                entries = mixer.indptr[rows.start : rows.stop + 1], mixer.indices, mixer.data
                tile = np.array(self._tile(rows, columns), order="C")
                kernels.add_transposed(*entries, tile.ravel(), width, 1.0, sums.ravel())
            out[:, columns] = sums

        each(add, strips)
        return out


class Table(Tiled, native=True):
    """`values - origin`, for a 2-D array of any real type and layout, which is not copied."""

    def __init__(self, values: Array, origin: Array | None = None) -> None:
        super().__init__(values.shape[1], values.shape[0])
        self._values, self._origin = np.asarray(values), origin
        self._by_columns = abs(values.strides[0]) < abs(values.strides[1])

    def _combine_rows(self, mixer: Any) -> Any:
        if getattr(mixer, "format", None) == "csr" and (np.diff(mixer.indptr) == 1).all():
            rows = self._tile(mixer.indices, slice(None))  # The mixer only picks them.
            return rows if (mixer.data == 1).all() else rows * mixer.data[:, None]
        return super()._combine_rows(mixer)

    def _entries(self, rows: slice, columns: slice) -> Array:
        return self._tile(rows, columns)

    def _tile(self, rows: slice | Array, columns: slice) -> Array:
        tile = self._values[rows, columns]
        if self._origin is not None:
            return np.subtract(tile, self._origin[columns], dtype=float)
        return tile.astype(float, copy=not self._values.flags.forc)

    def _tiling(self, count: int | None) -> Tiling:
        if count is None:  # A strip of the sketch then stays in the cache.
            return Tiling(_CACHED // 64, 64, True)
        if count > 64:
            return Tiling(1024, 1024, False)
        entries = min(_CACHED, _SMALL_PRODUCT // max(count, 1))
        width = min(self.shape[1], 32 if self._by_columns else 1024)
        return Tiling(entries // width, width, True)


def _real_columns(v: Array) -> Array:
    columns = np.ascontiguousarray(v if v.ndim == 2 else v[:, None], np.result_type(v, float))
    return columns.view(float)


def _like(columns: Array, v: Array) -> Array:
    """Undo `_real_columns`, for the product with v."""
    out = columns.view(np.result_type(v, float)).astype(v.dtype, copy=False)
    return out if v.ndim == 2 else out[:, 0]
