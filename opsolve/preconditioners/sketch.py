"""A random sketch as a post-conditioner, for problems with far more rows than columns."""

import math
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from opsolve.core import team
from opsolve.core.checks import as_count
from opsolve.core.foreign import asoperator
from opsolve.core.operator import Operator
from opsolve.core.tiles import Table
from opsolve.kernels.jit import Array
from opsolve.preconditioners.terms import as_terms
from opsolve.solvers.direct import Pseudoinverse, dense, equilibration, rank_cut, without_null

_COPIES = 4  # How many of the sketch's rows each row is added to.
_MOST_ENTRIES = 2**28
_CLEAR = 1e-10  # Above this share of the largest, an eigenvalue of a Gram matrix is accurate.


class Sketch(Operator, native=True):
    """The post-conditioner that makes a tall problem's columns nearly orthonormal.

    Rows are added, with random signs, into a small matrix, and S inverts a factor of that.
    Its range is the row space, so the solution is the one of least norm whatever the rank.

    Parameters
    ----------
    A, regularizer, lam, weights
        As in `solve`.
    rows
        The small matrix's height: by default a quarter of A's, within 3 to 16 times the number of
        unknowns, and at least 512.
    seed
        The seed of the signs and places.

    Attributes
    ----------
    rank, condition
        The problem's rank, and its condition number once the columns are scaled, as sketched.

    Examples
    --------
    >>> A = np.random.default_rng(0).random((5000, 3)) * [1, 1e3, 1e6]
    >>> bool(np.linalg.cond((A @ Sketch(A)).todense()) < 1.3)
    True
    """

    def __init__(
        self,
        A: Any,
        regularizer: Any = None,
        lam: float | None = None,
        weights: ArrayLike | None = None,
        rows: int | None = None,
        seed: int = 0,
    ) -> None:
        terms = as_terms(A, regularizer, lam, weights)
        shape, size = terms[0].in_shape, terms[0].shape[1]
        members = team.current()
        usual = max(512, 3 * size, min(16 * size, members.total(terms[0].shape[0]) // 4))
        rows = usual if rows is None else as_count(rows, "rows", 2 * size + 16)
        if any(term._real_linear for term in terms):
            raise ValueError("Sketch needs operators that are linear over the complex numbers")
        if size * max(size, min(rows, max(term.shape[0] for term in terms))) > _MOST_ENTRIES:
            raise ValueError(f"Sketch is for few unknowns, but A has {size}; try ColumnScaling")
        rng = np.random.default_rng([as_count(seed, "seed"), members.rank])
        # Where a team shares A's rows, the sum of its members' sketches is a sketch of them all.
        fit = sketched(terms[0], rows, rng, members.size > 1)
        blocks = [members.total(fit) / members.size**0.5 if members.size > 1 else fit]
        blocks += [sketched(term, rows, rng) for term in terms[1:]]
        found = None if members.rank else inverse_root(blocks, terms[0]._tabulated)
        root, self.condition = next(filter(None, members.collect(found)))
        super().__init__(shape, shape, root.dtype)
        self.rank = root.shape[1]
        # A table's small products leave BLAS's threads asleep, which would compete with ours.
        self._root = Table(root) if np.isrealobj(root) and root.size else asoperator(root)

    def forward(self, x: Array) -> Array:
        z = x.reshape(self.shape[1], *x.shape[len(self.in_shape) :])[: self.rank]
        return self._root._apply_flat(z).reshape(x.shape)

    def adjoint(self, y: Array) -> Array:
        v = y.reshape(self.shape[0], *y.shape[len(self.out_shape) :])
        z = np.zeros_like(v)
        z[: self.rank] = self._root._apply_flat(v, adjoint=True)
        return z.reshape(y.shape)


def sketched(term: Operator, rows: int, rng: np.random.Generator, mix: bool = False) -> Array:
    """A matrix Y of at most `rows` rows, with |Y x| near |term x| for every x.

    A term with no more rows than that is kept as it is, unless `mix` is set.
    """
    height, size = term.shape
    if height <= rows and not mix:
        return dense(term)
    band = rows // _COPIES
    places = rng.integers(band, size=(height, _COPIES)) + band * np.arange(_COPIES)
    values = (rng.integers(2, size=places.size) * 2 - 1) / math.sqrt(_COPIES)
    starts = np.arange(0, places.size + 1, _COPIES)
    signs = scipy.sparse.csc_array((values, places.ravel(), starts), (rows, height))
    Y = term._combine_rows(signs)
    if Y is not None and np.finfo(Y.dtype).bits >= 64:  # Coarser sums would blur the rank.
        return Y.toarray() if scipy.sparse.issparse(Y) else Y
    width = max(2**22 // max(height, 1), 1)
    blocks = (np.eye(size, min(width, size - k), -k) for k in range(0, size, width))
    return np.hstack([signs @ term._apply_flat(block) for block in blocks])


def inverse_root(blocks: list[Array], tabulated: bool = False) -> tuple[Array, float]:
    """For Y = vstack(blocks): R, spanning Y's rows, with Y R orthonormal; and Y's condition."""
    # The Gram matrix is several times faster than an SVD, where its squares lose nothing.
    with np.errstate(over="ignore", invalid="ignore"):
        gram = np.asarray(sum(Y.conj().T @ Y if np.iscomplexobj(Y) else Y.T @ Y for Y in blocks))
    squares = gram.diagonal().real
    if 1e-200 < squares.max(initial=0) < 1e200:
        scale = equilibration(np.sqrt(squares), tabulated=tabulated)
        values, basis = np.linalg.eigh(gram * scale * scale[:, None])
        high, clear = math.sqrt(values[-1]), values > _CLEAR * values[-1]
        root, null = basis[:, clear] / np.sqrt(values[clear]), basis[:, ~clear]

        def images() -> list[Array]:
            return [Y @ (scale[:, None] * null) for Y in blocks]

        if null.size:  # One refinement makes true null vectors exact to rounding.
            back = sum((r.conj().T @ Y).conj().T for Y, r in zip(blocks, images(), strict=True))
            null -= root @ (root.conj().T @ (scale[:, None] * back))
        left = np.linalg.norm(np.vstack(images()), axis=0).max() if null.size else 0.0
        if left <= rank_cut(blocks[0].shape) * high:
            return without_null(root, null, scale), high / math.sqrt(values[clear][0])
    inverse = Pseudoinverse(
        np.asarray(np.linalg.qr(np.vstack(blocks), mode="r")), tabulated=tabulated
    )
    return inverse.root, inverse.condition
