"""Keep the least-norm promise under multigrid, which would add null vectors to the solution.

Multigrid runs only on equations known to be nonsingular. Cells that no datum reaches are left
out, and null vectors that are low polynomials are pinned during the solve and removed after it.
Where structure proves nothing, a trial solve with a known answer decides.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice, product

import numpy as np
import scipy.linalg

from opsolve.core import team, vectors
from opsolve.core.checks import Shape
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.preconditioners.multigrid.equations import GridEquations
from opsolve.preconditioners.multigrid.terms import Terms
from opsolve.solvers import methods
from opsolve.solvers.stopping import Spectrum
from opsolve.solving.objective import Objective

_TRIAL_STEPS = 400
_TRIAL_ERROR = 1e-4


@dataclass(frozen=True, eq=False)
class Setup:
    """Equations, and what was set aside to make them nonsingular."""

    equations: GridEquations
    proven: bool  # Whether that is certain to be enough.
    unreached: Array | None = None
    pinned: Array | None = None
    null_basis: Array | None = None  # Orthonormal columns.


def nonsingular(objective: Objective, terms: Terms) -> Setup:
    """Set up an objective's equations, without the null vectors that structure reveals."""
    G, picks = objective.G, objective.picks
    assert G is not None

    def equations(without: Array | None = None) -> GridEquations:
        active = ~picks.known if picks and objective.exact else np.ones(G.in_shape, bool)
        return GridEquations(terms, active if without is None else active & ~without)

    members = team.current()
    shape = (members.total(G.in_shape[0]), *G.in_shape[1:])
    degrees = [
        min(d, n - 1) if n == 1 or d < math.inf else d
        for d, n in zip(members.greatest(np.array(G._null_degrees(), float)), shape, strict=True)
    ]
    if max(degrees) == math.inf and terms.couplings.joins_all():
        degrees = [0] * len(degrees)
    if picks and not any(degrees) and members.any(picks.known.any()):
        return Setup(equations(), True)
    if max(degrees) < math.inf and members.size == 1:
        basis = _polynomial_null_space(objective, G, tuple(map(int, degrees)))
        if basis is None:
            return Setup(equations(), True)
        pinned = np.zeros(G.in_shape, bool)
        pinned.flat[scipy.linalg.qr(basis.T, mode="r", pivoting=True)[1][: basis.shape[1]]] = True
        return Setup(equations(pinned), True, pinned=pinned, null_basis=basis)
    constant = tuple(axis for axis, degree in enumerate(degrees) if degree == 0)
    fixed = picks.known if picks else np.zeros(G.in_shape, bool)
    chosen, unreached = equations(), None
    anchored = members.all(fixed.any(axis=constant).all())
    if not anchored and members.any((lost := chosen.unreached()).any()):
        chosen, unreached = equations(lost), lost
        anchored = members.all((fixed | lost).any(axis=constant).all())
    return Setup(chosen, anchored, unreached)


def _polynomials(shape: Shape, degrees: Shape, cells: Array) -> Array:
    """The monomials up to `degrees`, at flat indices."""
    if not any(degrees):
        return np.ones((len(cells), 1))
    indices = np.unravel_index(cells, shape)
    places = [(i + 0.5) / n - 0.5 for i, n in zip(indices, shape, strict=True)]
    powers = product(*(range(degree + 1) for degree in degrees))
    return np.stack([math.prod(map(np.power, places, power)) for power in powers], axis=1)


def _null_space(matrix: Array, scale: float) -> Array:
    square = np.linalg.qr(matrix, mode="r")
    _, values, rows = np.linalg.svd(square)
    return rows[np.count_nonzero(values > 1e-11 * scale) :].T


def _annihilated(operator: Operator, candidates: Array, unit: float) -> Array:
    """The combinations of the candidates that the operator takes to zero."""
    rough = vectors.norm(operator.matvec(np.random.default_rng(0).random(len(candidates))))
    images = operator.matmat(candidates)
    images = np.vstack([images.real, images.imag]) if images.dtype.kind == "c" else images
    return candidates @ _null_space(images, 5e12 * unit * rough)


def _polynomial_null_space(objective: Objective, G: Operator, degrees: Shape) -> Array | None:
    """The polynomials that neither the data nor G see, if there are any."""
    shape, picks = G.in_shape, objective.picks
    if picks is None:
        everything = _polynomials(shape, degrees, np.arange(G.shape[1]))
        candidates = _annihilated(objective.fit, everything, objective.unit)
    else:
        cells = np.flatnonzero(picks.known)
        for some in (cells[:: len(cells) // 200 + 1], cells):  # A few cells usually settle it.
            free = _null_space(_polynomials(shape, degrees, some), math.sqrt(len(some)))
            if not free.size:
                return None
        candidates = _polynomials(shape, degrees, np.arange(G.shape[1])) @ free
    null = _annihilated(G, candidates, objective.unit) if candidates.size else candidates
    return np.linalg.qr(null)[0] if null.size else None


def trial(active: Array, pack: Callable[[Array], Array], N: Operator, M: Operator) -> float | None:
    """The least eigenvalue of M N, from a solve that gets a random vector back.

    None if it does not, since a part in a null space never returns.
    """
    rng, shape = np.random.default_rng(0), active.shape
    # Noise alone holds little of any one null vector. The usual ones repeat every few cells.
    pattern = rng.uniform(-1, 1, (6,) * len(shape))[np.ix_(*(np.arange(n) % 6 for n in shape))]
    x = pack((1 + pattern + rng.uniform(-1, 1, shape)) * active)
    del pattern
    steps, spectrum = methods.cg(N, -N._apply_flat(x), M, x, 1.0), Spectrum()
    if not next(steps).gradient > 0:
        return None if vectors.largest(x) else math.inf
    for step in islice(steps, _TRIAL_STEPS):
        if not step.rho > 0:
            break
        spectrum.extend(step.rho, step.theta)
        if vectors.largest(x) < _TRIAL_ERROR:
            spectrum.refresh()
            return spectrum.low**2
        if step.z is None or not vectors.largest(step.z) > 1e-13:
            break
        del step
    return None
