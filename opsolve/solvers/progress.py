"""The progress bar of a long solve."""

import math
import time
from typing import Any

from opsolve.kernels.notice import is_watched

_QUIET_SECONDS = 1.0


class Progress:
    """Shows the share of the digits won so far.

    With `wanted=None`, it appears after a second, and only in a terminal or a notebook.
    """

    def __init__(self, wanted: bool | None, tol: float) -> None:
        delay = 0.0 if wanted else _QUIET_SECONDS if wanted is None and is_watched() else math.inf
        self._due, self._digits = time.monotonic() + delay, -math.log(min(tol, 0.5))
        self._bar: Any = None

    def update(self, iteration: int, error: float) -> None:
        if self._bar is None:
            if time.monotonic() < self._due:
                return
            from tqdm.auto import tqdm

            layout = "solving {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
            self._bar = tqdm(total=1.0, bar_format=layout, leave=False, miniters=0)
        share = min(-math.log(max(error, 1e-300)) / self._digits, 0.99)
        self._bar.set_postfix_str(f"step {iteration}, error {error:.0e}", refresh=False)
        self._bar.update(max(share - self._bar.n, 0) if error < 1 else 0)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
