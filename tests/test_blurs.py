"""The route that a blur takes, and what it may claim."""

import numpy as np
import pytest
import scipy.linalg

import opsolve as ops

SHAPE = (27, 31)
BELL = np.outer(np.hanning(9), np.hanning(7)) / 12
RNG = np.random.default_rng(0)
UNEVEN, KEPT = RNG.uniform(0.2, 1, SHAPE), RNG.random(SHAPE) < 0.8
HOLED = np.pad(np.zeros((17, 21)), 5, constant_values=1)
BLUR = ops.Convolve(SHAPE, BELL)


def checked(A, G, lam, weights=None, tol=1e-6):
    """The result, once it is shown to be the minimiser of least norm."""
    data = np.random.default_rng(1).normal(size=A.out_shape)
    result = ops.solve(A, data, regularizer=G, lam=lam, weights=weights, tol=tol)
    roots = np.ones(data.size) if weights is None else np.sqrt(weights).ravel()
    rows = np.vstack([roots[:, None] * A.todense(), lam**0.5 * G.todense()])
    target = np.append(roots * data.ravel(), np.zeros(G.shape[0]))
    exact = scipy.linalg.lstsq(rows, target, 1e-12, lapack_driver="gelsy")[0]
    assert result.converged
    assert np.linalg.norm(result.x.ravel() - exact) <= tol * np.linalg.norm(exact)
    return result


@pytest.mark.parametrize(
    ("A", "weights", "lam", "route", "steps"),
    [
        (BLUR, None, 1e-3, "dct", 2),
        (BLUR, None, 1e-10, "dct", 3),
        (ops.Convolve(SHAPE, np.tril(BELL), "wrap"), None, 1e-3, "fft", 30),
        (BLUR, UNEVEN, 1e-3, "dct", 30),
        (ops.Convolve(SHAPE, (1 + 1j) * BELL), UNEVEN, 1e-3, "dct", 30),
        (ops.Sample(KEPT) @ BLUR, None, 1e-2, "dct", 30),
        (BLUR, HOLED, 1e-4, "multigrid", 80),
        (ops.Convolve(SHAPE, BELL[3:6, 2:5], "constant"), None, 0.1, "multigrid", 10),
    ],
)
def test_the_route_suits_the_blur(A, weights, lam, route, steps):
    result = checked(A, ops.Gradient(SHAPE), lam, weights)
    assert result.preconditioner == route
    assert result.iterations <= steps


@pytest.mark.parametrize("weights", [None, UNEVEN])
def test_a_kernel_that_misses_constants_gets_the_least_norm(weights):
    checked(ops.Laplacian(SHAPE) @ BLUR, ops.Gradient(SHAPE), 1e-2, weights)


def test_bounds_and_huber_agree_with_the_unaided_route():
    data = BLUR @ UNEVEN + 3 * ~KEPT * (UNEVEN > 0.9)
    options = {"regularizer": ops.Gradient(SHAPE), "lam": 0.05, "loss": "huber"}
    for bounds in (None, (0.55, 0.65)):
        x, dense = (
            ops.solve(A, data.reshape(A.out_shape), bounds=bounds, **options).x
            for A in (BLUR, ops.asoperator(BLUR.todense(), in_shape=SHAPE))
        )
        np.testing.assert_allclose(x, dense, atol=1e-4)
