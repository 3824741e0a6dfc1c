"""Which pixels take part in a fill."""

import numpy as np

from opsolve.core import team
from opsolve.kernels.jit import Array


def touching_border(gaps: Array) -> Array:
    """The gaps that reach the border, moving along the axes."""
    from scipy.ndimage import label

    members = team.current()
    labels, count = label(gaps)
    outer = np.zeros(count + 1, bool)
    for axis, size in enumerate(gaps.shape):
        if size > 1 and (axis or members.size == 1):
            outer[labels.take([0, -1], axis)] = True
    outer[0] = False
    ends = labels[[0, -1]]
    while members.size > 1:  # Pass it on from slab to slab, until no gap is newly reached.
        fresh = ends[members.beside(outer[ends], True) & ~outer[ends] & (ends > 0)]
        outer[fresh] = True
        if not members.any(fresh.size):
            break
    return outer[labels]


def beyond(distance: float, known: Array, steps: list[float]) -> Array:
    """The pixels farther than `distance` from every known one."""
    from scipy.ndimage import distance_transform_edt

    def far(known: Array) -> Array:
        return distance_transform_edt(~known, steps) > distance if known.any() else ~known

    return team.current().nearby(far, known, distance / steps[0] + 1)


def grown(mask: Array, steps: int) -> Array:
    """The pixels within so many steps along the axes of the mask."""
    for _ in range(steps):
        source, mask = mask, mask.copy()
        for axis in range(mask.ndim):
            old, new = np.moveaxis(source, axis, 0), np.moveaxis(mask, axis, 0)
            new[1:] |= old[:-1]
            new[:-1] |= old[1:]
    return mask


def box_around(mask: Array, margin: int) -> tuple[slice, ...]:
    """The least box that holds the mask and a margin; the whole grid if the mask is empty."""
    axes = range(mask.ndim)
    lines = (np.ravel(mask.any(axis=tuple(a for a in axes if a != axis))) for axis in axes)
    return tuple(
        slice(max(line.argmax() - margin, 0), len(line) - line[::-1].argmax() + margin)
        for line in lines
    )
