"""Writing a file whole or not at all."""

import os
import secrets
import shutil
import tempfile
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


def write(path: Path, content: bytes, overwrite: bool) -> None:
    """Write beside the path, then rename. A failure or an interrupt leaves the folder as it was."""
    target = path.resolve()
    partial = target.with_name(f".opsolve-{secrets.token_hex(8)}.partial")
    try:
        with open(partial, "xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        check_writable(path, overwrite)  # The file may have appeared during a long solve.
        if target.exists():
            shutil.copymode(target, partial)
        os.replace(partial, target)
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)
