"""Photographs, masks and assembled matrices, built without opsolve, for tests and benchmarks."""

from functools import reduce

import numpy as np
import scipy.sparse as sp
import skimage
from scipy.sparse.linalg import splu

MASKS = ("random", "holes", "scratches", "lines")


def photograph(shape, name="astronaut"):
    """A grey float64 photograph in [0, 1], resampled to the shape."""
    image = skimage.util.img_as_float(getattr(skimage.data, name)())
    grey = skimage.color.rgb2gray(image) if image.ndim == 3 else image
    return skimage.transform.resize(grey, shape, order=1)


def missing_mask(kind, shape, seed=0):
    """True where pixels are missing."""
    rng, side = np.random.default_rng(seed), min(shape)
    if kind == "random":  # 5% known
        return rng.random(shape) >= 0.05
    mask = np.zeros(shape, bool)
    if kind == "holes":  # 6 discs, each 10% to 35% of the side across
        for _ in range(6):
            centre, radius = rng.random(2) * shape, rng.uniform(0.05, 0.175) * side
            mask[skimage.draw.disk(centre, radius, shape=shape)] = True
        return mask
    for _ in range(side // 32 if kind == "scratches" else 24):
        start, end = rng.integers(0, shape, (2, 2))
        if kind == "lines":  # only these one-pixel lines are known
            mask[skimage.draw.line(*start, *end)] = True
        else:  # 2 to 7 pixels wide
            half = (end - start)[::-1] * [1, -1] / max(np.hypot(*(end - start)), 1)
            half *= rng.integers(2, 8) / 2
            corners = np.array([start - half, start + half, end + half, end - half])
            mask[skimage.draw.polygon(*corners.T, shape=shape)] = True
    return ~mask if kind == "lines" else mask


def along(shape, matrices):
    """The Kronecker product of `matrices[axis]` with identities on the other axes."""
    factors = [matrices.get(axis, sp.identity(size)) for axis, size in enumerate(shape)]
    return reduce(lambda a, b: sp.kron(a, b, "csr"), map(sp.csr_array, factors))


def differences(size, order=1):
    matrix = sp.identity(size, format="csr")
    for _ in range(order):
        matrix = matrix[1:] - matrix[:-1]
    return matrix


def energy(name, shape):
    """G^T G for a named regulariser."""
    first = [along(shape, {axis: differences(size)}) for axis, size in enumerate(shape)]
    laplacian = sum(d.T @ d for d in first)
    if name != "thin-plate":
        share = {"harmonic": 0, "biharmonic": 1, "tension": 0.75}[name]
        return (
            share * (laplacian @ laplacian) + (1 - share) * laplacian if share else laplacian
        ).tocsr()
    second = [
        along(
            shape,
            {a: differences(shape[a], 2)} if a == b else {k: differences(shape[k]) for k in (a, b)},
        )
        for a in range(len(shape))
        for b in range(len(shape))
    ]
    return sum(d.T @ d for d in second).tocsr()


def direct(matrix, rhs):
    """Solve a positive definite system by SuperLU, with one step of refinement."""
    options = {"permc_spec": "MMD_AT_PLUS_A", "options": {"SymmetricMode": True}}
    factors = splu(sp.csc_array(matrix), diag_pivot_thresh=0, **options)
    x = factors.solve(rhs)
    residual = rhs - matrix.astype(np.longdouble) @ x.astype(np.longdouble)
    return x + factors.solve(residual.astype(float))


def direct_fill(image, missing, normal, lam=0.0, weights=1.0):
    """The minimiser for the penalty x^T normal x, by a sparse direct solve."""
    free, x = missing.ravel(), np.where(missing, 0.0, image).ravel()
    if lam:
        data = (weights * ~missing).ravel()
        return direct(sp.diags_array(data) + lam * normal, data * x).reshape(image.shape)
    x[free] = direct(normal[free][:, free], -(normal @ x)[free])
    return x.reshape(image.shape)
