"""Operators on a grid that is split into slabs."""

import numpy as np

from opsolve.core import algebra, team
from opsolve.core.checks import Shape
from opsolve.core.filling import Routed
from opsolve.core.operator import Operator
from opsolve.core.team import Slabs
from opsolve.kernels.jit import Array
from opsolve.operators.arranging import Crop


class Halo(Operator, native=True):
    """From a member's own rows to its window. The adjoint adds the margins to their owners."""

    _injective = True

    def __init__(self, slabs: Slabs, row_shape: Shape) -> None:
        rows = slabs.inner.stop - slabs.inner.start
        super().__init__((rows, *row_shape), (len(slabs.window), *row_shape))
        self._slabs = slabs

    def forward(self, x: Array) -> Array:
        return self._slabs.widen(x)

    def adjoint(self, y: Array) -> Array:
        return self._slabs.fold(y.copy())


def _own_rows(operator: Operator, slabs: Slabs) -> Operator:
    """The part of an operator's output that lies on the member's own rows."""
    if isinstance(operator, algebra.Stack):
        return algebra.stack([_own_rows(part, slabs) for part in operator._parts])
    if isinstance(operator, algebra.Scaled):
        return _own_rows(operator._parts[0], slabs) * operator._factor
    if hasattr(operator, "_whole"):  # It stands for an expression that it builds when needed.
        return _own_rows(operator._whole, slabs)
    grid, shape = operator.in_shape, operator.out_shape
    axis = len(shape) - len(grid)
    if axis < 0 or shape[axis] != grid[0]:
        raise ValueError(
            f"{operator._expression()} cannot be split into slabs: its output {shape} does not "
            f"end in a grid with the rows of {grid}"
        )
    widths = np.zeros((len(shape), 2), int)
    widths[axis] = slabs.inner.start, grid[0] - slabs.inner.stop
    return Crop(shape, widths) @ operator


class Spread(Routed):
    """A local operator on a whole grid, of which each member holds the part on its window.

    Unless its `reach` along the first axis is given, a product shows that the margin holds it.
    """

    def __init__(self, on_window: Operator, slabs: Slabs, reach: int | None = None) -> None:
        if on_window.in_shape[:1] != (len(slabs.window),):
            raise ValueError(
                f"{on_window._expression()} takes shape {on_window.in_shape}, but must be built "
                f"on this rank's window of {len(slabs.window)} rows"
            )
        own = _own_rows(on_window, slabs)
        super().__init__(own @ Halo(slabs, on_window.in_shape[1:]), on_window._own_dtype)
        self.on_window, self.margin, self._parts = on_window, slabs.margin, (on_window,)
        self._real_linear = on_window._real_linear
        if reach is None or reach >= slabs.margin:
            self._check_reach(own, slabs)

    def _check_reach(self, own: Operator, slabs: Slabs) -> None:
        on_window = self.on_window
        edges = np.zeros(on_window.in_shape)
        for row, is_cut in ((0, slabs.window.start > 0), (-1, slabs.window.stop < slabs.cuts[-1])):
            if is_cut:
                edges[row] = 1 + np.random.default_rng(0).random(edges[row].shape)
        with team.joined(team.ALONE):
            felt = np.abs(own @ edges).max(initial=0) > 1e-12 * np.abs(on_window @ edges).max()
        if slabs.team.any(felt):
            raise ValueError(
                f"{on_window._expression()} reaches {slabs.margin} rows or more, or wraps around "
                "the first axis; give Slab a larger margin, or use another boundary"
            )

    def _taps(self) -> None:
        return None

    def _null_degrees(self) -> tuple[float, ...]:
        return self.on_window._null_degrees()

    def _expression(self) -> str:
        return f"Spread({self.on_window._expression()})"


def spread(on_window: Operator, reach: int | None = None) -> Operator:
    """An operator built on the current team's windows, as one on its members' own rows."""
    slabs = team.current().slabs
    return on_window if slabs is None else Spread(on_window, slabs, reach)
