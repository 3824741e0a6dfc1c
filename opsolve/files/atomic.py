"""Writing a file whole or not at all."""

import os
import re
import secrets
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil

from opsolve.files.picture import FileError


def check_writable(path: Path, overwrite: bool) -> None:
    """Refuse now what `write` would refuse later."""
    try:
        if path.exists():
            if not path.is_file():
                raise FileError(f"cannot write {path}: it is not a plain file")
            if not overwrite:
                raise FileError(f"{path} exists; give --overwrite to replace it")
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror}") from error


@cache
def _stem_in(folder: Path) -> str:
    """How this machine's temporary names begin. Those that killed processes left are removed."""
    start = f".opsolve-{socket.gethostname()}-"
    for path in folder.glob(".opsolve-*"):
        owner = re.fullmatch(rf"{re.escape(start)}(\d+)-[0-9a-f]{{16}}\.\w+", path.name)
        if owner and not psutil.pid_exists(int(owner[1])):
            with suppress(OSError):  # It may be another user's.
                path.unlink()
    return start


@contextmanager
def replacing(path: Path, overwrite: bool) -> Iterator[Path]:
    """A name beside the path, to write and have renamed. A failure leaves the folder as it was."""
    target = path.resolve()
    partial = target.with_name(
        f"{_stem_in(target.parent)}{os.getpid()}-{secrets.token_hex(8)}.partial"
    )
    try:
        partial.touch(exist_ok=False)
        yield partial
        with open(partial, "r+b") as file:
            os.fsync(file.fileno())
        check_writable(path, overwrite)  # The file may have appeared during a long solve.
        if target.exists():
            shutil.copymode(target, partial)
        os.replace(partial, target)
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        partial.unlink(missing_ok=True)


def write(path: Path, content: bytes, overwrite: bool) -> None:
    """Write these bytes, whole or not at all."""
    with replacing(path, overwrite) as partial:
        partial.write_bytes(content)
