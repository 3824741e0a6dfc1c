"""One forward and one adjoint product of each operator, against PyLops or a SciPy sparse matrix.

    python -m tests.benchmarks.operators [NAME ...]

Both sides allocate their results, in float64. Where a peer has options, its fastest counts.
"""

import sys

import numpy as np
import pylops
import scipy.sparse as sp
from pylops import signalprocessing as signal
from scipy.sparse.linalg import aslinearoperator

import opsolve as ops
from tests import cases
from tests.benchmarks import harness

SIDES = (64, 2000)  # At 2048, PyLops's strided passes are several times slower.
HEADLINE = ("Gradient", "Laplacian", "Sample", "Stencil")
rng = np.random.default_rng(0)


def convolutions(s, kernel, methods):
    return [signal.Convolve2D(s, kernel, np.array(kernel.shape) // 2, method=m) for m in methods]


def stencil(s):
    kernel = rng.random((3, 3))
    peers = convolutions(s, np.flip(kernel), ["direct", "fft"])
    return lambda: ops.Stencil(s, kernel, "constant"), *peers


def convolve(s):
    kernel = rng.random((31, 31))
    return lambda: ops.Convolve(s, kernel, "constant"), *convolutions(s, kernel, ["fft"])


def sample(s):
    known = rng.random(s) < 0.2
    return lambda: ops.Sample(known), pylops.Restriction(known.size, np.flatnonzero(known))


def mask(s):
    known = rng.random(s) < 0.2
    return lambda: ops.Mask(known), pylops.Diagonal(known.astype(float))


def diagonal(s):
    w = rng.random(s)
    return lambda: ops.Diagonal(w), pylops.Diagonal(w)


def interpolate(s):
    points = rng.random((s[0] * s[1] // 20, 2)) * (s[0] - 1)
    return lambda: ops.Interpolate(s, points), signal.Bilinear(points.T, s)


def block_average(s):
    line = sp.kron(sp.identity(s[0] // 4), np.full((1, 4), 0.25))
    return lambda: ops.BlockAverage(s, 4), aslinearoperator(cases.along(s, {0: line, 1: line}))


def incidence(s):
    n = s[0] * s[1]
    edges = np.stack([np.arange(n), (np.arange(n) + rng.integers(1, s[0], n)) % n], axis=1)
    matrix = sp.csr_array((np.tile([-1.0, 1], n), edges.ravel(), 2 * np.arange(n + 1)), (n, n))
    return lambda: ops.Incidence(n, edges), aslinearoperator(matrix)


def directional(s):
    v = rng.random((2, *s))
    peer = pylops.FirstDirectionalDerivative(s, v, kind="forward")
    return lambda: ops.DirectionalDerivative(s, v), peer


def hessian(s):
    first = [pylops.FirstDerivative(s, axis, kind="forward") for axis in (0, 1)]
    second = [pylops.SecondDerivative(s, axis) for axis in (0, 1)]
    peer = pylops.VStack([second[0], 2**0.5 * first[0] @ first[1], second[1]])
    return lambda: ops.Hessian(s), peer


def kron(s):
    A, B = rng.random((2, s[0] // 8, s[0]))
    return lambda: ops.kron(A, B), pylops.Kronecker(pylops.MatrixMult(A), pylops.MatrixMult(B))


def composed(s):
    known, w = rng.random(s) < 0.2, rng.random(s)
    G = pylops.Diagonal(np.stack([w, w])) @ pylops.Gradient(s, kind="forward")
    peer = pylops.VStack([pylops.Restriction(known.size, np.flatnonzero(known)), 0.1 * G])
    return lambda: ops.stack(
        [ops.Sample(known), 0.1 * ops.Diagonal(w, (2, *s)) @ ops.Gradient(s)]
    ), peer


CASES = {
    "Gradient": lambda s: (lambda: ops.Gradient(s), pylops.Gradient(s, kind="forward")),
    "Laplacian": lambda s: (lambda: ops.Laplacian(s), pylops.Laplacian(s)),
    "Sample": sample,
    "Stencil": stencil,
    "stack": composed,
    "Hessian": hessian,
    "Derivative": lambda s: (
        lambda: ops.Derivative(s, 2, boundary="reflect"),
        pylops.SecondDerivative(s),
    ),
    "DirectionalDerivative": directional,
    "Convolve": convolve,
    "Diagonal": diagonal,
    "Mask": mask,
    "Identity": lambda s: (lambda: ops.Identity(s), pylops.Identity(s, inplace=False)),
    "Interpolate": interpolate,
    "BlockAverage": block_average,
    "Incidence": incidence,
    "Pad": lambda s: (lambda: ops.Pad(s, 8), pylops.Pad(s, ((8, 8), (8, 8)))),
    "Flip": lambda s: (lambda: ops.Flip(s, 1), pylops.Flip(s, 1)),
    "Transpose": lambda s: (lambda: ops.Transpose(s), pylops.Transpose(s, (1, 0))),
    "Sum": lambda s: (lambda: ops.Sum(s, 0), pylops.Sum(s, 0)),
    "CumulativeSum": lambda s: (lambda: ops.CumulativeSum(s), pylops.CausalIntegration(s)),
    "DCT": lambda s: (lambda: ops.DCT(s), signal.DCT(s), signal.DCT(s, workers=ops.get_threads())),
    "FFT": lambda s: (
        lambda: ops.FFT(s),
        *(signal.FFT2D(s, engine="scipy", workers=n) for n in (1, ops.get_threads())),
    ),
    "Wavelet": lambda s: (lambda: ops.Wavelet(s, level=3), signal.DWT2D(s, wavelet="db4", level=3)),
    "kron": kron,
}
OWN_BORDER = ("Laplacian", "Derivative")  # PyLops leaves these zero at the border.


def measure(name, side):
    """The seconds to build ours, to apply it, and to apply the fastest peer."""
    if name == "Wavelet":  # PyLops pads to a power of two.
        side = 1 << (side - 1).bit_length()
    build, *peers = CASES[name]((side, side))
    A, budget = build(), 0.1 if side > 100 else 0.015
    y, x = (rng.random(size).astype(A.dtype) for size in A.shape)
    inside = np.s_[1:-1, 1:-1] if name in OWN_BORDER else ...
    times, expected = [np.inf] * (1 + len(peers)), A @ x.reshape(A.in_shape)
    for B in peers:
        assert np.allclose(B.matvec(x).reshape(A.out_shape)[inside], expected[inside]), name
    del expected
    # In turns, as the cost of fresh memory drifts.
    for _ in range(2):
        for i, B in enumerate((A, *peers)):
            both = harness.best_time(lambda B=B: B.matvec(x).size + B.rmatvec(y).size, budget)
            times[i] = min(times[i], both[0])
    first = harness.best_time(build, 0.01)[0] if side < 100 else None
    return first, times[0], min(times[1:])


def main(names):
    harness.heading("pylops")
    columns = [f"{who} {side} x {side}" for side in SIDES for who in ("opsolve", "peer", "ratio")]
    harness.header("operator", f"build {SIDES[0]} x {SIDES[0]}", *columns)
    ratios = {}
    for name in names:
        results = [measure(name, side) for side in SIDES]
        cells = [harness.duration(results[0][0])]
        for _, ours, theirs in results:
            ratios[name] = theirs / ours
            cells += [harness.duration(ours), harness.duration(theirs), f"{theirs / ours:.1f}x"]
        harness.row(name, *cells)
    if set(HEADLINE) <= set(names):
        mean = harness.geometric_mean([ratios[name] for name in HEADLINE])
        print(f"\n{', '.join(HEADLINE)} at the larger size: {mean:.1f}x in the geometric mean")


if __name__ == "__main__":
    main(sys.argv[1:] or list(CASES))
