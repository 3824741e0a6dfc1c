"""Hands a request's solves to the rules, and puts their choice into the request."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from opsolve.core import algebra, vectors
from opsolve.kernels.jit import Array
from opsolve.selection.lams import LamScan
from opsolve.selection.record import Selection, SelectionWarning
from opsolve.selection.steps import MOST_STEPS, StepScan
from opsolve.selection.subject import Subject
from opsolve.solvers.driver import Controls
from opsolve.solvers.result import ConvergenceWarning, Result
from opsolve.solvers.stopping import Verdict
from opsolve.solving import dense
from opsolve.solving.problem import Problem
from opsolve.solving.request import Request

_SETTLED = 1e-5
_STRAIN = 1000  # Steps in a trial. Each tenfold fall of lam about triples them.
_CYCLE = 10  # Plain steps that cost as much as one under multigrid.
_EXTREME = 1e100  # The rules work with squares of the data, and products of those with lam.
_FAILURES = Verdict.MAXITER.value, Verdict.BREAKDOWN.value


class Trials:
    """A request's solves for other data and lam: the `Solver` that rules are given."""

    def __init__(self, request: Request, weights: Array | None) -> None:
        self._request, self.failure, self.is_strained = replace(request, weights=weights), "", False
        self.latest: Problem | None = None

    def problem(self, lam: float) -> Problem:
        """The set-up for this lam, with no prior and the quickest method."""
        if self.latest is None or self.latest.objective.lam != lam:
            trial = replace(self._request, lam=lam, prior=None, method="auto", earlier=self.latest)
            self.latest = trial.problem()
        return self.latest

    def is_plain(self, lam: float) -> bool:
        problem = self.problem(lam)
        return not problem.grid and problem._choice.M is None

    def solve(self, lam: float, data: Array, start: Array | None, tol: Array) -> Array:
        problem, count = self.problem(lam), data.shape[-1]
        shape, maxiter = problem.objective.A.in_shape, self._request.controls.maxiter
        rows = vectors.allocate((count, problem.objective.A.shape[1]), data.dtype)
        # Multigrid is quickest on one column at a time.
        for k in range(count) if problem.grid or count == 1 else [slice(None)]:
            part = np.ascontiguousarray(data[..., k])
            x0 = None if start is None else vectors.copy(start[:, k].reshape(shape + tol[k].shape))
            result = problem.solve(part, float(np.min(tol[k])), Controls(maxiter, None, False), x0)
            rows[k] = problem.objective.flat(result.x).T
            self._note(result)
        return rows.T

    def approach(self, lam: float, data: Array, start: Array | None, tol: Array) -> Array:
        problem = self.problem(lam)
        if problem.grid or problem._choice.least or problem._choice.clustered:
            return self.solve(lam, data, start, tol)
        # With no bound on the spectrum, `solve` runs to rounding level however loose tol is.
        # The columns are scaled to like residuals, so that one objective speaks for all.
        units = tol * vectors.norm(data.reshape(-1, len(tol)))
        units[units == 0] = 1
        shape = (*problem.objective.A.in_shape, len(tol))
        x0 = None if start is None else vectors.copy(start / units).reshape(shape)
        controls = Controls(self._request.controls.maxiter, None, False, stepwise=True)
        run = problem.steps(vectors.copy(data / units), float(tol.min()), controls, x0)
        objectives: list[float] = []
        try:
            while not _has_settled(objectives):
                state = next(run)
                x = state.x
                objectives.append(state.residual**2)
        except StopIteration as end:
            x = end.value.x
            self._note(end.value)
        self._count(len(objectives))
        return problem.objective.flat(x) * units

    def _count(self, steps: int) -> None:
        cost = _CYCLE if self.latest and self.latest.grid else 1
        self.is_strained |= cost * steps > _STRAIN and self._request.controls.maxiter is None

    def _note(self, result: Result) -> None:
        self._count(result.iterations)
        if result.reason in _FAILURES:
            self.failure = result.reason

    def iterates(self, data: Array) -> Iterator[Array]:
        """As changes from the request's x0, for data that are relative to it."""
        request = self._request
        origin = 0.0 if request.x0 is None else request.x0
        data = data.reshape(request.data.shape)
        data = data if request.x0 is None else data + request.A._apply(request.x0)
        limit = min(request.controls.maxiter or MOST_STEPS, MOST_STEPS)
        run = replace(request, data=data, dtype=data.dtype, rule=None)
        run = replace(run, controls=Controls(None, None, False, limit, stepwise=True))
        xs = _truncations(run) if run.method == "svd" else (state.x for state in run.steps())
        # A run with nothing to do has no steps.
        first = next(xs, origin + np.zeros(request.x_shape, data.dtype))
        return ((x - origin).reshape(request.A.shape[1], -1) for x in chain([first], xs))


def _has_settled(objectives: list[float]) -> bool:
    """Whether the last third of the steps gained next to nothing."""
    steps = len(objectives)
    return steps >= 12 and objectives[2 * steps // 3] - objectives[-1] <= _SETTLED * objectives[-1]


def _truncations(request: Request) -> Iterator[Array]:
    """The solutions that keep one singular value, two, and so on."""
    objective = request.problem().objective
    is_plain = request.G is request.x0 is None and not objective.real_linear
    if not is_plain or dense.work(objective) > dense.LARGEST:
        raise ValueError(
            "with method='svd', a rule for stop needs a small problem with no regularizer, lam "
            "or x0; use method='cgls'"
        )
    inverse = dense.DensePlan(objective, keep=min(request.A.shape)).inverse
    x = np.zeros(request.x_shape, request.data.dtype)
    amplitudes = inverse.left.conj().T @ objective.misfit(request.data, x)
    for direction, amplitude in zip(inverse.root.T, amplitudes, strict=True):
        x = x + np.multiply.outer(direction, amplitude).reshape(x.shape)
        yield x


def subject_of(request: Request) -> Subject:
    """The request as rules see it. One for `stop` judges the change from x0, by its norm."""
    A, stops = request.A, request.chooses == "stop"
    origin = request.x0 if stops else request.prior
    return Subject(
        A,
        algebra.Identity(A.in_shape) if stops or request.G is None else request.G,
        request.data if request.data.shape != A.out_shape else request.data[..., None],
        request.weights,
        None if origin is None else origin.reshape(A.shape[1], -1),
        partial(Trials, request),
    )


def choose_lam(requests: Sequence[Request]) -> tuple[Selection, list[Array | None]]:
    """One lam for several requests, by the first one's rule; and a start for each, or None."""
    selection, tuned = _chosen(requests)
    return selection, [request.x0 for request in tuned]


def tuned(request: Request) -> tuple[Request, Selection | None]:
    """The request with a number in place of its rule, if it has one."""
    if request.rule is None:
        return request, None
    selection, (request,) = _chosen([request])
    return request, selection


def _chosen(requests: Sequence[Request]) -> tuple[Selection, list[Request]]:
    first, subjects = requests[0], [subject_of(request) for request in requests]
    assert first.rule is not None
    if not all(subject.rows and subject.columns for subject in subjects):
        raise ValueError(f"there are no data to choose {first.chooses} by: A or weights is zero")
    size = max(vectors.largest(np.ascontiguousarray(subject.b).ravel()) for subject in subjects)
    if size and not 1 / _EXTREME < size < _EXTREME:
        raise ValueError(
            f"data of size {size:.0e} are out of range for choosing {first.chooses}; rescale them"
        )
    with vectors.scratch():
        search = LamScan if first.chooses == "lam" else StepScan
        selection, starts = first.rule.choose(search, subjects, first.noise)
    if first.chooses == "stop":
        controls = replace(first.controls, stop=int(selection.value))
        return selection, [replace(request, rule=None, controls=controls) for request in requests]
    parts = zip(requests, subjects, starts, strict=True)
    return selection, [with_lam(r, selection.value, s, start) for r, s, start in parts]


def with_lam(request: Request, lam: float, subject: Subject, start: Array | None) -> Request:
    """The request for this lam, with what a search has learnt of its solution and set-up."""
    assert isinstance(subject.solver, Trials)
    request = replace(request, lam=lam, rule=None, earlier=subject.solver.latest)
    # A start could change which of several minimisers is found, and would hide the steps.
    is_free = request.x0 is request.prior is None and not request.controls.watched
    if start is None or not is_free:
        return request
    return replace(request, x0=vectors.copy(start.reshape(request.x_shape)))


def warn_if_failed(subject: Subject) -> None:
    """Warn, at the line that called the caller, of a trial solve that fell short."""
    if subject.solver.failure:
        warnings.warn(f"not converged: {subject.solver.failure}", ConvergenceWarning, stacklevel=3)


def warn_if_doubtful(selection: Selection | None, depth: int = 1) -> None:
    """Warn at the user's line, `depth` calls above the caller's."""
    if selection is not None and selection.doubt:
        message = f"{selection.parameter}={selection.value:.3g} is in doubt: {selection.doubt}"
        warnings.warn(message, SelectionWarning, stacklevel=2 + depth)
