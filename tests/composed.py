"""Problems that users compose, each in opsolve's terms and as independently built matrices."""

import numpy as np
import pylops
import scipy.ndimage
import scipy.sparse as sp

import opsolve as ops
from tests import cases


def shift(size, by, wrap=False):
    """The matrix of y[i] = x[i + by], repeating the edge or wrapping around."""
    places = np.arange(size) + by
    places = places % size if wrap else places.clip(0, size - 1)
    return sp.csr_array((np.ones(size), (np.arange(size), places)), (size, size))


def steps(shape, wrap=False):
    """The forward differences along each axis."""
    return [
        cases.along(shape, {axis: shift(size, 1, wrap) - sp.identity(size)})
        for axis, size in enumerate(shape)
    ]


def laplacian(shape, wrap=False, spacing=(1, 1)):
    return -sum(d.T @ d / h**2 for d, h in zip(steps(shape, wrap), spacing, strict=True))


def edge_weights(shape, fold=100):
    """Weights whose squares drop `fold` times at a photograph's edges."""
    slope = scipy.ndimage.gaussian_gradient_magnitude(cases.photograph(shape), 1)
    return np.where(slope > np.quantile(slope, 0.8), fold**-0.5, 1.0)


def scaled(weights, matrix):
    return sp.diags_array(np.ravel(weights)) @ matrix


def opaque(A):
    return ops.Function(lambda x: A @ x, lambda y: A.H @ y, A.in_shape, A.out_shape)


def regularizer(name, shape, fold=100):
    """Return G, and a function that builds its matrix."""
    D, L, w = ops.Gradient(shape), ops.Laplacian(shape), edge_weights(shape, fold)
    if name == "gradient":
        return D, lambda: sp.vstack(steps(shape))
    if name == "laplacian":
        return L, lambda: laplacian(shape)
    if name == "edge weights":
        G = ops.Diagonal(w, shape=D.out_shape) @ D
        return G, lambda: sp.vstack([scaled(w, d) for d in steps(shape)])
    if name == "pixel weights":
        return ops.Diagonal(w) @ L, lambda: scaled(w, laplacian(shape))
    if name == "oblique":
        down, right = (ops.Gradient(shape, axes=axis) for axis in (0, 1))
        G = ops.stack([0.8 * down + 0.6 * right, 0.1 * (0.6 * down - 0.8 * right)])
        return (
            G,
            lambda: (
                sp.kron([[0.8, 0.6], [0.06, -0.08]], sp.identity(w.size)) @ sp.vstack(steps(shape))
            ),
        )
    if name == "spacing":
        G = ops.Diagonal(np.ones(shape)) @ ops.Laplacian(shape, spacing=(1, 4))
        return G, lambda: laplacian(shape, spacing=(1, 4))
    if name == "periodic":
        return ops.Gradient(shape, boundary="wrap"), lambda: sp.vstack(steps(shape, True))
    if name == "periodic laplacian":
        return opaque(ops.Laplacian(shape, boundary="wrap")), lambda: laplacian(shape, True)
    if name == "function":
        return opaque(L), lambda: laplacian(shape)
    assert name == "pylops"
    return pylops.Gradient(shape, kind="forward"), lambda: sp.vstack(steps(shape))


def measurement(name, shape):
    """Return A, the data weights or None, and a function that builds A's matrix."""
    rng, size = np.random.default_rng(0), np.prod(shape)
    known = ~cases.missing_mask("holes" if name == "mask" else "random", shape)
    picked = rng.integers(size, size=size // 10) if name == "repeats" else np.flatnonzero(known)
    pickers = {
        "sample": lambda: ops.Sample(known),
        "weighted": lambda: ops.Sample(known),
        "repeats": lambda: ops.Sample.at(shape, picked),
        "restriction": lambda: pylops.Restriction(int(size), picked),
    }
    if name in pickers:
        weights = 10 ** rng.uniform(-1, 1, len(picked)) if name == "weighted" else None
        return pickers[name](), weights, lambda: sp.identity(size, format="csr")[picked]
    if name == "mask":
        return ops.Mask(known), None, lambda: sp.diags_array(known.ravel() * 1.0)
    if name == "points":
        points = rng.random((size // 100, 2))
        A = ops.Interpolate(shape, points, extent=[(0, 1), (0, 1)])
        return A, None, lambda: bilinear(shape, points * (np.array(shape) - 1))
    if name == "blocks":
        means = {
            a: sp.kron(sp.identity(n // 4), np.full((1, 4), 0.25)) for a, n in enumerate(shape)
        }
        return ops.BlockAverage(shape, 4), None, lambda: cases.along(shape, means)
    assert name == "blur"
    means = {a: sum(shift(n, k) for k in (-1, 0, 1)) / 3 for a, n in enumerate(shape)}
    return ops.Convolve(shape, np.ones((3, 3)) / 9), None, lambda: cases.along(shape, means)


def bilinear(shape, points):
    low, share = np.divmod(points, 1)
    rows = np.arange(len(points))
    return sum(
        sp.csr_array(
            (
                np.where(corner, share, 1 - share).prod(axis=1),
                (rows, np.ravel_multi_index((low.astype(int) + corner).T, shape)),
            ),
            (len(points), np.prod(shape)),
        )
        for corner in np.ndindex(2, 2)
    )


def noisy_data(A, shape):
    A = ops.asoperator(A)
    clean = A.matvec(cases.photograph(shape).ravel()).reshape(A.out_shape)
    return clean + 0.01 * np.random.default_rng(1).standard_normal(clean.shape)


def assembled_solution(A, G, data, lam, weights=None):
    weighted = A if weights is None else scaled(weights, A)
    return cases.direct(A.T @ weighted + lam * (G.T @ G), weighted.T @ data.ravel())


# Each kind of G with plain samples, and each kind of A with a first- and a second-order G.
PROBLEMS = [
    *(
        ("sample", G)
        for G in (
            *("edge weights", "pixel weights", "oblique", "spacing"),
            *("periodic", "periodic laplacian", "function", "pylops"),
        )
    ),
    *(("mask", "edge weights"), ("repeats", "laplacian"), ("weighted", "gradient")),
    *(("restriction", "laplacian"), ("restriction", "pylops")),
    *((A, G) for A in ("points", "blocks", "blur") for G in ("gradient", "laplacian")),
    ("points", "edge weights"),
]


def lams(measurement):
    return (1e-6, 1e-3, 1, 100) if measurement == "points" else (1e-3, 1, 100)
