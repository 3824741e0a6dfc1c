"""The same solvers and multigrid, on problems split over MPI ranks."""

import importlib.util

if importlib.util.find_spec("mpi4py") is None:
    raise ModuleNotFoundError(
        "MPI needs the extra 'mpi': pip install 'opsolve[mpi]', and on a machine with no MPI "
        "of its own also pip install mpich"
    )

from opsolve.mpi import failure, ranks
from opsolve.mpi.front import inpaint, solve
from opsolve.mpi.rows import solve_rows
from opsolve.mpi.slab import Slab

__all__ = ["Slab", "failure", "inpaint", "ranks", "solve", "solve_rows"]
