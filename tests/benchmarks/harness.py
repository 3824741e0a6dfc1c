"""Timing and tables, shared by the benchmarks."""

import math
import multiprocessing
import os
import platform
import statistics
import time
from importlib.metadata import version


def best_time(function, budget=1.0):
    """Return the least of several timings, and the result. A first call, to compile, is free."""
    function()
    best, end = math.inf, time.perf_counter() + budget
    while best == math.inf or time.perf_counter() < end:
        seconds, result = timed(function)
        best = min(best, seconds)
    return best, result


def timed(function):
    """Return the seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


class Watch:
    """A callback that times a solver until x is `accurate`, and stands still while it checks."""

    def __init__(self, accurate):
        self.accurate, self.start, self.seconds = accurate, time.perf_counter(), None

    def __call__(self, x):
        now = time.perf_counter()
        if self.accurate(x):
            self.seconds = now - self.start
            raise StopIteration
        self.start += time.perf_counter() - now


def capped(function, cap):
    """Return `function()` from a child process, or None if it takes more than `cap` seconds."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(function()))
    child.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(cap) else None
    finally:
        child.kill()
        child.join()


def geometric_mean(ratios):
    return statistics.geometric_mean(ratios)


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= size or unit == "us":
            return f"{seconds / size:.3g} {unit}"


def heading(*packages):
    """Print the machine and the versions."""
    names = ("opsolve", "numpy", "scipy", "numba", *packages)
    listed = ", ".join(f"{name} {version(name)}" for name in names)
    print(f"{platform.machine()}, {os.cpu_count()} cores; {listed}\n")


def header(*names):
    """Begin a Markdown table."""
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
