"""Which preconditioner runs when multigrid does not apply."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
import scipy.sparse

from opsolve.core import team, vectors
from opsolve.core.operator import Operator
from opsolve.preconditioners.scaling import ColumnScaling
from opsolve.preconditioners.sketch import Sketch
from opsolve.preconditioners.spectral import Spectral
from opsolve.solvers import methods
from opsolve.solving import dense
from opsolve.solving.objective import Objective

_TRIAL_STEPS = 2000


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
        return S, S.transform, "the operators act alike all over the grid"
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
