"""Both directions with NumPy, SciPy and PyLops."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pylops
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from pylops.optimization.basic import cgls, lsqr
from pylops.optimization.sparsity import fista
from scipy.sparse import linalg

import opsolve as ops
from opsolve.testing import check_operator
from tests.pylops_catalogue import CATALOGUE

SHAPE = (4, 5)
rng = np.random.default_rng(0)
M = rng.normal(size=(20, 20))
OURS = ops.Stencil(SHAPE, rng.normal(size=(3, 3)))
TALL = ops.stack([OURS, ops.Identity(SHAPE)])
DATA = rng.normal(size=40)
BEST = np.linalg.lstsq(TALL.todense(), DATA)[0]
KINDS = [np.array, sp.csr_array, sp.csc_matrix, linalg.aslinearoperator, pylops.MatrixMult]


@pytest.mark.filterwarnings("ignore::RuntimeWarning:pylops", "ignore:A new implementation")
@pytest.mark.parametrize("name", CATALOGUE)
def test_every_pylops_operator(name):
    theirs = CATALOGUE[name]()
    A = ops.asoperator(theirs)
    assert (A.in_shape, A.out_shape) == (tuple(theirs.dims), tuple(theirs.dimsd))
    # PyLops builds a wide matrix from the adjoint, which is wrong for a real-linear operator.
    wide = name in ("FFT, real", "FFT2D, real")
    expected = theirs.matmat(np.eye(theirs.shape[1])) if wide else theirs.todense()
    assert_allclose(A.todense(), expected, atol=1e-12)
    check_operator(A)


@pytest.mark.parametrize("kind", KINDS)
def test_mixed_expressions(kind):
    theirs, D, x = kind(M), OURS.todense(), rng.normal(size=20)
    expressions = [
        (theirs @ OURS, M @ D),
        (theirs + OURS, M + D),
        (theirs - OURS, M - D),
        (OURS + theirs, D + M),
        (OURS - theirs, D - M),
        (OURS @ (ops.asoperator(theirs) if kind is np.array else theirs), D @ M),
        (2 * (theirs @ OURS) @ OURS, 2 * M @ D @ D),
        (ops.stack([theirs, OURS]), np.vstack([M, D])),
    ]
    for expression, matrix in expressions:
        assert_allclose(expression.matvec(x), matrix @ x, atol=1e-11)
        assert_allclose(expression.H.matmat(matrix), matrix.T @ matrix, atol=1e-8)
        assert_allclose(ops.asoperator(expression).todense(), matrix, atol=1e-11)


def test_shapes_survive_pylops():
    G = ops.Gradient(SHAPE)
    theirs = G.to_pylops()
    assert isinstance(theirs, pylops.LinearOperator) and pylops.utils.dottest(theirs)
    assert (theirs @ np.ones(SHAPE)).shape == G.out_shape
    assert ops.asoperator(pylops.Flip(G.out_shape) @ G).in_shape == SHAPE
    assert_allclose(pylops.VStack([theirs, G]).todense(), ops.stack([G, G]).todense())


def test_a_flat_side_adopts_the_shape_that_it_meets():
    picks = pylops.Restriction(20, [0, 7])
    assert ops.stack([picks, ops.Gradient(SHAPE)]).in_shape == SHAPE
    result = ops.solve(picks, [3.0, 3.0], regularizer=ops.Gradient(SHAPE), lam=1)
    assert_allclose(result.x, np.full(SHAPE, 3), rtol=1e-4)


def test_scipy_solves_with_ours():
    tight = {"atol": 1e-13, "btol": 1e-13}
    assert_allclose(linalg.lsqr(TALL, DATA, **tight)[0], BEST, atol=1e-8)
    assert_allclose(linalg.lsmr(TALL, DATA, maxiter=99, **tight)[0], BEST, atol=1e-8)
    assert_allclose(linalg.cg(TALL.H @ TALL, TALL.rmatvec(DATA), rtol=1e-12)[0], BEST, atol=1e-8)
    values = np.linalg.svd(TALL.todense(), compute_uv=False)
    for solver in ("arpack", "propack"):
        found = linalg.svds(TALL, k=2, solver=solver, random_state=0)[1]
        assert_allclose(np.sort(found), values[1::-1])
    assert_allclose(linalg.eigsh(TALL.H @ TALL, k=1, v0=BEST)[0], values[0] ** 2)


@pytest.mark.parametrize("A", [TALL, TALL.to_pylops()], ids=["as it is", "converted"])
def test_pylops_solves_with_ours(A):
    assert_allclose(cgls(A, DATA, niter=80, tol=1e-25)[0].ravel(), BEST, atol=1e-7)
    found = lsqr(A, DATA, niter=80, atol=1e-13, btol=1e-13)[0]
    assert_allclose(found.ravel(), BEST, atol=1e-7)
    options = {"niter": 30, "eps": 0.5, "alpha": 0.01}
    expected = fista(pylops.MatrixMult(TALL.todense()), DATA, **options)[0]
    assert_allclose(fista(A, DATA, **options)[0].ravel(), expected, atol=1e-10)
    assert fista(A, DATA, niter=2)[0].size == 20  # With its own estimate of the step.


def test_a_real_operator_keeps_imaginary_parts():
    def into_a_real_buffer(x):
        out = np.zeros(2)
        out[:] = x[::-1]
        return out

    A = ops.Function(into_a_real_buffer, into_a_real_buffer, 2, 2)
    assert_allclose(A @ [1j, 2], [2, 1j])
    assert_allclose(ops.asoperator(pylops.FirstDerivative(3)) @ [0, 0, 2j], [0, 1j, 0])


def test_real_linear_operators():
    A = ops.Function(np.conj, np.conj, 2, 2, real_linear=True)
    check_operator(1j * A @ ops.Diagonal([1, 2j]))
    assert not A.to_pylops().clinear
    assert_allclose(ops.solve(A, [1j, 2 + 1j]).x, [-1j, 2 - 1j])


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("columns", [(), (3,)])
def test_a_float32_matrix_is_not_converted_whole(dtype, columns):
    matrix = rng.random((2000, 500), np.float32)
    A, x = ops.asoperator(matrix), rng.random((500, *columns)).astype(dtype)
    tracemalloc.start()
    y = A @ x
    back = A.H @ y
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < matrix.nbytes / 2
    assert_allclose(y, matrix @ x, rtol=1e-12)
    assert_allclose(back, matrix.T @ y, rtol=1e-12)


def test_rows_of_a_float32_matrix_combine_in_double_precision():
    matrix, mixer = rng.random((70_000, 40), np.float32), rng.random((2, 70_000), np.float32)
    combined = ops.asoperator(matrix)._combine_rows(sp.csr_array(mixer))
    assert_allclose(combined, mixer.astype(float) @ matrix, rtol=1e-12)


def test_optional_libraries_stay_unloaded():
    code = """if True:
        import sys
        sys.modules["hypothesis"] = sys.modules["pylops"] = None
        import opsolve.testing
        assert not {"pywt", "scipy.signal", "scipy.ndimage"} & set(sys.modules)
        opsolve.testing.check_operator(opsolve.Identity(2))
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_scipy_routines_that_call_dot_take_an_operator_on_a_grid():
    A = ops.Identity((6, 7)) - ops.Laplacian((6, 7))
    matrix, start = A.todense(), np.random.default_rng(0).random((42, 2))
    values = linalg.lobpcg(A, start, maxiter=200)[0]
    assert_allclose(np.sort(values), np.linalg.eigvalsh(matrix)[-2:], rtol=1e-6)
    assert_allclose(A.dot(start[:, 0]), matrix @ start[:, 0])
    assert A.dot(np.ones((6, 7))).shape == (6, 7)
    spread = linalg.expm_multiply(-A, start, traceA=-matrix.trace())
    assert_allclose(spread, linalg.expm_multiply(-matrix, start))


def test_the_built_in_sum_adds_operators():
    total = sum(k * ops.Identity(SHAPE) for k in (1, 2, 3))
    assert_allclose(total.todense(), 6 * np.eye(20))


@pytest.mark.parametrize(
    ("regularizer", "message"),
    [
        ([ops.Identity(4), ops.Gradient(4)], r"regularizer must be one operator.*stack"),
        ("harmonic", "regularizer must be an operator.*'harmonic'"),
        (linalg.LinearOperator((4, 4), np.negative), "regularizer needs .* an adjoint"),
        (pylops.FunctionOperator(np.negative, 4), "regularizer needs .* an adjoint"),
    ],
)
def test_what_is_not_a_whole_operator_is_refused_by_name(regularizer, message):
    with pytest.raises(TypeError, match=message):
        ops.solve(ops.Identity(4), np.ones(4), regularizer=regularizer, lam=1)
