"""One forward and one adjoint product of each operator, against PyLops or a SciPy sparse matrix.

    python -m tests.benchmarks.operators [NAME ...]

Both sides allocate their results. Where a peer has options, its fastest counts. We take colours as
columns; a peer gets each as a contiguous plane, which is its fastest way.
"""

import math
import sys
from itertools import combinations

import numpy as np
import pylops
import scipy.sparse as sp
from pylops import signalprocessing as signal
from scipy.sparse.linalg import aslinearoperator

import opsolve as ops
from tests import cases
from tests.benchmarks import harness

# A shape, a type and any columns. At 2048, PyLops's strided passes are several times slower.
INPUTS = {
    "64 x 64": ((64, 64), "float64", ()),
    "347 x 613, float32": ((347, 613), "float32", ()),
    "601 x 403, colour": ((601, 403), "float64", (3,)),
    "97 x 61 x 83": ((97, 61, 83), "float64", ()),
    "2000 x 2000": ((2000, 2000), "float64", ()),
}
HEADLINE = ("Gradient", "Laplacian", "Sample", "Stencil")
rng = np.random.default_rng(0)


def convolutions(s, t, kernel, methods):
    offset, axes = np.array(kernel.shape) // 2, range(len(s))
    return [signal.ConvolveND(s, kernel, offset, axes, method=m, dtype=t) for m in methods]


def stencil(s, t):
    kernel = rng.random((3,) * len(s), t)
    peers = convolutions(s, t, np.flip(kernel), ["direct", "fft"])
    return ops.Stencil(s, kernel, "constant"), *peers


def convolve(s, t):
    kernel = rng.random((31, 31) if len(s) == 2 else (9, 9, 9), t)
    return ops.Convolve(s, kernel, "constant"), *convolutions(s, t, kernel, ["fft"])


def laplacian(s, t):
    ones = (1,) * len(s)
    return ops.Laplacian(s), pylops.Laplacian(s, range(len(s)), ones, ones, dtype=t)


def sample(s, t):
    known = rng.random(s) < 0.2
    return ops.Sample(known), pylops.Restriction(known.size, np.flatnonzero(known), dtype=t)


def mask(s, t):
    known = rng.random(s) < 0.2
    return ops.Mask(known), pylops.Diagonal(known.astype(t), dtype=t)


def diagonal(s, t):
    w = rng.random(s, t)
    return ops.Diagonal(w), pylops.Diagonal(w, dtype=t)


def interpolate(s, t):
    A = ops.Interpolate(s, rng.random((math.prod(s) // 20, len(s))) * np.subtract(s, 1))
    return A, aslinearoperator(A._matrix.astype(t))


def block_average(s, t):
    lines = [np.arange(n) // 4 == np.arange(-(-n // 4))[:, None] for n in s]
    means = {k: sp.csr_array(line / line.sum(1, keepdims=True)) for k, line in enumerate(lines)}
    return ops.BlockAverage(s, 4), aslinearoperator(cases.along(s, means).astype(t))


def graph(s, t):
    """Edges from each cell to a later one nearby, and their matrix."""
    n = math.prod(s)
    edges = np.stack([np.arange(n), (np.arange(n) + rng.integers(1, s[0], n)) % n], axis=1)
    values = np.tile([-1, 1], n).astype(t)
    return edges, sp.csr_array((values, edges.ravel(), 2 * np.arange(n + 1)), (n, n))


def incidence(s, t):
    edges, matrix = graph(s, t)
    return ops.Incidence(s, edges), aslinearoperator(matrix)


def directional(s, t):
    v = rng.random((len(s), *s), t)
    peer = pylops.FirstDirectionalDerivative(s, v, kind="forward", dtype=t)
    return ops.DirectionalDerivative(s, v), peer


def hessian(s, t):
    first = [pylops.FirstDerivative(s, axis, kind="forward", dtype=t) for axis in range(len(s))]
    terms = {(a, a): pylops.SecondDerivative(s, a, dtype=t) for a in range(len(s))}
    terms |= {(a, b): 2**0.5 * first[a] @ first[b] for a, b in combinations(range(len(s)), 2)}
    return ops.Hessian(s), pylops.VStack([terms[pair] for pair in sorted(terms)], dtype=t)


def kron(s, t):
    A, B = (rng.random((n // 8, n), t) for n in (math.prod(s[:-1]), s[-1]))
    factors = pylops.MatrixMult(A, dtype=t), pylops.MatrixMult(B, dtype=t)
    return ops.kron(A, B), pylops.Kronecker(*factors, dtype=t)


def along(s, t):
    A = rng.random((s[0] // 8, s[0]), t)
    return ops.along(A, s, 0), pylops.MatrixMult(A, s[1:], dtype=t)


def composed(s, t):
    (A, picks), w = sample(s, t), rng.random(s, t)
    G = pylops.Diagonal(np.stack([w] * len(s)), dtype=t) @ gradient(s, t)[1]
    ours = ops.stack([A, 0.1 * ops.Diagonal(w, (len(s), *s)) @ ops.Gradient(s)])
    return ours, pylops.VStack([picks, 0.1 * G], dtype=t)


def gradient(s, t):
    return ops.Gradient(s), pylops.Gradient(s, kind="forward", dtype=t)


def joined(ours, theirs, arrange=list):
    """Two diagonals, put together by each side's function."""

    def build(s, t):
        mine, peers = zip(diagonal(s, t), diagonal(s, t), strict=True)
        return ours(arrange(mine)), theirs(arrange(peers), dtype=t)

    return build


def matrix(make):
    return lambda s, t: (ops.asoperator(M := make(s, t)), aslinearoperator(M))


def function(s, t):
    n, reverse = math.prod(s), lambda v: 2 * v[::-1]
    return ops.Function(reverse, reverse, n, n), pylops.FunctionOperator(
        reverse, reverse, n, dtype=t
    )


def wavelet(s, t):
    s = tuple(1 << round(math.log2(n)) for n in s)  # PyLops pads to a power of two.
    return ops.Wavelet(s, level=3), signal.DWTND(s, range(len(s)), "db4", 3, dtype=t)


def fft(s, t):
    options = {"engine": "scipy", "dtype": np.result_type(t, 1j)}
    peers = (signal.FFTND(s, range(len(s)), workers=n, **options) for n in (1, ops.get_threads()))
    return ops.FFT(s), *peers


def pad(s, t, width):
    return pylops.Pad(np.subtract(s, 2 * width).tolist(), [(8, 8)] * len(s), dtype=t)


CASES = {
    "Gradient": gradient,
    "Laplacian": laplacian,
    "Sample": sample,
    "Stencil": stencil,
    "Hessian": hessian,
    "Derivative": lambda s, t: (
        ops.Derivative(s, 2, boundary="reflect"),
        pylops.SecondDerivative(s, dtype=t),
    ),
    "DirectionalDerivative": directional,
    "Convolve": convolve,
    "Diagonal": diagonal,
    "Mask": mask,
    "Identity": lambda s, t: (ops.Identity(s), pylops.Identity(s, inplace=False, dtype=t)),
    "Reshape": lambda s, t: (ops.Reshape(s, -1), pylops.Identity(s, inplace=False, dtype=t)),
    "Zero": lambda s, t: (ops.Zero(s), pylops.Zero(s, dtype=t)),
    "Interpolate": interpolate,
    "BlockAverage": block_average,
    "Incidence": incidence,
    "Pad": lambda s, t: (ops.Pad(s, 8), pad(s, t, 0)),
    "Crop": lambda s, t: (ops.Crop(s, 8), pad(s, t, 8).H),
    "Flip": lambda s, t: (ops.Flip(s, -1), pylops.Flip(s, dtype=t)),
    "Transpose": lambda s, t: (ops.Transpose(s), pylops.Transpose(s, range(len(s))[::-1], t)),
    "Sum": lambda s, t: (ops.Sum(s, 0), pylops.Sum(s, 0, dtype=t)),
    "CumulativeSum": lambda s, t: (ops.CumulativeSum(s), pylops.CausalIntegration(s, dtype=t)),
    "DCT": lambda s, t: (ops.DCT(s), *(signal.DCT(s, dtype=t, workers=n) for n in (1, -1))),
    "FFT": fft,
    "Wavelet": wavelet,
    "Function": function,
    "asoperator, dense": matrix(lambda s, t: rng.random((math.prod(s[:-1]), s[-1]), t)),
    "asoperator, sparse": matrix(lambda s, t: graph(s, t)[1]),
    "kron": kron,
    "along": along,
    "stack": composed,
    "hstack": joined(ops.hstack, pylops.HStack),
    "block_diag": joined(ops.block_diag, pylops.BlockDiag),
    "block": joined(ops.block, pylops.Block, lambda pair: [pair, pair]),
}
OWN_BORDER = ("Laplacian", "Derivative")  # PyLops leaves these zero at the border.


def measure(name, shape, dtype, columns):
    """The seconds to apply ours, and the fastest peer."""
    A, *peers = CASES[name](shape, dtype)
    dtype = np.result_type(dtype, 1j) if A.dtype.kind == "c" else dtype
    y, x = (rng.random((size, *columns)).astype(dtype) for size in A.shape)
    ys, xs = (np.atleast_2d(v.T).copy() for v in (y, x))
    inside = (slice(1, -1),) * len(shape) if name in OWN_BORDER else ...
    expected = (A @ xs[0].reshape(A.in_shape))[inside]
    for B in peers:
        gap = np.reshape(B.matvec(xs[0]), A.out_shape)[inside] - expected
        assert abs(gap).max() <= 1e3 * np.finfo(dtype).eps * abs(expected).max(), name
    del expected, gap

    def run(B):
        if not columns:
            return B.matvec(x).size + B.rmatvec(y).size
        if B is A:
            return B.matmat(x).size + B.rmatmat(y).size
        return len([B.matvec(v) for v in xs]) + len([B.rmatvec(v) for v in ys])

    # In turns, as the cost of fresh memory drifts.
    budget = 0.04 if x.size > 1e6 else 0.01
    rounds = [[harness.best_time(lambda B=B: run(B), budget)[0] for B in (A, *peers)] for _ in "ab"]
    ours, *theirs = np.min(rounds, axis=0)
    return ours, min(theirs)


def main(names):
    harness.heading("pylops")
    harness.header("Our time (the peer's over ours)", *INPUTS)
    ratios = {}
    for name in names:
        times = [measure(name, *kind) for kind in INPUTS.values()]
        ratios[name] = times[-1][1] / times[-1][0]
        harness.row(name, *(f"{harness.duration(a)} ({b / a:.1f}x)" for a, b in times))
    if set(HEADLINE) <= set(names):
        mean = harness.geometric_mean([ratios[name] for name in HEADLINE])
        print(f"\n{', '.join(HEADLINE)} at the largest size: {mean:.1f}x in the geometric mean")


if __name__ == "__main__":
    main(sys.argv[1:] or list(CASES))
