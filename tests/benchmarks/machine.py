"""How well a biharmonic fill of 5% known pixels uses memory, its bandwidth, and two cores.

python -m tests.benchmarks.machine [bandwidth] [threads] [memory]
"""

import resource
import sys
from functools import cache, partial

import numpy as np

import opsolve as ops
from opsolve.core import vectors
from opsolve.kernels.sweeps import RESIDUAL, SMOOTH
from opsolve.solving.problem import Problem
from tests.benchmarks import harness


def sparse_scene(side):
    """Waves under noise. Made row by row, so that only the solve decides the peak memory."""
    angles, rng = np.linspace(0, 40, side), np.random.default_rng(0)
    image = np.add.outer(np.sin(angles), np.cos(1.3 * angles))
    missing = np.empty(image.shape, bool)
    for values, row in zip(image, missing, strict=True):
        values += rng.random(side)
        row[:] = rng.random(side) > 0.05
    return image, missing


def fill(image, missing, tol=1e-3):
    return ops.Inpainter(missing, regularizer="biharmonic", tol=tol).solve(image).iterations


@cache
def streams():
    return np.ones((2, 40_000_000))


def triad():
    """Bytes a second of y = a x + y, on vectors far larger than the caches."""
    x, y = streams()
    return 3 * x.nbytes / harness.best_time(lambda: vectors.axpby(0.5, x, 1, y), 0.2)[0]


def passes(chart):
    """Each pass on the finest level, and the bytes that it stands for."""
    level = chart.multigrid.cycle.levels[0]
    matrix, exact, transfer = level.matrix, chart.matrix, level.transfer
    x, b, out = (vectors.copy(level.gain) for _ in range(3))
    u, v, coarse = vectors.copy(x, float), vectors.copy(x, float), transfer.restrict(x)
    size = x.nbytes
    index = matrix.layout.links.nbytes + matrix.kinds.nbytes + matrix.layout.bits.nbytes
    once, thrice = (np.array([(SMOOTH, 1.0)] * count) for count in (1, 3))
    product, terms = np.array([(RESIDUAL, -1.0)]), (b, level.gain, b[:0], x, out)
    yield "three smoothings, fused", partial(matrix.sweep, thrice, *terms), 3 * (4 * size + index)
    yield "one smoothing", partial(matrix.sweep, once, *terms), 4 * size + index
    yield "product", partial(matrix.sweep, product, *[b[:0]] * 3, x, out), 2 * size + index
    yield "product, float64", partial(exact.sweep, product, *[u[:0]] * 3, u, v), 4 * size + index
    yield "restriction", partial(transfer.restrict, x), size + coarse.nbytes
    yield "prolongation", partial(transfer.prolong, coarse, b[:0], x), 2 * size + coarse.nbytes


@vectors.scratch()
def bandwidth():
    known, columns = ~sparse_scene(5000)[1], []
    for make in ops.Gradient, ops.Laplacian:
        (chart,) = Problem(ops.Mask(known), make(known.shape), 0).grid.setup.equations.charts
        columns.append({})
        for what, call, moved in passes(chart):
            # A shared machine's bandwidth drifts, so it is measured beside each pass.
            rate, peak = moved / harness.best_time(call, 0.3)[0], triad()
            columns[-1][what] = f"{rate / 1e9:.0f} of {peak / 1e9:.0f} ({rate / peak:.0%})"
    harness.header("GB/s on the finest level, 25 megapixels", "harmonic", "biharmonic")
    for what in columns[0]:
        harness.row(what, *(column[what] for column in columns))


def threads():
    scene, times, rates = sparse_scene(3000), [], []
    harness.header("Threads", "Fill of 9 megapixels", "Streaming, GB/s")
    for count in (1, 2):
        ops.set_threads(count)
        times.append(harness.best_time(partial(fill, *scene))[0])
        rates.append(triad())
        harness.row(count, harness.duration(times[-1]), f"{rates[-1] / 1e9:.1f}")
    harness.row("Ratio", f"{times[0] / times[1]:.2f}x", f"{rates[1] / rates[0]:.2f}x")


def _peak(side, tol):
    fill(*sparse_scene(300), tol)
    call = partial(fill, *sparse_scene(side), tol)
    (first, iterations), (second, _) = harness.timed(call), harness.timed(call)
    return iterations, first, second, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def memory():
    names = "ns a pixel, first call", "Second call", "Peak of the process, bytes a pixel"
    harness.header("Megapixels", "tol", "Iterations", *names)
    for tol in (1e-3, 1e-5):
        for side in (3162, 10_000):
            iterations, *times, peak = harness.capped(partial(_peak, side, tol), 600)
            figures = (f"{value / side**2:.0f}" for value in (*(1e9 * t for t in times), peak))
            harness.row(round(side**2 / 1e6), f"{tol:.0e}", iterations, *figures)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("memory", "bandwidth", "threads"):
        print()
        {"bandwidth": bandwidth, "threads": threads, "memory": memory}[part]()
