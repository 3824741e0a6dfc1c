"""Tests for your own operators.

`check_operator` needs nothing more. `check_factory` and `opsolve.testing.strategies` need
Hypothesis.
"""

from opsolve.testing.factories import check_factory
from opsolve.testing.laws import check_operator

__all__ = ["check_factory", "check_operator"]
