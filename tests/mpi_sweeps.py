"""Fused sweeps across ranks: mpiexec -n 3 python -m tests.mpi_sweeps."""

from unittest import mock

import numpy as np
from numpy.testing import assert_array_equal

import opsolve as ops
from opsolve import mpi
from opsolve.preconditioners.multigrid.matrix import GridMatrix
from tests.mpi_checks import gaps, main, scene, uneven

FUSED = GridMatrix.sweep


def one_at_a_time(matrix, stages, b, gain, scale, x, spare):
    for stage in stages:
        x, spare = FUSED(matrix, stage[None], b, gain, scale, x, spare)
    return x, spare


def poisoned(matrix):
    return np.full(matrix.shape[0], np.nan, matrix.dtype)


def check_fusing_keeps_the_bits():
    for shape, kind, regularizer, is_even, threads in [
        ((700, 530), "sparse", "biharmonic", True, 3),
        ((700, 530), "holes", "harmonic", True, 1),
        ((500, 300), "top", "tension", False, 2),
        ((150, 30, 40), "sparse", "harmonic", True, 2),
    ]:
        slab = mpi.Slab(shape, counts=None if is_even else uneven(shape[0]))
        image, fills = np.where(gaps(kind, shape), np.nan, scene(shape))[slab.rows], []
        ops.set_threads(threads)
        for sweep in (FUSED, one_at_a_time):
            with mock.patch.multiple(GridMatrix, sweep=sweep, vector=poisoned):
                fills.append(mpi.inpaint(slab, image, regularizer=regularizer, tol=1e-2).x)
        assert np.isfinite(fills[0]).all()
        assert_array_equal(*fills)


if __name__ == "__main__":
    main(globals())
