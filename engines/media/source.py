"""Media in memory or on disk, behind one reader."""

import io
from pathlib import Path
from typing import BinaryIO

from engines.media.errors import BadMedia

Source = bytes | Path


class _NamelessReader(io.BufferedReader):
    """FFmpeg takes a file's name as a hint of its format."""

    @property
    def name(self) -> str:
        return ""


def open_source(source: Source) -> BinaryIO:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    try:
        return _NamelessReader(io.FileIO(source))
    except OSError as error:
        raise _unreadable(error) from error


def version_of(path: Path) -> tuple[int, ...]:
    """Changes when the file is rewritten or replaced."""
    try:
        status = path.stat()
    except OSError as error:
        raise _unreadable(error) from error
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _unreadable(error: OSError) -> BadMedia:
    return BadMedia(f"the file cannot be read ({error.strerror}). Check the path, or whether it was just deleted.")
