"""Small problems as dense matrices, and their pseudo-inverses by the SVD."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy

from opsolve.core import vectors
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array

_EPS = float(np.finfo(float).eps)
_PIECE = 2**15  # Entries that are transposed at a time, within the cache.
_MOST_PRODUCT = 2e7  # Beyond this work, reading the rows beats a product with the identity.
_LEAST_QR = 4000  # From this many entries, a QR before the SVD of a tall matrix pays.


def dense(B: Operator, over_reals: bool = False) -> Array:
    """B's matrix in double precision; `over_reals`, on real and imaginary parts interleaved."""
    rows, columns = B.shape
    if over_reals:
        return split(B._apply_flat(joined(np.eye(2 * columns))))
    if rows * columns * min(rows, columns) > _MOST_PRODUCT:
        matrix = B._combine_rows(scipy.sparse.eye_array(rows, format="csr"))
        if matrix is not None:
            return matrix.toarray() if scipy.sparse.issparse(matrix) else matrix
    if rows < columns:
        return B._apply_flat(np.eye(rows), adjoint=True).conj().T
    return B._apply_flat(np.eye(columns))


def split(v: Array) -> Array:
    """Complex columns as real ones of twice the length."""
    return np.stack([v.real, v.imag], axis=1).reshape(2 * len(v), v.shape[1])


def joined(v: Array) -> Array:
    """The inverse of `split`."""
    return np.ascontiguousarray(v[::2] + 1j * v[1::2])


def norms(matrix: Array) -> Array:
    """The length of each column."""
    if matrix.size <= 512:  # One call is quicker here, and as safe from overflow.
        return np.hypot.reduce(np.abs(matrix), axis=0, initial=0.0)
    return vectors.norm(np.ascontiguousarray(matrix))


def equilibration(lengths: Array, unit: float = _EPS, tabulated: bool = False) -> Array:
    """Factors that give columns of these lengths length 1; 0 for those lost in rounding.

    A `tabulated` matrix holds data, so that a column counts however short it is.
    """
    lost = 1e-100 if tabulated else 8 * unit
    return vectors.ratio(1.0, np.where(lengths > lost * lengths.max(initial=0), lengths, 0))


def rank_cut(shape: tuple[int, ...], unit: float = _EPS) -> float:
    """The share of the largest singular value below which others are rounding errors."""
    return 8 * unit * math.sqrt(max(shape))


def without_null(root: Array, null: Array, scale: Array) -> Array:
    """Take columns from equilibrated unknowns back to the user's, with no part in `null`."""
    root = scale[:, None] * root
    if not null.size:
        return root
    # Rounding errors in the places of short columns would outweigh the rest, once unscaled.
    null = null * (np.linalg.norm(null, axis=1, keepdims=True) > 1e-11)
    basis = np.linalg.qr(np.where(scale, scale, scale.max() or 1)[:, None] * null)[0]
    return root - basis @ (basis.conj().T @ root)


class Householder:
    """The QR of a tall matrix, with Q left as reflections. `overwrite` needs Fortran order.

    LAPACK's recursive form is several times as fast as `numpy.linalg.qr` on few columns.
    """

    def __init__(self, matrix: Array, overwrite: bool = False) -> None:
        columns = matrix.shape[1]
        factorise, self._multiply = scipy.linalg.get_lapack_funcs(["geqrt", "gemqrt"], [matrix])
        best = 8 if columns < 64 else 32 if columns < 400 else 64 if columns < 1000 else 128
        panel = min(best, columns)
        self._reflections, self._factors, _ = factorise(panel, matrix, overwrite_a=overwrite)
        self.triangle = np.triu(self._reflections[:columns])

    def rotate(self, v: Array, adjoint: bool = False) -> Array:
        """The product of the square Q, or of its adjoint, with the columns of v."""
        is_real = np.isrealobj(self.triangle)
        if is_real and np.iscomplexobj(v):
            return self.rotate(v.real, adjoint) + 1j * self.rotate(v.imag, adjoint)
        how = "N" if not adjoint else "T" if is_real else "C"
        return self._multiply(self._reflections, self._factors, v, trans=how)[0] if v.size else v


def streamed_triangle(top: Array, read: Callable[[slice], Array], height: int) -> Array:
    """The R of a triangle stacked on `height` more rows, which are read a few at a time."""
    n = len(top)
    # Blocks are tall, so that the triangle on top of each adds little work.
    blocks = -(-height // max(6 * n, 2 * _PIECE // n, 4000 if n > 100 else 0))
    step, piece = -(-height // blocks), max(_PIECE // n, 64)
    stack = np.empty((n + step, n), top.dtype, order="F")
    for start in range(0, height, step):
        stop = min(start + step, height)
        stack[:n], stack[n + stop - start :] = top, 0
        for first in range(start, stop, piece):
            rows = slice(first, min(first + piece, stop))
            stack[n + first - start : n + rows.stop - start] = read(rows)
        top = Householder(stack, overwrite=True).triangle
    return np.asfortranarray(top)


class Pseudoinverse:
    """The least-norm minimiser of |matrix x - b|^2 + lam |x|^2, for any b.

    That is `root @ (left^H b)`, and `root @ root^H` inverts the normal matrix.

    Parameters
    ----------
    unit
        The rounding unit of the matrix's entries.
    keep
        How many singular values to keep at most.
    size
        The norm beside which singular values are rounding errors, if not the matrix's own.
    tabulated
        As in `equilibration`.
    """

    def __init__(
        self,
        matrix: Array,
        unit: float = _EPS,
        lam: float = 0.0,
        keep: int | None = None,
        size: float | None = None,
        tabulated: bool = False,
    ) -> None:
        rows, columns = matrix.shape
        self._rows, self._unit, cut = rows, unit, rank_cut(matrix.shape, unit)
        is_tall = rows >= 2 * columns and matrix.size >= _LEAST_QR
        self._qr = Householder(matrix) if is_tall else None
        self._matrix = matrix = self._qr.triangle if self._qr else matrix
        self._scale: Array | None = None
        if rows >= columns and not lam and keep is size is None:
            # The rank and the accuracy should not depend on the units of the unknowns.
            lengths = norms(matrix)
            if lengths.max(initial=0) > 100 * lengths.min(initial=math.inf, where=lengths > 0):
                self._scale = equilibration(lengths, unit, tabulated)
                matrix = matrix * self._scale
        # NumPy and SciPy each bring a BLAS, whose waiting threads slow the other's.
        if rows < columns:  # LAPACK is quicker on a tall matrix.
            right, values, left = (part.T for part in np.linalg.svd(matrix.T, full_matrices=False))
        else:
            left, values, right = (scipy if self._qr else np).linalg.svd(matrix, False)
        self._high = size or (float(values[0]) if values.size else 0.0)
        found = int(np.count_nonzero(values > cut * self._high))
        self.rank = found if keep is None else min(found, keep)
        self.truncated = self.rank < found
        right, values = right.conj().T, values[: self.rank]
        damped = np.hypot(values, math.sqrt(lam))
        self._low = float(damped[-1]) if self.rank else math.inf
        self._left = left[:, : self.rank] * (values / damped)
        self.root = right[:, : self.rank] / damped
        if self._scale is not None:
            self.root = without_null(self.root, right[:, self.rank :], self._scale)

    @cached_property
    def left(self) -> Array:
        """The left singular vectors that are kept, each times its filter factor."""
        if self._qr is None:
            return self._left
        return self._qr.rotate(np.pad(self._left, [(0, self._rows - len(self._left)), (0, 0)]))

    @property
    def condition(self) -> float:
        """The ratio of the extreme singular values kept, after any scaling."""
        return max(self._high / self._low, 1.0)

    def solve(self, b: Array) -> tuple[Array, Array]:
        """The minimisers for the columns of b, and the error that rounding leaves in each."""
        b, top = self._qr.rotate(b, adjoint=True) if self._qr else b, len(self._matrix)
        x = self.root @ (self._left.conj().T @ b[:top])
        scaled = norms(x if self._scale is None else x * vectors.ratio(1.0, self._scale)[:, None])
        misfit = np.hypot(norms(b[:top] - self._matrix @ x), norms(b[top:])) / self._low
        gain = self._high * (1 / self._low if self._scale is None else norms(self.root).max())
        return x, self._unit * gain * (scaled + misfit)

    def null_space(self) -> Array:
        """An orthonormal basis of the directions that `solve` leaves at zero."""
        return np.linalg.qr(self.root, mode="complete")[0][:, self.rank :]

    def null_part(self, x: Array) -> Array:
        """The projection of x on those directions."""
        if self.rank == len(x):
            return np.zeros_like(x)
        basis = np.linalg.qr(self.root)[0]
        return x - basis @ (basis.conj().T @ x)
