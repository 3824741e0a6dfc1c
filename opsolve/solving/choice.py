"""Which preconditioner runs when multigrid does not apply."""

from dataclasses import dataclass

from opsolve.core.operator import Operator
from opsolve.solving.objective import Objective


@dataclass(frozen=True, eq=False)
class Choice:
    """A preconditioner or none, why, and what it tells of the spectrum, as in `Goal`."""

    M: Operator | None = None
    name: str = "none"
    note: str = ""
    clustered: bool = False
    least: float = 0.0

    @classmethod
    def of(cls, S: Operator, name: str, note: str, least: float = 0.0) -> "Choice":
        """The choice of a post-conditioner."""
        return cls(S @ S.H, name, note, getattr(S, "_clusters", False), least)


def choose(objective: Objective, note: str) -> Choice:
    return Choice(note=note)
