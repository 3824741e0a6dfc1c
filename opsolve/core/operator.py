"""The base class of all operators."""

import math
import numbers
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator

from opsolve.core import vectors
from opsolve.core.checks import Shape, ShapeLike, as_count, as_floats, as_shape, float_type
from opsolve.core.taps import Taps
from opsolve.kernels.jit import Array

_MOST_DENSE_ENTRIES = 2**28
_FIXED = {"in_shape", "out_shape", "shape", "dtype"}
_TRAITS = {
    *("_native", "_picks_entries", "_injective", "_known", "_taps", "_normal_taps"),
    *("_null_degrees", "_column_squares", "_combine_rows", "_entries"),
    *("_into", "_apply_flat", "H"),
}


class Operator(LinearOperator):
    """A lazy linear map from arrays of `in_shape` to arrays of `out_shape`.

    A subclass calls `super().__init__` and defines `forward` and `adjoint`. Results have the
    input's precision, and are complex if the input or the operator is.

    Parameters
    ----------
    in_shape, out_shape
        The shapes of x and of `A @ x`.
    dtype
        The type of the operator's own numbers, if it has any. A complex operator must say so.

    Examples
    --------
    >>> class Reverse(Operator):
    ...     def __init__(self, size):
    ...         super().__init__(size, size)
    ...     def forward(self, x):
    ...         return x[::-1]
    ...     def adjoint(self, y):
    ...         return y[::-1]
    >>> (2 * Reverse(3)) @ [1, 2, 3]
    array([6., 4., 2.])
    """

    __array_ufunc__ = None  # NumPy then leaves `array @ A` and `array * A` to us.

    # A native operator's methods take a trailing axis of columns, leave their input alone and
    # return a new array of the right type; its adjoint is tested. Others are guarded and checked.
    _native: ClassVar[bool] = False
    # What an operator may tell of its structure. The defaults are always safe.
    _parts: "tuple[Operator, ...]" = ()
    _adopts = (False, False)  # Whether a flat input, or output, takes the shape that it meets.
    _picks_entries = False  # No row has two nonzeros, so A^H W A is diagonal.
    _injective = False
    _real_linear = False  # Linear over the reals only.
    _tabulated = False  # Its entries are data, so no column is a mere rounding error.

    def __init_subclass__(cls, *, native: bool = False) -> None:
        if native:
            cls._native = True
            return
        owners = (next(c for c in cls.__mro__ if m in vars(c)) for m in ("forward", "adjoint"))
        if cls._native and not all(vars(owner).get("_native") for owner in owners):
            # What a built-in told of itself no longer describes a user's changed version.
            for name in _TRAITS - vars(cls).keys():
                setattr(cls, name, vars(Operator)[name])

    def __init__(
        self, in_shape: ShapeLike, out_shape: ShapeLike, dtype: DTypeLike | None = None
    ) -> None:
        self.in_shape: Shape = as_shape(in_shape, "in_shape")
        self.out_shape: Shape = as_shape(out_shape, "out_shape")
        own = float_type(dtype)
        self._own_dtype = None if dtype is None else own
        super().__init__(own, (math.prod(self.out_shape), math.prod(self.in_shape)))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and name in self.__dict__:
            raise AttributeError(f"operators are immutable: {name} cannot be changed")
        object.__setattr__(self, name, value)

    def forward(self, x: Array) -> Array:
        """Return A x for an array of `in_shape`. Subclasses define it; callers use `A @ x`."""
        raise NotImplementedError(f"{type(self).__name__} must define forward(x)")

    def adjoint(self, y: Array) -> Array:
        """Return A^H y for an array of `out_shape`. Subclasses define it; callers use `A.H @ y`."""
        raise NotImplementedError(f"{type(self).__name__} must define adjoint(y)")

    def _known(self) -> Array | None:
        """The diagonal of A^H A as a boolean array, if A copies distinct entries."""
        return None

    def _taps(self) -> Taps | None:
        """The operator as constant stencil data, if it is one."""
        return None

    def _normal_taps(self) -> Taps | None:
        """A^H A as constant stencil data, if it is one."""
        taps = self._taps()
        normal = None if taps is None else taps.adjoint().after(taps)
        return None if normal is None else normal.lifted(len(self.in_shape))

    def _null_degrees(self) -> tuple[float, ...]:
        """Along each axis, a degree that bounds every null vector as a polynomial."""
        return (0 if self._injective else math.inf,) * len(self.in_shape)

    def _column_squares(self, row_weights: Array | None = None) -> Array | None:
        """The diagonal of A^H W A, of `in_shape`, if it is cheap. There is one weight a row."""
        if not self._picks_entries:
            return None
        rows = self._apply(np.ones(self.in_shape))
        if row_weights is not None:
            rows *= row_weights.reshape(self.out_shape)
        return self._apply(rows, adjoint=True).real

    def _combine_rows(self, mixer: Any) -> Any:
        """`mixer @ A` as a dense or sparse matrix, if it is cheap; `mixer` is either kind."""
        if not self._picks_entries:
            return None
        values = self.matvec(np.ones(self.shape[1]))
        rows = np.flatnonzero(values)
        columns = np.rint((self.matvec(np.arange(self.shape[1]))[rows] / values[rows]).real)
        return mixer @ csr_array((values[rows], (rows, columns.astype(np.intp))), shape=self.shape)

    def _entries(self, rows: slice, columns: slice) -> Array | None:
        """A block of the matrix, to be left unchanged, if it is stored as a dense array."""
        return None

    def _expression(self) -> str:
        return type(self).__name__

    def _checked(self, values: ArrayLike, adjoint: bool) -> Array:
        """An input as `_apply` takes it, or an error."""
        x, shape = as_floats(values, "the input"), self.out_shape if adjoint else self.in_shape
        if x.shape != shape and x.shape[:-1] != shape:
            name = self._expression() + (".H" if adjoint else "")
            raise ValueError(f"{name} takes shape {shape}, got {x.shape}")
        return self._promoted(x)

    def _promoted(self, x: Array) -> Array:
        if self.dtype.kind == "c" and x.dtype.kind != "c":
            return vectors.copy(x, np.result_type(x.dtype, np.complex64))
        return x

    def _apply(self, x: Array, adjoint: bool = False) -> Array:
        """Apply to contiguous floats of the right shape, or with one more axis; return new ones."""
        if self.dtype.kind == "c":
            x = self._promoted(x)
        if self._native:
            return self.adjoint(x) if adjoint else self.forward(x)
        if x.dtype.kind == "c" and self.dtype.kind != "c":
            # Code written for real numbers may drop an imaginary part, so it never sees one.
            return np.asarray(self._apply(x.real, adjoint) + 1j * self._apply(x.imag, adjoint))
        source, target = self._sides(adjoint)
        if x.ndim == len(source):
            return vectors.copy(self._call(vectors.copy(x), adjoint), x.dtype)
        out = vectors.allocate(target + x.shape[len(source) :], x.dtype)
        for column in range(x.shape[-1]):
            out[..., column] = self._call(vectors.copy(x[..., column]), adjoint)
        return out

    def _into(self, x: Array, out: Array, adjoint: bool, factor: float, add: bool) -> None:
        """Set out to `factor * self._apply(x, adjoint)`, or add that to it.

        Both are contiguous, of one type and apart in memory. Only their sizes matter, not shapes.
        """
        y = self._apply(self._shaped(x, out, adjoint), adjoint)
        vectors.axpby(factor, y.ravel(), float(add), out.ravel())

    def _shaped(self, x: Array, out: Array, adjoint: bool) -> Array:
        """The input of `_into` as `_apply` takes it."""
        columns = (x.size + out.size) // (sum(self.shape) or 1)
        return x.reshape(self._sides(adjoint)[0] + (() if columns == 1 else (columns,)))

    def _call(self, x: Array, adjoint: bool) -> Array:
        """Call a user's method on one array, and check what it returns."""
        y = np.asarray(self.adjoint(x) if adjoint else self.forward(x))
        if y.shape != (shape := self._sides(adjoint)[1]):
            raise ValueError(f"{self._method(adjoint)} returned shape {y.shape}, not {shape}")
        if y.dtype.kind == "c" and x.dtype.kind != "c":
            raise TypeError(
                f"{self._method(adjoint)} returned complex values; make it with dtype=complex"
            )
        return y

    def _method(self, adjoint: bool) -> str:
        return f"the {'adjoint' if adjoint else 'forward'} function of {self._expression()}"

    def _sides(self, adjoint: bool) -> tuple[Shape, Shape]:
        return (self.out_shape, self.in_shape) if adjoint else (self.in_shape, self.out_shape)

    def _apply_flat(self, v: Array, adjoint: bool = False) -> Array:
        """As `_apply`, on a vector of shape (n,) or (n, k)."""
        source = self.out_shape if adjoint else self.in_shape
        if v.ndim == 1:
            return self._apply(v.reshape(source), adjoint).ravel()
        y = self._apply(v.reshape(source + v.shape[1:]), adjoint)
        return y.reshape((self.shape[adjoint], *v.shape[1:]))

    def _multiply(self, v: ArrayLike, adjoint: bool, out: Array | None, columns: bool) -> Array:
        array, size = as_floats(v, "the vector"), self.shape[not adjoint]
        shape = array.shape
        if (columns or shape != (size,)) and not (
            len(shape) == 2 and shape[0] == size and (columns or shape[1] == 1)
        ):
            wanted = f"({size}, k)" if columns else f"({size},) or ({size}, 1)"
            raise ValueError(f"expected shape {wanted}, got {array.shape}; `A @ x` takes grids")
        y = self._apply_flat(array, adjoint)
        if out is None:
            return y
        if out.shape != y.shape:
            raise ValueError(f"out has shape {out.shape}, but the result has shape {y.shape}")
        np.copyto(out, y, casting="same_kind")
        return out

    def matvec(self, v: ArrayLike, out: Array | None = None) -> Array:
        """Return A v for a flat vector, of shape (n,) or (n, 1)."""
        return self._multiply(v, False, out, columns=False)

    def rmatvec(self, v: ArrayLike, out: Array | None = None) -> Array:
        """Return A^H v for a flat vector, of shape (m,) or (m, 1)."""
        return self._multiply(v, True, out, columns=False)

    def matmat(self, v: ArrayLike, out: Array | None = None) -> Array:
        """Return A V for a matrix of shape (n, k)."""
        return self._multiply(v, False, out, columns=True)

    def rmatmat(self, v: ArrayLike, out: Array | None = None) -> Array:
        """Return A^H V for a matrix of shape (m, k)."""
        return self._multiply(v, True, out, columns=True)

    # The names by which SciPy and PyLops call an operator from within their own expressions.
    _matvec, _rmatvec, _matmat, _rmatmat = matvec, rmatvec, matmat, rmatmat

    def todense(self) -> Array:
        """Return the matrix, of shape (m, n), for checks on small problems."""
        rows, columns = self.shape
        if rows * columns > _MOST_DENSE_ENTRIES:
            raise ValueError(f"a {rows} x {columns} matrix is too large for todense")
        if rows < columns > 256 and not self._real_linear:
            return self.rmatmat(np.eye(rows, dtype=self.dtype)).conj().T
        step = max(2**22 // (columns or 1), 1)  # A whole identity could dwarf the result.
        starts = range(0, columns or 1, step)
        units = (np.eye(columns, min(step, columns - k), -k, self.dtype) for k in starts)
        return np.hstack([self.matmat(block) for block in units])

    def to_pylops(self) -> Any:
        """Return this operator as a `pylops.LinearOperator`."""
        import pylops

        return pylops.LinearOperator(self, name=type(self).__name__)

    def eigs(self, *args: Any, **options: Any) -> Array:
        """Return eigenvalues by PyLops's `eigs`, which its sparse solvers call for their step."""
        return self.to_pylops().eigs(*args, **options)

    # PyLops reads these, so shapes survive its expressions. A subclass may reuse the names.
    dims = cached_property(lambda self: self.in_shape or (1,))
    dimsd = cached_property(lambda self: self.out_shape or (1,))
    clinear = cached_property(lambda self: not self._real_linear)

    @property
    def H(self) -> "Operator":
        """The adjoint: the conjugate transpose."""
        return algebra.Adjoint(self)

    @property
    def T(self) -> "Operator":
        """The transpose."""
        return algebra.Conjugate(self.H) if self.dtype.kind == "c" else self.H

    def _adjoint(self) -> "Operator":
        return self.H

    def _transpose(self) -> "Operator":
        return self.T

    def __matmul__(self, other: Any) -> Any:
        if foreign.is_operator(other):
            return algebra.Product(self, foreign.asoperator(other))
        return self._apply(self._checked(other, False))

    def __rmatmul__(self, other: Any) -> "Operator":
        return algebra.Product(foreign.asoperator(other), self)

    def __add__(self, other: Any) -> "Operator":
        return algebra.Sum(self, foreign.asoperator(other))

    def __radd__(self, other: Any) -> "Operator":
        if isinstance(other, int) and other == 0:  # The built-in `sum` starts here.
            return self
        return algebra.Sum(foreign.asoperator(other), self)

    def __sub__(self, other: Any) -> "Operator":
        return self + -foreign.asoperator(other)

    def __rsub__(self, other: Any) -> "Operator":
        return foreign.asoperator(other) + -self

    def __mul__(self, factor: Any) -> "Operator":
        if isinstance(factor, np.ndarray) and factor.ndim == 0:
            factor = factor.item()
        if isinstance(factor, LinearOperator) and not isinstance(factor, Operator):
            return NotImplemented  # SciPy writes the adjoints of its own products with *.
        if not isinstance(factor, numbers.Number):
            raise TypeError(
                "* is for scalars: use Diagonal(w) for weights, and @ to apply or compose"
            )
        return algebra.Scaled(factor, self)

    def __truediv__(self, divisor: complex) -> "Operator":
        if foreign.is_operator(divisor) or np.ndim(divisor):
            raise TypeError("/ is for scalars: use solve(A, data) to invert an operator")
        return self * (1 / divisor)

    def __neg__(self) -> "Operator":
        return self * -1

    def __pow__(self, power: int) -> "Operator":
        if self.in_shape != self.out_shape:
            raise ValueError(f"** needs equal shapes, got {self.in_shape} -> {self.out_shape}")
        count = as_count(power, "the power")
        return algebra.Product(*[self] * count) if count else algebra.Identity(self.in_shape)

    def __repr__(self) -> str:
        return f"<{self._expression()}: {self.in_shape} -> {self.out_shape}, {self.dtype}>"

    def dot(self, other: Any) -> Any:
        """As `A @ other`, except that a flat vector or columns give flat results, as in SciPy."""
        if foreign.is_operator(other):
            return self @ other
        x = as_floats(other, "the input")
        return self._apply_flat(x) if x.ndim <= 2 and x.shape[:1] == self.shape[1:] else self @ x

    __rmul__ = __mul__
    __call__ = dot


from opsolve.core import algebra, foreign  # noqa: E402  (their classes derive from Operator)
