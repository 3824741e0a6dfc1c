"""The testing kit, and the dot test in `solve`, on operators that are right and that are not."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from scipy import ndimage

import opsolve as ops
from opsolve.core.dottest import verify_adjoints
from opsolve.testing import check_factory, check_operator, strategies

N = 30
PHASES = np.exp(1j * np.arange(N))
calls = itertools.count()


def same(x):
    return x


def overwrite(x):
    x *= 2
    return x


def ahead(x):
    return np.append(np.diff(x), 0)


def single(x):
    return ndimage.laplace(x.astype(np.float32))


BROKEN = {
    "off by one at the border": ("adjointness", ahead, lambda y: -np.diff(y, prepend=0), None),
    "missing conjugate": ("adjointness", lambda x: PHASES * x, lambda y: PHASES * y, complex),
    "wrong scale": ("adjointness", same, lambda y: 1.000001 * y, None),
    "wrong scale in float32": ("adjointness", single, lambda y: 1.001 * single(y), np.float32),
    "wrong sign": ("adjointness", same, np.negative, None),
    "inverse for adjoint": ("adjointness", np.cumsum, lambda y: np.diff(y, prepend=0), None),
    "tiny, with a zero adjoint": ("adjointness", lambda x: 1e-25 * x, np.zeros_like, None),
    "added constant": ("linearity", lambda x: x + 1e-6, same, None),
    "absolute value": ("linearity", np.abs, same, None),
    "clips large values": ("linearity", same, lambda y: y.clip(-255, 255), None),
    "stray conjugate": ("linearity", np.conj, np.conj, complex),
    "overwritten input": ("inputs", overwrite, lambda y: 2 * y, None),
    "wrong shape": ("shapes", same, lambda y: y[:, None], None),
    "undeclared complex": ("types", np.fft.fft, np.fft.ifft, None),
    "undeclared float32": ("types", single, single, None),
    "integers": ("types", lambda x: x.astype(int), same, None),
    "NaN": ("finite", same, lambda y: np.append(y[1:], np.nan), None),
    "keeps state": ("repeatability", lambda x: (1 + next(calls)) * x, same, None),
}


@pytest.mark.parametrize("name", BROKEN)
def test_catches_and_names_the_law(name):
    law, forward, adjoint, dtype = BROKEN[name]
    for seed in range(100):
        with pytest.raises(AssertionError, match=f"^{law} fails"):
            check_operator(ops.Function(forward, adjoint, N, N, dtype), seed=seed)


def test_names_the_part():
    bad = ops.Function(ahead, same, N, N)
    whole = ops.stack([ops.Gradient(N), 1e-30 * (ops.Laplacian(N) @ bad)])
    with pytest.raises(AssertionError, match=r"<Function\(ahead\).*part 2 of Laplacian @ Function"):
        check_operator(whole)


@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
def test_a_correct_float32_laplacian_always_passes(scale):
    def laplacian(x):
        return scale * single(x)

    for seed in range(100):
        A = ops.Function(laplacian, laplacian, (seed + 1, 20), (seed + 1, 20), np.float32)
        check_operator(A, seed=seed)
        assert verify_adjoints(A, "A") > 0


def test_parts_that_cancel_pass():
    G = ops.Gradient((5, 6), spacing=0.3)
    check_operator(G.H @ G + ops.Laplacian((5, 6), spacing=0.3))


def test_a_failing_factory_shrinks_to_a_tiny_shape():
    def rolled(shape):
        return ops.Function(lambda x: np.roll(x, 1), lambda y: np.roll(y, 1), shape, shape)

    check_factory(ops.Laplacian, examples=10, boundary=strategies.boundaries())
    with pytest.raises(AssertionError, match=r"adjointness.*\(3,\) -> \(3,\)"):
        check_factory(rolled)


@given(strategies.masks((3, 2)), strategies.vectors((3, 2), np.complex64))
def test_masks_and_vectors(known, x):
    assert x.dtype == np.complex64
    assert np.array_equal(ops.Sample(known) @ x, x[known])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_solve_refuses_one_dropped_row_in_a_million(dtype):
    shape = (1024, 1024)

    def laplacian(x):
        return ops.Laplacian(shape) @ x.astype(dtype)

    def dropping(row):
        def adjoint(y):
            y.flat[row] = 0
            return laplacian(y)

        return ops.Function(laplacian, adjoint, shape, shape, dtype)

    for row in (0, 1023, 77_777, 500_000, 2**20 - 1):
        with pytest.raises(ValueError, match=r"regularizer: the adjoint of .* is wrong"):
            ops.solve(ops.Identity(shape), np.ones(shape), regularizer=dropping(row), lam=1)
    assert verify_adjoints(ops.Function(laplacian, laplacian, shape, shape), "A") > 0


def test_a_correct_adjoint_costs_one_call_each_way():
    seen = []
    verify_adjoints(ops.Function(*[lambda x: seen.append(1) or single(x)] * 2, N, N), "A")
    assert len(seen) == 2


def test_long_float32_sums_are_not_refused():
    def forward(x):
        return np.cumsum(x, dtype=np.float32)

    for size in (1000, 10_007, 100_000, 2**20):
        A = ops.Function(forward, lambda y: forward(y[::-1])[::-1], size, size, np.float32)
        assert verify_adjoints(A, "A") == np.finfo(np.float32).eps
        check_operator(A)
        total = ops.Function(lambda x: forward(x)[-1:], lambda y, n=size: y.repeat(n), size, 1)
        assert verify_adjoints(total, "A") == np.finfo(np.float32).eps


def test_solve_refuses_a_zero_adjoint_at_any_scale():
    with pytest.raises(ValueError, match="A: the adjoint of"):
        ops.solve(ops.Function(lambda x: 1e-25 * x, np.zeros_like, N, N), np.ones(N))


@pytest.mark.parametrize("size", [30, 5000])
@pytest.mark.parametrize(
    "bend", [np.ones_like, np.square, np.abs, np.sign], ids=["constant", "square", "abs", "sign"]
)
@pytest.mark.parametrize("side", ["forward", "adjoint"])
def test_solve_does_not_take_a_slight_bend_for_rounding(size, bend, side):
    functions = {"forward": same, "adjoint": same, side: lambda x: x + 1e-3 * bend(x)}
    G = ops.Function(**functions, in_shape=size, out_shape=size)
    with pytest.raises(ValueError, match=r"regularizer: .*(not linear|is wrong)"):
        ops.solve(ops.Identity(size), np.ones(size), regularizer=G, lam=1)
