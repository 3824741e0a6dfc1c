"""Null vectors that few cells hold, such as a thin plate's on spurs and islets, found directly."""

from typing import Any

import numpy as np

from opsolve.kernels.jit import Array
from opsolve.preconditioners.multigrid.equations import Chart
from opsolve.preconditioners.multigrid.probing import Pattern

MOST_CELLS = 10**7, 200_000, 20_000  # That can be factorised on a line, a plane and beyond.
_MOST_VECTORS = 48  # In any one connected part.
_NULL = 1e-14  # An eigenvalue of the matrix scaled to a unit diagonal.


def null_vectors(chart: Chart, region: Array) -> tuple[Any, Array] | None:
    """Orthonormal columns that span the null vectors within a region, and a cell to pin each."""
    import scipy.sparse
    from scipy.sparse.csgraph import connected_components
    from scipy.sparse.linalg import splu

    cells = np.flatnonzero(region)
    N = _matrix(chart, cells)
    scale = np.where(N.diagonal() > 0, N.diagonal(), 1) ** -0.5
    N = scipy.sparse.csr_array(N * scale * scale[:, None])
    shifted = splu(scipy.sparse.csc_array(N + 10 * _NULL * scipy.sparse.eye_array(len(cells))))
    weak = np.random.default_rng(0).normal(size=(len(cells), _MOST_VECTORS))
    labels = connected_components(N, directed=False)[1]
    parts = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    for _ in range(2):  # Inverse iteration, on all the parts at once.
        weak = shifted.solve(weak)
        for part in parts:
            axes = np.linalg.qr(weak[part])[0]
            weak[part] = 0
            weak[part, : axes.shape[1]] = axes
    images, blocks, pins = N @ weak, [], []
    for part in parts:
        axes = weak[part, : len(part)]
        values, turn = np.linalg.eigh(axes.T @ images[part, : len(part)])
        blocks.append(null := np.linalg.qr(scale[part, None] * axes @ turn[:, values < _NULL])[0])
        if null.size:
            pins.append(cells[part[pivots(null)]])
    if not pins:
        return None
    basis = scipy.sparse.block_diag(blocks, "coo")
    places = cells[np.concatenate(parts)][basis.row], basis.col
    shape = region.size, basis.shape[1]
    return scipy.sparse.csr_array((basis.data, places), shape), np.concatenate(pins)


def pivots(basis: Array) -> Array:
    """As many rows as there are columns, which fix their combination most firmly."""
    import scipy.linalg

    return scipy.linalg.qr(basis.T, mode="r", pivoting=True)[1][: basis.shape[1]]


def _matrix(chart: Chart, cells: Array) -> Any:
    """The normal matrix among these cells."""
    import scipy.sparse

    shape, offsets = chart.packing.in_shape, chart.terms.offsets
    N = chart.packing.H @ chart.matrix @ chart.packing
    numbers = np.full(shape, -1, np.int32)
    numbers.flat[cells] = np.arange(len(cells))
    reach, entries = np.abs(offsets).max(), []
    padded, steps = np.pad(numbers, reach, constant_values=-1), np.vstack([offsets, 0 * offsets[0]])
    for colour in Pattern(shape, offsets, (False,) * len(shape)).colours():
        sources, impulses = colour[numbers.flat[colour] >= 0], np.zeros(numbers.size)
        impulses[sources] = 1
        around = np.transpose(np.unravel_index(sources, shape))[:, None] + steps + reach
        rows = padded[tuple(np.moveaxis(around, -1, 0))]
        columns = numbers.flat[sources][np.nonzero(rows >= 0)[0]]
        rows = rows[rows >= 0]
        entries.append((N._apply_flat(impulses)[cells[rows]], rows, columns))
    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    used = values != 0
    return scipy.sparse.csr_array((values[used], (rows[used], columns[used])), (len(cells),) * 2)
