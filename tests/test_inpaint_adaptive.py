"""The fills that take rounds: "edge", "tv", Huber, bounds and users' rules; and choosing lam."""

import functools
import itertools
import tracemalloc

import clarabel
import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp
import skimage
from numpy.testing import assert_allclose, assert_array_equal

import opsolve as ops
from opsolve.inpainting import edges, regularizers
from opsolve.inpainting.planes import Plane
from tests import cases

photograph = functools.cache(cases.photograph)
ADAPTIVE = ("edge", "tv")
OPTIONS = [
    {"regularizer": "edge"},
    {"regularizer": "tv"},
    {"regularizer": "edge", "lam": 0.3},
    {"regularizer": "tv", "lam": 0.05},
    {"loss": "huber", "lam": 0.3},
    {"bounds": (0, 1), "regularizer": "biharmonic"},
]


def psnr(x, truth):
    return -10 * np.log10(np.mean((x - truth) ** 2))


def scattered(shape, share=0.7, seed=0):
    return np.random.default_rng(seed).random(shape) < share


def gradient(shape, spacing):
    def padded(size):
        return sp.vstack([cases.differences(size), sp.csr_array((1, size))])

    return [cases.along(shape, {a: padded(n)}) / spacing[a] for a, n in enumerate(shape)]


def cone_solve(image, missing, D, weight, threshold, bounds):
    """Minimise the variation by Clarabel, over x, the gradient's lengths, and outliers' sizes."""
    n, known, values = image.size, ~missing.ravel(), image.ravel()
    x, lengths, up, down = (sp.eye_array(n, 4 * n, k=k * n, format="csr") for k in range(4))
    rows = sp.vstack([lengths, *(d @ x for d in D)], "csr")
    blocks = [-rows[np.arange(rows.shape[0]).reshape(-1, n).T.ravel()], -up, -down, -x, x]
    rhs = [np.zeros((len(D) + 3) * n), np.full(n, -bounds[0]), np.full(n, bounds[1])]
    cones = [*[clarabel.SecondOrderConeT(len(D) + 1)] * n, clarabel.NonnegativeConeT(4 * n)]
    fit, q = (x - up + down)[known], np.repeat([0, weight or 1, threshold, threshold], n)
    if not weight:
        blocks, rhs = [*blocks, x[known]], [*rhs, values[known]]
        cones, fit = [*cones, clarabel.ZeroConeT(known.sum())], 0 * fit
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    P, A = sp.csc_matrix(sp.triu(fit.T @ fit)), sp.csc_matrix(sp.vstack(blocks))
    solver = clarabel.DefaultSolver(
        P, q - fit.T @ values[known], A, np.hstack(rhs), cones, settings
    )
    return np.reshape(solver.solve().x[:n], image.shape)


@pytest.mark.parametrize(
    ("shape", "spacing", "lam", "threshold", "bounds"),
    [
        ((24, 28), (1, 1), 0, None, None),
        ((24, 28), (1, 3), 0, None, None),
        ((6, 7, 8), (1, 1, 1), 0, None, None),
        ((90,), (1,), 0.1, None, None),
        ((24, 28), (1, 1), 0.05, None, None),
        ((24, 28), (1, 1), 0.05, 0.08, None),
        ((16, 18), (1, 1), 0.05, 0.08, (0.3, 0.6)),
    ],
)
@pytest.mark.usefixtures("either")
def test_tv_reaches_the_optimum(shape, spacing, lam, threshold, bounds):
    image = photograph((shape[0], np.prod(shape[1:], dtype=int))).reshape(shape)
    missing, D = scattered(shape), gradient(shape, spacing)
    weight, limit = lam * np.ptp(image[~missing]), threshold or 10

    def objective(x):
        misfit = (x - image)[~missing]
        pull = np.clip(misfit, -limit, limit)
        lengths = np.sqrt(sum((d @ x.ravel()) ** 2 for d in D))
        return pull @ (misfit - pull / 2) + (weight or 1) * lengths.sum()

    best = objective(cone_solve(image, missing, D, weight, limit, bounds or (-9, 9)))
    options = {"lam": lam, "spacing": spacing, "bounds": bounds}
    loss = ops.Huber(threshold) if threshold else "squared"
    for tol in (None, 1e-6)[: 1 + (threshold is None)]:
        filled = ops.inpaint(image, missing, regularizer="tv", loss=loss, tol=tol, **options)
        assert -1e-7 <= objective(filled) / best - 1 <= (tol or 1e-4)


@pytest.mark.parametrize("kind", cases.MASKS)
@pytest.mark.parametrize("name", ["biharmonic", "thin-plate"])
@pytest.mark.usefixtures("either")
def test_bounds_are_a_constraint_and_not_a_clip(name, kind):
    shape = (32, 32) if kind == "scratches" else (20, 22)
    image = (photograph(shape) > 0.5).astype(float)
    missing = cases.missing_mask(kind, shape)
    free, normal = missing.ravel(), cases.energy(name, shape).toarray()
    root = np.linalg.cholesky(normal[free][:, free])
    rhs = -np.linalg.solve(root, normal[free] @ (image * ~missing).ravel())
    exact = scipy.optimize.lsq_linear(root.T, rhs, (0, 1), "bvls", 1e-14).x
    filled = ops.inpaint(image, missing, regularizer=name, bounds=(0, 1))
    assert_allclose(filled[missing], exact, atol=1e-5, rtol=0)
    assert_array_equal(filled[~missing], image[~missing])
    assert filled.min() >= 0 and filled.max() <= 1


@pytest.mark.parametrize("distance", [1, 2, 3])
@pytest.mark.usefixtures("either")
def test_a_bound_in_one_gap_reaches_the_gaps_coupled_to_it(distance):
    image, missing = cases.photograph((30, 44)), np.zeros((30, 44), bool)
    missing[5:10, 5:10] = missing[5:10, 9 + distance : 16] = missing[15:28, 20:40] = True
    low = np.where(missing, -9.0, image)
    low[7, 9] = 2
    G = ops.Laplacian(image.shape).todense()
    rest = -G @ (image * ~missing).ravel()
    exact = scipy.optimize.lsq_linear(G[:, missing.ravel()], rest, (low[missing], np.inf), "bvls").x
    filled = ops.inpaint(image, missing, regularizer="biharmonic", bounds=(low, None))
    assert_allclose(filled[missing], exact, atol=1e-5)


def test_bounds_for_each_channel_or_pixel_in_whole_numbers():
    image = np.zeros((12, 14, 2), np.uint8) + np.uint8([100, 20])
    missing, floor = np.zeros((12, 14), bool), np.zeros((12, 14))
    missing[3:9, 3:9], floor[5, 5] = True, 150.2
    filled = ops.inpaint(image, missing, bounds=(floor, [200, 151.9]), channel_axis=-1)
    assert filled[5, 5].tolist() == [151, 151]
    assert filled[..., 1].max() == 151
    assert_array_equal(filled[~missing], image[~missing])


def test_edge_continues_an_edge():
    rows, columns = np.indices((64, 64))
    image = np.clip(0.5 + (columns - 0.6 * rows - 12) / 2, 0, 1)
    missing = np.hypot(rows - 32, columns - 32) < 7
    assert psnr(ops.inpaint(image, missing, regularizer="edge"), image) > 6 + psnr(
        ops.inpaint(image, missing), image
    )


def test_edge_beats_scikit_image_on_average():
    gains = []
    for name, kind in itertools.product(("astronaut", "camera", "coins"), cases.MASKS):
        image = photograph((96, 96), name)
        missing = cases.missing_mask(kind, image.shape)
        theirs = skimage.restoration.inpaint_biharmonic(image, missing)
        gains.append(psnr(ops.inpaint(image, missing, regularizer="edge"), image))
        gains[-1] -= psnr(theirs, image)
    assert np.mean(gains) > 0.8


def test_a_whole_channel_lends_its_edges_to_a_damaged_one():
    grey = photograph((64, 64))
    image = np.stack([grey, np.where(scattered(grey.shape, 0.9), np.nan, 1000 * grey)])
    shared = ops.inpaint(image, regularizer="edge", channel_axis=0)[1] / 1000
    assert psnr(shared, grey) > 0.5 + psnr(ops.inpaint(image[1], regularizer="edge") / 1000, grey)


@pytest.mark.parametrize("shape", [(40, 45), (70, 5), (9, 10, 11), (300,), (1, 90, 2)], ids=str)
@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.usefixtures("multigrid")
def test_tabulated_stencils_are_the_operators_own(shape, ragged):
    """A `Function` hides the shortcuts, so its solve rests on the products alone."""
    rng = np.random.default_rng(0)
    ignored = scattered(shape, 0.1, 1) if ragged else None
    known, image = ~scattered(shape, 0.6) | (ignored if ragged else False), rng.random(shape)
    steps = [1.0 + axis for axis in range(len(shape))]
    finder, plane = edges.Edges(shape, steps), Plane.read(image, known, ignored, False)
    linked = finder.regularizer(finder.weights([plane], [image]), ignored)
    for G in (linked, regularizers.as_regularizer("tension", shape, steps, ignored)):
        assert_allclose(
            G.matvec(image.ravel()) @ (y := rng.random(G.shape[0])), image.ravel() @ G.rmatvec(y)
        )
        hidden = ops.Function(G.forward, G.adjoint, G.in_shape, G.out_shape)
        fills = [
            ops.solve(ops.Mask(known), image, regularizer=R, lam=0, tol=1e-8) for R in (G, hidden)
        ]
        assert fills[0].preconditioner == "multigrid"
        assert_allclose(fills[0].x, fills[1].x, atol=1e-6)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.usefixtures("either")
def test_units_offsets_and_hidden_values_change_nothing(options):
    image, missing = photograph((30, 34)), cases.missing_mask("holes", (30, 34))
    filled = ops.inpaint(image, missing, **options)
    for factor, offset in ((1e-200, 0), (1e200, 0), (3, 1e5)):
        moved = factor * image + offset
        bounds = {"bounds": (offset, factor + offset)} if "bounds" in options else {}
        again = ops.inpaint(
            np.where(missing, np.inf, moved), missing, spacing=30, **options | bounds
        )
        assert_allclose((again - offset) / factor, filled, atol=2e-5)
        if "lam" not in options:
            assert_array_equal(again[~missing], moved[~missing])


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_nothing_crosses_a_wall_of_ignored_pixels(options):
    image, wall = np.full((24, 30), 0.25), np.zeros((24, 30), bool)
    image[:, 15:], wall[:, 15], wall[:3, 2], wall[2, :3] = 0.75, True, True, True
    missing = scattered(image.shape)
    missing[:2, :2] = True  # An island with no known pixel.
    image[wall] = 1e9
    with pytest.warns(ops.UnfilledWarning, match="4 values"):
        filled = ops.inpaint(image, missing, ignore=wall, **options)
    image[:2, :2] = np.nan
    assert_allclose(filled, image, atol=1e-4)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("shape", [(1,), (2,), (1, 40), (2, 2), (5, 6, 7)], ids=str)
@pytest.mark.usefixtures("either")
def test_constants_on_any_grid(options, shape):
    missing = scattered(shape)
    missing.flat[0] = False
    for mask in (missing, None):
        assert_allclose(ops.inpaint(np.full(shape, 0.5), mask, **options), 0.5)


@pytest.mark.parametrize("name", ADAPTIVE)
@pytest.mark.parametrize("dtype", ["u1", "f4", "c16"])
@pytest.mark.usefixtures("either")
def test_a_small_gap_in_a_large_image(name, dtype):
    image = (200 * photograph((90, 100))).astype(dtype)[..., None].repeat(2, -1)
    missing = np.zeros(image.shape, bool)
    missing[40:44, 50:54, 0] = missing[42:47, 52:55, 1] = True
    filled = ops.inpaint(image * ~missing, missing, regularizer=name, channel_axis=-1)
    assert filled.dtype == image.dtype
    assert_array_equal(filled[~missing], image[~missing])
    assert np.abs(filled[missing].astype(complex) - image[missing]).mean() < 30


@pytest.mark.usefixtures("either")
def test_a_users_rule_reaches_its_fixed_point():
    image = np.stack([photograph((24, 26)), photograph((24, 26), "camera")], -1)
    missing, G = scattered((24, 26)), ops.Gradient((24, 26))

    def rule(x):
        return ops.Diagonal((0.05 + ((G @ x) ** 2).sum(axis=(0, -1))) ** -0.25, G.out_shape) @ G

    fill = functools.partial(ops.inpaint, image, missing, channel_axis=-1)
    settled = fill(regularizer=ops.Reweighted(rule))
    assert_allclose(fill(regularizer=rule(settled), tol=1e-8), settled, atol=1e-5)
    once = fill(regularizer=ops.Reweighted(rule, "harmonic", rounds=1))
    assert_allclose(fill(regularizer=rule(fill(regularizer="harmonic"))), once, atol=5e-3)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_an_unfinished_fill_says_so(options):
    image = (photograph((30, 34)) > 0.5) * 1.0
    with pytest.warns(ops.ConvergenceWarning, match="maxiter"):
        assert not ops.Inpainter(scattered((30, 34)), maxiter=2, **options).solve(image).converged


def noisy(shape, deviation=0.08):
    truth = photograph(shape)
    return truth, truth + np.random.default_rng(1).normal(0, deviation, shape)


@pytest.mark.parametrize(
    ("name", "lams", "loss"),
    [("tension", (0.02, 2), 0.2), ("edge", (0.05, 2), 0.5), ("tv", (0.003, 0.1), 0.5)],
)
def test_auto_is_near_the_best_lam(name, lams, loss):
    (truth, image), missing = noisy((64, 64)), scattered((64, 64), 0.5)
    result = ops.Inpainter(missing, regularizer=name, lam="auto").solve(image)
    fill = functools.partial(ops.inpaint, image, missing, regularizer=name)
    best = max(psnr(fill(lam=lam, tol=3e-3), truth) for lam in np.geomspace(*lams, 6))
    assert psnr(result.x, truth) >= best - loss
    assert result.lam == result.selection.value
    assert_allclose(result.x, fill(lam=result.lam), atol=3e-5)


@pytest.mark.parametrize("name", ["tension", *ADAPTIVE])
def test_the_discrepancy_rule_on_bands_with_their_own_gaps(name):
    image = 500 + 100 * np.stack([noisy((32, 32))[1], noisy((32, 32))[1].T])
    missing, ignored = scattered(image.shape, 0.4), np.tri(32, k=-25, dtype=bool)
    options = {"regularizer": name, "lam": "discrepancy", "noise": 8, "ignore": ignored}
    filled = ops.inpaint(image, missing, channel_axis=0, **options)
    assert 0.93 * 8 < np.sqrt(np.mean((filled - image)[~missing & ~ignored] ** 2)) < 1.02 * 8


def test_huber_shrugs_off_outliers_also_when_choosing_lam():
    (truth, image), missing = noisy((96, 96), 0.03), scattered((96, 96), 0.3)
    image = np.where(scattered(image.shape, 0.04, 2), 3, image)
    plain, robust = (ops.inpaint(image, missing, lam="auto", loss=k) for k in ("squared", "huber"))
    assert psnr(robust, truth) > psnr(plain, truth) + 5


@pytest.mark.parametrize("name", ["tension", *ADAPTIVE])
@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_auto_on_a_constant_image(name, loss):
    options = {"regularizer": name, "lam": "auto", "loss": loss}
    assert_allclose(ops.inpaint(np.full((12, 13), 7.0), scattered((12, 13)), **options), 7)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"loss": "huber"}, "needs lam > 0"),
        ({"loss": "cauchy"}, "loss must be one of"),
        ({"bounds": (0, 0.5)}, "known values lie outside bounds"),
        ({"bounds": (0, 0.5), "regularizer": "tv"}, "known values lie outside bounds"),
        ({"bounds": (0, np.ones(3))}, "bounds has shape"),
        ({"noise": 0.1}, "noise"),
        ({"lam": "best"}, "lam must be one of"),
        ({"lam": "lcurve", "regularizer": "tv"}, "L-curve"),
        ({"regularizer": ops.Reweighted(abs, "tv")}, "cannot start"),
        ({"regularizer": ops.Reweighted(lambda x: None)}, "rule"),
    ],
)
def test_bad_input_is_named(options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        ops.inpaint(photograph((12, 13)), scattered((12, 13)), **options)


@pytest.mark.parametrize("name", ["tension", "tv"])
def test_ignored_pixels_do_not_count_towards_hubers_threshold(name):
    rng = np.random.default_rng(0)
    image = ops.gallery.scene(24) + rng.normal(0, 0.05, (24, 24))
    missing, ignore = scattered((24, 72), 0.3), np.tile(np.arange(72) >= 24, (24, 1))
    options = {"regularizer": name, "lam": 0.05, "loss": "huber"}
    wide = ops.inpaint(np.tile(image, 3), missing, ignore=ignore, **options)
    assert np.abs(wide[:, :24] - ops.inpaint(image, missing[:, :24], **options)).max() < 5e-3


@pytest.mark.parametrize("name", ["tension", "edge"])
def test_huber_sheds_an_undeclared_nodata_value(name):
    rng = np.random.default_rng(0)
    image = ops.gallery.scene(32) + rng.normal(0, 0.02, (32, 32))
    missing, ignore = scattered(image.shape, 0.3), np.zeros(image.shape, bool)
    ignore[:3, :3], ignore[1, 1], missing[1, 1] = True, False, False
    spikes = (rng.random(image.shape) < 0.02) & (np.arange(32) > 3)
    options = {"regularizer": name, "lam": 1.0, "loss": "huber", "ignore": ignore}
    near, far = (ops.inpaint(np.where(spikes, v, image), missing, **options) for v in (-20, -3e38))
    assert np.abs(far - near).max() < 0.02
    assert far[1, 1] == image[1, 1]  # An island keeps its value.


def test_a_black_ground_does_not_make_huber_blur_the_subject():
    truth = ops.gallery.scene(32)
    image = truth + np.random.default_rng(0).normal(0, 0.03, truth.shape)
    alone = ops.inpaint(image, lam=0.3, loss="huber")
    framed = ops.inpaint(np.pad(image, 24), lam=0.3, loss="huber")[24:-24, 24:-24]
    inner = np.s_[4:-4, 4:-4]
    assert psnr(framed[inner], truth[inner]) > psnr(alone[inner], truth[inner]) - 1


def test_bands_with_their_own_gaps_are_set_up_one_at_a_time():
    def peak(bands):
        image = np.dstack([ops.gallery.scene(128)] * bands)
        tracemalloc.start()
        ops.inpaint(image, scattered(image.shape), channel_axis=-1, regularizer="edge")
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(1)  # Loads the kernels.
    assert peak(6) < 1.8 * peak(2)
