"""How well, and how quickly, the rules choose. Name the parts to run, or none for all.

The parts are photographs, gallery, stop, rough, square and speed. `gallery:auto:shaw` or
`speed:blur` narrows one.
"""

import sys
import warnings
from functools import partial
from itertools import product

import numpy as np
import scipy.ndimage
import scipy.sparse

import opsolve as ops
from tests.benchmarks import harness
from tests.cases import photograph

PHOTOGRAPHS = ("camera", "chelsea", "coffee", "coins", "moon", "rocket", "brick")
RULES = ("auto", "gcv", "cv", "holdout", "lcurve", "discrepancy")
PROBLEMS = ("deblurring", "baart", "deriv2", "foxgood", "gravity", "heat", "phillips", "shaw")
PENALTIES = {"identity": ops.Identity, "gradient": ops.Gradient, "Laplacian": ops.Laplacian}
DRAWS = 20


def tension(shape):
    return ops.stack([0.75**0.5 * ops.Laplacian(shape), 0.5 * ops.Gradient(shape)])


def excess(A, data, x, noise, rules, parameter="lam", **options):
    """Each rule's error over that of the best value, which the true x finds; NaN if it refuses."""

    def error(rule):
        known = noise if rule == "discrepancy" else None
        try:
            result = ops.solve(A, data, noise=known, **options, **{parameter: rule})
        except ValueError:
            return np.nan
        return np.linalg.norm(result.x - x)

    errors = np.array([error(rule) for rule in rules])
    return errors / np.nanmin([error(ops.Validation(ops.Identity(x.shape), x)), *errors])


def photographs(side=512, *only):
    """`only` holds any names of rules and photographs to use instead of the usual ones."""
    side, rules = int(side), [name for name in only if name in RULES] or ["auto"]
    harness.header(f"dB lost at {side} x {side}, mean / worst", *rules)
    for name in [name for name in only if name not in RULES] or PHOTOGRAPHS:
        x, losses = photograph((side, side), name), []
        for seed, (share, noise) in enumerate(product((0.05, 0.2, 0.5), (0.01, 0.03, 0.1))):
            rng = np.random.default_rng(seed)
            A = ops.Sample(rng.random(x.shape) < share)
            data = A @ x + rng.normal(0, noise, A.out_shape)
            ratios = excess(A, data, x, noise, rules, regularizer=tension(x.shape), tol=1e-4)
            losses.append(20 * np.log10(ratios))
        harness.row(name, *(f"{v.mean():.2f} / {v.max():.2f}" for v in np.transpose(losses)))


def summary(ratios):
    found = ratios[~np.isnan(ratios)]
    if not found.size:
        return "refuses"
    refused = f" ({len(ratios) - len(found)} refused)" * (len(found) < len(ratios))
    worst = f"{found.max():.1f}" if found.max() < 100 else ">100"
    return f"{np.median(found):.2f} / {worst}{refused}"


def over_draws(name, rules, parameter, penalty=None):
    ratios = []
    for seed in range(DRAWS):
        p = ops.gallery.PROBLEMS[name](seed=seed)
        options = {"regularizer": penalty(p.x.shape), "tol": 1e-4} if penalty else {}
        ratios.append(excess(p.A, p.data, p.x, p.noise, rules, parameter, **options))
    return map(summary, np.transpose(ratios))


def gallery(*only):
    """`only` holds any names of rules, problems and penalties to keep to."""
    rules, problems, penalties = (
        [name for name in names if name in only] or names
        for names in (RULES, (*PROBLEMS, "scattered", "inpainting"), PENALTIES)
    )
    harness.header("median / worst", "penalty", *rules)
    for penalty, name in product(penalties, problems):
        if name in PROBLEMS or penalty != "identity":
            harness.row(name, penalty, *over_draws(name, rules, "lam", PENALTIES[penalty]))


def stop():
    harness.header("median / worst", *RULES)
    for name in PROBLEMS:
        harness.row(name, *over_draws(name, RULES, "stop"))


def mild(centre):
    return np.outer([1, centre, 1], [1, centre, 1]) / (centre + 2) ** 2


def points(shape, rng):
    return (rng.random(shape) < 0.02) * rng.uniform(0.5, 1.5, shape)


MODES = {
    "gradient": lambda shape, rule: {"regularizer": ops.Gradient(shape), "lam": rule},
    "identity": lambda shape, rule: {"lam": rule},
    "stop": lambda shape, rule: {"stop": rule},
}


def judged(A, data, x, mode):
    """The error of "auto" and that of the best value, and whether "auto" warns."""
    rules = "auto", ops.Validation(ops.Identity(x.shape), x)
    found, best = (ops.solve(A, data, **MODES[mode](x.shape, rule)) for rule in rules)
    return np.linalg.norm(found.x - x), np.linalg.norm(best.x - x), bool(found.selection.doubt)


def rough(shape=(80, 72)):
    """Mild blurs, of which half have no exact transform."""
    harness.header("Error beyond the best, mean / worst (warned)", "noise", *MODES)
    picture = photograph(shape, "rocket")
    kinds = {
        "points": partial(points, shape),
        "points on a photograph": lambda rng: picture + points(shape, rng),
        "white": lambda rng: rng.normal(size=shape),
        "photograph": lambda rng: picture,
    }
    for (name, make), noise in product(kinds.items(), (0, 0.03, 0.3)):
        rows = []
        for seed, (centre, border) in enumerate(product((3.5, 5, 7, 10, 15), ("wrap", "constant"))):
            rng, A = np.random.default_rng([seed, 9]), ops.Convolve(shape, mild(centre), border)
            data = A @ (x := make(rng))
            data += rng.normal(0, noise * data.std(), shape)
            found, best, warned = np.transpose([judged(A, data, x, mode) for mode in MODES])
            rows.append([(found - best).clip(0) / np.linalg.norm(x - x.mean()), warned])
        cells = (f"{v.mean():.1%} / {v.max():.1%} ({w.sum():.0f})" for v, w in np.transpose(rows))
        harness.row(name, f"{noise:.0%}", *cells)


def square(draws=100):
    """Gaussian A and x with 1% noise, beside two rules that know more than the data."""
    harness.header("Draws over 5 times the best error", "auto", "warned", "told x", "told both")
    for n in (10, 20, 50, 120):
        counts = np.zeros(4, int)
        for seed in range(int(draws)):
            rng, noise = np.random.default_rng([seed, n]), 0.01 * n**0.5
            A, x = rng.normal(size=(n, n)), rng.normal(size=n)
            data = A @ x + rng.normal(0, noise, n)
            found, best, warned = judged(A, data, x, "identity")
            lams = likeliest_for_white(A, data), noise**2
            told = [np.linalg.norm(ops.solve(A, data, lam=lam).x - x) > 5 * best for lam in lams]
            counts += [found > 5 * best, found > 5 * best and warned, *told]
        harness.row(f"{n} x {n}", *map(str, counts))


def likeliest_for_white(A, data):
    left, values, _ = np.linalg.svd(A)
    lams = np.geomspace(1e-9, 1e4, 261)
    variances = values**2 + lams[:, None]
    misfits = ((data @ left) ** 2 / variances).mean(axis=1)
    return lams[np.argmin(np.log(misfits) + np.log(variances).mean(axis=1))]


def field(shape, seed=0):
    """Smooth, in any number of axes, with a deviation of 0.2."""
    x = scipy.ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 3)
    return 0.2 * x / x.std()


def sampled(shape, dtype=float, columns=()):
    """Pixels known at random, from none on one side to half on the other, but for some lakes."""
    rng = np.random.default_rng(1)
    known = (rng.random(shape) < np.linspace(0, 0.5, shape[-1])) & (field(shape, 2) < 0.2)
    x = photograph(shape, "coffee") if len(shape) == 2 else field(shape)
    x = np.multiply.outer(x, np.linspace(1, 0.5, *columns)) if columns else x
    return ops.Sample(known), x.astype(dtype), {"regularizer": tension(shape)}


def blurred(shape, penalty=ops.Gradient, boundary="reflect"):
    kernel = np.outer(np.hanning(9), np.hanning(7))
    A = ops.Convolve(shape, kernel / kernel.sum(), boundary)
    return A, photograph(shape, "coffee"), {"regularizer": penalty and penalty(shape)}


def regression(rows, columns, density=1):
    rng = np.random.default_rng(1)
    A = scipy.sparse.random_array((rows, columns), density=density, rng=rng, format="csr")
    A.data = rng.normal(0, (density * columns) ** -0.5, A.nnz)
    return ops.asoperator(A.toarray() if density == 1 else A), rng.normal(0, 0.05, columns), {}


COSTED = {
    "gaps, 64 x 64": partial(sampled, (64, 64)),
    "gaps, 301 x 457": partial(sampled, (301, 457)),
    "gaps, 301 x 457, float32": partial(sampled, (301, 457), np.float32),
    "gaps, 301 x 457 x 3 colours": partial(sampled, (301, 457), float, [3]),
    "gaps, 37 x 53 x 45": partial(sampled, (37, 53, 45)),
    "gaps, 907 x 1103": partial(sampled, (907, 1103)),
    "blur, 64 x 64": partial(blurred, (64, 64)),
    "blur, 301 x 457, G = I": partial(blurred, (301, 457), None),
    "blur, 301 x 457, zero border": partial(blurred, (301, 457), boundary="constant"),
    "blur, 907 x 1103": partial(blurred, (907, 1103)),
    "dense, 64 x 20": partial(regression, 64, 20),
    "dense, 5000 x 300": partial(regression, 5000, 300),
    "sparse, 40,000 x 9000": partial(regression, 40_000, 9000, 1e-3),
}


def speed(*only):
    """Each rule's whole call, in plain solves at its own choice. `only` holds words of rows."""
    harness.header("Time, in plain solves", "One solve", *RULES, 'stop="auto"')
    for name, make in COSTED.items():
        if only and not any(word in name for word in only):
            continue
        A, x, options = make()
        data = A @ x
        data += np.random.default_rng(0).normal(0, 0.03, data.shape)
        singles, cells = [], []
        for parameter, rule in [*product(["lam"], RULES), ("stop", "auto")]:
            solve = partial(ops.solve, A, data, **(options if parameter == "lam" else {}))
            known = {"noise": 0.03} if rule == "discrepancy" else {}
            try:
                search, result = harness.timed(
                    choose := partial(solve, **known, **{parameter: rule})
                )
            except ValueError:
                cells.append("refuses")
                continue
            if search < 0.3 or not singles:  # Short, or it has loaded the kernels.
                search = harness.best_time(choose, 0.02)[0]
            plain = partial(solve, **{parameter: result.selection.value})
            singles.append(min(harness.timed(plain)[0] for _ in range(2)))
            cells.append(f"{search / singles[-1]:.1f}")
        harness.row(name, harness.duration(singles[0]), *cells)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    harness.heading()
    for part in sys.argv[1:] or ["photographs", "gallery", "stop", "rough", "square", "speed"]:
        name, *only = part.split(":")
        {f.__name__: f for f in (photographs, gallery, stop, rough, square, speed)}[name](*only)
        print()
