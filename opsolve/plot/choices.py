"""Plots of how lam, or the stopping step, was chosen."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from opsolve.kernels.jit import Array
from opsolve.plot.canvas import axes, labelled, with_legend
from opsolve.selection.record import Selection
from opsolve.solving.paths import BiasVariance, LamPath

_SCORES = {
    "lcurve": "minus the curvature",
    "discrepancy": "residual / noise",
    "expected error": "expected error / least possible",
}


def _selection(source: Any) -> Selection:
    selection = getattr(source, "selection", source)
    if not isinstance(selection, Selection):
        raise TypeError("results must come from a solve in which a rule chose lam or stop")
    return selection


def _draw(ax: Axes, across: Array, up: Array, label: str | None, chosen: Selection | None) -> None:
    (line,) = ax.plot(across, up, label=None if chosen else label)
    if chosen:
        at, name = chosen.values == chosen.value, label or chosen.rule
        text = f"{name}: {chosen.parameter} = {chosen.value:.3g}"
        ax.plot(across[at], up[at], "o", color=line.get_color(), label=text)


def validation_curve(results: Any, *, ax: Axes | None = None) -> Axes:
    """Plot a rule's score against lam or the step, and mark the choice.

    `results` is a `Result` for which a rule chose, or a dictionary of them by label.

    Examples
    --------
    >>> import opsolve as ops
    >>> p = ops.gallery.shaw()
    >>> validation_curve(ops.solve(p.A, p.data, lam="cv")).get_xlabel()
    'lam'
    """
    runs = [(label, _selection(result)) for label, result in labelled(results)]
    ax = axes(ax)
    for label, chosen in runs:
        _draw(ax, chosen.values, chosen.scores, label, chosen)
        ax.set(xlabel=chosen.parameter, xscale="log" if chosen.parameter == "lam" else "linear")
        ax.set_ylabel(_SCORES.get(chosen.rule, "mean squared error to expect"))
    ax.set_yscale("linear" if any(np.any(chosen.scores <= 0) for _, chosen in runs) else "log")
    return with_legend(ax)


def tradeoff_curve(results: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the L-curve of a search or a path, `|G x|` against `|A x - data|`, and mark the choice.

    `results` is a `Result` for which a rule chose, a `LamPath`, or a dictionary of either.

    Examples
    --------
    >>> import opsolve as ops
    >>> p = ops.gallery.shaw()
    >>> len(tradeoff_curve(ops.solve(p.A, p.data, lam="lcurve")).lines)
    2
    """
    runs = [
        (k, run if isinstance(run, LamPath) else _selection(run)) for k, run in labelled(results)
    ]
    ax = axes(ax, xlabel=r"$\|Ax - c\|$", ylabel=r"$\|Gx\|$", xscale="log", yscale="log")
    ax.tick_params("x", which="minor", labelrotation=45)  # Over a short range, they would overlap.
    for label, run in runs:
        chosen = run if isinstance(run, Selection) else None
        _draw(ax, run.residual_norms, run.penalty_norms, label, chosen)
    return with_legend(ax)


def bias_variance(curves: BiasVariance, *, ax: Axes | None = None) -> Axes:
    """Plot what `opsolve.bias_variance` returns against lam, and mark the least sum.

    Examples
    --------
    >>> import opsolve as ops
    >>> p = ops.gallery.shaw()
    >>> len(bias_variance(ops.bias_variance(p.A, p.x, p.noise)).lines)
    4
    """
    if not isinstance(curves, BiasVariance):
        raise TypeError("curves must be what opsolve.bias_variance returns")
    ax = axes(ax, xlabel="lam", ylabel="squared error of x", xscale="log", yscale="log")
    order = np.argsort(curves.lams)
    ax.plot(curves.lams[order], curves.squared_bias[order], label="squared bias")
    ax.plot(curves.lams[order], curves.variance[order], label="variance")
    ax.plot(curves.lams[order], curves.total[order], "k", label="sum")
    ax.plot(curves.best, curves.total.min(), "ko", label=f"lam = {curves.best:.3g}")
    return with_legend(ax)
