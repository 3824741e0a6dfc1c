"""Each operator against a reference built without opsolve, and the laws through the public kit."""

import math
import pickle
from itertools import combinations_with_replacement

import numpy as np
import pytest
import pywt
import scipy.fft
import scipy.linalg
import scipy.signal
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.interpolate import RegularGridInterpolator

import opsolve as ops
from opsolve.operators.stencil import TapOperator
from opsolve.testing import check_operator, strategies

PAD_MODES = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge"}


class Choices:
    """Random arguments for one grid."""

    def __init__(self, shape, dtype, boundary, seed):
        self.shape, self.dtype, self.boundary, self.ndim = shape, dtype, boundary, len(shape)
        self.rng = rng = np.random.default_rng(seed)
        self.axes = tuple(rng.permutation(self.ndim)[: rng.integers(1, self.ndim + 1)].tolist())
        self.axis, self.steps = self.axes[0], rng.uniform(0.5, 2, self.ndim)
        self.sides = tuple(rng.integers(1, 5, self.ndim).tolist())

    def numbers(self, shape):
        values = self.rng.normal(size=(2, *shape))
        is_complex = np.dtype(self.dtype).kind == "c"
        return (values[0] + 1j * values[1] if is_complex else values[0]).astype(self.dtype)

    def pad(self, x, widths):
        return np.pad(x, widths, PAD_MODES.get(self.boundary, self.boundary))

    def difference(self, x, axis):
        padded = self.pad(x, [(0, int(a == axis)) for a in range(self.ndim)])
        return np.diff(padded, axis=axis) / self.steps[axis]


def matrix_of(function, shape):
    units = np.eye(math.prod(shape)).reshape(-1, *shape)
    return np.stack([np.ravel(function(unit)) for unit in units], axis=1)


def times(matrix):
    return lambda x: matrix @ x.ravel()


def identity(c):
    return ops.Identity(c.shape), lambda x: x


def zero(c):
    return ops.Zero(c.shape, c.sides), lambda x: np.zeros(c.sides)


def diagonal(c):
    w = c.numbers([n if a in c.axes else 1 for a, n in enumerate(c.shape)])
    return ops.Diagonal(w, c.shape), lambda x: w * x


def mask(c):
    known = c.rng.random(c.shape) < 0.5
    return ops.Mask(known), lambda x: known * x


def sample(c):
    known = c.rng.random(c.shape) < 0.5
    return ops.Sample(known), lambda x: x[known]


def sample_at(c):
    indices = c.rng.integers(0, math.prod(c.shape), c.sides[0])
    return ops.Sample.at(c.shape, indices), lambda x: x.ravel()[indices]


def interpolate(c):
    points = np.vstack([c.rng.uniform(-1, 3, (5, c.ndim)), [-1] * c.ndim, [3] * c.ndim])
    nodes = [np.linspace(-1, 3, max(n, 2)) for n in c.shape]
    wide = [len(line) for line in nodes]
    A = ops.Interpolate(c.shape, points, extent=(-1, 3))
    return A, lambda x: RegularGridInterpolator(nodes, np.broadcast_to(x, wide))(points)


def gradient(c):
    A = ops.Gradient(c.shape, c.axes, c.steps[list(c.axes)], c.boundary)
    return A, lambda x: np.stack([c.difference(x, axis) for axis in c.axes])


def laplacian(c):
    D = matrix_of(gradient(c)[1], c.shape)
    A = ops.Laplacian(c.shape, c.axes, c.steps[list(c.axes)], c.boundary)
    return A, lambda x: (-D.T @ D @ x.ravel()).reshape(c.shape)


def hessian(c):
    def component(x, a, b):
        second = np.diff(np.diff(x, axis=a), axis=b) / (c.steps[a] * c.steps[b])
        out, start = np.zeros(c.shape), [int(a == b == k) for k in range(c.ndim)]
        out[tuple(slice(s, s + n) for s, n in zip(start, second.shape, strict=True))] = second
        return out * (1 if a == b else math.sqrt(2))

    pairs = list(combinations_with_replacement(range(c.ndim), 2))
    return ops.Hessian(c.shape, spacing=c.steps), lambda x: [component(x, *p) for p in pairs]


def derivative(c):
    order = c.sides[0]
    widths = [(order // 2, order - order // 2) if a == c.axis else (0, 0) for a in range(c.ndim)]
    if order < c.shape[c.axis] and c.rng.random() < 0.5:
        return ops.Derivative(
            c.shape, order, c.axis, 2
        ), lambda x: np.diff(x, order, c.axis) / 2**order
    A = ops.Derivative(c.shape, order, c.axis, boundary=c.boundary)
    return A, lambda x: np.diff(c.pad(x, widths), order, c.axis)


def directional(c):
    v = c.rng.normal(size=(c.ndim, *c.shape) if c.rng.random() < 0.5 else c.ndim)
    A = ops.DirectionalDerivative(c.shape, v, c.steps, c.boundary)
    return A, lambda x: sum(v[a] * c.difference(x, a) for a in range(c.ndim))


def filtering(kind, name, method):
    def case(c):
        k = c.numbers(c.sides)
        if all(np.less_equal(c.sides, c.shape)) and c.rng.random() < 0.4:
            valid = getattr(scipy.signal, name)
            return kind(c.shape, k, "valid", method), lambda x: valid(x, k, "valid", "direct")
        whole = getattr(ndimage, name)
        return kind(c.shape, k, c.boundary, method), lambda x: whole(x, k, mode=c.boundary)

    case.__name__ = f"{name}_by_{method}"
    return case


def block_average(c):
    def means(x):
        for axis, side in enumerate(c.sides):
            pieces = np.split(x, range(side, x.shape[axis], side), axis)
            x = np.stack([piece.mean(axis) for piece in pieces], axis)
        return x

    return ops.BlockAverage(c.shape, c.sides), means


def total(c):
    return ops.Sum(c.shape, c.axes), lambda x: x.sum(c.axes)


def cumulative(c):
    return ops.CumulativeSum(c.shape, c.axis), lambda x: x.cumsum(c.axis)


def pad(c):
    widths = c.rng.integers(0, 4, (c.ndim, 2))
    return ops.Pad(c.shape, widths, c.boundary), lambda x: c.pad(x, widths)


def crop(c):
    widths = [(n // 3, n // 2) for n in c.shape]
    index = tuple(slice(n // 3, n - n // 2) for n in c.shape)
    return ops.Crop(c.shape, widths), lambda x: x[index]


def reshape(c):
    return ops.Reshape(c.shape, (-1, c.shape[0])), lambda x: x.reshape(-1, c.shape[0])


def transpose(c):
    order = c.rng.permutation(c.ndim)
    return ops.Transpose(c.shape, order), lambda x: x.transpose(order)


def flip(c):
    return ops.Flip(c.shape, c.axes), lambda x: np.flip(x, c.axes)


def dct(c):
    kind = max(c.sides[0], 2)
    A = ops.DCT(c.shape, c.axes, kind)
    return A, lambda x: scipy.fft.dctn(x, kind, axes=c.axes, norm="ortho")


def fft(c):
    return ops.FFT(c.shape, c.axes), lambda x: np.fft.fftn(x, axes=c.axes, norm="ortho")


def wavelet(c):
    level = min(c.sides[0], max(c.shape[a] for a in c.axes).bit_length(), 2)
    widths = [(0, -n % 2**level if a in c.axes else 0) for a, n in enumerate(c.shape)]

    def coefficients(x):
        bands = pywt.wavedecn(np.pad(x, widths), "db2", "periodization", level, c.axes)
        return pywt.coeffs_to_array(bands, axes=c.axes)[0]

    return ops.Wavelet(c.shape, "db2", level, c.axes), coefficients


def incidence(c):
    edges, w = c.rng.integers(0, math.prod(c.shape), (6, 2)), c.rng.normal(size=6)
    return ops.Incidence(c.shape, edges, w), lambda x: w * np.diff(x.ravel()[edges])[:, 0]


def dense(c):
    M = c.numbers((3, math.prod(c.shape)))
    return ops.asoperator(M, in_shape=c.shape), times(M)


def sparse(c):
    M = c.numbers((3, math.prod(c.shape))) * (c.rng.random(math.prod(c.shape)) < 0.7)
    return ops.asoperator(sp.coo_array(M), in_shape=c.shape), times(M)


def function(c):
    return ops.Function(np.flip, np.flip, c.shape, c.shape), np.flip


def matrix_along(c):
    M = c.numbers((c.shape[c.axis] + 1, c.shape[c.axis]))
    return ops.along(M, c.shape, c.axis), lambda x: np.apply_along_axis(times(M), c.axis, x)


def stencil_along(c):
    k = c.numbers([c.sides[a] for a in c.axes])
    A = ops.along(ops.Convolve([c.shape[a] for a in c.axes], k, c.boundary), c.shape, c.axes)
    whole = np.moveaxis(k.reshape(k.shape + (1,) * (c.ndim - k.ndim)), range(k.ndim), c.axes)
    return A, lambda x: ndimage.convolve(x, whole, mode=c.boundary)


def gradient_along(c):
    A = ops.along(ops.Gradient(c.shape[c.axis], None, c.steps[c.axis], c.boundary), c.shape, c.axis)
    return A, lambda x: np.expand_dims(c.difference(x, c.axis), c.axis)


def kron(c):
    (A, f), M = gradient(c), c.numbers((3, 2))
    K = np.kron(M, matrix_of(f, c.shape))
    return ops.kron(M, A), lambda x: (K @ x.ravel()).reshape(3, *A.out_shape)


def pair(c):
    return [(A, matrix_of(f, c.shape)) for A, f in (diagonal(c), laplacian(c))]


def stack(c):
    (A, a), (B, b) = pair(c)
    return ops.stack([A, 2 * B]), times(np.vstack([a, 2 * b]))


def hstack(c):
    (A, a), (B, b) = pair(c)
    return ops.hstack([A, B]), lambda x: (np.hstack([a, b]) @ x).reshape(c.shape)


def block(c):
    (A, a), (B, b) = pair(c)
    return ops.block([[A, None], [b, -A], [None, B]]), times(
        np.block([[a, 0 * a], [b, -a], [0 * a, b]])
    )


def block_diag(c):
    (A, f), M = gradient(c), c.numbers((3, 2))
    return ops.block_diag([A, M]), times(scipy.linalg.block_diag(matrix_of(f, c.shape), M))


CASES = [
    *(identity, zero, diagonal, mask, sample, sample_at, interpolate, incidence),
    *(gradient, laplacian, hessian, derivative, directional),
    *(filtering(ops.Stencil, "correlate", method) for method in ("stencil", "fft")),
    *(filtering(ops.Convolve, "convolve", method) for method in ("stencil", "fft")),
    *(block_average, total, cumulative, pad, crop, reshape, transpose, flip, dct, fft, wavelet),
    *(dense, sparse, function, matrix_along, stencil_along, gradient_along, kron),
    *(stack, hstack, block, block_diag),
]
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
pytestmark = pytest.mark.filterwarnings("ignore:Level value")


def assert_close(actual, expected, dtype=np.float64):
    scale = 1 + np.abs(expected).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=200 * np.finfo(dtype).eps * scale)


def assert_hooks_agree(A, M, rng, dtype):
    """Whatever an operator tells of its structure is true of its matrix."""
    weights, mixer = rng.random(len(M)), rng.normal(size=(2, len(M)))
    if (squares := A._column_squares(weights.reshape(A.out_shape))) is not None:
        assert_close(squares, (weights @ abs(M) ** 2).reshape(A.in_shape), dtype)
    if (combined := A._combine_rows(sp.csr_array(mixer))) is not None:
        assert_close(combined.toarray() if sp.issparse(combined) else combined, mixer @ M, dtype)
    if A._picks_entries:
        assert np.count_nonzero(M, axis=1).max(initial=0) <= 1
    if A._injective:
        assert np.linalg.matrix_rank(M, tol=1e-13) == M.shape[1]
    if (taps := A._normal_taps()) is not None:
        normal = TapOperator(taps, A.in_shape, A.in_shape, complex)
        assert_close(normal.todense(), M.conj().T @ M, dtype)


@every_case
@settings(max_examples=12)
@given(
    strategies.shapes(max_side=5), strategies.dtypes(), strategies.boundaries(), st.integers(0, 99)
)
def test_equals_an_independent_matrix(case, shape, dtype, boundary, seed):
    c = Choices(shape, dtype, boundary, seed)
    A, reference = case(c)
    M = matrix_of(reference, A.in_shape)
    assert A.out_shape == np.shape(reference(np.zeros(A.in_shape)))
    x, y = c.numbers(A.in_shape), c.numbers((*A.out_shape, 3))
    forward = A @ x
    assert forward.dtype == (np.result_type(dtype, np.complex64) if case is fft else dtype)
    assert_close(forward.ravel(), M @ x.ravel(), dtype)
    assert_close((A.H @ y).reshape(-1, 3), M.conj().T @ y.reshape(-1, 3), dtype)
    assert_close(pickle.loads(pickle.dumps(A)).todense(), M, dtype)
    assert_close((A - 3 * A).todense(), -2 * M, dtype)
    assert_close((A - 3 * A).H.todense(), -2 * M.conj().T, dtype)
    assert_hooks_agree(A, M, c.rng, dtype)


@every_case
def test_obeys_the_laws_on_100_seeds(case):
    kinds = [(np.float64, (5, 6), "reflect"), (np.float32, (37,), "wrap")]
    kinds += [(np.complex128, (2, 1, 3), "mirror"), (np.complex64, (3, 19), "constant")]
    operators = [case(Choices(shape, dtype, boundary, 0))[0] for dtype, shape, boundary in kinds]
    for seed in range(100):
        check_operator(operators[seed % 4], seed=seed)


ASSEMBLED = (laplacian, kron, stack, hstack, block, block_diag)  # Their references are dense.


@pytest.mark.parametrize("case", [c for c in CASES if c not in ASSEMBLED], ids=lambda c: c.__name__)
def test_large_grids_on_several_threads(case):
    c = Choices((110, 4500), np.float64, "mirror", 1)
    if case is matrix_along:
        c.axis = 0
    A, reference = case(c)
    x, y = c.numbers(A.in_shape), c.numbers(A.out_shape)
    forward, back = A @ x, A.H @ y
    np.testing.assert_allclose(forward, reference(x), rtol=0, atol=1e-9)
    assert np.vdot(forward, y) == pytest.approx(np.vdot(x, back), rel=1e-9, abs=1e-7)
    np.testing.assert_allclose((A + A).H @ y, 2 * back, rtol=0, atol=1e-9)


def assembled(A):
    """An expression's matrix, by NumPy from the matrices of the operators in it."""
    parts = [assembled(part) for part in A._parts]
    rules = {
        "Adjoint": lambda: parts[0].conj().T,
        "Conjugate": lambda: parts[0].conj(),
        "Scaled": lambda: A._factor * parts[0],
        "Sum": lambda: sum(parts),
        "Product": lambda: np.linalg.multi_dot(parts),
        "Stack": lambda: np.vstack(parts),
    }
    if parts and type(A).__name__ in rules:
        return rules[type(A).__name__]()
    return A.matmat(np.eye(A.shape[1]))


@settings(max_examples=200)
@given(
    strategies.dtypes().flatmap(lambda t: strategies.operators(strategies.shapes(max_side=4), t))
)
def test_random_expressions(A):
    check_operator(A)
    M = assembled(A)
    assert_close(A.matmat(np.eye(A.shape[1])), M, np.float32)
    assert_close(A.T.todense(), M.T, np.float32)
    assert_hooks_agree(A, M, np.random.default_rng(0), np.float32)


def test_one_weight_for_each_colour():
    x = np.random.default_rng(0).random((400, 501, 3))
    assert_close(ops.Diagonal([1, 2, 3], x.shape) @ x, x * [1, 2, 3])


def test_a_large_kernel_goes_by_fft():
    rng = np.random.default_rng(0)
    x, kernel = rng.random((40, 50)), rng.random((31, 63))
    A = ops.Stencil(x.shape, kernel)
    assert A._taps() is None and ops.Stencil(x.shape, kernel[:5, :5])._taps() is not None
    assert_close(A @ x, ndimage.correlate(x, kernel))


@pytest.mark.parametrize("name", ["haar", "db4", "sym5", "coif1"])
def test_wavelets_keep_the_norm(name):
    W = ops.Wavelet((13, 22), name, level=2)
    np.testing.assert_allclose((W.H @ W).todense(), np.eye(13 * 22), atol=1e-9)


def test_adjacency_gives_the_graph_laplacian():
    W = sp.random_array((20, 20), density=0.2, random_state=0)
    G = ops.Incidence.from_adjacency(W + W.T)
    assert_close((G.H @ G).todense(), sp.csgraph.laplacian(W + W.T).toarray())


def test_interpolation_on_a_descending_axis_and_at_rounded_ends():
    A = ops.Interpolate((2, 3), [[10, 0.1 + 0.2], [7.5, 0.15]], extent=[(10, 0), (0, 0.3)])
    assert_close(A @ [[0, 1, 2], [4, 5, 6]], [2, 2])


def test_float32_map_coordinates_are_allowed_only_their_own_rounding():
    extent = (6e6 + 0.1, 6e6 + 6.9)
    assert (ops.Interpolate(2, np.float32(extent), extent) @ [3, 5]).tolist() == [3, 5]
    with pytest.raises(ValueError, match="points must lie within"):
        ops.Interpolate(8, np.float32([6e6 + 9]), extent)


@pytest.mark.parametrize("dtype", ["f4", "c16"])
@pytest.mark.parametrize("colours", [2, 3, 4])
def test_many_interleaved_colours(colours, dtype):
    x = np.random.default_rng(0).random((310, 230, colours)).astype(dtype)
    shape, known = x.shape[:2], x[..., 0].real > 0.5
    assert np.array_equal(ops.Flip(shape) @ x, x[::-1, ::-1])
    assert np.array_equal(ops.Transpose(shape) @ x, x.swapaxes(0, 1))
    holed = np.where(known[..., None], x, np.nan)
    assert np.array_equal(ops.Mask(known) @ holed, x * known[..., None])
