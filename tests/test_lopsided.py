"""Very uneven spacing, with whole lines missing along the fine axis, against 60-digit solves."""

from decimal import Decimal, localcontext

import numpy as np
import pytest

import opsolve as ops

SHAPE = (4, 70)
IMAGE = np.random.default_rng(0).random(SHAPE)
MISSING = np.random.default_rng(1).random(SHAPE) < 0.4
MISSING[:, 10:50] = True


def exact(name, ratio):
    """Gaussian elimination, with the cells numbered column by column to keep the band narrow."""

    def term(down, across):
        rows, columns = (
            np.diff(np.eye(n, dtype=int), k, axis=0)
            for n, k in zip(SHAPE, (down, across), strict=True)
        )
        return np.kron(columns.T @ columns, rows.T @ rows)

    y, x = term(1, 0), term(0, 1)
    strong, weak = (term(2, 0), term(0, 2)) if name == "thin-plate" else (y @ y, x @ x)
    free, values = MISSING.T.ravel(), np.array([Decimal(v) for v in IMAGE.T.flat])
    with localcontext(prec=60):
        step = Decimal(ratio) ** -2
        N = (strong + 2 * y @ x * step + weak * step**2)[free]
        rows = np.column_stack([N[:, free], -N[:, ~free] @ values[~free]])
        for k, row in enumerate(rows):
            row /= row[k]
            below = rows[k + 1 : k + 1 + 2 * SHAPE[0]]
            below -= np.outer(below[:, k], row)
        for k in reversed(range(len(rows))):
            rows[:k, -1] -= rows[:k, k] * rows[k, -1]
    values[free] = rows[:, -1]
    return values.astype(float).reshape(SHAPE[::-1]).T


def filled(name, ratio):
    return ops.Inpainter(MISSING, regularizer=name, spacing=(1, ratio)).solve(IMAGE)


@pytest.mark.parametrize("name", ["biharmonic", "thin-plate"])
@pytest.mark.parametrize("ratio", [30, 300, 1100])
def test_a_weak_axis_is_not_rounded_away(name, ratio):
    result = filled(name, ratio)
    assert result.converged
    assert np.abs(result.x - exact(name, ratio)).max() < 1e-5


@pytest.mark.parametrize("name", ["biharmonic", "thin-plate"])
@pytest.mark.parametrize("ratio", [3e4, 1e6])
def test_an_axis_too_weak_for_float64_is_reported(name, ratio):
    with pytest.warns(ops.ConvergenceWarning):
        assert not filled(name, ratio).converged


def test_a_laplacian_is_exactly_zero_on_constants():
    assert not (ops.Laplacian((4, 5, 6), spacing=(0.3, 1, 2500)) @ np.ones((4, 5, 6))).any()


def test_mixed_derivatives_make_no_axis_weak():
    ramp = np.add.outer([0, 3.0], np.arange(2000) / 500)
    missing = np.zeros(ramp.shape, bool)
    missing[:, 100:700] = True
    result = ops.Inpainter(missing, regularizer="thin-plate").solve(ramp)
    assert result.converged and np.abs(result.x - ramp).max() < 1e-5 * np.ptp(ramp)


def test_two_rows_that_only_mixed_derivatives_tie():
    ramp = np.add.outer([0, 3.0], np.arange(160) / 40)
    known = np.ones(ramp.shape, bool)
    known[:, 30:100] = False
    G = ops.Hessian(ramp.shape, spacing=(1, 2000))
    result = ops.solve(ops.Sample(known), ramp[known], regularizer=G, lam=10)
    assert result.converged and result.iterations < 40
    assert np.linalg.norm(result.x - ramp) < 1e-6 * np.linalg.norm(ramp)
