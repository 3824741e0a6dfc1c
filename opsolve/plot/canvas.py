"""What all plots share: their axes, and one or several labelled runs."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator


def axes(ax: Axes | None, **settings: Any) -> Axes:
    """The given axes, or those of a new figure, with these settings."""
    if ax is None:
        from matplotlib import pyplot  # It picks a backend, which users' own axes do not need.

        ax = pyplot.subplots(layout="constrained")[1]
    elif not isinstance(ax, Axes):
        raise TypeError(f"ax must be one Matplotlib Axes, got {type(ax).__name__}")
    ax.set(**settings)
    return ax


def counting_axes(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    """Axes with whole numbers across and a logarithmic scale up."""
    ax = axes(ax, xlabel=xlabel, ylabel=ylabel)
    ax.set_yscale("log", nonpositive="mask")
    if ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    return ax


def labelled(runs: Any) -> list[tuple[str | None, Any]]:
    """A dictionary's items, or one run without a label."""
    return [(str(k), v) for k, v in runs.items()] if isinstance(runs, Mapping) else [(None, runs)]


def with_legend(ax: Axes) -> Axes:
    """Add a legend if anything has a label."""
    if ax.get_legend_handles_labels()[0]:
        ax.legend()
    return ax
