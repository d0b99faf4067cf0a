"""Our log goes to the terminal. What the engines print goes to a file, unless it is asked for."""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import TextIO

from engines.base.errors import DiedLoading, StartFailed

# The id of the request or job that is being worked on.
context_id: ContextVar[str] = ContextVar("context_id", default="")

# The descriptor of the real standard error, once that has been pointed at the engines' file.
TERMINAL_VARIABLE = "_COSMOS_GATEWAY_TERMINAL"
ERASE_LINE = "\r\033[K"
KEPT_FILES = 20
SHOWN_LINES = 15


def terminal_descriptors() -> list[int]:
    """Those that a worker must inherit to log beside us."""
    return [int(os.environ[TERMINAL_VARIABLE])] if TERMINAL_VARIABLE in os.environ else []


def terminal() -> TextIO:
    return next(map(_stream, terminal_descriptors()), sys.stderr)


@cache
def _stream(descriptor: int) -> TextIO:
    return open(descriptor, "w", errors="backslashreplace", closefd=False)


class _TerminalHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        record.context = f"[{context_id.get()}] " if context_id.get() else ""
        try:
            stream = terminal()
            # A download's progress may stand on the line.
            stream.write(f"{ERASE_LINE * stream.isatty()}{self.format(record)}\n")
            stream.flush()
        except Exception:
            self.handleError(record)


def configure_logging() -> None:
    # A handler of our own, because importing the engines turns the root logger's down to errors.
    handler = _TerminalHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(context)s%(message)s", "%Y-%m-%d %H:%M:%S"))
    for name, level in (("app", logging.INFO), ("uvicorn", logging.WARNING), ("asyncio", logging.ERROR)):
        logger = logging.getLogger(name)
        logger.handlers = [handler]
        logger.propagate = False
        logger.setLevel(level)


@contextmanager
def engine_output(folder: Path, *, verbose: bool) -> Iterator[None]:
    """Takes standard output and error, for this process and those that it starts. A failed start names the file."""
    if verbose:
        logging.getLogger("app").setLevel(logging.DEBUG)
        yield
        return
    path = _new_file(folder)
    logging.getLogger(__name__).info("The engines' own output goes to %s. --verbose shows it here.", path)
    originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    os.environ[TERMINAL_VARIABLE] = str(originals[2])
    with path.open("ab") as file:
        _point(dict.fromkeys(originals, file.fileno()))
    try:
        try:
            yield
        finally:
            _point(originals)
            del os.environ[TERMINAL_VARIABLE]
    except StartFailed as error:
        # A process that was killed, or crashed in native code, has told us nothing.
        last = path.read_text(errors="replace").splitlines()[-SHOWN_LINES:]
        ending = "\n".join([", which ends:", *last]) if last and isinstance(error.__cause__, DiedLoading) else ""
        raise StartFailed(f"{error}\nThe engines' own output is in {path}{ending}") from error


def _new_file(folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    with suppress(FileNotFoundError):  # Another process is doing the same.
        for old in sorted(folder.glob("engines-*.log"), key=lambda path: path.stat().st_mtime)[:-KEPT_FILES]:
            old.unlink()
    return folder / f"engines-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log"


def _point(targets: dict[int, int]) -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):  # The disk may be full.
            stream.flush()
    for descriptor, target in targets.items():
        os.dup2(target, descriptor)
