"""Tall matrices, which are factorised by a QR first, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsolve as ops
from opsolve.solvers.direct import Pseudoinverse


def noise(shape, kind, seed):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *shape))
    return real + 1j * imaginary if kind is complex else real


@pytest.mark.parametrize("data_kind", [float, complex])
@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize("units", [1, np.logspace(0, 3, 40)])
def test_a_tall_pseudoinverse_has_the_least_norm(kind, data_kind, units):
    matrix = np.asfortranarray(noise((300, 30), kind, 0) @ noise((30, 40), kind, 1) * units)
    b, before = noise((300, 3), data_kind, 2), matrix.copy()
    inverse, wanted = Pseudoinverse(matrix), np.linalg.pinv(matrix, 1e-12)
    assert inverse.rank == 30
    assert_allclose(inverse.solve(b)[0], wanted @ b, atol=1e-11)
    assert_allclose(inverse.root @ inverse.left.conj().T, wanted, atol=1e-11)
    assert (matrix == before).all()


def test_a_misfit_beside_weak_directions_counts_in_the_error():
    left = np.linalg.qr(noise((300, 21), float, 0))[0]
    matrix = left[:, :20] * np.logspace(0, -9, 20) @ np.linalg.qr(noise((20, 20), float, 1))[0]
    x, error = Pseudoinverse(matrix).solve(matrix @ np.ones((20, 1)) + left[:, 20:])
    assert 1e-3 < np.linalg.norm(x - 1) < error


@pytest.mark.parametrize("kind", [float, complex])
def test_rules_read_every_row_of_several_blocks(kind):
    A, weights = noise((27001, 30), kind, 0), np.arange(27001) % 4
    b = 0.005 * A.sum(axis=1) + noise((27001,), kind, 1)
    lam = ops.solve(A, b, weights=weights, lam="gcv").lam
    rows = np.sqrt(weights)[:, None] * np.column_stack([A, b])
    left, values, _ = np.linalg.svd(rows[:, :-1], full_matrices=False)

    def score(lam):
        kept = values**2 / (values**2 + lam)
        misfit = rows[:, -1] - left @ (kept * (left.conj().T @ rows[:, -1]))
        return np.linalg.norm(misfit) / (np.count_nonzero(weights) - kept.sum())

    assert score(lam) < min(score(lam * 1.1), score(lam / 1.1))
