"""The banded factor that preconditions exact fills of few cells, against SuperLU."""

import numpy as np
import pytest
import scipy.ndimage
from numpy.testing import assert_allclose, assert_array_equal

import opsolve as ops
from tests import cases

SHAPE = (30, 41)
IMAGE = np.random.default_rng(0).random(SHAPE)
MISSING = cases.missing_mask("holes", SHAPE)


def fill(data, G, **options):
    return ops.solve(ops.Sample(~MISSING), data[~MISSING], regularizer=G, lam=0, **options)


@pytest.mark.parametrize(
    "shape", [(500,), (90, 2), (2, 90), (33, 29), (7, 1, 30), (6, 7, 8)], ids=str
)
@pytest.mark.parametrize("name", ["harmonic", "biharmonic", "thin-plate", "tension"])
def test_few_cells_take_one_step(name, shape):
    rng = np.random.default_rng(0)
    image, missing = rng.random(shape), scipy.ndimage.gaussian_filter(rng.normal(size=shape), 1) > 0
    exact = cases.direct_fill(image, missing, cases.energy(name, shape))
    inpainter = ops.Inpainter(missing, regularizer=name, channel_axis=None)
    result = inpainter.solve(np.where(missing, np.nan, image))
    assert result.iterations == 1 and result.converged
    assert_allclose(result.x, exact, rtol=0, atol=1e-9)
    assert_array_equal(result.x[~missing], image[~missing])


def test_columns_under_a_penalty_that_sees_constants():
    G = ops.stack([ops.Laplacian(SHAPE), 0.1 * ops.Identity(SHAPE)])
    columns, matrix = np.stack([IMAGE, 1e-200 * IMAGE, 0 * IMAGE], axis=-1), G.todense()
    result, exact = fill(columns, G), cases.direct_fill(IMAGE, MISSING, matrix.T @ matrix)
    assert result.iterations == 1
    assert_allclose(result.x, exact[..., None] * [1, 1e-200, 0], rtol=1e-9)


@pytest.mark.parametrize("factors", [1 + 2j, np.ones(0)], ids=["complex", "no columns"])
def test_other_data_are_left_to_the_cycle(factors):
    exact = cases.direct_fill(IMAGE, MISSING, cases.energy("biharmonic", SHAPE))
    result = fill(np.multiply.outer(IMAGE, factors), ops.Laplacian(SHAPE), tol=1e-9)
    assert_allclose(result.x, np.multiply.outer(exact, factors), atol=1e-6)


@pytest.mark.parametrize(
    "options", [{"maxiter": 50}, {"method": "cg"}, {"callback": id}], ids=lambda o: next(iter(o))
)
def test_a_user_who_expects_steps_gets_them(options):
    result = fill(IMAGE, ops.Laplacian(SHAPE), **options)
    assert result.preconditioner == "multigrid" and result.iterations > 1


def test_a_gap_too_long_for_the_factor_is_left_to_multigrid():
    missing, image = np.arange(5000) > 9, np.sin(np.arange(5000.0))
    assert ops.Inpainter(missing, regularizer="biharmonic").solve(image).iterations > 2


def test_a_tol_below_rounding_is_not_claimed():
    with pytest.warns(ops.ConvergenceWarning):
        assert not fill(IMAGE, ops.Laplacian(SHAPE), tol=1e-20).converged
