"""One factorisation for all lam, where the unknowns, or with G = I the data, are few."""

import numpy as np
import scipy.sparse

from opsolve.core import team
from opsolve.kernels.jit import Array
from opsolve.selection.modes import Modes, Reduced
from opsolve.selection.subject import Subject, squares
from opsolve.solvers.direct import Householder, dense, streamed_triangle

# Limits on the work: where factorising beats a few solves, and where it does for a dense A.
_SMALL, _DENSE = 5e8, 2e11
_MOST_MODES = 1600
_MOST_ENTRIES = 2**25  # Of a matrix that is held whole.


class Factored:
    """Exact for every lam above `floor`."""

    def __init__(self, subject: Subject, held: Subject | None) -> None:
        # A table's short columns are data, not rounding errors, however long the others are.
        self.floor = 0.0 if subject.ridge and subject.A._tabulated else 1e-17 * subject.scale
        penalty = None if subject.ridge else dense(subject.G)
        if penalty is not None and len(penalty) > penalty.shape[1]:
            penalty = np.asarray(np.linalg.qr(penalty, mode="r"))
        self.modes = Modes.of(_reduced(subject), penalty, _reduced(held) if held else None)
        self.data, self.probes = [self.modes], [self.modes.of_white_noise(subject.rows)]

    def refine(self, lam: float) -> None:
        """There is nothing to refine."""

    def solution(self, lam: float) -> Array | None:
        # Without every mode, scaled columns can leave a part in the null space.
        unknowns, modes = self.modes.basis.shape
        is_least = modes == unknowns or (self.modes.penalty == 1).all()
        return self.modes.solutions(np.array([lam]))[0] if is_least else None

    @staticmethod
    def suits(subject: Subject) -> bool:
        """Whether the factorisation is cheaper than iterating."""
        A, G = subject.A, subject.G
        if team.current().size > 1 or A._real_linear or G._real_linear:
            return False
        penalty_rows = 0 if subject.ridge else G.shape[0]
        rows, unknowns = subject.rows + penalty_rows, subject.unknowns
        modes = min(rows, unknowns)
        work = max(rows, unknowns) * modes**2
        streams, is_dense = _rows_at_hand(subject)
        # Reading a matrix whole takes an identity through every row of A, used or not.
        whole = max(A.shape[0], unknowns) * min(subject.rows, unknowns)
        fits = (streams and subject.rows > unknowns) or whole <= _MOST_ENTRIES
        fits = fits and penalty_rows * unknowns <= _MOST_ENTRIES
        return fits and modes <= _MOST_MODES and work <= (_DENSE if is_dense else _SMALL)


def _rows_at_hand(subject: Subject) -> tuple[bool, bool]:
    """Whether A gives its rows cheaply, and whether they are dense."""
    if min(subject.rows, subject.unknowns) > _MOST_MODES:
        return False, False
    row = subject.A._combine_rows(scipy.sparse.eye_array(1, subject.A.shape[0], format="csr"))
    return row is not None, isinstance(row, np.ndarray)


def _reduced(subject: Subject) -> Reduced:
    """The misfit with no more rows than unknowns, by a QR that reads A a block at a time."""
    b, n = subject.b, subject.unknowns
    if len(b) <= n:
        return Reduced(dense(subject.fit), b, 0.0)
    whole = None if _rows_at_hand(subject)[0] else dense(subject.fit)
    used = np.flatnonzero(subject.used)

    def read(rows: slice) -> Array:
        part = _rows(subject, used[rows]) if whole is None else whole[rows]
        if whole is None and subject.roots is not None:
            part = part * subject.roots[rows, None]
        return np.hstack([part, b[rows]])

    if subject.columns > n:  # Beside A, they would be most of the work.
        qr = Householder(read(slice(None))[:, :n])
        rotated = qr.rotate(b, adjoint=True)
        return Reduced(qr.triangle, rotated[:n], squares(rotated[n:]))
    R = streamed_triangle(np.zeros((n + subject.columns,) * 2, b.dtype), read, len(b))
    return Reduced(R[:n, :n], R[:n, n:], squares(R[n:, n:]))


def _rows(subject: Subject, indices: Array) -> Array:
    count = len(indices)
    parts = np.ones(count), indices, np.arange(count + 1)
    rows = subject.A._combine_rows(scipy.sparse.csr_array(parts, (count, subject.A.shape[0])))
    return rows.toarray() if scipy.sparse.issparse(rows) else rows
