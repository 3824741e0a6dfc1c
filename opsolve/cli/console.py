"""Exit codes, and what the commands say on standard error."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from opsolve.cli.ranks import launched

FAILED, UNCONVERGED, INTERRUPTED = 1, 3, 130
# What bad input raises, as opposed to a fault of ours, which keeps its traceback.
REFUSALS = (ValueError, OSError, MemoryError)


def reason(error: BaseException) -> str:
    """An error in one line."""
    text = " ".join(str(error).split())
    return f"out of memory. {text}".strip() if isinstance(error, MemoryError) else text


@contextmanager
def guarded() -> Iterator[None]:
    """End with one line on bad input, and clean up on Ctrl-C or a request to terminate."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.disable(logging.CRITICAL)  # Decoders log what they also raise.
    try:
        yield
    except KeyboardInterrupt:
        if not launched()[1]:
            click.echo("Interrupted.", err=True)
        sys.exit(INTERRUPTED)
    except REFUSALS as error:
        raise click.ClickException(reason(error)) from error
    finally:
        logging.disable(logging.NOTSET)
        signal.signal(signal.SIGTERM, previous)
