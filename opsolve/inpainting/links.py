"""A regulariser with a weight on each link between nearby pixels."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from opsolve.core import vectors
from opsolve.core.operator import Operator
from opsolve.kernels import edges as kernels
from opsolve.kernels.jit import Array
from opsolve.kernels.threads import parallel
from opsolve.operators.pointwise import per_column
from opsolve.preconditioners.multigrid.couplings import Couplings
from opsolve.preconditioners.multigrid.layout import Packing


class Links(Operator, native=True):
    """The rows of `base`, and then `sqrt(weights[d, p]) (x[p + directions[d]] - x[p])`.

    Directions point forwards in C order. Weights are flat, and zero where a link leaves the grid.
    `couplings` are those of `base`, which must itself join all that the links join.
    `contrast` is how many fold the links make the couplings vary, if that is known to be large.
    """

    def __init__(
        self,
        base: Operator,
        couplings: Couplings | None,
        directions: Array,
        weights: Array,
        contrast: float = 1.0,
    ) -> None:
        super().__init__(base.in_shape, base.shape[0] + weights.size)
        self._base, self._plain, self._contrast = base, couplings, contrast
        self._directions, self._weights = directions, weights
        self._strides = np.array(
            [math.prod(self.in_shape[a + 1 :]) for a in range(len(self.in_shape))]
        )
        self._shifts = (directions @ self._strides).tolist()

    @cached_property
    def _roots(self) -> Array:
        return np.sqrt(self._weights, dtype=float)

    def forward(self, x: Array) -> Array:
        v = x.reshape(self.shape[1], *x.shape[len(self.in_shape) :])
        out = vectors.zeros((self.shape[0], *v.shape[1:]), x.dtype)
        out[: self._base.shape[0]] = self._base._apply_flat(v)
        rows = out[self._base.shape[0] :].reshape(-1, *v.shape)
        for row, roots, shift in zip(rows, self._roots, self._shifts, strict=True):
            row[:-shift] = per_column(roots[:-shift], v) * (v[shift:] - v[:-shift])
        return out

    def adjoint(self, y: Array) -> Array:
        out = self._base._apply_flat(y[: self._base.shape[0]], adjoint=True)
        rows = y[self._base.shape[0] :].reshape(-1, *out.shape)
        for row, roots, shift in zip(rows, self._roots, self._shifts, strict=True):
            flow = per_column(roots[:-shift], out) * row[:-shift]
            out[shift:] += flow
            out[:-shift] -= flow
        return out.reshape(self.in_shape + y.shape[1:])

    def _null_degrees(self) -> tuple[float, ...]:
        return self._base._null_degrees()

    def _couplings(self) -> Couplings | None:
        if self._plain is None:
            return None
        listed = self._plain.offsets, self._directions, -self._directions
        plain = self._plain.on(np.unique(np.vstack(listed), axis=0))
        parts = plain.offsets, plain.classes, plain.values, plain.sums, plain.periodic
        return _Linked(*parts, plain.probed, links=self, plain=plain)


@dataclass(frozen=True, eq=False)
class _Linked(Couplings):
    """The base's couplings, to which the links are added only in the chunks that are solved for."""

    links: Links = field(kw_only=True)
    plain: Couplings = field(kw_only=True)

    @cached_property
    def is_mild(self) -> bool:
        return self.plain.is_mild

    @cached_property
    def contrast(self) -> float:
        return max(self.plain.contrast, self.links._contrast)

    def joins_all(self) -> bool:
        return self.plain.joins_all()

    def refined(self, kinds: Array, table: Array, packing: Packing) -> tuple[Array, Array]:
        kinds, table = self.plain.refined(kinds, table, packing)
        links, layout = self.links, packing.layout
        found: dict[Any, tuple[int, int]] = {}
        for d, (way, shift) in enumerate(zip(links._directions, links._shifts, strict=True)):
            way = way[list(packing.order)]
            found[tuple(way)], found[tuple(-way)] = (d, 0), (d, -shift)
        sources = np.array([found.get(tuple(offset), (-1, 0)) for offset in layout.offsets])
        *outer, stride = links._strides[list(packing.order)]
        firsts = layout.places[:, 1] * (table.shape[-1] * stride)
        if outer:
            firsts += np.dot(outer, np.unravel_index(layout.places[:, 0], layout.shape[:-1]))
        out = vectors.allocate((layout.count, *table.shape[1:]), float)
        arrays = firsts, int(stride), layout.bits, kinds, table, links._weights, sources, out
        parallel(kernels.tabulate, layout.count, table[0].size, *arrays)
        return np.arange(layout.count, dtype=kinds.dtype), out
