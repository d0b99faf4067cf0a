"""Finds out why an engine did not start. The cause is often in a child process, which only logs it."""

import logging
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from engines.base.errors import OutOfMemory, StartFailed

FAULT_FILE_VARIABLE = "_COSMOS_GATEWAY_FAULT_FILE"
ALLOCATION_FAILED = re.compile(
    r"out of memory|OutOfMemoryError|can't allocate memory|CUBLAS_STATUS_ALLOC_FAILED|is less than desired", re.I
)
NO_ROOM_FOR_CACHE = re.compile(r"No available memory for the cache|KV cache is needed|Cannot auto-fit max_model_len")


@contextmanager
def explained_start() -> Iterator[None]:
    """Raises OutOfMemory, or StartFailed with a child's cause. For one engine at a time in a process."""
    with tempfile.TemporaryDirectory() as folder:
        faults = Path(folder, "faults")
        faults.touch()
        os.environ[FAULT_FILE_VARIABLE] = str(faults)
        try:
            yield
        except Exception as error:
            in_children = faults.read_text(errors="replace").splitlines()
            for cause in [*in_children, *_chain(error)]:
                if (no_cache := NO_ROOM_FOR_CACHE.search(cause)) or ALLOCATION_FAILED.search(cause):
                    raise OutOfMemory(cause, for_cache=bool(no_cache)) from error
            if in_children:
                raise StartFailed(in_children[0]) from error
            raise
        finally:
            del os.environ[FAULT_FILE_VARIABLE]


def report_faults() -> None:
    """Call in an engine's child process."""
    if path := os.environ.get(FAULT_FILE_VARIABLE):
        logging.getLogger("vllm").addHandler(_FaultWriter(Path(path)))


class _FaultWriter(logging.Handler):
    def __init__(self, path: Path) -> None:
        super().__init__(logging.ERROR)
        self._path = path

    def emit(self, record: logging.LogRecord) -> None:
        # The file's folder is gone once the engine has started.
        with suppress(OSError), self._path.open("a") as file:
            file.writelines(f"{cause}\n" for cause in _chain(record.exc_info[1] if record.exc_info else None))


def _chain(error: BaseException | None) -> Iterator[str]:
    while error is not None:
        yield " ".join(f"{type(error).__name__}: {error}".split())
        error = error.__cause__ or error.__context__
