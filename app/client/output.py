"""What the commands write: messages, progress bars, and files that are either whole or not there."""

import json
import os
import secrets
import signal
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from app.config.settings import SettingsError

PART_SUFFIX = ".cosmos-part"


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    """As a line that stays JSON in any locale."""
    print(json.dumps(value, ensure_ascii=sys.stdout.encoding.lower() != "utf-8"), flush=True)


def on_disk(name: str) -> str:
    """Under an ASCII locale, Python opens a file with ë in its name only by the name's bytes."""
    return os.fsdecode(name.encode(errors="surrogateescape")) if sys.getfilesystemencoding() == "ascii" else name


def from_shell(word: str) -> str:
    """The reverse, for the text of a flag."""
    return as_text(word) if sys.getfilesystemencoding() == "ascii" else word


def as_text(name: str) -> str:
    """A path need not be valid Unicode, and under an ASCII locale one with ë is not."""
    return name.encode(errors="surrogateescape").decode(errors="replace")


def progress_bars() -> Progress:
    """Each task needs a `detail`. A log file gets no bars."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=24),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )


def bar_of(job: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `Progress.update` for a video job."""
    place = f", number {job['queue_position']}" if job["queue_position"] else ""
    left = f", about {job['eta_seconds']:.0f} s left" if job["eta_seconds"] else ""
    return {"total": 100, "completed": job["progress"], "detail": f"{job['stage']}{place}{left}"}


def explain(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."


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


@contextmanager
def ending_on_sigterm() -> Iterator[None]:
    """So that a command clears up after it, as it does after Ctrl-C."""
    earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


@contextmanager
def holding(lock_file: Path, if_taken: str) -> Iterator[None]:
    """Keeps a second run out."""
    lock = FileLock(lock_file, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise SettingsError(f"{if_taken} Wait for it, or stop it.") from None
    try:
        yield
    finally:
        lock.release()


def save(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def append_line(path: Path, value: object) -> None:
    """As JSON. It is on disk when this returns."""
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps(value) + "\n")
        file.flush()
        os.fsync(file.fileno())


def save_lines(path: Path, values: Iterable[object]) -> None:
    with replacing(path) as file:
        file.writelines(f"{json.dumps(value)}\n".encode() for value in values)


def whole_lines(path: Path) -> Iterator[Any]:
    """What `append_line` wrote, without the half line that a kill may have left."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            with suppress(ValueError):
                yield json.loads(line)


def require_writable(path: Path) -> None:
    try:
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise SettingsError(f"Cannot write to {path}: it is {'a folder' if path.is_dir() else 'protected'}.")
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except FileNotFoundError as error:
        raise SettingsError(f"Cannot write to {path}: there is no folder {path.parent}.") from error
    except OSError as error:
        raise SettingsError(f"Cannot write to {path}: {error.strerror}.") from error
