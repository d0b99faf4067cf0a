"""Writes files that are either whole or not there."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from app.config.settings import SettingsError

PART_SUFFIX = ".cosmos-part"


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    target = path.resolve()
    part = target.with_name(f".{secrets.token_hex(8)}{PART_SUFFIX}")
    try:
        with part.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        part.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        part.unlink(missing_ok=True)


def save(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def require_writable(path: Path) -> None:
    try:
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise SettingsError(f"Cannot write to {path}: it is {'a folder' if path.is_dir() else 'protected'}.")
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except FileNotFoundError as error:
        raise SettingsError(f"Cannot write to {path}: there is no folder {path.parent}.") from error
    except OSError as error:
        raise SettingsError(f"Cannot write to {path}: {error.strerror}.") from error
