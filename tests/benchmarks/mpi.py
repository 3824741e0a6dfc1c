"""Ranks against one rank, their memory, their messages, and pylops-mpi. One thread a rank.

python -m tests.benchmarks.mpi [scaling|memory|messages|peer] [MASK ...]
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

import opsolve as ops
from opsolve.cli.ranks import launched
from tests.benchmarks import harness
from tests.cases import MASKS, missing_mask, photograph

LARGE, SMALL, CAP = (4000, 4000), (512, 512), 15.0
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def on_ranks(ranks, job, *arguments):
    """What rank 0 of a job returns. No ranks means a plain process."""
    command = [sys.executable, "-m", "tests.benchmarks.mpi", job.__name__, *map(str, arguments)]
    command = ["mpiexec", "-n", str(ranks), *command] if ranks else command
    lines = subprocess.check_output(command, env=os.environ | ONE_THREAD, text=True)
    return json.loads(lines.splitlines()[-1])


def cases(shape, masks):
    """Each mask's name, and a file of the photograph with those gaps."""
    image = photograph(shape)
    with tempfile.TemporaryDirectory() as folder:
        for mask in masks:
            np.save(
                path := Path(folder) / "a.npy", np.where(missing_mask(mask, shape), np.nan, image)
            )
            yield mask, path


def part_of(path):
    from opsolve import mpi

    ops.set_threads(1)
    whole = np.load(path, mmap_mode="r")
    slab = mpi.Slab(whole.shape)
    return mpi, slab, np.array(whole[slab.rows])


def job_time(path):
    """Seconds and iterations; and seconds if the ranks fill their rows at once, but unconnected."""
    mpi, slab, image = part_of(path)
    everyone, joint, apart = slab.everyone, [], []

    def timed(function):
        everyone.collect(None)
        seconds, result = harness.timed(function)
        return everyone.greatest(seconds), result.iterations

    for _ in range(4):  # The first loads the kernels.
        joint.append(timed(lambda: mpi.inpaint(slab, image)))
        if everyone.size > 1:
            apart.append(timed(lambda: ops.Inpainter(None).solve(image))[0])
    return *min(joint), min(apart, default=0)


def job_bandwidth():
    """The bytes a second of all ranks adding large vectors."""
    from opsolve import mpi

    everyone, x, y = mpi.ranks.everyone(), np.ones(1 << 24), np.ones(1 << 24)
    everyone.collect(None)
    seconds = harness.timed(lambda: [np.add(x, y, out=y) for _ in range(20)])[0]
    return everyone.size * 60 * x.nbytes / everyone.greatest(seconds)


def job_memory(path, *flags):
    """The largest peak of any rank of the command, in bytes."""
    from opsolve.cli import main

    output = str(Path(path).with_name("b.npy"))
    try:
        main(["inpaint", path, "-o", output, "--overwrite", "-q", "--threads", "1", *flags])
    except SystemExit as end:
        assert not end.code
    # The peak that getrusage reports starts from that of the process that launched this one.
    status = Path("/proc/self/status").read_text().split()
    peak = 1024 * int(status[status.index("VmHWM:") + 1])
    if not flags:
        return peak
    from opsolve import mpi

    return mpi.ranks.everyone().greatest(peak)


def job_messages(path):
    mpi, slab, image = part_of(path)
    counts, Ranks = Counter(), mpi.ranks.Ranks
    swap, reduce, collect = Ranks.swap, Ranks._reduce, Ranks.collect

    def counted_swap(members, outgoing, incoming):
        counts.update(swaps=1, swapped=sum(array.nbytes for _, array in outgoing))
        swap(members, outgoing, incoming)

    def counted_reduce(members, value, operation):
        counts.update(reductions=1, reduced=np.asarray(value).nbytes)
        return reduce(members, value, operation)

    Ranks.swap, Ranks._reduce = counted_swap, counted_reduce
    Ranks.collect = lambda *arguments: counts.update(reductions=1) or collect(*arguments)
    counts["iterations"] = mpi.inpaint(slab, image).iterations
    return slab.everyone.collect(counts)[1]  # A rank with two neighbours.


def job_peer(path):
    """Seconds for a harmonic fill to within 1e-3 of the range: ours, the peer's, and its error."""
    import pylops
    import pylops_mpi
    from pylops_mpi.optimization.cls_basic import CGLS

    mpi, slab, image = part_of(path)
    everyone, options = slab.everyone, {"regularizer": "harmonic"}
    exact = mpi.inpaint(slab, image, tol=1e-9, **options).x
    span = np.ptp(slab.gather(exact))

    def error(x):
        return everyone.greatest(np.abs(x - exact).max()) / span

    runs = [harness.timed(lambda: mpi.inpaint(slab, image, tol=1e-3, **options)) for _ in range(5)]
    assert error(runs[0][1].x) <= 1e-3
    ours = everyone.greatest(min(seconds for seconds, _ in runs))

    # The peer gets the better-conditioned form, with the known pixels eliminated, and our start.
    start, gaps = time.perf_counter(), np.isnan(image)
    base = np.where(gaps, np.nanmean(slab.gather(image)), image)
    down = pylops_mpi.MPIFirstDerivative(slab.grid, kind="forward")
    across = pylops_mpi.MPIBlockDiag([pylops.FirstDerivative(slab.shape, axis=1, kind="forward")])
    mask = pylops_mpi.MPIBlockDiag([pylops.Diagonal(gaps.ravel() * 1.0)])
    G = pylops_mpi.MPIStackedVStack([down, across])
    x = pylops_mpi.DistributedArray(math.prod(slab.grid))
    x[:] = base.ravel()
    data = G @ -x
    x[:] = 0
    solver = CGLS(pylops_mpi.MPIStackedVStack([down @ mask, across @ mask]))
    x = solver.setup(data, x, niter=10**6, tol=0)
    spent = time.perf_counter() - start
    while (reached := error(base + x.local_array.reshape(base.shape))) > 1e-3:
        if everyone.greatest(spent) > CAP:
            break
        start = time.perf_counter()
        for _ in range(5):
            x = solver.step(x)
        spent += time.perf_counter() - start
    return ours, everyone.greatest(spent), solver.iiter, reached


def scaling(masks):
    one, two = (on_ranks(ranks, job_bandwidth) for ranks in (1, 2))
    print(f"Memory bandwidth: {one / 1e9:.1f} GB/s on 1 rank, {two / one:.2f}x that on 2\n")
    harness.header("16 MP", "1 rank", "2 ranks", "speed-up", "with no messages", "iterations")
    for mask, path in cases(LARGE, masks):
        (one, few, _), (two, more, apart) = (on_ranks(ranks, job_time, path) for ranks in (1, 2))
        times = map(harness.duration, (one, two))
        harness.row(mask, *times, f"{one / two:.2f}x", f"{one / apart:.2f}x", f"{few}, {more}")


def memory(masks):
    harness.header("16 MP", "serial", "each of 4 ranks", "share")
    for mask, path in cases(LARGE, masks):
        one, four = on_ranks(0, job_memory, path), on_ranks(4, job_memory, path, "--mpi")
        harness.row(mask, f"{one / 1e6:.0f} MB", f"{four / 1e6:.0f} MB", f"{four / one:.0%}")


def messages(masks):
    harness.header("mask", "side", "iterations", "exchanges", "bytes sent", "reductions", "bytes")
    for side in 1000, 4000:
        for mask, path in cases((side, side), masks):
            counts = on_ranks(3, job_messages, path)
            names = "iterations", "swaps", "swapped", "reductions", "reduced"
            harness.row(mask, side, *(f"{counts[name]:,}" for name in names))


def peer(masks):
    harness.header(f"{SMALL[0]} x {SMALL[1]}", "opsolve", "pylops-mpi", "its steps", "ratio")
    ratios = []
    for mask, path in cases(SMALL, masks):
        ours, theirs, steps, error = on_ranks(2, job_peer, path)
        ratios.append(theirs / ours)
        capped = f" (capped at error {error:.0e})" * (error > 1e-3)
        times = harness.duration(ours), harness.duration(theirs) + capped
        harness.row(mask, *times, steps, f"{ratios[-1]:.1f}x")
    print(f"\nGeometric mean: {harness.geometric_mean(ratios):.1f}x")


if __name__ == "__main__":
    name, *rest = sys.argv[1:] or [""]
    if name.startswith("job_"):
        answer = json.dumps(globals()[name](*rest))
        if not launched()[1]:
            print(answer)
    else:
        harness.heading("mpi4py", "pylops-mpi")
        for table in [globals()[name]] if name else [scaling, memory, messages, peer]:
            table(rest or MASKS)
            print()
