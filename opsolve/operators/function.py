"""An operator from a user's two functions."""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from opsolve.core.checks import ShapeLike
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array


class Function(Operator):
    """A linear map given by two functions on shaped arrays.

    Each function gets its own copy of one array, and may return it or overwrite it.

    Parameters
    ----------
    forward, adjoint
        From `in_shape` to `out_shape`, and back.
    dtype
        The type of the numbers that the functions use, if any. A complex map must say so.
    real_linear
        Whether the map is linear over the reals only, as `numpy.conj` is. Its adjoint is then
        the one for the real part of the inner product.

    Examples
    --------
    >>> Function(lambda x: np.roll(x, 1), lambda y: np.roll(y, -1), 3, 3) @ [1, 2, 3]
    array([3., 1., 2.])
    """

    def __init__(
        self,
        forward: Callable[[Array], Array],
        adjoint: Callable[[Array], Array],
        in_shape: ShapeLike,
        out_shape: ShapeLike,
        dtype: DTypeLike | None = None,
        *,
        real_linear: bool = False,
    ) -> None:
        for name, function in (("forward", forward), ("adjoint", adjoint)):
            if not callable(function):
                raise TypeError(f"{name} must be a function, got {function!r}")
        if real_linear:
            dtype = np.result_type(np.dtype(dtype), np.complex64)
        super().__init__(in_shape, out_shape, dtype)
        self._functions = forward, adjoint
        self._real_linear = bool(real_linear)

    def forward(self, x: Array) -> Array:
        return self._functions[0](x)

    def adjoint(self, y: Array) -> Array:
        return self._functions[1](y)

    def _expression(self) -> str:
        return f"Function({getattr(self._functions[0], '__name__', '...')})"
