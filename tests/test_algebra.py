"""What all operators share: calls, types, errors, reprs and subclassing."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import opsolve as ops
from opsolve.testing import check_operator, strategies

G, L = ops.Gradient((2, 3)), ops.Laplacian((2, 3))


def test_integers_do_not_wrap():
    assert (ops.Gradient(2) @ np.array([10, 5], np.uint8))[0, 0] == -5


@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">f8", "<c8", ">c16"])
def test_types_are_kept(dtype):
    A = 0.5 * ops.Diagonal(np.ones(3), (2, 3)) @ L
    assert (A @ np.ones((2, 3), dtype)).dtype == np.dtype(dtype).newbyteorder("=")


@given(strategies.operators((3, 4)), strategies.vectors((3, 4)))
def test_any_layout_gives_the_same_new_array(A, x):
    locked, expected = x.copy(), A @ x
    locked.flags.writeable = False
    for given_x in (x.copy(), locked, np.asfortranarray(x), np.repeat(x, 2, axis=1)[:, ::2]):
        y = A @ given_x
        assert_array_equal(y, expected)
        assert_array_equal(given_x, x)
        assert not np.shares_memory(y, given_x) and y.flags.c_contiguous and y.flags.writeable


def test_a_function_may_return_or_overwrite_its_argument():
    def double(x):
        x *= 2
        return x

    x, same = np.ones(2), ops.Function(lambda x: x, lambda y: y, 2, 2)
    assert not np.shares_memory(same @ x, x)
    assert_array_equal((ops.Function(double, double, 2, 2) + 3 * same) @ x, [5, 5])
    assert_array_equal(x, [1, 1])


def test_a_mask_is_not_read_as_indices():
    assert_array_equal(ops.Sample([True, False, True, False]) @ [10, 20, 30, 40], [10, 30])


@pytest.mark.parametrize("method", ["stencil", "fft"])
def test_both_routes_have_one_origin(method):
    A = ops.Convolve(5, [1, 2, 3], method=method)
    assert_allclose(A @ [0, 0, 1, 0, 0], [0, 1, 2, 3, 0], atol=1e-15)


def test_operators_travel_to_another_process():
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer) @ [1, 1])"
    sent = pickle.dumps(2 * ops.Diagonal([1, 2]))
    done = subprocess.run([sys.executable, "-c", code], input=sent, capture_output=True, check=True)
    assert done.stdout.strip() == b"[2. 4.]"


@pytest.mark.parametrize(
    ("make", "values"),
    [
        (ops.Diagonal, [1.0, 2]),
        (ops.Mask, [True, False]),
        (ops.Sample, [True, False]),
        (ops.asoperator, [[1.0, 2]]),
        (lambda v: ops.Sample.at(2, v), [1, 0]),
        (lambda v: ops.Interpolate(2, v), [0.5]),
        (lambda v: ops.Stencil(2, v), [1.0, 2]),
        (lambda v: ops.Convolve(2, v, method="fft"), [1.0, 2]),
        (lambda v: ops.Incidence(2, v), np.array([[0, 1]], np.int32)),
        (lambda v: ops.DirectionalDerivative(2, v), [[1.0, 2]]),
    ],
)
def test_later_changes_do_not_reach_an_operator(make, values):
    array = np.array(values)
    A = make(array)
    array[...] = 0
    assert_array_equal(A.todense(), make(np.array(values)).todense())
    with pytest.raises(AttributeError, match="immutable"):
        A.in_shape = (1,)


def test_flat_calls():
    v, out = np.arange(6.0), np.empty(12)
    assert G.matvec(v, out=out) is out
    assert_array_equal(G.matvec(v[:, None])[:, 0], out)
    assert_array_equal(G.rmatvec(out), G.todense().T @ out)
    expected = L.matvec(v)
    assert_array_equal(L.matvec(v, out=v), expected)
    assert G.matmat(np.empty((6, 0))).shape == (12, 0)


@pytest.mark.parametrize("real_linear", [False, True])
def test_todense_of_a_wide_operator(real_linear):
    n = 3000 if real_linear else 60_000
    A = ops.Function(np.sum, lambda y: np.full(n, y), n, (), real_linear=real_linear)
    assert_array_equal(A.todense(), np.ones((1, n)))


def test_a_long_sum_needs_no_deep_recursion():
    A = L
    for _ in range(1100):
        A = A + L
    assert_array_equal(A.todense(), 1101 * L.todense())


@pytest.mark.parametrize(
    ("A", "text"),
    [
        (G, "<Gradient: (2, 3) -> (2, 2, 3), float64>"),
        (2 * (G.H @ G) - L, "<2 * (Gradient.H @ Gradient) - Laplacian: (2, 3) -> (2, 3), float64>"),
        (ops.stack([L, 0.5 * G]), "<stack([Laplacian, 0.5 * Gradient]): (2, 3) -> (18,), float64>"),
        ((L + L).H @ L, "<(Laplacian + Laplacian).H @ Laplacian: (2, 3) -> (2, 3), float64>"),
        (ops.FFT(2).T, "<FFT.T: (2,) -> (2,), complex128>"),
        (ops.hstack([L, L]), "<hstack([Laplacian, Laplacian]): (12,) -> (2, 3), float64>"),
    ],
)
def test_repr(A, text):
    assert repr(A) == text


REFUSED = [
    (lambda: ops.Identity((3, 2)) @ L, r"\(3, 2\).*\(2, 3\)"),
    (lambda: ops.Identity((3, 2)) + L, r"\(3, 2\).*\(2, 3\)"),
    (lambda: ops.stack([ops.Identity((3, 2)), L]), r"\(3, 2\).*\(2, 3\)"),
    (lambda: ops.hstack([ops.Identity((3, 2)), L]), r"\(3, 2\).*\(2, 3\)"),
    (lambda: ops.block([[L, G]]), r"\(2, 3\).*\(2, 2, 3\)"),
    (lambda: L @ np.ones((3, 2)), r"\(2, 3\).*\(3, 2\)"),
    (lambda: L.forward(np.ones(2)), r"\(2, 3\).*\(2,\)"),
    (lambda: (G @ L).adjoint(np.ones(2)), r"\(2, 2, 3\).*\(2,\)"),
    (lambda: ops.BlockAverage(4, 2).adjoint([1]), r"\(2,\).*\(1,\)"),
    (lambda: L.matvec(np.ones((2, 3))), r"\(6,\)"),
    (lambda: L * np.ones((2, 3)), "Diagonal"),
    (lambda: np.ones((2, 3)) * L, "Diagonal"),
    (lambda: L * L, "@"),
    (lambda: L / L, "solve"),
    (lambda: np.nan * L, "finite"),
    (lambda: G**2, "equal shapes"),
    (lambda: L**-1, "power"),
    (lambda: ops.stack([]), "operators"),
    (lambda: ops.stack(L), "list"),
    (lambda: ops.block([L]), "rows"),
    (lambda: ops.block([[L, None]]), "rows"),
    (lambda: ops.block([[L, L], [L]]), "rows"),
    (lambda: ops.along(L, (3, 2, 4), (0, 1)), r"\(2, 3\).*\(3, 2\)"),
    (lambda: ops.asoperator(np.ones(3)), "2-D"),
    (lambda: ops.asoperator(ops.Gradient), "must be an operator"),
    (lambda: ops.asoperator(sp.csr_array([[np.inf]])), "NaN or infinity"),
    (lambda: ops.asoperator(np.eye(4), in_shape=(2, 3)), r"\(2, 3\)"),
    (lambda: ops.Gradient((0, 3)), "shape"),
    (lambda: ops.Gradient(2.5), "shape"),
    (lambda: ops.Gradient(3, axes=1), "axes"),
    (lambda: ops.Gradient(3, spacing=0), "spacing"),
    (lambda: ops.Gradient(3, boundary="periodic"), "boundary"),
    (lambda: ops.Derivative(3, order=3), "order"),
    (lambda: ops.DirectionalDerivative((2, 3), [1, 2, 3]), "direction"),
    (lambda: ops.Diagonal([1, np.nan]), "weights"),
    (lambda: ops.Diagonal([1, 2], (2, 3)), "weights"),
    (lambda: ops.Sample([1, 0]), "known"),
    (lambda: ops.Sample.at(3, [3]), "flat_indices"),
    (lambda: ops.Sample.at(3, [-1]), "flat_indices"),
    (lambda: ops.Interpolate((3, 3), [[1, 2.001]]), r"points\[0\]"),
    (lambda: ops.Interpolate((3, 3), [[1, np.nan]]), "points"),
    (lambda: ops.Interpolate((3, 3), [[0, 0], [0.5, 1.5]], (0, 1)), r"points\[1\]"),
    (lambda: ops.Interpolate((3, 3), [1, 1]), "points"),
    (lambda: ops.Interpolate((3, 3), [[1, 1]], (1, 1)), "extent"),
    (lambda: ops.Stencil((3, 3), [1, 2]), "kernel"),
    (lambda: ops.Convolve(3, [1, np.inf]), "kernel"),
    (lambda: ops.Convolve(1, [1, 2], "valid"), "kernel"),
    (lambda: ops.Convolve(9999, np.ones(5000), method="stencil"), "fft"),
    (lambda: ops.BlockAverage((4, 4), 0), "block"),
    (lambda: ops.BlockAverage((4, 4), (2, 2, 2)), "block"),
    (lambda: ops.Pad(3, -1), "width"),
    (lambda: ops.Crop(3, 2), "width"),
    (lambda: ops.Reshape(6, (4, -1)), "out_shape"),
    (lambda: ops.Transpose((2, 3), [0]), "axes"),
    (lambda: ops.DCT(3, type=5), "type"),
    (lambda: ops.Wavelet(8, "bior2.2"), "wavelet"),
    (lambda: ops.Wavelet(8, level=40), "level"),
    (lambda: ops.Incidence(2, [[0, 2]]), "edges"),
    (lambda: ops.Incidence(2, [[0, 1]], [1, 2]), "weights"),
    (lambda: ops.Incidence.from_adjacency([[0, 1], [0, 0]]), "symmetric"),
    (lambda: ops.Function(np.ravel, None, 2, 2), "adjoint"),
    (lambda: ops.Function(np.diff, np.diff, 2, 2) @ [1, 2], r"\(1,\), not \(2,\)"),
    (lambda: ops.Function(np.fft.fft, np.fft.ifft, 2, 2) @ [1, 2], "dtype=complex"),
    (lambda: ops.Identity(10**5).todense(), "too large"),
]


@pytest.mark.parametrize(("attempt", "message"), REFUSED)
def test_bad_input_is_named(attempt, message):
    with pytest.raises((ValueError, TypeError), match=message):
        attempt()


class Halved:
    def forward(self, x):
        return super().forward(x) / 2

    def adjoint(self, y):
        return super().adjoint(y) / 2


@pytest.mark.parametrize(
    ("base", "arguments"),
    [
        (ops.Identity, [3]),
        (ops.Gradient, [3]),
        (ops.Diagonal, [[1, 2, 3]]),
        (ops.Mask, [[True, False, True]]),
        (ops.Sample, [[True, False, True]]),
        (ops.Interpolate, [3, [0, 1]]),
        (ops.Convolve, [3, [1, 2]]),
        (ops.Flip, [3]),
    ],
)
def test_a_subclass_of_a_built_in_is_taken_at_its_word(base, arguments):
    A, expected = type("Mine", (Halved, base), {})(*arguments), base(*arguments).todense() / 2
    check_operator(A)
    assert_allclose(ops.stack([2 * A, A.H.H]).todense(), np.vstack([2 * expected, expected]))
    assert not (A._native or A._picks_entries or A._injective)
    assert A._taps() is A._normal_taps() is A._known() is A._column_squares() is None
    lopsided = type("Lopsided", (base,), {"forward": lambda self, x: 2 * base.forward(self, x)})
    with pytest.raises(ValueError, match="adjoint of Lopsided is wrong"):
        ops.solve(lopsided(*arguments), np.ones(A.out_shape))
