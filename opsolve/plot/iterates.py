"""Plots of a run's progress."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from opsolve.core import vectors
from opsolve.core.checks import as_choice, as_finite, as_floats
from opsolve.core.foreign import asoperator
from opsolve.core.operator import Operator
from opsolve.kernels.jit import Array
from opsolve.plot.canvas import axes, counting_axes, labelled, with_legend
from opsolve.solvers.result import Result, State

_QUANTITIES = {
    "gradient": "norm of the gradient",
    "error": "estimated error",
    "residual": "norm of the residual",
    "solution": "norm of x",
}


def convergence(
    runs: Any, quantity: str = "gradient", *, ax: Axes | None = None, **style: Any
) -> Axes:
    """Plot histories against the iteration, counted from one.

    Parameters
    ----------
    runs
        A `Result` or a sequence of errors, or a dictionary of either by label.
    quantity
        The field of a result's history: "gradient", "error", "residual" or "solution".
    style
        Goes to `Axes.plot`.

    Examples
    --------
    >>> len(convergence({"slow": [1, 0.9, 0.8], "fast": [1, 0.1, 0.01]}).lines)
    2
    """
    as_choice(quantity, "quantity", _QUANTITIES)
    curves, name = [], "error"
    for label, run in labelled(runs):
        if isinstance(run, Result):
            label, name = label or run.method, _QUANTITIES[quantity]
            if np.isnan(run.history[quantity]).all():
                raise ValueError(f"runs: the {label} result has no history of the {quantity}")
            run = run.history[quantity]
        curves.append((label, as_floats(run, "runs")))
    ax = counting_axes(ax, "iteration", name)
    for label, values in curves:
        ax.plot(np.arange(len(values)) + 1, values, **{"label": label, **style})
    return with_legend(ax)


def _points(iterates: Iterable[Any], A: Operator) -> Iterator[Array]:
    """Flat vectors, one at a time, from arrays or states."""
    if not isinstance(iterates, Iterable):
        raise TypeError("iterates must be arrays or states, such as `iterate(...)` yields")
    for item in iterates:
        x = as_finite(item.x if isinstance(item, State) else item, "iterates")
        if x.size != A.shape[1]:
            raise ValueError(f"iterates have shape {x.shape}, but A takes {A.in_shape}")
        yield x.ravel()


def _problem(A: Any, data: ArrayLike) -> tuple[Operator, Array]:
    A, data = asoperator(A, name="A"), as_finite(data, "data")
    if data.size != A.shape[0] or (data.shape != A.out_shape and not A._adopts[1]):
        raise ValueError(f"data has shape {data.shape}, but A gives {A.out_shape}")
    return A, data.ravel()


def l_curve(
    A: Any, data: ArrayLike, iterates: Any, *, regularizer: Any = None, ax: Axes | None = None
) -> Axes:
    """Plot `|G x|` against `|A x - data|` for each iterate, numbering some of the steps.

    Past the corner, further steps mostly fit noise.

    Parameters
    ----------
    iterates
        Arrays or states, such as `iterate(...)` yields, or a dictionary of such runs by label.
        They are read one at a time and not kept.
    regularizer
        G; by default the identity.

    Examples
    --------
    >>> l_curve(np.eye(2), [3, 4], [[3, 0], [3, 4]]).lines[0].get_xydata()
    array([[4., 3.],
           [0., 5.]])
    """
    A, data = _problem(A, data)
    G = None if regularizer is None else asoperator(regularizer, name="regularizer")
    if G is not None and G.shape[1] != A.shape[1]:
        raise ValueError(f"regularizer takes shape {G.in_shape}, but A takes {A.in_shape}")
    ax = axes(ax, xlabel=r"$\|Ax - c\|$", ylabel=r"$\|x\|$" if G is None else r"$\|Gx\|$")
    ax.margins(0.1)
    ax.tick_params("x", which="both", labelrotation=45)  # Within a decade, the labels are long.
    for label, run in labelled(iterates):
        sizes = [
            (vectors.norm(A.matvec(x) - data), vectors.norm(x if G is None else G.matvec(x)))
            for x in _points(run, A)
        ]
        (line,) = ax.loglog(*np.reshape(sizes, (-1, 2)).T, ".-", label=label, nonpositive="mask")
        for step in _apart(np.reshape(sizes, (-1, 2))):
            ax.annotate(
                str(step + 1),
                sizes[step],
                (4, 4),
                textcoords="offset points",
                color=line.get_color(),
            )
    return with_legend(ax)


def _apart(points: Array) -> Iterator[int]:
    """Indices of points that lie far enough apart on logarithmic axes to be labelled."""
    shown = np.flatnonzero((points > 0).all(axis=1))
    logs, last = np.log(points[shown]), None
    span = np.ptp(logs, axis=0) if len(logs) else 0
    for index, place in zip(shown, logs, strict=True):
        if last is None or (abs(place - last) > 0.12 * span).any():
            last = place
            yield int(index)


def path(
    A: Any, data: ArrayLike, iterates: Any, *, x0: ArrayLike = 0, ax: Axes | None = None
) -> Axes:
    """Plot iterates of two real unknowns on the contours of `|A x - data|`.

    `iterates` is as in `l_curve`, and each path is drawn from `x0`. A star marks the minimiser
    of least norm. With a penalty, stack it into A and pad the data with zeros.

    Examples
    --------
    >>> import opsolve as ops
    >>> A, data = np.array([[2.0, 1.0], [0.0, 1.0]]), [1, 1]
    >>> ax = path(A, data, ops.iterate(A, data, method="sd"))
    """
    A, data = _problem(A, data)
    if A.shape[1] != 2 or "c" in (A.dtype.kind, data.dtype.kind):
        raise ValueError(f"A must have two real unknowns and real data, got {A!r}")
    start = next(_points([np.full(2, x0) if np.ndim(x0) == 0 else x0], A))
    paths = [(label, np.array([start, *_points(run, A)])) for label, run in labelled(iterates)]
    matrix = A.matmat(np.eye(2))
    best = np.linalg.lstsq(matrix, data)[0]
    points = np.vstack([best, start, *(steps for _, steps in paths)])
    centre, reach = (points.min(0) + points.max(0)) / 2, 0.6 * np.ptp(points, axis=0).max() or 1
    across, up = np.linspace(centre - reach, centre + reach, 301).T
    offsets = np.stack(np.meshgrid(across, up), axis=-1) - best
    # The misfit less its least value has the same contours, and shows no cancellation.
    _, values, directions = np.linalg.svd(matrix, full_matrices=False)
    excess = np.linalg.norm(offsets @ directions.T * values, axis=-1)
    ax = axes(ax, xlabel="$x_1$", ylabel="$x_2$", aspect="equal")
    if excess.any():
        levels = excess.max() * np.linspace(0.1, 1, 16) ** 2
        ax.contour(across, up, excess, levels, colors="0.8", linewidths=0.8, zorder=1)
    for label, steps in paths:
        ax.plot(*steps.T, ".-", label=label)
    ax.plot(*best, "k*", markersize=10, label="minimiser")
    return with_legend(ax)
