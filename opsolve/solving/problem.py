"""A problem, set up once and then solved for any data."""

import math
from collections.abc import Callable, Generator
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from opsolve.core import algebra, vectors
from opsolve.core.dottest import verify_terms
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.operators.pointwise import Mask
from opsolve.solvers import driver, methods
from opsolve.solvers.driver import Controls, Outcome
from opsolve.solvers.result import Result, State, summarised
from opsolve.solvers.stopping import LEEWAY, Goal, Verdict
from opsolve.solving import band, dense, given, packed, qr, refinement
from opsolve.solving.choice import Choice, before_multigrid, choose
from opsolve.solving.grids import GridPlan
from opsolve.solving.objective import Objective, Start
from opsolve.solving.picks import as_picks

METHODS = ("auto", *methods.METHODS, "svd")
_FEW = 16  # Up to this many unknowns, the SVD beats a sketch however many rows there are.
_TINY_GRID = 64  # Up to this many cells, the SVD beats multigrid.


class Problem:
    """An `Objective`, with the set-up of each route to its solution, made when first needed.

    `earlier` is the same problem with another positive lam, whose set-up is reused where it can be.
    """

    def __init__(
        self,
        A: Operator,
        G: Operator | None,
        lam: float,
        weights: Array | None = None,
        prior: Array | None = None,
        method: str = "auto",
        preconditioner: Choice | str = "auto",
        earlier: "Problem | None" = None,
    ) -> None:
        unit = verify_terms(A, G)
        # Under a plain ridge, finding out whether A picks entries would gain nothing.
        plain = G is None or (isinstance(G, algebra.Identity) and not A._picks_entries)
        picks = None if plain else as_picks(A, weights)
        self.objective, self.method = Objective(A, G, lam, weights, prior, picks, unit), method
        self._work = dense.work(self.objective)
        self._only_direct = self.objective.exact and picks is None
        self._asked = preconditioner if isinstance(preconditioner, Choice) else None
        wanted = self._asked is None and method != "svd" and not self._only_direct
        known = (earlier.transform, earlier.objective.lam) if earlier else (None, lam)
        self.transform: Choice | None = before_multigrid(self.objective, *known) if wanted else None
        wanted = wanted and self.transform is None
        before = earlier._plan if earlier else None
        self._plan: GridPlan | None = GridPlan(self.objective, before) if wanted else None
        self.grid = self._plan if self._plan and self._plan.applies else None
        self.unreached = self._plan.unreached if self._plan else None

    def solve(
        self,
        data: Array,
        tol: float,
        controls: Controls,
        x0: Array | None = None,
        *,
        centre: float = 0.0,
        span: float | None = None,
    ) -> Result:
        """Run `steps` to the end."""
        return driver.finished(self.steps(data, tol, controls, x0, centre=centre, span=span))

    def steps(
        self,
        data: Array,
        tol: float,
        controls: Controls,
        x0: Array | None = None,
        *,
        centre: float = 0.0,
        span: float | None = None,
        dtype: DTypeLike | None = None,
    ) -> Generator[State, None, Result]:
        """A solve for float64 or complex128 data. Rows that a `Mask` drops are never read.

        Parameters
        ----------
        centre
            Of several minimisers, the one nearest this constant is found.
        span
            If given, `tol` bounds the largest error as a share of this.
        dtype
            The type of x, if not the data's.
        """
        goal, kept = Goal(tol, span, self.objective.unit), np.dtype(dtype or data.dtype)
        free = self._is_free(controls)
        note = self._why_direct(controls, free)

        def run() -> Generator[State, None, Result]:
            why, limited = note, controls
            unaided = free and not (self.grid or self.transform)
            if unaided and (patience := qr.patience(self.objective)) is not None:
                if patience:
                    brief = replace(controls, maxiter=patience)
                    result = yield from self._iterative(data, x0, centre, goal, brief, kept)
                    if result.converged:
                        return result
                if found := self._qr.solve(data, x0, centre, goal):
                    x, outcome = found[0].astype(kept, copy=False), found[1]
                    return self._result(x, outcome, tol, "qr", Choice(note="A is dense or small"))
            if why is None:
                resort = unaided and self._work <= dense.AFFORDABLE
                if resort:  # Iterate only for about as long as the SVD would take.
                    limited = replace(controls, maxiter=dense.worth(self.objective))
                result = yield from self._iterative(data, x0, centre, goal, limited, kept)
                if result.converged or not resort:
                    return result
                why = f"{result.method} had not converged after {result.iterations} steps"
            keep = controls.stop
            plan = self._dense if keep is None else dense.DensePlan(self.objective, keep)
            x, outcome = plan.solve(data, x0, centre, goal)
            if plan.inverse.rank < min(self.objective.A.shape) and not self.objective.exact:
                why += f"; {plan.inverse.rank} singular values were kept"
            return self._result(x.astype(kept, copy=False), outcome, tol, "svd", Choice(note=why))

        return run()

    def _is_free(self, controls: Controls) -> bool:
        """False if the user limits or watches the steps, or brings a method or a preconditioner."""
        free = controls.maxiter is controls.stop is None and not controls.watched
        return free and self.method == "auto" and not (self._asked and self._asked.M)

    def _why_direct(self, controls: Controls, free: bool) -> str | None:
        """The reason to use the SVD, if there is one."""
        if self.method == "svd":
            if controls.stepwise:
                raise ValueError("method='svd' takes no steps; use solve, or an iterative method")
            if self._work > dense.LARGEST:
                raise ValueError(
                    f"method='svd' is for small problems, but A is {self.objective.A.shape}; "
                    "use 'auto' or 'cgls'"
                )
            return "as asked"
        if self._only_direct:
            stepping = controls.stop is not None or controls.stepwise
            if self.method != "auto" or stepping or self._work > dense.AFFORDABLE:
                raise ValueError(
                    "lam=0 with a regularizer needs an A that picks entries, such as Sample or "
                    "Mask, or a problem small enough for method='svd'; give a small positive "
                    "lam, or leave the regularizer out"
                )
            return "only the SVD reaches the limit lam=0 for this A"
        unknowns = self.objective.A.shape[1]
        if free and self._work <= (dense.AFFORDABLE if unknowns <= _FEW else dense.SMALL):
            return "the problem is small" if unknowns <= _TINY_GRID or not self.grid else None
        return None

    @cached_property
    def any_grid(self) -> GridPlan | None:
        """Multigrid if it applies, even where a transform is quicker."""
        plan = GridPlan(self.objective) if self.transform else self.grid
        return plan if plan and plan.applies else None

    @cached_property
    def _dense(self) -> dense.DensePlan:
        return dense.DensePlan(self.objective)

    @cached_property
    def _qr(self) -> qr.QRPlan:
        return qr.QRPlan(self.objective)

    @cached_property
    def _band(self) -> band.Band | None:
        return band.factorised(self.grid) if self.grid else None

    @cached_property
    def _choice(self) -> Choice:
        """The preconditioner, other than multigrid."""
        choice = self._asked or self.transform
        choice = choice or choose(self.objective, self._plan.note if self._plan else "")
        if isinstance(choice, given.Shortcut) and not choice.S._made_for(self.objective):
            choice = Choice(choice.M, choice.name, choice.note)
        if choice.M is None:
            least = self.objective.least
            return replace(choice, least=least) if least else choice
        if self.objective.exact and self.objective.picks is not None:
            unknown = Mask(~self.objective.picks.known)
            return replace(choice, M=unknown @ choice.M @ unknown)
        return choice

    def _iterative(
        self,
        data: Array,
        x0: Array | None,
        centre: float,
        goal: Goal,
        controls: Controls,
        kept: np.dtype,
    ) -> Generator[State, None, Result]:
        grid, origin = self.grid, x0
        if self._column_by_column(data, controls):
            results = []
            for k in range(data.shape[-1]):
                column, first = vectors.copy(data[..., k]), None if x0 is None else x0[..., k]
                run = self._iterative(column, first, centre, goal, controls, kept)
                results.append((yield from run))
            return summarised(results, np.stack([result.x for result in results], axis=-1))
        is_one = data.dtype == float and data.shape == self.objective.A.out_shape
        if is_one and self._is_free(controls) and self._band:
            choice = Choice(self._band, "multigrid", "few cells are unknown: one level", True)
        elif grid:
            choice = Choice(
                None, "multigrid", grid.note, grid.clustered, 0.0, grid.magnification, grid.slowest
            )
        else:
            choice = self._choice

        def finish(x: Array) -> Array:
            return grid.least(x, centre if origin is None else origin) if grid else x

        def again(x: Array, outcome: Outcome) -> refinement.Run:
            start = self._plain(data, x, centre, "cg")
            aim = _aim(
                goal, replace(choice, weakest=min(choice.weakest, refinement.WEAKEST)), "cg", start
            )
            later = replace(controls, earlier=tuple(outcome.history.tolist()))
            return _run("cg", start, aim, later, finish, kept)

        while True:
            method, start, vouched = self._begin(choice, data, x0, centre, goal, controls)
            aim = _aim(goal, choice, method, start)
            x, outcome = yield from _run(method, start, aim, controls, finish, kept)
            if outcome.verdict is Verdict.CONVERGED and not vouched:
                outcome = self._audit(data, x, method, aim, outcome)
            if grid and start.x.dtype == np.float32 and outcome.verdict is not Verdict.MAXITER:
                if outcome.verdict.success and packed.kept_accuracy(grid, start, goal):
                    break
                x0 = x if outcome.verdict.success else grid.first(data, None, centre)
            elif (x0 := self._restart(outcome, x, x0, origin)) is None:
                break
            controls = replace(controls, earlier=tuple(outcome.history.tolist()))
        if grid and outcome.verdict is Verdict.CONVERGED and grid.is_lopsided:
            x, outcome = yield from refinement.refined(grid, goal, x, outcome, again)
        return self._result(x.astype(kept, copy=False), outcome, goal.tol, method, choice)

    def _restart(
        self, outcome: Outcome, x: Array, x0: Array | None, origin: Array | None
    ) -> Array | None:
        """A start that dwarfs the solution leaves rounding errors of its own size: go on anew."""
        if outcome.verdict is not Verdict.ROUNDING or x0 is None or origin is None:
            return None
        size, last, first = (
            vectors.norm(self.objective.flat(vectors.copy(np.broadcast_to(v, x.shape))))
            for v in (x, x0, origin)
        )
        return x * (size > 1e-13 * first) if vectors.anywhere(size < 0.01 * last) else None

    def _column_by_column(self, data: Array, controls: Controls) -> bool:
        """Whether to solve the columns in turn, so that each takes the fused route."""
        objective, is_free = self.objective, self.method in ("auto", "cg") and not controls.watched
        is_plain = data.ndim > len(objective.A.out_shape) and data.dtype == float
        is_plain = is_plain and data.shape[-1] > 0 and objective.prior is None
        return is_free and is_plain and self.grid is not None and self.grid.fusable

    def _begin(
        self,
        choice: Choice,
        data: Array,
        x0: Array | None,
        centre: float,
        goal: Goal,
        controls: Controls,
    ) -> tuple[str, Start, bool]:
        """The method, its start, and whether our own levels vouch for the answer."""
        grid, auto, fused = self.grid, self.method == "auto", None
        if isinstance(choice.M, band.Band) and self.objective.picks:
            fused = choice.M.start(self.objective.picks.values(data), centre)
        elif grid and (auto or self.method == "cg"):
            fused = packed.start(grid, data, x0, centre, goal if auto else None)
        elif auto and controls.stop is None and isinstance(choice, given.Shortcut):
            fused = choice.S._fused(self.objective, data, x0, centre) if choice.clustered else None
        method = ("cg" if grid or fused else "cgls") if auto else self.method
        return method, fused or self._plain(data, x0, centre, method), bool(grid or fused)

    def _audit(self, data: Array, x: Array, method: str, goal: Goal, outcome: Outcome) -> Outcome:
        """Check a claim of convergence that a user's M, or CG's rounding, could have misled."""
        if self._asked is not None and self._asked.M is not None:
            # A singular M hides part of the gradient, which plain steps then follow.
            plain, steps = Goal(goal.tol, goal.span, goal.unit), 3 + len(outcome.history) // 10
            if self._shift(data, x, None, plain, steps) > 10 * goal.tol + 100 * goal.unit:
                return outcome._replace(verdict=Verdict.BREAKDOWN, error=math.inf)
        if method != "cg":
            return outcome
        M, steps = self._choice.M, 20 + len(outcome.history)
        error = max(self._shift(data, x, M, replace(goal, jitter=None), steps), outcome.error)
        verdict = Verdict.CONVERGED if error <= LEEWAY * goal.tol else Verdict.ROUNDING
        return Outcome(verdict, error, outcome.history)

    def _shift(self, data: Array, x: Array, M: Operator | None, goal: Goal, steps: int) -> float:
        """How far more steps of CGLS move x: with no M, a lower bound on its error."""
        start = replace(self._plain(data, x, 0.0, "cgls"), preconditioner=M)
        noise = 30 * goal.unit * vectors.norm(start.residual)
        controls = Controls(steps, progress=False)
        better, _ = driver.finished(_run("cgls", start, goal, controls, lambda x: x, x.dtype))
        move = self.objective.flat(better - x)
        change, size = vectors.norm(move), vectors.norm(self.objective.flat(x))
        if M is None:  # Here x may be zero, rightly or not.
            change = change * (vectors.norm(start.operator._apply_flat(move)) > noise)
            size = np.maximum(size, change)
        return float(np.max(vectors.ratio(change, goal.span or size), initial=0))

    def _plain(self, data: Array, x0: Array | None, centre: float, method: str) -> Start:
        """Iterate on whole grids, with the user's own operators."""
        objective, grid = self.objective, self.grid
        x = (grid or objective).first(data, x0, centre)
        B, residual = objective.B, objective.residual(data, x)
        if method == "cg":
            B, residual = B.H @ B, B._apply_flat(residual, adjoint=True)
        M = grid.preconditioner if grid else self._choice.M
        return Start(B, M, residual, objective.flat(x), lambda v: v.reshape(x.shape).copy())

    def _result(self, x: Array, end: Outcome, tol: float, method: str, choice: Choice) -> Result:
        verdict, error = end.verdict, end.error
        if verdict is Verdict.CONVERGED and (storage := np.finfo(x.dtype).eps / 4) > LEEWAY * tol:
            verdict, error = Verdict.ROUNDING, max(error, float(storage))
        return Result(
            x=x,
            converged=verdict.success,
            reason=verdict.value,
            error=error,
            iterations=len(end.history),
            lam=self.objective.lam,
            method=method,
            preconditioner=choice.name,
            note=choice.note,
            history=end.history,
        )


def _aim(goal: Goal, choice: Choice, method: str, start: Start) -> Goal:
    """The goal, with what is known of this iteration."""
    M = start.preconditioner
    jitter: list[float] = []

    def measured() -> float:
        if not jitter:
            jitter.append(given.jitter(start.operator, M, adjoint=method != "cg"))
        return jitter[0]

    return Goal(
        goal.tol,
        goal.span,
        unit=goal.unit * choice.condition,
        clustered=choice.clustered,
        least=choice.least,
        polished=start.polished,
        weakest=choice.weakest,
        conjugate=M is None and method in ("cg", "cgls", "lsqr"),
        jitter=measured if choice.condition == 1 and not choice.clustered else None,
    )


def _run(
    method: str,
    start: Start,
    goal: Goal,
    controls: Controls,
    finish: Callable[[Array], Array],
    kept: np.dtype,
) -> Generator[State, None, tuple[Array, Outcome]]:
    x, residual = start.x, start.residual
    # Squares of very large or small data would leave float64's range.
    peak, scale = vectors.largest(residual), 1.0
    if rescaled := vectors.anywhere((peak > 2.0**100) | ((peak < 2.0**-100) & (peak > 0))):
        scale = np.ldexp(0.5, np.frexp(peak)[1])
        x, residual = x / scale, residual / scale
    unit = scale * start.unit
    if goal.span and unit != 1:
        goal = replace(goal, span=goal.span / float(unit))

    def solution() -> Array:
        return finish(start.grid(x * scale if rescaled else x))

    recurrence = methods.METHODS[method]
    outcome = yield from driver.steps(
        lambda live: recurrence(start.operator, residual, start.preconditioner, x, live),
        *(x, goal, controls, lambda: solution().astype(kept, copy=False), unit),
    )
    return solution(), outcome
