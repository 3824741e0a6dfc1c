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
    fit = objective.fit
    if (taps := _blur_taps(objective)) <= _NARROW:
        return None
    is_plain = _is_plain(fit, taps)
    patience = _patience(fit, taps, is_plain)
    name = "auto" if patience and not is_plain else "dct"
    S = Spectral(fit, objective.G, objective.lam, transform=earlier.name if earlier else name)
    if is_plain and S.spread < _STIFF:  # Multigrid is quick here; only a near match beats it.
        patience, earlier = 0, None
    # No eigenvalue falls by more than lam changes.
    bound = earlier.weakest * min(lam / objective.lam, objective.lam / lam) if earlier else 0.0
    M, weakest = S @ S.H, None
    if S.mismatch < _EXACT:
        weakest = 1.0
    elif bound > _INHERITED:
        weakest = bound
    elif S.mismatch < (0.5 if patience else 1e-3):
        N, cells = objective.B.H @ objective.B, np.ones(objective.A.in_shape, bool)
        kind = np.result_type(N.dtype, float)
        weakest, _ = trial(cells, lambda x: x.ravel().astype(kind), N, M, patience or 5)
    if weakest is None:
        return None
    return Choice(M, S.transform, _ALIKE, True, 0.0, S.spread**0.5, weakest)


def _blur_taps(objective: Objective) -> int:
    """How many taps A^H A has, or 0 if this is no large, regularised blur."""
    if objective.plain or objective.exact or objective.picks or objective.real_linear:
        return 0
    if objective.A._tabulated or team.current().size > 1 or dense.work(objective) <= dense.SMALL:
        return 0
    rows, columns = unweighted(objective.fit)[0].shape
    if not columns / 2 < rows < 4 * columns:
        return 0
    response = np.abs(impulse_response(objective.fit))
    return int(np.count_nonzero(response > 1e-9 * response.max()))


def _is_plain(fit: Operator, taps: int) -> bool:
    """Whether multigrid can do without a table of cells, and without charts."""
    stencil = fit._taps() if taps <= MOST_TAPS else None
    return stencil is not None and np.abs(stencil.offsets).max() <= MOST_REACH


def _patience(fit: Operator, taps: int, is_plain: bool) -> int:
    """The longest trial after which a transform still beats multigrid, as measured."""
    if taps > MOST_TAPS:
        return _TRIAL_STEPS
    if taps > _WIDE:
        return taps // 6 if is_plain else taps
    if is_plain:
        return 0
    felt = np.abs(fit._apply(fit._apply(np.ones(fit.in_shape)), adjoint=True))
    has_holes = felt.min() < 0.01 * felt.mean()
    return 0 if has_holes else taps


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
