"""Finite differences on a regular grid."""

import math
from dataclasses import replace
from functools import lru_cache
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import ArrayLike

from opsolve.core import algebra
from opsolve.core.checks import (
    AxesLike,
    Shape,
    ShapeLike,
    as_amount,
    as_axes,
    as_choice,
    as_count,
    as_finite,
    as_grid,
)
from opsolve.core.filling import Routed
from opsolve.core.taps import BOUNDARIES, Taps
from opsolve.operators.convolution import correlation
from opsolve.operators.pointwise import Diagonal
from opsolve.operators.stencil import TapOperator

_HIGHEST_ORDER = 32


def as_steps(spacing: ArrayLike | None, axes: tuple[int, ...], ndim: int) -> dict[int, float]:
    """Each chosen axis's step, from one number, one for each of `axes`, or one for every axis."""
    steps = as_finite(1.0 if spacing is None else spacing, "spacing", real=True)
    if steps.shape not in ((), (len(axes),), (ndim,)) or not (steps > 0).all():
        raise ValueError(f"spacing must be one positive number, or {len(axes)}; got {spacing!r}")
    steps = steps[list(axes)] if steps.shape == (ndim,) != (len(axes),) else steps
    return dict(zip(axes, np.broadcast_to(steps, len(axes)).tolist(), strict=True))


def difference(shape: Shape, axis: int, step: float, boundary: str) -> Taps:
    """The forward difference along one axis."""
    size = shape[axis]
    ahead, here = Taps.along(size, 1, boundary), Taps.identity((size,)).scaled(-1)
    # On a lone cell the two cancel; kept, their rounding would swamp a wider step's weights.
    line = Taps.sum([ahead, here]).scaled(0 if size == 1 and boundary != "constant" else 1 / step)
    return Taps.identity(shape[:axis]).kron(line).kron(Taps.identity(shape[axis + 1 :]))


def fitted(shape: Shape, kernel: dict[Shape, float]) -> Taps:
    """The stencil with these weights by offset where it fits inside the grid, else zero."""
    offsets = np.array(list(kernel), np.int64)
    low, high = np.maximum(-offsets.min(axis=0), 0), shape - np.maximum(offsets.max(axis=0), 0)
    offsets = offsets[: len(offsets) * (low < high).all()]
    weights = np.array(list(kernel.values()), float)[: len(offsets)]
    return Taps(shape, shape, offsets, 0 * offsets + low, 0 * offsets + high, weights)


class _Derivative(TapOperator):
    """A derivative whose null vectors are polynomials along its axes."""

    def __init__(self, taps: Taps, shape: Shape, axes: tuple[int, ...], degree: int) -> None:
        super().__init__(taps, shape, taps.out_shape)
        self._degrees = tuple(degree if axis in axes else math.inf for axis in range(len(shape)))

    def _null_degrees(self) -> tuple[float, ...]:
        return self._degrees


def _gradient(
    shape: ShapeLike, axes: AxesLike, spacing: ArrayLike | None, boundary: str
) -> tuple[Taps, Shape, tuple[int, ...]]:
    shape = as_grid(shape)
    axes, boundary = as_axes(axes, len(shape)), as_choice(boundary, "boundary", BOUNDARIES)
    steps = as_steps(spacing, axes, len(shape))
    return _differences(shape, tuple(steps.items()), boundary), shape, axes


@lru_cache(maxsize=64)  # Building them takes as long as a small solve.
def _differences(shape: Shape, steps: tuple[tuple[int, float], ...], boundary: str) -> Taps:
    return Taps.components([difference(shape, axis, step, boundary) for axis, step in steps])


class Gradient(_Derivative):
    """Forward differences along each axis; the output has shape `(len(axes), *shape)`.

    Parameters
    ----------
    shape
        The grid's shape.
    axes
        The axes to differentiate along; all by default.
    spacing
        The grid's step: one number, or one for each of `axes`.
    boundary
        What lies past the last cell, as in `Stencil`. The default makes the last difference zero.

    Examples
    --------
    >>> Gradient(3) @ [1, 4, 9]
    array([[3., 5., 0.]])
    """

    def __init__(
        self,
        shape: ShapeLike,
        axes: AxesLike = None,
        spacing: ArrayLike | None = None,
        boundary: str = "reflect",
    ) -> None:
        super().__init__(*_gradient(shape, axes, spacing, boundary), degree=0)


class Laplacian(_Derivative):
    """The sum of second differences: `-(Gradient.H @ Gradient)`, with `Gradient`'s options.

    Examples
    --------
    >>> Laplacian(4) @ [0, 1, 4, 9]
    array([ 1.,  2.,  2., -5.])
    """

    def __init__(
        self,
        shape: ShapeLike,
        axes: AxesLike = None,
        spacing: ArrayLike | None = None,
        boundary: str = "reflect",
    ) -> None:
        gradient, shape, axes = _gradient(shape, axes, spacing, boundary)
        normal = gradient.adjoint().after(gradient)
        assert normal is not None
        # Weights on one binary grid add without rounding, so every row sums to exactly zero.
        sizes = np.abs(normal.weights)
        unit = np.spacing(4 * len(axes) * sizes.max(initial=0))
        weights = np.where(
            sizes > 1e4 * unit, np.round(normal.weights / unit) * unit, normal.weights
        )
        taps = replace(normal.lifted(len(shape)), weights=-weights)
        super().__init__(taps, shape, axes, degree=0)


class Hessian(_Derivative):
    """All second differences that fit inside the grid: thin-plate energy, zero on planes.

    The output has one component for each pair of axes, (0, 0), (0, 1), ..., (1, 1), ..., each
    of the grid's shape and zero where its stencil does not fit. Mixed ones carry a factor of
    sqrt(2). `axes` and `spacing` are as in `Gradient`.

    Examples
    --------
    >>> Hessian(4) @ [0, 1, 4, 9]
    array([[0., 2., 2., 0.]])
    """

    def __init__(
        self, shape: ShapeLike, axes: AxesLike = None, spacing: ArrayLike | None = None
    ) -> None:
        shape = as_grid(shape)
        axes = as_axes(axes, len(shape))
        steps, unit, parts = as_steps(spacing, axes, len(shape)), np.eye(len(shape), dtype=int), []
        for a, b in combinations_with_replacement(axes, 2):
            u, v, size = unit[a], unit[b], (1 if a == b else math.sqrt(2)) / (steps[a] * steps[b])
            signs = (
                [(-u, 1), (0 * u, -2), (u, 1)]
                if a == b
                else [(0 * u, 1), (u, -1), (v, -1), (u + v, 1)]
            )
            parts.append(fitted(shape, {tuple(offset): sign * size for offset, sign in signs}))
        super().__init__(Taps.components(parts), shape, axes, degree=1)


class Derivative(_Derivative):
    """Differences of any order along one axis: `numpy.diff(x, order, axis) / spacing ** order`.

    With a `boundary` other than "valid" (see `Stencil`), the output has the grid's shape, and
    the differences are centred, or for an odd order half a cell ahead.

    Examples
    --------
    >>> Derivative(5, order=3) @ [0, 1, 8, 27, 64]
    array([6., 6.])
    """

    def __init__(
        self,
        shape: ShapeLike,
        order: int = 1,
        axis: int = -1,
        spacing: float = 1.0,
        boundary: str = "valid",
    ) -> None:
        shape, order = as_grid(shape), as_count(order, "order", least=1)
        axis = np.lib.array_utils.normalize_axis_index(axis, len(shape), "axis")
        step = as_amount(spacing, "spacing", positive=True)
        valid = as_choice(boundary, "boundary", (*BOUNDARIES, "valid")) == "valid"
        if order > (most := min(shape[axis] - 1, _HIGHEST_ORDER) if valid else _HIGHEST_ORDER):
            raise ValueError(f"order must be at most {most} along axis {axis} of {shape}")
        line = np.diff(np.eye(order + 1), order, axis=0) / step**order
        kernel = line.reshape([-1 if a == axis else 1 for a in range(len(shape))])
        taps = correlation(shape, kernel, tuple((n - 1) // 2 for n in kernel.shape), boundary)
        super().__init__(taps, shape, (axis,) if valid else (), degree=order - 1)


class DirectionalDerivative(Routed):
    """The gradient's component along a direction: `(direction * (Gradient @ x)).sum(axis=0)`.

    The second derivative along the direction is `-(D.H @ D)`.

    Parameters
    ----------
    shape
        The grid's shape.
    direction
        One vector, of shape `(ndim,)`, or one for each cell, of shape `(ndim, *shape)`. It is not
        normalised, so its length acts as a weight.
    spacing, boundary
        As in `Gradient`.

    Examples
    --------
    >>> DirectionalDerivative((2, 2), [1, 1]) @ [[0, 1], [2, 3]]
    array([[3., 2.],
           [1., 0.]])
    """

    def __init__(
        self,
        shape: ShapeLike,
        direction: ArrayLike,
        spacing: ArrayLike | None = None,
        boundary: str = "reflect",
    ) -> None:
        shape, field = as_grid(shape), as_finite(direction, "direction", real=True)
        ndim, boundary = len(shape), as_choice(boundary, "boundary", BOUNDARIES)
        if field.shape not in ((ndim,), (ndim, *shape)):
            raise ValueError(
                f"direction must have shape {(ndim,)} or {(ndim, *shape)}, got {field.shape}"
            )
        steps = as_steps(spacing, tuple(range(ndim)), ndim)
        terms = [(v, difference(shape, a, steps[a], boundary)) for a, v in enumerate(field)]
        if field.ndim == 1:
            taps = Taps.sum([taps.scaled(v) for v, taps in terms])
            super().__init__(TapOperator(taps, shape, shape), field.dtype)
        else:
            weighted = (Diagonal(v) @ TapOperator(taps, shape, shape) for v, taps in terms)
            super().__init__(algebra.Sum(*weighted), field.dtype)
