"""Property tests for functions that make operators."""

from collections.abc import Callable
from typing import Any

from opsolve.core.checks import as_count
from opsolve.testing.laws import check_operator


def check_factory(
    factory: Callable[..., Any], shapes: Any = None, *, examples: int = 50, **options: Any
) -> None:
    """Run `check_operator` on `factory(shape, **options)` for many shapes. Needs Hypothesis.

    A failure is shrunk to the smallest shape that shows it. Every run tries the same cases.

    Parameters
    ----------
    factory
        A class or function that makes an operator from a shape.
    shapes
        A strategy for the shapes; by default `strategies.shapes()`.
    examples
        How many cases to try.
    **options
        Strategies for the factory's other arguments.

    Examples
    --------
    >>> from hypothesis.strategies import sampled_from
    >>> from opsolve import Gradient
    >>> check_factory(Gradient, examples=5, boundary=sampled_from(["reflect", "wrap"]))
    """
    from hypothesis import HealthCheck, given, settings
    from hypothesis.strategies import fixed_dictionaries

    from opsolve.testing import strategies

    # Kernels compile on first use, so no example has a deadline.
    @settings(
        max_examples=as_count(examples, "examples", least=1),
        derandomize=True,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=[HealthCheck.too_slow],
    )
    @given(strategies.shapes() if shapes is None else shapes, fixed_dictionaries(options))
    def laws_hold(shape: tuple[int, ...], arguments: dict[str, Any]) -> None:
        check_operator(factory(shape, **arguments))

    laws_hold()
