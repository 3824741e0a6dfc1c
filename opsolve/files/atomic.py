"""Writing a file whole or not at all."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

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


@contextmanager
def replacing(path: Path, overwrite: bool) -> Iterator[Path]:
    """A name beside the path, to write and have renamed. A failure leaves the folder as it was."""
    target = path.resolve()
    partial = target.with_name(f".opsolve-{secrets.token_hex(8)}.partial")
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
