"""Differences along the edges of a graph."""

import math
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from opsolve.core.checks import ShapeLike, as_finite, as_grid, as_numbers, broadcast
from opsolve.core.sparse import SparseOperator


class Incidence(SparseOperator):
    """A graph's gradient: `weights[e] * (x[j] - x[i])` for each edge `(i, j)`.

    `G.H @ G` is the graph Laplacian for the squared weights.

    Parameters
    ----------
    shape
        The number of nodes, or the shape of an array of them.
    edges
        An integer array of shape `(m, 2)`: flat indices of nodes.
    weights
        One real number for each edge; ones by default.

    Examples
    --------
    >>> Incidence(3, [[0, 1], [0, 2]]) @ [1, 4, 9]
    array([3., 8.])
    >>> Incidence.from_adjacency([[0, 4], [4, 0]]) @ [1, 4]
    array([6.])
    """

    def __init__(
        self, shape: ShapeLike, edges: ArrayLike, weights: ArrayLike | None = None
    ) -> None:
        shape, ends = as_grid(shape), as_numbers(edges, "edges")
        ends, nodes = ends if ends.size else np.zeros((0, 2), int), math.prod(shape)
        if ends.ndim != 2 or ends.shape[1] != 2 or ends.dtype.kind not in "iu":
            raise ValueError(
                f"edges must be integers of shape (m, 2), got {ends.dtype} of shape {ends.shape}"
            )
        if ends.size and not 0 <= ends.min() <= ends.max() < nodes:
            raise ValueError(f"edges must name nodes from 0 to {nodes - 1}")
        given = as_finite(1.0 if weights is None else weights, "weights", real=True)
        # A loop's row is exactly zero.
        lengths = broadcast(given, (len(ends),), "weights") * (ends[:, 0] != ends[:, 1])
        kind = np.int32 if max(nodes, ends.size) < 2**31 else np.int64
        pointers = np.arange(0, ends.size + 1, 2, dtype=kind)
        matrix = scipy.sparse.csr_array(
            (np.outer(lengths, [-1.0, 1.0]).ravel(), ends.astype(kind).ravel(), pointers),
            shape=(len(ends), nodes),
        )
        super().__init__(matrix, shape, (len(ends),), None if weights is None else given.dtype)

    @classmethod
    def from_adjacency(cls, adjacency: Any) -> "Incidence":
        """Make the G for which `G.H @ G` is the Laplacian of a symmetric matrix of weights."""
        if not scipy.sparse.issparse(adjacency):
            adjacency = as_finite(adjacency, "adjacency", real=True)
        if adjacency.ndim != 2 or adjacency.shape[0] != adjacency.shape[1]:
            raise ValueError(f"adjacency must be a square matrix, got shape {adjacency.shape}")
        matrix = scipy.sparse.csr_array(adjacency, copy=True)
        matrix.data = as_finite(matrix.data, "adjacency", real=True)
        if (matrix.data < 0).any():
            raise ValueError("adjacency must not be negative")
        if (abs(matrix - matrix.T) > 1e-6 * matrix).nnz:
            raise ValueError("adjacency must be symmetric; try (W + W.T) / 2")
        upper = scipy.sparse.triu(matrix, 1, format="coo")
        return cls(matrix.shape[0], np.stack(upper.coords, axis=1), np.sqrt(upper.data))
