"""A named regulariser on a domain with ignored pixels: a constant stencil but along the coast."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from opsolve.core.checks import Shape
from opsolve.core.operator import Operator
from opsolve.inpainting import domain
from opsolve.kernels.jit import Array
from opsolve.kernels.lanes import ALL, LANES
from opsolve.preconditioners.multigrid.couplings import Couplings
from opsolve.preconditioners.multigrid.layout import Packing, as_bits

REACH = 2  # No named regulariser joins pixels that are more steps apart.
_WIDTH = 2 * REACH + 1
_BATCH_PIXELS = 1 << 19

Make = Callable[[Shape, list[float], Array | None], Operator]


class Coastal(Operator, native=True):
    """`make(shape, steps, ignored)`, whose couplings need no table of every pixel."""

    def __init__(self, make: Make, steps: list[float], ignored: Array) -> None:
        self._make, self._steps, self.ignored = make, steps, ignored
        self._latest: tuple[Array, Array, Array] | None = None  # Sorted cells, offsets and rows.
        self._open = make(ignored.shape, steps, None)
        super().__init__(self._open.in_shape, self._open.out_shape)

    @cached_property
    def _whole(self) -> Operator:
        return self._make(self.in_shape, self._steps, self.ignored)

    def forward(self, x: Array) -> Array:
        return self._whole._apply(x)

    def adjoint(self, y: Array) -> Array:
        return self._whole._apply(y, adjoint=True)

    def _couplings(self) -> Couplings | None:
        taps = self._open._normal_taps()
        plain = None if taps is None else Couplings.from_taps(taps)
        if plain is None:
            return None
        parts = plain.offsets, plain.classes, plain.values, plain.sums, plain.periodic
        return _Coast(*parts, operator=self)

    def rows(self, places: Array, offsets: Array) -> Array:
        """The normal matrix's coefficients at these pixels, one a row, and offsets.

        The last answer is kept, as each round of a reweighted fill asks for it again.
        """
        cells = np.ravel_multi_index(tuple(places.T), self.ignored.shape)
        if (latest := self._latest) is not None and np.array_equal(latest[1], offsets):
            found = latest[0].searchsorted(cells)
            if (found < len(latest[0])).all() and (latest[0][found] == cells).all():
                return latest[2][found]
        rows, order = self._probed(places, offsets), cells.argsort()
        self._latest = cells[order], offsets, rows[order]
        return rows

    def _probed(self, places: Array, offsets: Array) -> Array:
        """Find `rows` from impulses.

        Ignoring pixels is the same as cropping them. So the surroundings of many pixels, set end
        to end with an ignored row between them, answer an impulse each in one product.
        """
        ndim = self.ignored.ndim
        patches = sliding_window_view(
            np.pad(self.ignored, REACH, constant_values=1), [_WIDTH] * ndim
        )
        out, batch = np.empty((len(places), len(offsets))), _BATCH_PIXELS // _WIDTH**ndim + 1
        for start in range(0, len(places), batch):
            some = places[start : start + batch]
            ignored = np.ones((len(some), _WIDTH + 1, *[_WIDTH] * (ndim - 1)), bool)
            ignored[:, :-1] = patches[tuple(some.T)]
            impulses = np.zeros(ignored.shape)
            impulses.reshape(len(some), -1)[:, _WIDTH**ndim // 2] = 1
            strip = ignored.reshape(-1, *ignored.shape[2:])
            G = self._make(strip.shape, self._steps, strip)
            responses = G.rmatvec(G.matvec(impulses.ravel())).reshape(ignored.shape)
            out[start : start + batch] = responses[:, *(offsets + REACH).T]
        return out


@dataclass(frozen=True, eq=False)
class _Coast(Couplings):
    """The open grid's couplings, which are changed only in the chunks that are solved for."""

    operator: Coastal = field(kw_only=True)
    is_mild = False  # A strait can hide an error from multigrid.

    def joins_all(self) -> bool:
        return False

    def refined(self, kinds: Array, table: Array, packing: Packing) -> tuple[Array, Array]:
        layout, ignored, back = packing.layout, self.operator.ignored, np.argsort(packing.order)
        inside, near = (
            as_bits(mask.transpose(packing.order))[tuple(layout.places.T)] & layout.bits
            for mask in (ignored, domain.grown(ignored, REACH))
        )
        slots = np.flatnonzero((near != 0) & (inside != ALL))
        table = np.concatenate([table, np.zeros_like(table[:1]), table[kinds[slots]]])
        first, kinds = len(table) - len(slots), kinds.copy()
        kinds[inside == ALL], kinds[slots] = first - 1, np.arange(first, len(table))
        chunks, lanes = np.nonzero(near[slots, None] >> np.arange(LANES) & 1)
        rows, columns = layout.places[slots[chunks]].T
        cells = rows * np.int64(layout.shape[-1]) + columns * LANES + lanes
        places = np.stack(np.unravel_index(cells, layout.shape), axis=1)[:, back]
        table[first + chunks, :, lanes] = self.operator.rows(places, layout.offsets[:, back])
        return kinds, table
