"""Keep the least-norm promise under multigrid, which would add null vectors to the solution.

Multigrid runs only on equations known to be nonsingular. Cells that no datum reaches are left
out, and null vectors that are low polynomials are pinned during the solve and removed after it.
Where structure proves nothing, a trial solve with a known answer decides, and shows where to look
for null vectors that few cells hold, which are pinned too.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import Any

import numpy as np

from opsolve.core import team, vectors
from opsolve.core.checks import Shape
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.preconditioners.multigrid.equations import GridEquations
from opsolve.preconditioners.multigrid.terms import Terms
from opsolve.solvers import methods
from opsolve.solvers.stopping import Spectrum
from opsolve.solving import slack
from opsolve.solving.objective import Objective

_FIRST_STEPS, _TRIAL_STEPS = 40, 400
_TRIAL_ERROR = 1e-4


@dataclass(frozen=True, eq=False)
class Setup:
    """Equations, and what was set aside to make them nonsingular."""

    equations: GridEquations
    proven: bool  # Whether that is certain to be enough.
    unreached: Array | None = None
    pinned: Array | None = None
    null_basis: Any = None  # Orthonormal columns, dense or sparse.
    weakest: float | None = None  # The cycle's least eigenvalue, if a trial has found it.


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
        pinned.flat[slack.pivots(basis)] = True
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


def tried(setup: Setup, objective: Objective, cycle: Operator | None) -> Setup:
    """The set-up with `weakest`, if a trial finds it nonsingular once any slack cells are pinned.

    `cycle` is the preconditioner on whole grids, if it is more than one chart's multigrid.
    """
    equations, active = setup.equations, setup.equations.active
    if cycle is not None:
        N = objective.B.H @ objective.B
        return replace(setup, weakest=trial(active, np.ravel, N, cycle, _TRIAL_STEPS)[0])

    def run(equations: GridEquations, steps: int) -> tuple[float | None, Array]:
        (chart,) = equations.charts
        return trial(equations.active, chart.packing.forward, chart.matrix, chart.multigrid, steps)

    if team.current().size == 1 and not setup.proven:
        (weakest, left), (chart,) = run(equations, _FIRST_STEPS), equations.charts
        if weakest is not None:
            return replace(setup, weakest=weakest)
        region = np.abs(chart.packing.adjoint(left)) > _TRIAL_ERROR
        fits = 0 < np.count_nonzero(region) <= slack.MOST_CELLS[min(active.ndim, 3) - 1]
        if fits and (found := slack.null_vectors(chart, region)) and _unseen(objective, found[0]):
            pinned = np.zeros(active.shape, bool)
            pinned.flat[found[1]] = True
            equations = GridEquations(equations.terms, active & ~pinned)
            setup = replace(setup, equations=equations, pinned=pinned, null_basis=found[0])
    return replace(setup, weakest=run(equations, _TRIAL_STEPS)[0])


def _unseen(objective: Objective, basis: Any) -> bool:
    """Whether A and G confirm null vectors; in their squares, a very smooth one passes too."""
    rng = np.random.default_rng(0)
    null = basis @ rng.normal(size=basis.shape[1])
    rough = vectors.norm(null) / math.sqrt(len(null)) * rng.normal(size=len(null))
    assert objective.G is not None
    return all(
        vectors.norm(term.matvec(null)) <= 1e-10 * vectors.norm(term.matvec(rough))
        for term in (objective.fit, objective.G)
    )


def trial(
    active: Array, pack: Callable[[Array], Array], N: Operator, M: Operator, limit: int
) -> tuple[float | None, Array]:
    """The least eigenvalue of M N, from a solve that gets a random vector back; and its error.

    None if it does not, since a part in a null space never returns.
    """
    rng, shape = np.random.default_rng(0), active.shape
    # Noise alone holds little of any one null vector. The usual ones repeat every few cells.
    pattern = rng.uniform(-1, 1, (6,) * len(shape))[np.ix_(*(np.arange(n) % 6 for n in shape))]
    x = pack((1 + pattern + rng.uniform(-1, 1, shape)) * active)
    del pattern
    steps, spectrum = methods.cg(N, -N._apply_flat(x), M, x, 1.0), Spectrum()
    if not next(steps).gradient > 0:
        return None if vectors.largest(x) else math.inf, x
    for step in islice(steps, limit):
        if not step.rho > 0:
            break
        spectrum.extend(step.rho, step.theta)
        if vectors.largest(x) < _TRIAL_ERROR:
            spectrum.refresh()
            return spectrum.low**2, x
        if step.z is None or not vectors.largest(step.z) > 1e-13:
            break
        del step
    return None, x
