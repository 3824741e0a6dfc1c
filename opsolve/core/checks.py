"""Turn users' arguments into arrays and numbers, or refuse them by name."""

import math
import numbers
import operator
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from opsolve.core import team
from opsolve.kernels.jit import Array

Shape = tuple[int, ...]
ShapeLike = int | Sequence[int]
AxesLike = int | Iterable[int] | None

_FLOATS = frozenset(map(np.dtype, "fdFD"))


def float_type(dtype: DTypeLike | None) -> np.dtype:
    """The native type in which values of `dtype` are computed."""
    if (dtype := np.dtype(dtype)) in _FLOATS:
        return dtype
    if dtype.kind == "c":
        return np.dtype(np.complex64 if dtype.itemsize == 8 else np.complex128)
    return np.dtype(np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64)


def as_numbers(values: ArrayLike, name: str) -> Array:
    """An array of numbers, with its type unchanged. Masked entries have no value to use."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries; fill or drop them first")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    if array.dtype.kind not in "biufc":
        raise TypeError(f"{name} must hold numbers, got {array.dtype}")
    return array


def as_floats(values: ArrayLike, name: str) -> Array:
    """A C-ordered array of native floats, which may be the argument itself."""
    if type(values) is np.ndarray and values.dtype in _FLOATS and values.flags.c_contiguous:
        return values
    array = as_numbers(values, name)
    return np.asarray(array, float_type(array.dtype), order="C")


def as_finite(values: ArrayLike, name: str, *, real: bool = False) -> Array:
    """As `as_floats`, refusing NaN and infinity."""
    array = as_floats(values, name)
    if real and array.dtype.kind == "c":
        raise TypeError(f"{name} must be real")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity")
    return array


def as_weights(weights: ArrayLike | None, shape: Shape, name: str = "weights") -> Array | None:
    """One non-negative float64 for each row, or None."""
    if weights is None:
        return None
    weights = as_finite(weights, name, real=True).astype(float)
    if team.current().any((weights < 0).any()):
        raise ValueError(f"{name} must not be negative")
    return broadcast(weights, shape, name)


def as_mask(values: ArrayLike, name: str, meaning: str, invert: bool = False) -> Array:
    """A new boolean array. Other types are refused, since libraries read them in opposite ways."""
    mask = as_numbers(values, name)
    if mask.dtype != bool:
        raise TypeError(
            f"{name} must be boolean, True {meaning}, got {mask.dtype}. Numbers are ambiguous "
            "(255 means 'fill' to OpenCV and 'valid' to rasterio): pass `mask > 0` or `mask == 0`"
        )
    # Pillow's boolean arrays hold 255 for True, which compiled code must not see.
    return (np.equal if invert else np.not_equal)(mask.view(np.uint8), 0, order="C")


def frozen(array: Array) -> Array:
    """A read-only copy, out of reach of later changes to the original."""
    copy = np.array(array, order="C")
    copy.flags.writeable = False
    return copy


def as_shape(shape: ShapeLike, name: str = "shape") -> Shape:
    """A tuple of sizes."""
    try:
        sizes = tuple(map(operator.index, shape if hasattr(shape, "__iter__") else [shape]))
    except TypeError:
        raise TypeError(f"{name} must be an integer or a tuple of integers") from None
    if sizes and min(sizes) < 0:
        raise ValueError(f"{name} must not be negative, got {sizes}")
    return sizes


def as_grid(shape: ShapeLike, name: str = "shape") -> Shape:
    """A shape with at least one axis and one cell."""
    sizes = as_shape(shape, name)
    if not sizes or 0 in sizes:
        raise ValueError(f"{name} must have at least one axis and no empty one, got {sizes}")
    return sizes


def as_axes(axes: AxesLike, ndim: int, name: str = "axes") -> tuple[int, ...]:
    """Distinct non-negative axes; None means all."""
    if axes is None:
        return tuple(range(ndim))
    listed: Any = tuple(axes) if isinstance(axes, Iterable) else axes
    chosen = np.lib.array_utils.normalize_axis_tuple(listed, ndim, name)
    if not chosen:
        raise ValueError(f"{name} must name at least one axis")
    return tuple(chosen)


def as_amount(value: Any, name: str, *, positive: bool = False) -> float:
    """A finite number that is at least zero, or above it."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    amount = float(value)
    if not math.isfinite(amount) or amount < 0 or (positive and amount == 0):
        raise ValueError(f"{name} must be finite and {'>' if positive else '>='} 0, got {value}")
    return amount


def as_count(value: Any, name: str, least: int = 0) -> int:
    """A whole number no smaller than `least`."""
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number >= {least}, got {value!r}")
    return int(value)


def as_choice(value: Any, name: str, choices: Collection[str]) -> str:
    """One of a few words."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value


def broadcast(array: Array, shape: Shape, name: str) -> Array:
    """A view of the array with the given shape."""
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(f"{name} has shape {array.shape}, which does not fit {shape}") from None
