"""Operators that act on some axes of a larger array."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from opsolve.core import algebra
from opsolve.core.checks import AxesLike, Shape, ShapeLike, as_axes, as_grid
from opsolve.core.foreign import asoperator
from opsolve.core.operator import Operator
from opsolve.core.taps import Taps
from opsolve.kernels.jit import Array
from opsolve.operators.arranging import transposed
from opsolve.operators.stencil import TapOperator


class _Along(algebra.Composite, native=True):
    def __init__(self, part: Operator, shape: Shape, axes: tuple[int, ...]) -> None:
        others = [axis for axis in range(len(shape)) if axis not in axes]
        self._rest, count = tuple(shape[axis] for axis in others), len(part.out_shape)
        first = min(axes, default=0)
        placed = axes if count == len(axes) else tuple(range(first, first + count))
        left = [axis for axis in range(count + len(others)) if axis not in placed]
        # On each side, the order that brings the part's axes to the front.
        self._orders = (*axes, *others), (*placed, *left)
        self._axes, sizes = axes, part.out_shape + self._rest
        self._backs = [np.argsort(order).tolist() for order in self._orders]
        super().__init__([part], shape, tuple(sizes[i] for i in self._backs[1]))
        self._picks_entries, self._injective = part._picks_entries, part._injective
        taps = self._taps()
        self._stencil = None if taps is None else TapOperator(taps, shape, self.out_shape)

    def _taps(self) -> Taps | None:
        part = self._parts[0]
        taps = part._taps() if len(part.in_shape) == len(part.out_shape) else None
        if taps is None or len(taps.in_shape) != len(self._axes):
            return None
        taps, order = taps.kron(Taps.identity(self._rest)), self._backs[0]
        boxes = {name: getattr(taps, name)[:, order] for name in ("offsets", "low", "high")}
        return replace(taps, in_shape=self.in_shape, out_shape=self.out_shape, **boxes)

    def forward(self, x: Array, adjoint: bool = False) -> Array:
        if self._stencil is not None:
            return self._stencil._apply(x, adjoint)
        source, target = self._parts[0]._sides(adjoint)
        order, back = self._orders[adjoint], self._backs[not adjoint]
        rest = self._rest + x.shape[len(order) :]
        columns = _reordered(x, order).reshape((*source, math.prod(rest)))
        return _reordered(self._parts[0]._apply(columns, adjoint).reshape(target + rest), back)

    def adjoint(self, y: Array) -> Array:
        return self.forward(y, adjoint=True)

    def _expression(self) -> str:
        return f"along({self._parts[0]._expression()}, axes={self._axes})"


def _reordered(x: Array, order: Any) -> Array:
    return x if list(order) == sorted(order) else transposed(x, order)


def along(operator: Any, shape: ShapeLike, axes: AxesLike) -> Operator:
    """Apply an operator along some axes of a larger array, alike for each index of the others.

    The operator's output takes the place of those axes. If it has another number of axes, they
    go where the first of `axes` was.

    Parameters
    ----------
    operator
        An operator whose `in_shape` is the sizes of `axes`, in that order.
    shape
        The whole array's shape.
    axes
        One axis or several.

    Examples
    --------
    >>> along(np.array([[1, 1, 1]]), (2, 3), axes=1) @ [[1, 2, 3], [4, 5, 6]]
    array([[ 6.],
           [15.]])
    """
    shape = as_grid(shape)
    chosen = as_axes(axes, len(shape))
    sizes = tuple(shape[axis] for axis in chosen)
    part = algebra.adopt(asoperator(operator, name="operator"), 0, sizes)
    part = algebra.adopt(part, 1, sizes)
    if part.in_shape != sizes:
        raise ValueError(
            f"{part._expression()} takes shape {part.in_shape}, "
            f"but axes {chosen} of {shape} have {sizes}"
        )
    return _Along(part, shape, chosen)


def kron(first: Any, second: Any, *more: Any) -> Operator:
    """Return the Kronecker product, which applies each factor along its own axes.

    Its shapes are the factors' shapes joined, and its matrix is `numpy.kron` of theirs.

    Examples
    --------
    >>> kron(np.array([[1, 1]]), np.array([[1, -1]])) @ [[5, 1], [7, 2]]
    array([[9.]])
    """
    factors = [asoperator(factor, name="each factor") for factor in (first, second, *more)]
    shape, start, steps = sum((factor.in_shape for factor in factors), ()), 0, []
    for factor in factors:
        if not factor.in_shape:
            raise ValueError(f"each factor must take an array, but {factor} takes a scalar")
        steps.append(_Along(factor, shape, tuple(range(start, start + len(factor.in_shape)))))
        shape, start = steps[-1].out_shape, start + len(factor.out_shape)
    return algebra.Product(*steps[::-1])
