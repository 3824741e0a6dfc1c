"""Plots of singular values."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from opsolve import diagnostics
from opsolve.core.checks import as_amount
from opsolve.core.foreign import asoperator
from opsolve.plot.canvas import counting_axes, labelled, with_legend


def singular_values(A: Any, k: int | None = None, *, ax: Axes | None = None, **style: Any) -> Axes:
    """Plot `diagnostics.singular_values(A, k)`. `style`, such as a label, goes to `Axes.plot`.

    Examples
    --------
    >>> singular_values(np.diag([1, 2])).lines[0].get_ydata()
    array([2., 1.])
    """
    values = diagnostics.singular_values(A, k)
    ax = counting_axes(ax, "index", "singular value")
    ax.plot(np.arange(len(values)) + 1, values, ".-", **style)
    return with_legend(ax)


def picard(
    A: Any,
    data: ArrayLike,
    k: int | None = None,
    *,
    noise: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the k largest singular values, the data's size along each, and their ratio.

    The ratio is the size of the least-squares solution along that direction. Where the data
    level off at the `noise` (a standard deviation) and the ratio climbs, x is only noise.

    Examples
    --------
    >>> picard(np.diag([1, 2]), [3, 4]).lines[2].get_ydata()
    array([2., 3.])
    """
    level = 0 if noise is None else as_amount(noise, "noise")
    values, sizes = diagnostics.picard(A, data, k)
    ax, index = counting_axes(ax, "index $i$", "size"), np.arange(len(values)) + 1
    ratios = sizes / np.where(values > 0, values, np.nan)
    ax.plot(index, values, ".-", label=r"singular value $\sigma_i$")
    ax.plot(index, sizes, "x", label=r"data $|u_i^H c|$")
    ax.plot(index, ratios, "o", fillstyle="none", label=r"solution $|u_i^H c| / \sigma_i$")
    if level:
        ax.axhline(level, color="grey", linestyle=":", label="noise")
    return with_legend(ax)


def clustering(A: Any, S: Any = None, *, ax: Axes | None = None) -> Axes:
    """Plot the singular values of A and of `A @ S`, each as shares of their largest.

    The flatter a curve, the fewer steps CGLS needs. Large operators are drawn from
    `diagnostics.spectrum`, which lumps together the values below about 1/200 of the largest.

    Parameters
    ----------
    A
        The operator. With a penalty, give `stack([A, lam**0.5 * G])`.
    S
        A post-conditioner, or a dictionary of them by label. The zeros that a wide one adds
        are left out.

    Examples
    --------
    >>> [line.get_ydata().tolist() for line in clustering(np.diag([1, 4]), np.diag([4, 1])).lines]
    [[1.0, 0.25], [1.0, 1.0]]
    """
    A = asoperator(A, name="A")
    operators = [("without S", A)]
    if S is not None:
        operators += [(name or "with S", A @ asoperator(s, name="S")) for name, s in labelled(S)]
    outlines = [(label, *diagnostics.spectrum(operator)) for label, operator in operators]
    ax = counting_axes(ax, "index", "singular value / largest")
    for label, values, counts in outlines:
        index = np.cumsum(counts) - (counts - 1) / 2
        real = (index <= min(A.shape) + 0.5) & (counts > 1e-3)
        ax.plot(index[real], values[real] / (values[0] or 1), ".-", markersize=3, label=label)
    return with_legend(ax)
