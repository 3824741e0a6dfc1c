"""Image files, read and written whole. Each format's library is imported when it is met."""

from opsolve.files.formats import encoder, read
from opsolve.files.picture import FileError, Picture

__all__ = ["FileError", "Picture", "encoder", "read"]
