"""The "edge" regulariser, which smooths along the image's edges and hardly across them.

Each pixel is linked to its neighbours in several directions. A link is strong where the current
fill, over all channels and a small neighbourhood, varies least in that direction.
"""

import math
from collections.abc import Sequence
from functools import partial, reduce
from itertools import combinations_with_replacement, product

import numpy as np

from opsolve.core import vectors
from opsolve.core.checks import Shape
from opsolve.core.operator import Operator
from opsolve.inpainting import regularizers
from opsolve.inpainting.links import Links
from opsolve.inpainting.planes import Plane
from opsolve.kernels import edges as kernels
from opsolve.kernels.jit import Array
from opsolve.kernels.threads import parallel
from opsolve.operators.convolution import Stencil
from opsolve.preconditioners.multigrid.probing import couplings_of

ROUNDS = 4
_NEIGHBOURHOOD = 3.0  # The deviation, in pixels, of the Gaussian over which slopes are pooled.
_ACROSS = 0.25  # Each neighbour's share in the smoothing across a derivative.
_FAINT = 0.03  # Squared slopes below this share of the mean count as flat.
_SHED = 0.1  # A fill with less than this share of its data's range has shed outliers.
_BENDING, _STRETCHING = 0.05, 0.003  # The weights of the penalties that ignore direction.


def directions(shape: Shape) -> Array:
    """Steps along one or two axes; in a plane, the knight's moves too."""
    reach = 2 if sum(size > 1 for size in shape) == 2 else 1
    ways = product(*(range(-min(reach, size - 1), min(reach, size - 1) + 1) for size in shape))
    zero = (0,) * len(shape)
    kept = [w for w in ways if w > zero and math.gcd(*w) == 1 and np.count_nonzero(w) <= 2]
    return np.array(kept, np.int64).reshape(-1, len(shape))


def _along(shape: Shape, axis: int, kernel: Array) -> Operator:
    return Stencil(shape, kernel.reshape([-1 if a == axis else 1 for a in range(len(shape))]))


def _clear(free: Array, way: Sequence[int]) -> Array:
    """Where the whole box from a cell to the cell `way` further on is inside the grid and free."""
    for axis, step in enumerate(way):
        for _ in range(abs(step)):
            source, free = np.moveaxis(free, axis, 0)[:: np.sign(step)], np.zeros_like(free)
            np.moveaxis(free, axis, 0)[:: np.sign(step)][:-1] = source[:-1] & source[1:]
    return free


def _in_units(plane: Plane, fill: Array) -> Array:
    """A flat fill in units of its channel's range, less any outliers that the fill has shed."""
    known, centre, span = plane.known, plane.centre, plane.span
    if plane.ignored is not None:
        fill = np.where(plane.ignored, fill.flat[known.argmax()], fill)
    own = float(np.ptp(fill))
    if own < _SHED * span and known.any() and 0 < own < _SHED * np.ptp(plane.values[known]):
        centre, span = fill.flat[0], own
    return vectors.scaled(1 / span, (fill - centre).ravel(), np.float32)


class Edges:
    """Finds the regulariser for the next round, on one grid."""

    def __init__(self, shape: Shape, steps: list[float]) -> None:
        self._shape, self._steps, self._ways = shape, steps, directions(shape)
        axes = range(len(shape))
        self._pairs = list(combinations_with_replacement(axes, 2))
        lengths = np.linalg.norm(self._ways * steps, axis=1)
        units = self._ways * steps / lengths[:, None]
        forms = [(1 + (a != b)) * units[:, a] * units[:, b] for a, b in self._pairs]
        self._forms = np.stack(forms, axis=1, dtype=np.float32)
        # Directions that crowd together, as they do on long pixels, share their weight.
        self._shares = (1 / ((units @ units.T) ** 8).sum(axis=1)).astype(np.float32)
        self._factors = (len(shape) / 2 / lengths**2).astype(np.float32)
        across = np.array([_ACROSS, 1 - 2 * _ACROSS, _ACROSS])
        self._slopes, self._blurs = [], []
        for axis, step in enumerate(steps):
            lines = [np.array([-0.5, 0, 0.5]) / step if a == axis else across for a in axes]
            self._slopes.append(Stencil(shape, reduce(np.multiply.outer, lines)))
            reach = math.ceil(2 * _NEIGHBOURHOOD / step)
            bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) * step / _NEIGHBOURHOOD) ** 2)
            self._blurs.append(_along(shape, axis, bell / bell.sum()))
        self._domains: dict[bytes | None, tuple] = {}

    def _tensor(self, planes: Sequence[Plane], fills: Sequence[Array]) -> Array:
        """The structure tensor's upper triangle. Each channel counts in units of its own range."""
        tensor = vectors.zeros((len(self._pairs), *self._shape), np.float32)
        for plane, fill in zip(planes, fills, strict=True):
            x = _in_units(plane, fill)
            slopes = [slope.matvec(x) for slope in self._slopes]
            if plane.ignored is not None:
                ones = [1] * len(self._shape)
                sound = _clear(_clear(~plane.ignored, ones), [-1] * len(ones)).ravel()
                slopes = [slope * sound for slope in slopes]
            for part, (a, b) in zip(tensor, self._pairs, strict=True):
                parallel(kernels.add_products, x.size, 1, slopes[a], slopes[b], part.ravel())
        for part in tensor:
            part[...] = reduce(lambda x, blur: blur @ x, self._blurs, part)
        return tensor.reshape(len(tensor), -1)

    def weights(self, planes: Sequence[Plane], fills: Sequence[Array]) -> Array:
        """Each pixel's weight for each direction, flat."""
        tensor = self._tensor(planes, fills)
        mean = sum(tensor[k].mean() for k, (a, b) in enumerate(self._pairs) if a == b)
        out = vectors.allocate((len(self._ways), tensor.shape[1]), np.float32)
        arrays = tensor, self._forms, _FAINT * float(mean) + 1e-12, self._shares, out
        parallel(kernels.affinities, -(-out.shape[1] // kernels.BLOCK), kernels.BLOCK * 40, *arrays)
        return out

    def regularizer(self, weights: Array, ignored: Array | None) -> Operator:
        """The operator for these weights, on the pixels that are not ignored."""
        key = None if ignored is None else ignored.tobytes()
        if key not in self._domains:
            make = partial(regularizers.blend, bending=_BENDING, stretching=_STRETCHING)
            base = regularizers.on_domain(make, self._shape, self._steps, ignored)
            free = np.ones(self._shape, bool) if ignored is None else ~ignored
            cut = [np.flatnonzero(~_clear(free, way)) for way in self._ways.tolist()]
            self._domains[key] = base, couplings_of(base, np.finfo(float).eps.item()), cut
        base, couplings, cut = self._domains[key]
        links = vectors.allocate(weights.shape, np.float32)
        G = Links(base, couplings, self._ways, links)
        for link, own, shift, factor, gone in zip(
            links, weights, G._shifts, self._factors, cut, strict=True
        ):
            np.add(own[:-shift], own[shift:], out=link[:-shift])
            link[gone] = 0
            link *= factor
        return G
