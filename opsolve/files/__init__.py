"""Image files. Each format's library is imported when it is met."""

from opsolve.files.formats import read, writer
from opsolve.files.picture import FileError, Picture

__all__ = ["FileError", "Picture", "read", "writer"]
