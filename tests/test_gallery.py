import numpy as np
import pytest
import scipy.ndimage

import opsolve as ops
from opsolve import gallery

every = pytest.mark.parametrize("name", gallery.PROBLEMS)


@every
def test_the_noise_is_what_the_problem_says(name):
    problem = gallery.PROBLEMS[name](256, noise_level=0.05)
    exact = problem.A @ problem.x
    assert problem.noise == pytest.approx(0.05 * np.sqrt(np.mean(exact**2)))
    assert np.std(problem.data - exact) == pytest.approx(problem.noise, rel=0.15)


@every
def test_the_seed_fixes_everything(name):
    first, again, other = (gallery.PROBLEMS[name](16, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first.data, again.data)
    assert not np.array_equal(first.data, other.data)


@every
def test_the_regularizer_recovers_what_plain_least_squares_cannot(name):
    problem = gallery.PROBLEMS[name](24, noise_level=0.02)
    A, G, data = problem.A.todense(), problem.regularizer.todense(), problem.data.ravel()
    AA, GG = A.T @ A, G.T @ G
    fits = [np.linalg.solve(AA + lam * GG, A.T @ data) for lam in np.logspace(-4, 2, 7)]
    best = min(problem.error(x.reshape(problem.x.shape)) for x in fits)
    plain = problem.error(np.linalg.lstsq(A, data)[0].reshape(problem.x.shape))
    assert best < min(0.35, plain / 2)


def phillips_data(u):
    s = abs(12 * u - 6)
    return (6 - s) * (1 + np.cos(np.pi * s / 3) / 2) + 4.5 / np.pi * np.sin(np.pi * s / 3)


@pytest.mark.parametrize(
    ("name", "integral"),
    [
        ("baart", lambda u: 2 * np.sinh(u * np.pi / 2) / (u * np.pi / 2)),
        ("deriv2", lambda u: (u**3 - u) / 6),
        ("foxgood", lambda u: ((1 + u**2) ** 1.5 - u**3) / 3),
        ("phillips", phillips_data),
    ],
)
def test_exact_data_match_the_integrals_in_closed_form(name, integral):
    problem = gallery.PROBLEMS[name](400, noise_level=0)
    np.testing.assert_allclose(problem.data, integral((np.arange(400) + 0.5) / 400), atol=2e-5)


def test_the_blur_is_a_gaussian_filter():
    problem = gallery.deblurring((30, 40), blur=2, noise_level=0)
    np.testing.assert_allclose(problem.data, scipy.ndimage.gaussian_filter(problem.x, 2))


def test_inpainting_solves_as_it_comes():
    problem = gallery.inpainting((60, 80), known=0.5, holes=2)
    assert 0.35 < problem.data.size / problem.x.size < 0.5
    assert 0 <= problem.x.min() < problem.x.max() <= 1
    result = ops.solve(problem.A, problem.data, regularizer=problem.regularizer, lam=0.01)
    assert problem.error(result.x) < 0.25


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("shaw", {"size": 1}),
        ("shaw", {"size": 10**6}),
        ("heat", {"noise_level": -1}),
        ("inpainting", {"size": (4, 4, 4)}),
        ("inpainting", {"known": 2}),
        ("inpainting", {"known": 1e-12}),
        ("scattered", {"points": 0}),
        ("deblurring", {"blur": 1e9}),
    ],
)
def test_bad_arguments_are_named(name, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        gallery.PROBLEMS[name](**options)
