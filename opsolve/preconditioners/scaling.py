"""Column scaling, for unknowns in very different units."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.operators.pointwise import Diagonal
from opsolve.preconditioners.terms import as_terms
from opsolve.solvers.direct import equilibration

_PROBES = 16


class ColumnScaling(Diagonal, native=True):
    """The post-conditioner that gives each column of the problem length 1.

    The lengths are exact where an operator knows them, and otherwise estimated to about 20% from
    16 products with its adjoint. An unknown on which nothing depends gets the factor 0.

    Parameters
    ----------
    A, regularizer, lam, weights
        As in `solve`.

    Attributes
    ----------
    factors
        One over each column's length.

    Examples
    --------
    >>> ColumnScaling([[3, 0], [4, 100]]) @ [1, 1]
    array([0.2 , 0.01])
    """

    def __init__(
        self,
        A: Any,
        regularizer: Any = None,
        lam: float | None = None,
        weights: ArrayLike | None = None,
    ) -> None:
        terms = as_terms(A, regularizer, lam, weights)
        squares = sum(map(_column_squares, terms))
        self.factors = equilibration(np.sqrt(squares), tabulated=terms[0]._tabulated)
        self.factors.flags.writeable = False
        super().__init__(self.factors)


def _column_squares(term: Operator) -> Array:
    squares = term._column_squares()
    if squares is not None:
        return np.broadcast_to(squares, term.in_shape)
    rng, squares = np.random.default_rng(0), np.zeros(term.in_shape)
    for _ in range(_PROBES):
        probe = rng.standard_normal(term.out_shape)
        if term._real_linear:
            probe = probe + 1j * rng.standard_normal(term.out_shape)
        squares += np.abs(term._apply(probe, adjoint=True)) ** 2
    return squares / _PROBES
