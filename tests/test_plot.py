import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import opsolve as ops
from opsolve import gallery, plot

MATRIX, DATA = np.array([[1.0, 2.0], [1.0, 3.0], [1.0, 4.0]]), np.array([3.0, 5.0, 6.0])


@pytest.fixture
def ax():
    axes, before = Figure().subplots(), pyplot.get_fignums()
    yield axes
    assert pyplot.get_fignums() == before
    axes.figure.draw_without_rendering()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_without_axes_each_call_makes_a_figure():
    first, second = plot.convergence([1, 0.1]), plot.convergence([1, 0.1])
    assert first.figure is not second.figure
    pyplot.close("all")


def test_convergence_draws_each_history(ax):
    result = ops.solve(MATRIX, DATA, method="sd")
    assert plot.convergence(result, "residual", ax=ax) is ax
    plot.convergence({"mine": [1, 0.5, 0]}, ax=ax, linestyle=":")
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), result.history.residual)
    np.testing.assert_array_equal(ax.lines[1].get_xdata(), [1, 2, 3])
    assert (legend(ax), ax.get_yscale()) == (["sd", "mine"], "log")


def test_singular_values_and_picard_match_numpy(ax):
    problem = gallery.deriv2(20)
    left, values, _ = np.linalg.svd(problem.A.todense())
    sizes = abs(left.T @ problem.data)
    assert plot.picard(problem.A, problem.data, noise=problem.noise, ax=ax) is ax
    assert plot.singular_values(problem.A, 3, ax=ax) is ax
    wanted = values, sizes, sizes / values, problem.noise, values[:3]
    for line, exact in zip(ax.lines, wanted, strict=True):
        np.testing.assert_allclose(line.get_ydata(), exact)


def test_picard_takes_a_singular_operator(ax):
    plot.picard(np.diag([2, 0]), [4, 1], ax=ax)
    np.testing.assert_array_equal(ax.lines[2].get_ydata(), [2, np.nan])


def test_clustering_leaves_out_the_zeros_of_a_wide_postconditioner(ax):
    S = np.array([[1.0, 0.0, 1.0], [0.0, 1.0, -1.0]])
    assert plot.clustering(MATRIX, S, ax=ax) is ax
    for line, matrix in zip(ax.lines, (MATRIX, MATRIX @ S), strict=True):
        values = np.linalg.svdvals(matrix)[:2]
        np.testing.assert_allclose(line.get_xydata(), np.c_[[1, 2], values / values[0]])
    assert legend(ax) == ["without S", "with S"]


def test_clustering_outlines_a_large_operator(ax):
    weights = np.linspace(1, 0.1, 20_000)
    plot.clustering(ops.Diagonal(weights), {"half": ops.Diagonal(weights**-0.5)}, ax=ax)
    for line, values in zip(ax.lines, (weights, weights**0.5), strict=True):
        exact = np.interp(line.get_xdata(), np.arange(20_000), values)
        np.testing.assert_allclose(line.get_ydata(), exact, atol=0.02)


def test_l_curve_measures_each_iterate(ax):
    problem = gallery.deblurring(12)
    A, G, data = problem.A, problem.regularizer, problem.data
    states = list(ops.iterate(A, data, method="cgls", stop=9))
    assert plot.l_curve(A, data, iter(states), regularizer=G, ax=ax) is ax
    sizes = [(np.linalg.norm(A @ s.x - data), np.linalg.norm(G @ s.x)) for s in states]
    np.testing.assert_allclose(ax.lines[0].get_xydata(), sizes)
    assert ax.texts[0].get_text() == "1"
    for text in ax.texts:
        assert text.xy == pytest.approx(sizes[int(text.get_text()) - 1])


def test_path_runs_from_the_start_to_the_minimiser_over_true_contours(ax):
    runs = {"cgls": ops.iterate(MATRIX, DATA, method="cgls", x0=[1, -1])}
    assert plot.path(MATRIX, DATA, runs, x0=[1, -1], ax=ax) is ax
    steps, star = (line.get_xydata() for line in ax.lines)
    np.testing.assert_allclose([steps[0], steps[-1], star[0]], [[1, -1], *[[1 / 6, 1.5]] * 2])
    misfits = np.linalg.norm(ax.collections[0].get_paths()[8].vertices @ MATRIX.T - DATA, axis=1)
    np.testing.assert_allclose(misfits, misfits[0], rtol=1e-3)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda ax: plot.convergence([1], "speed", ax=ax), "quantity"),
        (lambda ax: plot.convergence(ops.solve(MATRIX, DATA, method="svd"), ax=ax), "no history"),
        (lambda ax: plot.convergence([1], ax=[ax]), "ax must"),
        (lambda ax: plot.path(np.eye(3), DATA, [], ax=ax), "two real"),
        (lambda ax: plot.l_curve(MATRIX, DATA[:2], [], ax=ax), "data"),
        (lambda ax: plot.l_curve(MATRIX, DATA, [DATA], ax=ax), "iterates"),
        (lambda ax: plot.l_curve(MATRIX, DATA, ops.solve(MATRIX, DATA), ax=ax), "iterates"),
        (lambda ax: plot.picard(MATRIX, DATA, noise=-1, ax=ax), "noise"),
    ],
)
def test_bad_arguments_are_named(call, words, ax):
    with pytest.raises((ValueError, TypeError), match=words):
        call(ax)
