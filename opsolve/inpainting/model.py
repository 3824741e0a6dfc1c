"""What a fill minimises, and the route to it for each channel."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby, repeat
from typing import Any

import numpy as np

from opsolve.core import team
from opsolve.core.checks import as_amount, as_choice
from opsolve.core.operator import Operator
from opsolve.inpainting import domain, edges, pixels, variation
from opsolve.inpainting.coasts import REACH
from opsolve.inpainting.mosaic import mosaic
from opsolve.inpainting.planes import Plane
from opsolve.inpainting.regularizers import ADAPTIVE, NAMED, as_regularizer, relative_steps
from opsolve.kernels.jit import Array
from opsolve.operators.pointwise import Mask
from opsolve.selection.record import Selection
from opsolve.selection.rules import Rule, Validation
from opsolve.selection.subject import Subject
from opsolve.solvers.driver import finished
from opsolve.solvers.result import Result
from opsolve.solving import refits
from opsolve.solving.bounds import Bounds, check_known
from opsolve.solving.losses import as_loss
from opsolve.solving.problem import Problem
from opsolve.solving.request import as_controls, as_lam, as_noise, as_request, on_grid
from opsolve.solving.reweighting import Column, Reweighted, Scheme
from opsolve.solving.tuning import choose_lam

_MARGIN = 12  # No adaptive regulariser looks farther from a gap.

Solved = tuple[Plane, Result, Array | None]  # The last holds the pixels that nothing reaches.


class Model:
    """The checked arguments of `inpaint` that define the objective, and the latest set-ups."""

    def __init__(
        self,
        regularizer: Any,
        lam: Any,
        noise: Any,
        spacing: Any,
        loss: Any,
        tol: Any,
        maxiter: Any,
        progress: Any,
    ) -> None:
        self._reweighted = regularizer if isinstance(regularizer, Reweighted) else None
        if self._reweighted:
            regularizer = "tension" if regularizer.start is None else regularizer.start
        self._name = None
        if isinstance(regularizer, str):
            self._name = as_choice(regularizer, "regularizer", NAMED)
        if self._reweighted and self._name in ADAPTIVE:
            raise ValueError(f"a Reweighted rule cannot start from {self._name!r}, itself a rule")
        self.regularizer, self._spacing, self._loss = regularizer, spacing, as_loss(loss)
        self._adapts = self._reweighted is not None or self._name in ADAPTIVE
        self._lam = as_lam(lam)
        self._noise = as_noise(noise, self._lam)
        self._tol = None if tol is None else as_amount(tol, "tol", positive=True)
        self._controls = as_controls(maxiter, None, progress)
        self._problems: list[tuple[tuple[Any, Any], Problem]] = []

    def solved(
        self, planes: Iterable[Plane], bounds: list[Bounds] | None, stacked: Callable
    ) -> Iterator[Solved]:
        """Solve each plane. `stacked` makes an image of all their solutions, for a user's rule."""
        if team.current().size > 1:
            self._check_shared(bounds)
        lam, selection, starts = self._lam, None, repeat(None)
        if isinstance(lam, Rule):
            planes = list(planes)
            selection, starts = self._chosen(planes, lam, stacked)
            lam = selection.value
        if bounds or self._loss or self._adapts:
            for plane, result, lost in self._in_rounds(list(planes), lam, bounds, stacked):
                yield plane, replace(result, selection=selection), lost
            return
        for plane, x0 in zip(planes, starts, strict=False):  # One at a time, to save memory.
            problem, tol = self._problem(plane, lam), self._tolerance(plane)
            options: dict = {"centre": plane.centre, "span": plane.span}
            result = problem.solve(plane.data, tol, self._controls, x0, **options)
            yield plane, replace(result, selection=selection), problem.unreached

    def _check_shared(self, bounds: Any) -> None:
        """Refuse what a team of several cannot solve."""
        for name, is_asked in (
            (f"regularizer {self._name!r}", self._name in ADAPTIVE),
            ("a Reweighted regularizer", self._reweighted),
            ("the Huber loss", self._loss),
            ("a fill within bounds", bounds is not None),
        ):
            if is_asked:
                raise ValueError(f"{name} runs in one process, and cannot be split over ranks")

    def _chosen(self, planes: list[Plane], rule: Rule, stacked: Callable) -> tuple[Selection, Any]:
        """One lam for all the planes, and a start for each or None."""
        # A user's G is bound to its grid. It may also see constants, so nothing is shifted for it.
        is_named = self._name is not None and not self._reweighted
        is_tiled = is_named and team.current().size == 1 and not isinstance(rule, Validation)
        whole, planes = planes, mosaic(planes) if is_tiled else planes
        shifts = [plane.centre * is_named for plane in planes]
        data = [np.where(p.known, p.values - s, 0) for p, s in zip(planes, shifts, strict=True)]
        is_linear, masks = not (self._adapts or self._loss), [(p.known, p.ignored) for p in planes]
        if is_linear and all(_same(masks[0], other) for other in masks):
            data = [np.stack(data, axis=-1)]  # As columns, they share the set-up and the probes.
        options: dict = {"lam": rule, "noise": self._noise}
        requests = [
            as_request(Mask(plane.known), part, regularizer=self._operator(plane, 1.0), **options)
            for plane, part in zip(planes, data, strict=False)
        ]
        if self._loss:
            requests = refits.without_outliers(requests)
        if not self._adapts:
            selection, starts = choose_lam(requests)
            found = [x for x in starts if x is not None]
            if not is_named or planes is not whole or len(found) < len(starts):
                return selection, repeat(None)
            shape = planes[0].known.shape
            columns = (c for x in found for c in np.moveaxis(x.reshape(*shape, -1), -1, 0))
            return selection, (x + shift for x, shift in zip(columns, shifts, strict=True))
        trial = copy.copy(self)
        trial._loss, trial._tol = None, refits.TRIAL_TOL
        trial._controls, trial._problems = as_controls(100, None, False), []

        def fit(subjects: Sequence[Subject], lam: float) -> list[Array]:
            parts = [
                plane.with_data(subject.data[..., 0], subject.used, shift)
                for plane, subject, shift in zip(planes, subjects, shifts, strict=True)
            ]
            return [r.x.reshape(-1, 1) for _, r, _ in trial._in_rounds(parts, lam, None, stacked)]

        def guess(lam: float, noise: float) -> float:
            if self._name == "tv":
                return 0.3 * noise / max(plane.span for plane in planes)
            return max(2 * lam, 0.05) if self._name == "edge" else lam

        return refits.by_refitting(requests, fit, guess), None

    def _tolerance(self, plane: Plane) -> float:
        if self._name == "tv":
            return self._tol or variation.TOL
        return self._tol or pixels.default_tol(plane.original.dtype, plane.span)

    def _problem(self, plane: Plane, lam: float) -> Problem:
        """The set-up for these pixels. The last few are kept, for channels and images."""
        masks = plane.fixed, plane.ignored
        for others, problem in self._problems:
            if problem.objective.lam == lam and _same(masks, others):
                return problem
        problem = Problem(Mask(masks[0]), self._operator(plane, lam), lam)
        self._problems = [(masks, problem), *self._problems[:3]]
        return problem

    def _felt(self, plane: Plane, lam: float) -> Array | None:
        """The ignored pixels, unless no gap feels them, so that a constant stencil serves."""
        ignored, reach = plane.ignored, REACH + (self._name == "edge")
        if lam or self._name is None or ignored is None:
            return ignored
        members = team.current()
        near = members.nearby(partial(domain.grown, steps=reach), ~plane.fixed, reach)
        return ignored if members.any((near & ignored).any()) else None

    def _operator(self, plane: Plane, lam: float) -> Operator:
        shape = plane.known.shape
        return as_regularizer(self.regularizer, shape, self._spacing, self._felt(plane, lam))

    def _in_rounds(
        self, planes: list[Plane], lam: float, bounds: list[Bounds] | None, stacked: Callable
    ) -> Iterator[Solved]:
        """Solve all the planes together; if only the gaps change, in the box around them."""
        for plane, limits in zip(planes, bounds or (), strict=False):
            if not lam:
                check_known(limits, plane.values, plane.known)
        box, parts = (slice(None),) * planes[0].known.ndim, planes
        if not lam and self._name in ADAPTIVE:
            box = domain.box_around(~np.all([plane.fixed for plane in planes], axis=0), _MARGIN)
            if planes[0].known[box].size < 0.8 * planes[0].known.size:
                parts = [plane.cropped(box) for plane in planes]
            else:
                box = (slice(None),) * len(box)
        problems = [self._problem(part, lam) for part in parts]
        columns = list(map(partial(self._column, box), parts, problems, bounds or repeat(None)))
        scheme = Scheme(columns, problems, self._loss, *self._rule(parts, problems, stacked))
        results = finished(scheme.steps(min(map(self._tolerance, planes)), self._controls))
        for k, (plane, column, result) in enumerate(zip(planes, columns, results, strict=True)):
            x, lost = result.x, problems[k].unreached
            if self._name == "tv" and column.bounds is None:
                known = plane.values[plane.known]
                np.clip(x, known.min(), known.max(), out=x)  # This never raises the objective.
            if parts is not planes:
                x = plane.values.copy()
                x[box] = result.x
                if lost is not None:
                    lost = np.zeros(x.shape, bool)
                    lost[box] = problems[k].unreached
            yield plane, replace(result, x=x), lost

    def _column(
        self, box: tuple[slice, ...], plane: Plane, problem: Problem, bounds: Bounds | None
    ) -> Column:
        G, lam, penalty = problem.objective.G, problem.objective.lam, None
        if bounds is not None:
            low, high = (side[box] for side in bounds)
            if plane.ignored is not None:
                low, high = (
                    np.where(plane.ignored, -np.inf, low),
                    np.where(plane.ignored, np.inf, high),
                )
            bounds = Bounds(low, high)
        if self._name == "tv":
            assert G is not None
            cells = np.arange(G.shape[1]) if lam else np.flatnonzero(domain.grown(~plane.fixed, 1))
            penalty = partial(variation.Variation, G, cells)
            if bounds is not None and low.max() <= plane.low <= plane.high <= high.min():
                bounds = None  # An optimum lies within the known values' range.
        return Column(plane.data, bounds, None, plane.centre, plane.span, penalty)

    def _rule(
        self, planes: Sequence[Plane], problems: Sequence[Problem], stacked: Callable
    ) -> tuple[Callable[[list[Array]], Iterator[Problem]] | None, int | None]:
        """How each round's problems follow from the last fills, and how many times."""
        shape, lam, users = planes[0].known.shape, problems[0].objective.lam, self._reweighted
        owners = dict(zip(problems, planes, strict=True))  # Planes with one mask share a set-up.

        def renewed(make: Callable[[Plane], Operator]) -> Iterator[Problem]:
            for old, same in groupby(problems):  # One set-up at a time, to save memory.
                yield from [Problem(old.objective.A, make(owners[old]), lam)] * len(list(same))

        def by_user(fills: list[Array]) -> Iterator[Problem]:
            assert users is not None
            G = on_grid(users.rule(stacked(fills)), "the rule's regularizer", shape)
            return renewed(lambda plane: as_regularizer(G, shape, None, plane.ignored))

        def by_edges(fills: list[Array]) -> Iterator[Problem]:
            weights = finder.weights(planes, fills)
            return renewed(lambda plane: finder.regularizer(weights, self._felt(plane, lam)))

        if self._name == "edge" and planes[0].known.size > 1:
            finder = edges.Edges(shape, relative_steps(self._spacing, len(shape)))
            return by_edges, edges.ROUNDS
        return (by_user, users.rounds) if users else (None, None)


def _same(masks: tuple[Any, Any], others: tuple[Any, Any]) -> bool:
    pairs = zip(masks, others, strict=True)
    return team.current().all(all(a is b or np.array_equal(a, b) for a, b in pairs))
