"""A word to someone who is watching, while a first run compiles."""

import sys
from typing import Any

from numba.core import event


def is_watched() -> bool:
    """Whether output goes to a terminal or a notebook."""
    return (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules


class _Notice(event.Listener):
    """Numba reports a compilation only when its cache lacks the kernel."""

    wanted = True

    def on_start(self, compilation: Any) -> None:
        ours = str(compilation.data["dispatcher"].py_func.__module__).startswith("opsolve.")
        if ours and self.wanted and is_watched():
            self.wanted = False
            print("opsolve: compiling kernels; later runs load them from disk.", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


notice = _Notice()
event.register("numba:compile", notice)
