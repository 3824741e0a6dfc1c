"""Operators made of other operators."""

import cmath
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import issparse

from opsolve.core import foreign, vectors
from opsolve.core.checks import Shape, ShapeLike
from opsolve.core.filling import Filling
from opsolve.core.operator import Operator
from opsolve.core.taps import Taps
from opsolve.kernels.jit import Array


class Identity(Operator, native=True):
    """The operator that changes nothing.

    Examples
    --------
    >>> Identity(2) @ [1, 2]
    array([1., 2.])
    """

    _picks_entries = _injective = True

    def __init__(self, shape: ShapeLike) -> None:
        super().__init__(shape, shape)

    def forward(self, x: Array) -> Array:
        return vectors.copy(x)

    def adjoint(self, y: Array) -> Array:
        return vectors.copy(y)

    def _apply_flat(self, v: Array, adjoint: bool = False) -> Array:
        return vectors.copy(v)

    def _into(self, x: Array, out: Array, adjoint: bool, factor: float, add: bool) -> None:
        vectors.axpby(factor, x.ravel(), float(add), out.ravel())

    @property
    def H(self) -> Operator:
        return self

    def _taps(self) -> Taps | None:
        return Taps.identity(self.in_shape) if self.in_shape else None


class Composite(Operator, native=True):
    """An operator that takes its type and traits from its parts."""

    def __init__(
        self,
        parts: Sequence[Operator],
        in_shape: Shape,
        out_shape: Shape,
        dtype: DTypeLike | None = None,
    ) -> None:
        types = [t for t in (dtype, *(part._own_dtype for part in parts)) if t is not None]
        super().__init__(in_shape, out_shape, np.result_type(*types) if types else None)
        self._parts = tuple(parts)
        self._real_linear = any(part._real_linear for part in parts)
        self._tabulated = any(part._tabulated for part in parts)


class Adjoint(Composite, native=True):
    def __init__(self, part: Operator) -> None:
        super().__init__([part], part.out_shape, part.in_shape)
        self._adopts = part._adopts[::-1]

    def forward(self, x: Array) -> Array:
        return self._parts[0]._apply(x, adjoint=True)

    def adjoint(self, y: Array) -> Array:
        return self._parts[0]._apply(y)

    def _into(self, x: Array, out: Array, adjoint: bool, factor: float, add: bool) -> None:
        self._parts[0]._into(x, out, not adjoint, factor, add)

    @property
    def H(self) -> Operator:
        return self._parts[0]

    def _taps(self) -> Taps | None:
        taps = self._parts[0]._taps()
        return None if taps is None else taps.adjoint()

    def _expression(self) -> str:
        return f"{bracketed(self._parts[0], Sum, Product, Scaled)}.H"


class Conjugate(Composite, native=True):
    def __init__(self, part: Operator) -> None:
        super().__init__([part], part.in_shape, part.out_shape)
        self._adopts = part._adopts

    def forward(self, x: Array) -> Array:
        return np.asarray(self._parts[0]._apply(np.asarray(x.conj())).conj())

    def adjoint(self, y: Array) -> Array:
        return np.asarray(self._parts[0]._apply(np.asarray(y.conj()), adjoint=True).conj())

    def _expression(self) -> str:
        return f"{bracketed(self._parts[0].H, Sum, Product, Scaled)}.T"


class Reshaped(Composite, native=True):
    """The same matrix between other shapes of the same sizes."""

    def __init__(self, part: Operator, in_shape: Shape, out_shape: Shape) -> None:
        super().__init__([part], in_shape, out_shape)
        if self.shape != part.shape:
            raise ValueError(
                f"{part._expression()} maps {part.in_shape} to {part.out_shape}, "
                f"which cannot be seen as {in_shape} to {out_shape}"
            )
        self._adopts = (
            part._adopts[0] and in_shape == part.in_shape,
            part._adopts[1] and out_shape == part.out_shape,
        )
        self._picks_entries, self._injective = part._picks_entries, part._injective

    def forward(self, x: Array, adjoint: bool = False) -> Array:
        source, target = self._sides(adjoint)
        columns, part = x.shape[len(source) :], self._parts[0]
        y = part._apply(x.reshape(part._sides(adjoint)[0] + columns), adjoint)
        return y.reshape(target + columns)

    def adjoint(self, y: Array) -> Array:
        return self.forward(y, adjoint=True)

    def _into(self, x: Array, out: Array, adjoint: bool, factor: float, add: bool) -> None:
        self._parts[0]._into(x, out, adjoint, factor, add)

    def _column_squares(self, row_weights: Array | None = None) -> Array | None:
        squares = self._parts[0]._column_squares(row_weights)
        return None if squares is None else squares.reshape(self.in_shape)

    def _combine_rows(self, mixer: Any) -> Any:
        return self._parts[0]._combine_rows(mixer)

    def _entries(self, rows: slice, columns: slice) -> Array | None:
        return self._parts[0]._entries(rows, columns)

    def _expression(self) -> str:
        return bracketed(self._parts[0], Sum, Product, Scaled)


class Scaled(Composite, Filling):
    def __init__(self, factor: Any, part: Operator) -> None:
        if not cmath.isfinite(factor):
            raise ValueError(f"an operator's factor must be finite, got {factor}")
        is_complex = np.iscomplexobj(factor)
        dtype = np.result_type(part.dtype, np.complex64) if is_complex else None
        super().__init__([part], part.in_shape, part.out_shape, dtype)
        self._factor = complex(factor) if is_complex else float(factor)
        self._adopts, self._picks_entries = part._adopts, part._picks_entries
        self._injective = part._injective and factor != 0

    def _fill(self, x: Array, out: Array, adjoint: bool, factor: float, add: bool) -> None:
        part, own = self._parts[0], self._factor
        if not isinstance(own, complex):
            part._into(x, out, adjoint, factor * own, add)
        elif adjoint:  # A complex factor does not commute with a real-linear part.
            part._into(x * own.conjugate(), out, True, factor, add)
        else:
            vectors.axpby(
                factor, own * part._apply(part._shaped(x, out, False)).ravel(), float(add), out
            )

    def _taps(self) -> Taps | None:
        taps = self._parts[0]._taps()
        return None if taps is None else taps.scaled(self._factor)

    def _normal_taps(self) -> Taps | None:
        taps = self._parts[0]._normal_taps()
        return None if taps is None else taps.scaled(abs(self._factor) ** 2)

    def _null_degrees(self) -> tuple[float, ...]:
        return self._parts[0]._null_degrees() if self._factor else super()._null_degrees()

    def _column_squares(self, row_weights: Array | None = None) -> Array | None:
        squares = self._parts[0]._column_squares(row_weights)
        return None if squares is None else abs(self._factor) ** 2 * squares

    def _combine_rows(self, mixer: Any) -> Any:
        combined = self._parts[0]._combine_rows(mixer)
        return None if combined is None else self._factor * combined

    def _expression(self) -> str:
        factor = f"({self._factor:g})" if isinstance(self._factor, complex) else f"{self._factor:g}"
        return f"{factor} * {bracketed(self._parts[0], Sum, Product)}"


class Sum(Composite, Filling):
    def __init__(self, *terms: Operator) -> None:
        # Flattening keeps a sum built in a loop clear of the recursion limit.
        parts = [p for term in terms for p in (term._parts if isinstance(term, Sum) else [term])]
        parts = agree(agree(parts, 0, "add"), 1, "add")
        super().__init__(parts, parts[0].in_shape, parts[0].out_shape)
        self._adopts = (all(p._adopts[0] for p in parts), all(p._adopts[1] for p in parts))

    def _fill(self, x: Array, out: Array, adjoint: bool, factor: float, add: bool) -> None:
        for index, part in enumerate(self._parts):
            part._into(x, out, adjoint, factor, add or index > 0)

    def _taps(self) -> Taps | None:
        return _summed(part._taps() for part in self._parts)

    def _combine_rows(self, mixer: Any) -> Any:
        return _added(part._combine_rows(mixer) for part in self._parts)

    def _expression(self) -> str:
        return " + ".join(part._expression() for part in self._parts).replace("+ -1 * ", "- ")


class Product(Composite, native=True):
    def __init__(self, *factors: Operator) -> None:
        parts = [p for f in factors for p in (f._parts if isinstance(f, Product) else [f])]
        for i in range(len(parts) - 1):
            left = adopt(parts[i], 0, parts[i + 1].out_shape)
            parts[i : i + 2] = left, right = left, adopt(parts[i + 1], 1, left.in_shape)
            if left.in_shape != right.out_shape:
                raise ValueError(
                    f"cannot compose: {left._expression()} takes shape {left.in_shape}, "
                    f"but {right._expression()} gives {right.out_shape}"
                )
        super().__init__(parts, parts[-1].in_shape, parts[0].out_shape)
        self._adopts = (parts[-1]._adopts[0], parts[0]._adopts[1])
        self._picks_entries = all(part._picks_entries for part in parts)
        self._injective = all(part._injective for part in parts)

    def forward(self, x: Array) -> Array:
        for part in reversed(self._parts):
            x = part._apply(x)
        return x

    def adjoint(self, y: Array) -> Array:
        for part in self._parts:
            y = part._apply(y, adjoint=True)
        return y

    def _into(self, x: Array, out: Array, adjoint: bool, factor: float, add: bool) -> None:
        *earlier, last = self._parts if adjoint else self._parts[::-1]
        x = self._shaped(x, out, adjoint)
        for part in earlier:
            x = part._apply(x, adjoint)
        last._into(x, out, adjoint, factor, add)

    def _taps(self) -> Taps | None:
        factors = (part._taps() for part in self._parts)
        return reduce(lambda a, b: None if a is None or b is None else a.after(b), factors)

    def _null_degrees(self) -> tuple[float, ...]:
        if all(part._injective for part in self._parts[:-1]):
            return self._parts[-1]._null_degrees()
        return super()._null_degrees()

    def _column_squares(self, row_weights: Array | None = None) -> Array | None:
        if not all(part._picks_entries for part in self._parts[:-1]):
            return None
        for part in self._parts:
            row_weights = part._column_squares(row_weights)
        return row_weights

    def _combine_rows(self, mixer: Any) -> Any:
        for part in self._parts:
            mixer = None if mixer is None else part._combine_rows(mixer)
        return mixer

    def _expression(self) -> str:
        return " @ ".join(bracketed(part, Sum, Scaled) for part in self._parts)


class Stack(Composite, Filling):
    def __init__(self, parts: Sequence[Operator]) -> None:
        parts = agree(parts, 0, "stack")
        super().__init__(parts, parts[0].in_shape, (sum(part.shape[0] for part in parts),))
        self._adopts = (all(part._adopts[0] for part in parts), False)
        self._picks_entries = all(part._picks_entries for part in parts)
        self._injective = any(part._injective for part in parts)
        # In the adjoint the tallest part writes first, and the others touch less as they add.
        self._rows = sorted(zip(parts, spans(parts, 0), strict=True), key=lambda p: -p[0].shape[0])

    def _fill(self, x: Array, out: Array, adjoint: bool, factor: float, add: bool) -> None:
        tall, k = x if adjoint else out, out.size // self.shape[adjoint]
        for index, (part, rows) in enumerate(self._rows):
            piece = tall[rows.start * k : rows.stop * k]
            if adjoint:
                part._into(piece, out, True, factor, add or index > 0)
            else:
                part._into(x, piece, False, factor, add)

    def _normal_taps(self) -> Taps | None:
        return _summed(part._normal_taps() for part in self._parts)

    def _null_degrees(self) -> tuple[float, ...]:
        return tuple(map(min, zip(*(part._null_degrees() for part in self._parts), strict=True)))

    def _column_squares(self, row_weights: Array | None = None) -> Array | None:
        return _added(
            part._column_squares(None if row_weights is None else row_weights[rows])
            for part, rows in self._rows
        )

    def _combine_rows(self, mixer: Any) -> Any:
        mixer = mixer.tocsc() if issparse(mixer) else mixer
        return _added(part._combine_rows(mixer[:, rows]) for part, rows in self._rows)

    def _expression(self) -> str:
        return f"stack([{', '.join(part._expression() for part in self._parts)}])"


def stack(operators: Iterable[Any]) -> Operator:
    """Stack operators vertically: the output is their outputs, flattened and end to end.

    Examples
    --------
    >>> stack([Identity(2), 3 * Identity(2)]) @ [1, 2]
    array([1., 2., 3., 6.])
    """
    return Stack(foreign.asoperators(operators))


def adopt(operator: Operator, side: int, shape: Shape) -> Operator:
    """Give a flat input (side 0) or output (side 1) the shape that it meets, if it may."""
    shapes = [operator.in_shape, operator.out_shape]
    if not operator._adopts[side] or shapes[side] != (math.prod(shape),) or shapes[side] == shape:
        return operator
    shapes[side] = shape
    return Reshaped(operator, *shapes)


def agree(parts: Sequence[Operator], side: int, action: str) -> list[Operator]:
    """Bring the parts' inputs (side 0) or outputs (side 1) to one shape."""
    leader = next((part for part in parts if not part._adopts[side]), parts[0])
    shape = leader._sides(False)[side]
    parts = [adopt(part, side, shape) for part in parts]
    for part in parts:
        if (other := part._sides(False)[side]) != shape:
            raise ValueError(
                f"cannot {action}: {leader._expression()} has {('in', 'out')[side]}_shape {shape}, "
                f"but {part._expression()} has {other}"
            )
    return parts


def leaves(operator: Operator) -> Iterator[Operator]:
    """The operators in an expression that have no parts of their own."""
    if not operator._parts:
        yield operator
    for part in operator._parts:
        yield from leaves(part)


def bracketed(operator: Operator, *looser: type) -> str:
    """An operator's expression, in brackets if it is of a kind that binds less tightly."""
    text = operator._expression()
    return f"({text})" if isinstance(operator, looser) else text


def spans(parts: Sequence[Operator], axis: int) -> list[slice]:
    """The rows (axis 0) or columns (axis 1) of each part, when they lie end to end."""
    ends = list(accumulate((part.shape[axis] for part in parts), initial=0))
    return [slice(*pair) for pair in pairwise(ends)]


def _added(terms: Iterable[Any]) -> Any:
    return reduce(lambda a, b: None if a is None or b is None else a + b, terms)


def _summed(terms: Iterable[Taps | None]) -> Taps | None:
    listed = list(terms)
    present = [term for term in listed if term is not None]
    return Taps.sum(present) if len(present) == len(listed) else None
