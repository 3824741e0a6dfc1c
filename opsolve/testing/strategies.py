"""Hypothesis strategies for shapes, masks, vectors and operators.

Examples
--------
>>> from hypothesis import given, settings
>>> from opsolve.testing import check_operator
>>> @settings(max_examples=3, deadline=None, database=None)
... @given(operators())
... def test_laws(A):
...     check_operator(A)
>>> test_laws()
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.typing import DTypeLike

from opsolve import operators as ops
from opsolve.core.checks import Shape, ShapeLike, as_shape
from opsolve.core.operator import Operator
from opsolve.core.taps import BOUNDARIES
from opsolve.kernels.jit import Array

__all__ = ["boundaries", "dtypes", "masks", "operators", "shapes", "vectors"]

Shapes = ShapeLike | st.SearchStrategy[Shape] | None
_MOST_ENTRIES = 2000  # An output this large is not fed to further operators.


def shapes(
    min_dims: int = 1, max_dims: int = 3, min_side: int = 1, max_side: int = 7
) -> st.SearchStrategy[Shape]:
    """Shapes of grids, which shrink to few and short axes."""
    return arrays.array_shapes(
        min_dims=min_dims, max_dims=max_dims, min_side=min_side, max_side=max_side
    )


def boundaries() -> st.SearchStrategy[str]:
    """The boundary rules that keep a grid's shape."""
    return st.sampled_from(BOUNDARIES)


def dtypes() -> st.SearchStrategy[Any]:
    """The four types in which operators compute."""
    return st.sampled_from([np.float64, np.float32, np.complex128, np.complex64])


def _shapes(shape: Shapes) -> st.SearchStrategy[Shape]:
    if shape is None:
        return shapes()
    return shape if isinstance(shape, st.SearchStrategy) else st.just(as_shape(shape))


def masks(shape: Shapes = None) -> st.SearchStrategy[Array]:
    """Boolean arrays of a shape, or of shapes from a strategy; all false and all true included."""
    return arrays.arrays(bool, _shapes(shape))


@st.composite
def vectors(draw: st.DrawFn, shape: Shapes = None, dtype: DTypeLike = np.float64) -> Array:
    """Arrays of multiples of 1/8 up to 4 in size, which every float type holds exactly."""
    parts = 2 if np.dtype(dtype).kind == "c" else 1
    eighths = draw(
        arrays.arrays(np.int8, (parts, *draw(_shapes(shape))), elements=st.integers(-32, 32))
    )
    return np.asarray((eighths[0] + 1j * eighths[1] if parts == 2 else eighths[0]) / 8, dtype)


def _leaf(draw: st.DrawFn, shape: Shape, dtype: DTypeLike, square: bool) -> Operator:
    """One operator of the catalogue; if `square`, one that keeps the shape."""
    # Generic numbers, so that no operator is zero but for rounding.
    rng, ndim, size = np.random.default_rng(draw(st.integers(0, 99))), len(shape), math.prod(shape)
    boundary, axis = draw(boundaries()), draw(st.integers(0, ndim - 1))
    sides = draw(shapes(ndim, ndim, max_side=3))
    is_complex = np.dtype(dtype).kind == "c"

    def numbers(shape: Shape) -> Array:
        values = rng.uniform(0.5, 1.5, shape)
        return (values * np.exp(1j * rng.random(shape)) if is_complex else values).astype(dtype)

    makers: list[Callable[[], Operator]] = [
        lambda: ops.Identity(shape),
        lambda: ops.Diagonal(numbers(shape[axis:]), shape),
        lambda: ops.Mask(draw(masks(shape))),
        lambda: ops.Laplacian(shape, boundary=boundary),
        lambda: ops.Stencil(shape, numbers(sides), boundary),
        lambda: ops.Convolve(shape, numbers(sides), boundary, method="fft"),
        lambda: ops.Derivative(shape, sides[0], axis, boundary=boundary),
        lambda: ops.DirectionalDerivative(shape, rng.normal(size=(ndim, *shape))),
        lambda: ops.Flip(shape, axis),
        lambda: ops.CumulativeSum(shape, axis),
        lambda: ops.FFT(shape, axis) if is_complex else ops.DCT(shape, axis),
        lambda: ops.along(numbers((shape[axis],) * 2), shape, axis),
    ]
    if not square:
        makers += [
            lambda: ops.Gradient(shape, boundary=boundary),
            lambda: ops.Hessian(shape),
            lambda: ops.Sample(draw(masks(shape))),
            lambda: ops.Sample.at(shape, rng.integers(0, size, 5)),
            lambda: ops.Interpolate(shape, rng.random((4, ndim)), extent=(0, 1)),
            lambda: ops.BlockAverage(shape, sides),
            lambda: ops.Pad(shape, [(side, 1) for side in sides], boundary),
            lambda: ops.Transpose(shape),
            lambda: ops.Reshape(shape, -1),
            lambda: ops.Sum(shape, axis),
            lambda: ops.Incidence(shape, rng.integers(0, size, (5, 2))),
            lambda: ops.asoperator(numbers((3, size)), in_shape=shape),
        ]
    return makers[draw(st.integers(0, len(makers) - 1))]()


def _tree(draw: st.DrawFn, shape: Shape, dtype: DTypeLike, depth: int, square: bool) -> Operator:
    def branch(shape: Shape = shape, square: bool = square) -> Operator:
        return _tree(draw, shape, dtype, depth - 1, square)

    def product() -> Operator:
        first = branch()
        usable = 0 < len(first.out_shape) <= 4 and 0 < first.shape[0] <= _MOST_ENTRIES
        return branch(first.out_shape) @ first if usable else first

    def normal() -> Operator:
        part = branch(square=False)
        return part.H @ part

    factors = [2, -0.5, 1 - 2j] if np.dtype(dtype).kind == "c" else [2, -0.5]
    makers: list[Callable[[], Operator]] = [
        lambda: _leaf(draw, shape, dtype, square),
        lambda: branch() * draw(st.sampled_from(factors)),
        lambda: branch(square=True) + branch(square=True),
        lambda: branch(square=True) - branch(square=True),
        lambda: branch(square=True).H,
        lambda: branch(square=True).T,
        lambda: branch(square=True) ** 2,
        product,
        normal,
    ]
    if not square:
        makers.append(lambda: ops.stack([branch(), branch()]))
    return makers[draw(st.integers(0, len(makers) - 1)) if depth > 0 else 0]()


@st.composite
def operators(
    draw: st.DrawFn, shape: Shapes = None, dtype: DTypeLike = np.float64, max_depth: int = 3
) -> Operator:
    """Random expressions of built-in operators on a grid, which shrink to `Identity`.

    Parameters
    ----------
    shape
        The operators' `in_shape`, or a strategy for it.
    dtype
        The type of their weights and kernels.
    max_depth
        How deeply expressions nest; 0 gives single operators.
    """
    return _tree(draw, draw(_shapes(shape)), dtype, max_depth, square=False)
