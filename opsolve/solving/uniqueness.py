"""Keep the least-norm promise under multigrid, which would add null vectors to the solution.

Multigrid runs only on equations known to be nonsingular. Cells that no datum reaches are left
out, and null vectors that are low polynomials are pinned during the solve and removed after it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
import scipy.linalg

from opsolve.core import vectors
from opsolve.core.checks import Shape
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.preconditioners.multigrid.couplings import Couplings
from opsolve.preconditioners.multigrid.equations import GridEquations
from opsolve.solvers import methods
from opsolve.solvers.driver import Controls, drive
from opsolve.solvers.stopping import Goal, Verdict


@dataclass(frozen=True, eq=False)
class Setup:
    """Nonsingular equations, or None, and what was set aside to make them so."""

    equations: GridEquations | None
    unreached: Array | None = None
    pinned: Array | None = None
    null_basis: Array | None = None  # Orthonormal columns.


def nonsingular(
    couplings: Couplings,
    G: Operator,
    lam: float,
    weights: Array,
    known: Array,
    N: Callable[[], Operator],
) -> Setup:
    """Set up the equations for the cells' data `weights` and the regulariser G.

    N makes the normal operator that the solve itself will use.
    """

    def equations(without: Array | None = None) -> GridEquations:
        active = np.ones(known.shape, bool) if lam else ~known
        if without is not None:
            active &= ~without
        return GridEquations(couplings, lam or 1.0, weights if lam else None, active)

    degrees = [
        min(d, n - 1) if n == 1 or d < math.inf else d
        for d, n in zip(G._null_degrees(), known.shape, strict=True)
    ]
    if max(degrees) < math.inf:
        basis = _polynomial_null_space(G, known, tuple(map(int, degrees)))
        if basis is None:
            return Setup(equations())
        pinned = np.zeros(known.shape, bool)
        pinned.flat[scipy.linalg.qr(basis.T, mode="r", pivoting=True)[1][: basis.shape[1]]] = True
        return Setup(equations(pinned), pinned=pinned, null_basis=basis)
    constant = tuple(axis for axis, degree in enumerate(degrees) if degree == 0)
    chosen, unreached = equations(), None
    if not known.any(axis=constant).all() and (lost := chosen.unreached()).any():
        chosen, unreached = equations(lost), lost
    fixed = known if unreached is None else known | unreached
    proven = fixed.any(axis=constant).all() or _recovers(chosen, N())
    return Setup(chosen if proven else None, unreached)


def _polynomials(shape: Shape, degrees: Shape, cells: Array) -> Array:
    """The monomials up to `degrees`, at flat indices."""
    places = [
        (i + 0.5) / n - 0.5 for i, n in zip(np.unravel_index(cells, shape), shape, strict=True)
    ]
    powers = product(*(range(degree + 1) for degree in degrees))
    return np.stack([math.prod(map(np.power, places, power)) for power in powers], axis=1)


def _null_space(matrix: Array, scale: float) -> Array:
    square = np.linalg.qr(matrix, mode="r")
    _, values, rows = np.linalg.svd(square)
    return rows[np.count_nonzero(values > 1e-11 * scale) :].T


def _polynomial_null_space(G: Operator, known: Array, degrees: Shape) -> Array | None:
    """The polynomials that vanish under G and on the known cells, if there are any."""
    if not any(degrees) and known.any():
        return None
    cells = np.flatnonzero(known)
    for some in (cells[:: len(cells) // 200 + 1], cells):  # A few cells usually settle it.
        free = _null_space(_polynomials(known.shape, degrees, some), math.sqrt(len(some)))
        if not free.size:
            return None
    candidates = _polynomials(known.shape, degrees, np.arange(known.size)) @ free
    rough = vectors.norm(G.matvec(np.random.default_rng(0).random(known.size)))
    null = _null_space(G.matmat(candidates).real, 1e-3 * rough)
    return np.linalg.qr(candidates @ null)[0] if null.size else None


def _recovers(equations: GridEquations, N: Operator) -> bool:
    """Whether a solve gets a random vector back; it would lose the part in any null space."""
    rng, shape = np.random.default_rng(0), equations.active.shape
    # Noise alone holds little of any one null vector. The usual ones repeat every few cells.
    pattern = rng.uniform(-1, 1, (6,) * len(shape))[np.ix_(*(np.arange(n) % 6 for n in shape))]
    x = (1 + pattern + rng.uniform(-1, 1, shape)) * equations.active
    if len(equations.charts) == 1:
        (chart,) = equations.charts
        x, N, M = chart.packing.pack(x), chart.matrix, chart.multigrid
    else:
        x, M = x.ravel(), equations.preconditioner
    s, goal = -N._apply_flat(x), Goal(1e-5, span=1.0, clustered=True)
    outcome = drive(
        lambda live: methods.cg(N, s, M, x, live), x, goal, Controls(300, None, False), x.copy
    )
    return outcome.verdict is Verdict.CONVERGED and vectors.largest(x) < 1e-4
