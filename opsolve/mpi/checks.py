"""Refusals of calls that would leave the ranks waiting, or solving another problem."""

import zlib
from collections.abc import Collection, Iterator
from dataclasses import fields, is_dataclass
from numbers import Real
from typing import Any

import numpy as np

from opsolve.core import team
from opsolve.core.checks import Shape
from opsolve.core.operator import Operator
from opsolve.operators.spread import Halo, Spread
from opsolve.selection.rules import Rule


def _outline(value: Any) -> Any:
    """What must agree of an option: its numbers and words, and of larger things only presence."""
    if isinstance(value, Real):
        return repr(float(value))
    if isinstance(value, tuple | list):
        return tuple(map(_outline, value))
    if isinstance(value, Rule) and is_dataclass(value):
        own = [getattr(value, field.name) for field in fields(value) if field.name != "data"]
        return type(value).__name__, _outline(own)
    return value if value is None or isinstance(value, str) else "given"


def match_options(options: dict[str, Any], whole: Collection[str] = ()) -> None:
    """Refuse options that differ between ranks, and add a callback if only others have one.

    Arrays hold a rank's own rows, but for those named in `whole`.
    """
    members, mine = team.current(), {}
    for name, value in options.items():
        if name in whole and value is not None:
            mine[name] = zlib.crc32(np.ascontiguousarray(value, complex).data)
        elif name in ("weights", "prior", "x0", "ignore"):
            if value is not None:
                mine[name] = True
        elif name not in ("progress", "callback"):
            mine[name] = _outline(value)
    first, *others = members.collect(mine)
    for rank, other in enumerate(others, 1):
        for name in sorted(first.keys() | other.keys()):
            if first.get(name, ...) != other.get(name, ...):
                raise ValueError(f"{name} must be alike on all ranks, but differs on 0 and {rank}")
    if members.size > 1 and options.get("method") == "svd":
        raise ValueError("method='svd' runs in one process, and cannot be split over ranks")
    # A watched solve takes other steps, so one rank's callback needs a stand-in on the rest.
    if members.any(options.get("callback") is not None) and options.get("callback") is None:
        options["callback"] = lambda state: None


def _within(operator: Operator) -> Iterator[Operator]:
    for part in operator._parts:
        yield from _within(part)
    yield operator


def _reads_other_rows(operator: Operator, shape: Shape) -> bool:
    """Whether it maps the grid to such grids, in which the first or last row reaches another."""
    axis = len(operator.out_shape) - len(shape)
    if operator.in_shape != shape or operator.out_shape[-len(shape) :] != shape:
        return False
    for row in (0, -1):
        x = np.zeros(shape)
        x[row] = 1 + np.random.default_rng(0).random(shape[1:])
        y = np.abs(operator @ x)
        felt = y.max(axis=tuple(k for k in range(y.ndim) if k != axis))
        if np.delete(felt, row).max(initial=0) > 1e-12 * felt[row]:
            return True
    return False


def no_seams(operator: Operator, shape: Shape, name: str) -> None:
    """Refuse a stencil built on a rank's own rows, which would take each cut for a border."""
    members, parts = team.current(), list(_within(operator))
    if members.size == 1:
        return
    # What holds a halo exchange has been spread already, and cannot be applied by one rank.
    local = operator.in_shape == shape and not any(isinstance(p, Halo | Spread) for p in parts)
    with team.joined(team.ALONE):
        cut = local and any(_reads_other_rows(p, shape) for p in parts if not p._tabulated)
    if members.any(cut):
        raise ValueError(
            f"{name} reads neighbouring rows, so build it on slab.window_shape: on slab.shape it "
            "would leave a seam at every cut"
        )
