"""Which preconditioner runs instead of multigrid."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
import scipy.sparse

from opsolve.core import team, vectors
from opsolve.core.operator import Operator
from opsolve.preconditioners.multigrid.couplings import MOST_REACH, MOST_TAPS
from opsolve.preconditioners.scaling import ColumnScaling
from opsolve.preconditioners.sketch import Sketch
from opsolve.preconditioners.spectral import Spectral, impulse_response, unweighted
from opsolve.solvers import methods
from opsolve.solving import dense
from opsolve.solving.objective import Objective
from opsolve.solving.uniqueness import trial

_TRIAL_STEPS = 2000
_ALIKE = "the operators act alike all over the grid"
# Taps in A^H A. Multigrid is quicker up to the first always, and up to the second with holes.
_NARROW, _WIDE = 9, 100
_INHERITED = 2e-3  # A lower bound on the eigenvalues costs more steps than a trial.
_STIFF = 100  # From this spread of the eigenvalues, multigrid on a plain stencil is slow.
_EXACT = 1e-8  # A mismatch so small leaves no room for a null vector.


@dataclass(frozen=True, eq=False)
class Choice:
    """A preconditioner or none, why, and what it tells of the spectrum, as in `Goal`."""

    M: Operator | None = None
    name: str = "none"
    note: str = ""
    clustered: bool = False
    least: float = 0.0
    condition: float = 1.0  # How much M hides of the factor by which rounding errors grow.
    weakest: float = np.inf


def before_multigrid(objective: Objective, earlier: Choice | None, lam: float) -> Choice | None:
    """For a blur, a transform that is exact, or that a trial shows to be the quicker route.

    The trial also proves the minimiser unique, and finds the eigenvalue that bounds the error.
    `earlier` is the choice for another `lam`, which can spare the trial.
    """
    A, fit, G = objective.A, objective.fit, objective.G
    if G is None or objective.ridge or objective.exact or objective.picks or objective.real_linear:
        return None
    if A._tabulated or team.current().size > 1 or dense.work(objective) <= dense.SMALL:
        return None
    rows, columns = unweighted(fit)[0].shape
    if not columns / 2 < rows < 4 * columns:
        return None
    response = np.abs(impulse_response(fit))
    if (taps := int(np.count_nonzero(response > 1e-9 * response.max()))) <= _NARROW:
        return None
    # Multigrid needs no table of cells for a plain stencil, and no charts unless it wraps.
    stencil = fit._taps() if taps <= MOST_TAPS else None
    is_plain = stencil is not None and np.abs(stencil.offsets).max() <= MOST_REACH
    steps = taps // 6 * (taps > _WIDE) if is_plain else _patience(fit, taps)
    name = earlier.name if earlier else "auto" if steps and not is_plain else "dct"
    S = Spectral(fit, G, objective.lam, transform=name)
    if is_plain and S.spread < _STIFF:
        steps, earlier = 0, None
    M, weakest = S @ S.H, 1.0 if S.mismatch < _EXACT else None
    if weakest is None and earlier:  # No eigenvalue falls by more than lam changes.
        bound = earlier.weakest * min(lam / objective.lam, objective.lam / lam)
        weakest = bound if bound > _INHERITED else None
    if weakest is None and S.mismatch < (0.5 if steps else 1e-3):
        N, cells = objective.B.H @ objective.B, np.ones(A.in_shape, bool)
        kind = np.result_type(N.dtype, float)
        weakest, _ = trial(cells, lambda x: x.ravel().astype(kind), N, M, steps or 5)
    if weakest is None:
        return None
    return Choice(M, S.transform, _ALIKE, True, 0.0, S.spread**0.5, weakest)


def _patience(fit: Operator, taps: int) -> int:
    """The longest trial after which a transform still beats a table of cells, as measured."""
    if taps > MOST_TAPS:
        return _TRIAL_STEPS
    felt = np.abs(fit._apply(fit._apply(np.ones(fit.in_shape)), adjoint=True))
    has_holes = felt.min() < 0.01 * felt.mean()
    return taps * (taps > _WIDE or not has_holes)


def choose(objective: Objective, no_grid: str) -> Choice:
    """The first that suits of a sketch, a transform and column scaling, or none."""
    if objective.exact or team.current().slabs is not None:
        return Choice(note=no_grid)
    if dense.work(objective) <= dense.SMALL:
        return Choice(note=f"the problem is small; {no_grid}")
    terms = objective.fit, objective.G, objective.lam
    if _tall(objective):
        sketch = Sketch(*terms)
        # It stretches no vector by a factor of 2.
        return Choice(sketch @ sketch.H, "sketch", "A is tall", False, 0.25, sketch.condition)
    found = _transform(objective) or _scaling(objective)
    if found is None:
        return Choice(note=f"{no_grid}; no sketch, transform or scaling suits")
    S, name, note = found
    if not (objective.B._injective or _recovers(objective.B, S)):
        return Choice(note=f"the minimiser may not be unique, and {name} would not give the least")
    return Choice(S @ S.H, name, note)


def _tall(objective: Objective) -> bool:
    """Whether a sketch is cheap beside the iterations that it saves."""
    rows, columns = objective.A.shape
    members = team.current()
    if members.total(rows) < 4 * columns or columns > 4000 or objective.real_linear:
        return False
    row = objective.fit._combine_rows(scipy.sparse.eye_array(1, rows, format="csr"))
    most = 32 if row is None else 256 if scipy.sparse.issparse(row) else 4000
    return members.all(columns <= most)


def _transform(objective: Objective) -> tuple[Operator, str, str] | None:
    if objective.real_linear or team.current().size > 1:
        return None
    S = Spectral(objective.fit, objective.G, objective.lam)
    if S.mismatch < 0.5 and S.spread > 30:
        return S, S.transform, _ALIKE
    return None


def _scaling(objective: Objective) -> tuple[Operator, str, str] | None:
    S = ColumnScaling(objective.fit, objective.G, objective.lam)
    used = S.factors[S.factors > 0]
    if used.size and used.max() > 20 * used.min():
        return S, "column scaling", "the columns' lengths differ widely"
    return None


def _recovers(B: Operator, S: Operator) -> bool:
    """Whether B S gives a random vector back; its part in a null space would be lost."""
    z = np.random.default_rng(0).standard_normal(S.shape[1]).astype(np.result_type(B.dtype, float))
    if B._real_linear:
        z = z + 1j * z[::-1]
    if isinstance(S, ColumnScaling):
        z *= S.factors.ravel() > 0
    C = B @ S
    iteration = methods.cgls(C, -C._apply_flat(z), None, z, 1.0)
    start = next(iteration).gradient
    for step in islice(iteration, _TRIAL_STEPS):
        if vectors.norm(z) < 1e-4:
            return True
        if not step.gradient > 1e-14 * start:
            break
    return False
