"""The command, in which the last rank kills itself: ... solving|writing "inpaint ... --mpi"."""

import os
import signal
import sys
from pathlib import Path

from opsolve.cli import main
from opsolve.files import parts
from opsolve.mpi.ranks import Ranks

moment, line = sys.argv[1:]
name = {"solving": "swap", "writing": "gather"}[moment]
usual, calls = getattr(Ranks, name), []


def fatal(members, *arguments):
    calls.append(None)
    if len(calls) == 3 and members.rank == members.size - 1:
        Path("killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return usual(members, *arguments)


setattr(Ranks, name, fatal)
parts._BLOCK_BYTES = 1
main(line.split())
