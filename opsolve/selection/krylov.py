"""For G = I: one bidiagonalisation gives the norms and the trace for every lam."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from opsolve.core import vectors
from opsolve.kernels.jit import Array
from opsolve.selection.modes import Modes, Reduced
from opsolve.selection.spectrum import Quadrature
from opsolve.selection.subject import Subject
from opsolve.solvers.methods import bidiagonalise

_FEWEST_STEPS, _MOST_STEPS = 12, 400  # Fewer would not show the shape of the data's spectrum.
_EXCESS = 1e-6  # The share of itself by which the objective may exceed its minimum.


class Exhausted(Exception):
    """The run is too long for this lam."""


class Krylov:
    """Keeps the coefficients and no basis, so its memory is that of one solve."""

    def __init__(self, subject: Subject, probes: Array) -> None:
        self._columns = subject.columns
        self._run = bidiagonalise(subject.fit, np.hstack([subject.b, probes]), None)
        self._steps = [next(self._run)[:2]]  # Each column's beta and alpha.
        self.data: list[Modes] = []
        self.probes: list[Modes] = []

    def refine(self, lam: float) -> None:
        """Go on until damped LSQR would have converged for this lam."""
        known, damp = len(self._steps), math.sqrt(lam)
        (phi, rho), spent = self._steps[0], 0.0
        for k in range(1, _MOST_STEPS):
            if k == len(self._steps):
                self._steps.append(next(self._run)[:2])
            beta, alpha = self._steps[k]
            damped = np.hypot(rho, damp)
            spent, phi = spent + (phi * damp / damped) ** 2, phi * rho / damped
            length = np.hypot(damped, beta)
            rho, phi = alpha * damped / length, phi * beta / length
            # The gradient is phi rho, and the excess is at most its square over lam.
            if k >= _FEWEST_STEPS and np.all((phi * rho) ** 2 <= _EXCESS * lam * (spent + phi**2)):
                break
        else:
            raise Exhausted
        if len(self._steps) > known:
            modes = [_modes(*column.T) for column in np.array(self._steps).transpose(2, 0, 1)]
            self.data, self.probes = modes[: self._columns], modes[self._columns :]

    def solution(self, lam: float) -> None:
        """Without a basis there is none."""


def _modes(betas: Array, alphas: Array) -> Modes:
    steps = len(betas) - 1
    matrix = np.eye(steps + 1, steps) * alphas[:-1] + np.eye(steps + 1, steps, -1) * betas[1:]
    target = vectors.zeros((steps + 1, 1), float)
    target[0] = betas[0]
    return Modes.of(Reduced(matrix, target, 0.0), None)


def quadratures(
    subject: Subject, probes: Array, steps: int, most: int
) -> Iterator[tuple[Quadrature, Quadrature]]:
    """Gauss-Radau rules of twice as many steps each time: for the data, and for counting modes."""
    from scipy.linalg import eigh_tridiagonal

    run = bidiagonalise(subject.fit, np.hstack([subject.b, probes]), None)
    taken, columns = [next(run)[:2]], subject.columns
    while len(taken) <= most:
        taken += (step[:2] for step in islice(run, min(steps, most + 1 - len(taken))))
        rules, steps = [], len(taken)
        for betas, alphas in np.array(taken).transpose(2, 1, 0):
            diagonal = np.append(alphas[:-1], 0) ** 2 + np.append(0, betas[1:]) ** 2
            nodes, axes = eigh_tridiagonal(diagonal, alphas[:-1] * betas[1:])
            nodes[0] = 0  # It holds what no step has fitted.
            rules.append((nodes.clip(0), (betas[0] * axes[0]) ** 2))
        nodes, counts = Quadrature.joined(rules[columns:])
        yield (
            Quadrature.joined(rules[:columns]),
            Quadrature(nodes, counts * columns / probes.shape[1]),
        )
