"""Restriction and prolongation against SciPy's filters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, signal

import opsolve as ops
from opsolve.kernels import transfers
from opsolve.preconditioners.multigrid import coarsening
from opsolve.preconditioners.multigrid.coarsening import KEPT, LINEAR, QUADRATIC, Transfer
from opsolve.solving.problem import Problem

CASES = [
    ((3000,), (QUADRATIC,)),
    ((37, 128), (LINEAR, LINEAR)),
    ((40, 701), (QUADRATIC, QUADRATIC)),
    ((21, 530), (KEPT, QUADRATIC)),
    ((21, 530), (LINEAR, KEPT)),
    ((9, 12, 300), (QUADRATIC, LINEAR, QUADRATIC)),
]


def both_ways(shape, rules, share):
    """A random grid, where it is active, and P P^T of it. Gaps are wide, with ragged edges."""
    rng = np.random.default_rng(0)
    blots = ndimage.gaussian_filter(rng.normal(size=shape), [2] * (len(shape) - 1) + [60])
    active = (blots <= np.quantile(blots, share)) & (rng.random(shape) > 0.05)
    (chart,) = Problem(ops.Mask(~active), ops.Laplacian(shape), 0).grid.setup.equations.charts
    transfer, grid = Transfer(chart.matrix, rules), rng.random(shape) * active
    packed = chart.packing @ grid
    out = np.zeros_like(packed)
    transfer.prolong(transfer.restrict(packed), out[:0], out)
    return grid, active, chart.packing.H @ out


@pytest.mark.parametrize("share", [0.2, 0.7, 1])
@pytest.mark.parametrize(("shape", "rules"), CASES)
def test_transfers_filter_and_resample(shape, rules, share):
    expected, active, found = both_ways(shape, rules, share)
    for axis, rule in enumerate(rules):
        if rule:
            coarse = signal.upfirdn(rule[::-1], expected, axis=axis).swapaxes(0, axis)[1::2]
            fine = signal.upfirdn(rule, coarse, up=2, axis=0)[2 : 2 + shape[axis]]
            expected = fine.swapaxes(0, axis)
    assert_allclose(found, expected * active, rtol=1e-12)


@pytest.mark.parametrize(("shape", "rules"), CASES)
def test_the_bits_do_not_depend_on_where_threads_cut(shape, rules, monkeypatch):
    usual = coarsening.parallel

    def in_pieces(kernel, count, cost, *arguments):
        if kernel not in (transfers.restrict, transfers.prolong):
            return usual(kernel, count, cost, *arguments)
        for start in reversed(range(0, count, 13)):
            kernel(start, min(start + 13, count), *arguments)

    expected = both_ways(shape, rules, 0.7)[2]
    monkeypatch.setattr(coarsening, "parallel", in_pieces)
    assert_array_equal(both_ways(shape, rules, 0.7)[2], expected)
