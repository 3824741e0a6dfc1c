"""What the command says of each file."""

from typing import Any

import numpy as np

from opsolve.core import team
from opsolve.files.filling import Fill
from opsolve.files.gaps import Gaps
from opsolve.kernels.jit import Array

Report = dict[str, Any]


def _count(mask: Array) -> int:
    """Pixels, counting one that is marked in any band."""
    marked = np.logical_or.reduce(list(np.moveaxis(mask, -1, 0)))
    return team.current().total(int(np.count_nonzero(marked)))


def measure(fill: Fill, gaps: Gaps) -> Report:
    """The figures of one fill."""
    result = fill.result
    return {
        "shape": list(fill.picture.grid),
        "bands": fill.picture.pixels.shape[-1],
        "dtype": fill.picture.pixels.dtype.name,
        "filled": _count(fill.filled),
        "left": _count(fill.left),
        "collar": _count(gaps.collar),
        "converged": bool(result.converged) if result else True,
        "iterations": int(result.iterations) if result else 0,
        "lam": float(result.lam) if result else 0.0,
        "seconds": round(fill.seconds, 4),
    }


def summary(report: Report) -> str:
    """One line for a file that was written."""
    share = report["filled"] / np.prod(report["shape"])
    parts = [
        f"filled {report['filled']:,} pixels ({share:.1%}) in {report['seconds']:.2f} s, "
        f"{report['iterations']} iterations, {report['regularizer']}, lam {report['lam']:.3g}"
    ]
    if not (report["filled"] or report["lam"]):
        parts = ["nothing to fill, so copied"]
    if report["collar"]:
        parts.append(f"left {report['collar']:,} nodata pixels on the border (see --fill-border)")
    if report["left"] > report["collar"]:
        parts.append(f"left {report['left'] - report['collar']:,} pixels out of reach")
    return f"{report['input']} -> {report['output']}: {'; '.join(parts + report['notes'])}"
