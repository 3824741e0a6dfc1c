"""How well, and how quickly, the rules choose. Name the parts to run, or none for all.

The parts are photographs, gallery, stop and speed. `gallery:auto:shaw` or `speed:blur` narrows one.
"""

import sys
import warnings
from itertools import product

import numpy as np

import opsolve as ops
from tests.benchmarks import harness
from tests.cases import missing_mask, photograph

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


def speed(*only, side=1024):
    x, rng = photograph((side, side), "camera"), np.random.default_rng(0)
    cases = {}
    for name, known, noise in (
        ("5% known", rng.random(x.shape) < 0.05, 0.03),
        ("5% known", rng.random(x.shape) < 0.05, 0.005),
        ("20% known", rng.random(x.shape) < 0.2, 0.1),
        ("50% known", rng.random(x.shape) < 0.5, 0.01),
        ("holes", ~missing_mask("holes", x.shape), 0.05),
    ):
        cases[f"{name}, noise {noise}"] = ops.Sample(known), tension(x.shape), noise
    blur = ops.gallery.deblurring(side).A
    cases["blur, gradient"] = blur, ops.Gradient(x.shape), 0.01
    cases["blur, identity"] = blur, None, 0.01
    harness.header("1024 x 1024", "lam", "one solve", 'lam="auto"', "solves")
    for name, (A, G, noise) in cases.items():
        if only and not any(word in name for word in only):
            continue
        data = A @ x + rng.normal(0, noise, A.out_shape)

        def solve(lam, A=A, data=data, G=G):
            return ops.solve(A, data, regularizer=G, lam=lam).lam

        search, lam = harness.best_time(lambda: solve("auto"))
        single, _ = harness.best_time(lambda lam=lam: solve(lam))
        times = map(harness.duration, (single, search))
        harness.row(name, f"{lam:.3g}", *times, f"{search / single:.1f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    harness.heading()
    for part in sys.argv[1:] or ["photographs", "gallery", "stop", "speed"]:
        name, *only = part.split(":")
        {f.__name__: f for f in (photographs, gallery, stop, speed)}[name](*only)
        print()
