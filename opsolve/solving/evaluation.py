"""Fit on one part of the data, choose on a second and report on a third."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from opsolve.core.checks import as_count, as_mask, as_weights
from opsolve.core.foreign import asoperator
from opsolve.kernels.jit import Array
from opsolve.operators.pointwise import per_column
from opsolve.selection import splits
from opsolve.selection.rules import Validation
from opsolve.selection.subject import generic_vector, used_rows
from opsolve.solvers.result import Result
from opsolve.solving.front import run
from opsolve.solving.request import Request, as_request
from opsolve.solving.tuning import subject_of


class Split(NamedTuple):
    """Three disjoint parts of an operator's rows, as boolean arrays of its `out_shape`."""

    train: Array
    validation: Array
    test: Array


def split_rows(
    A: Any,
    validation: float = 0.2,
    test: float = 0.2,
    *,
    weights: ArrayLike | None = None,
    like_gaps: bool = False,
    seed: int = 0,
) -> Split:
    """Split an operator's rows at random. Rows of zeros, or of no weight, go in no part.

    Parameters
    ----------
    validation, test
        The shares of those two parts. The rest is for training.
    like_gaps
        For an A that picks pixels: make those two from moved copies of the real gaps, since
        scattered pixels are easier to fill than holes.

    Examples
    --------
    >>> [int(part.sum()) for part in split_rows(np.ones((10, 3)))]
    [6, 2, 2]
    """
    A = asoperator(A, name="A")
    shares = splits.as_share(validation, "validation"), splits.as_share(test, "test")
    if sum(shares) >= 1:
        raise ValueError(f"validation and test add up to {sum(shares):g}, leaving nothing to train")
    used = used_rows(A._apply(generic_vector(A)), as_weights(weights, A.out_shape))
    *held, train = splits.parts(A, used, shares, like_gaps, as_count(seed, "seed"))
    return Split(train, *held)


@dataclass(frozen=True, eq=False)
class Fit:
    """One regulariser's `result` on the training part, and its weighted RMS error on each part."""

    result: Result
    train: float
    validation: float
    test: float


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What `evaluate` returns: the `fits` by name, and the `split`. It prints as a table."""

    fits: dict[str, Fit]
    split: Split = field(repr=False)

    @property
    def winner(self) -> str:
        """The name with the least validation error."""
        return min(self.fits, key=lambda name: self.fits[name].validation)

    @property
    def best(self) -> Fit:
        """The winner's fit."""
        return self.fits[self.winner]

    def __str__(self) -> str:
        width = max(map(len, self.fits))
        lines = [" " * width + "".join(f"{c:>12}" for c in ("lam", *Split._fields))]
        for name, fit in self.fits.items():
            cells = "".join(
                f"{v:12.4g}" for v in (fit.result.lam, fit.train, fit.validation, fit.test)
            )
            lines.append(f"{name:{width}}{cells}{'  best' * (name == self.winner)}")
        return "\n".join(lines)


def evaluate(
    A: Any, data: ArrayLike, *, regularizer: Any = None, split: Split | None = None, **options: Any
) -> Evaluation:
    """Fit on a training part, choose lam on a validation part, and report on a test part.

    Parameters
    ----------
    regularizer
        One, or a dictionary of several by name to compare. None is the identity.
    split
        From `split_rows`, or three boolean arrays of your own; by default 60%, 20% and 20%.
    options
        As in `solve`. Give a number as `lam` to choose nothing, or `stop="auto"` to choose the
        stopping step on the validation part.

    Examples
    --------
    >>> import opsolve as ops
    >>> p = ops.gallery.scattered(24)
    >>> evaluate(p.A, p.data, regularizer={"ridge": None, "curvature": p.regularizer}).winner
    'curvature'
    """
    named = regularizer if isinstance(regularizer, Mapping) else {"fit": regularizer}
    if not named:
        raise ValueError("regularizer is an empty dictionary: there is nothing to compare")
    if options.get("stop") is None and options.get("lam") is None:
        options["lam"] = "auto"
    if any(isinstance(v := options.get(name), str) and v != "auto" for name in ("lam", "stop")):
        raise ValueError("evaluate chooses on the validation part: lam and stop take only 'auto'")
    requests = {
        str(name): as_request(A, data, regularizer=G, **options) for name, G in named.items()
    }
    first = next(iter(requests.values()))
    split = split_rows(first.A, weights=first.weights) if split is None else _checked(split, first)
    fits = {}
    for name, request in requests.items():
        train, validation, test = (_part(request, rows) for rows in split)
        if train.rule is not None:
            train = replace(train, rule=Validation(request.A, validation.data, validation.weights))
        result = run(train)
        fits[name] = Fit(result, *(_error(part, result.x) for part in (train, validation, test)))
    return Evaluation(fits, split)


def _checked(split: Any, request: Request) -> Split:
    if len(split) != len(Split._fields):
        raise ValueError("split must hold three boolean arrays: train, validation and test")
    parts, shape = (
        [as_mask(part, "split", "for a part's rows") for part in split],
        request.A.out_shape,
    )
    if any(part.shape not in (shape, (math.prod(shape),)) for part in parts):
        raise ValueError(f"each part of split must have A's output shape, {shape}")
    parts = [part.reshape(shape) for part in parts]
    if np.sum(parts, axis=0).max() > 1:
        raise ValueError("the parts of split overlap")
    if not all((part & subject_of(request).used).any() for part in parts):
        raise ValueError("a part of split holds no data")
    return Split(*parts)


def _part(request: Request, rows: Array) -> Request:
    """The request with these rows alone; the others' values are gone."""
    weights = rows * (1.0 if request.weights is None else request.weights)
    data = np.where(per_column(rows, request.data), request.data, 0)
    return replace(request, data=data, weights=weights)


def _error(part: Request, x: Array) -> float:
    subject = subject_of(part)
    assert subject.roots is not None
    return subject.norms(x)[0] / float(np.linalg.norm(subject.roots)) / math.sqrt(subject.columns)
