"""What a rule, or a path over lam, leaves behind."""

from dataclasses import dataclass, field

from opsolve.kernels.jit import Array


class SelectionWarning(UserWarning):
    """A rule's choice of `lam` or `stop` is in doubt."""


@dataclass(frozen=True, eq=False)
class Selection:
    """How `lam` or `stop` was chosen: `Result.selection`.

    Attributes
    ----------
    parameter, value
        "lam" or "stop", and the choice.
    rule
        The rule that ran; under "auto", the one picked for this problem.
    values, scores
        The values tried, in rising order, and the rule's score for each.
    residual_norms, penalty_norms
        The weighted `|A x - data|`, and `|G (x - prior)|` (for `stop`, `|x|`), for each value.
        Under cross-validation they are those of the training part.
    noise
        The noise's standard deviation, as given or estimated; None if the rule knows neither.
    doubt
        Why the choice should not be trusted, as the `SelectionWarning` says; empty otherwise.
    """

    parameter: str
    value: float
    rule: str
    values: Array = field(repr=False)
    scores: Array = field(repr=False)
    residual_norms: Array = field(repr=False)
    penalty_norms: Array = field(repr=False)
    noise: float | None
    doubt: str
