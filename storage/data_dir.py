"""The layout of the data folder."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from storage.faults import StorageUnusable

# A probe holds the lock for a moment.
LOCK_SECONDS = 0.5


class DataDir:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.database = root / "gateway.db"
        self.blobs = root / "blobs"
        self.models = root / "models"
        self.logs = root / "logs"
        self.scratch = root / "gateway-scratch"
        self.webhook_secret = root / "webhook-secret"
        self.link = root / "link.sock"
        self.lock = root / "gateway.lock"

    def unusable(self, error: OSError) -> StorageUnusable:
        if isinstance(error, Timeout | BlockingIOError):
            return StorageUnusable(f"Another cosmos-gateway is using {self.root}. Stop it, or pass another --data-dir.")
        return StorageUnusable(f"Cannot use {self.root} as the data folder: {error.strerror}. Pass another --data-dir.")

    @contextmanager
    def claimed(self, *, alone: bool = True) -> Iterator[Path]:
        """Gives a scratch folder for this process and its workers, and clears those whose processes are gone."""
        own = self.scratch / secrets.token_hex(4)
        with ExitStack() as held:
            try:
                self.scratch.mkdir(parents=True, exist_ok=True)
                if alone:
                    held.enter_context(FileLock(self.lock, timeout=LOCK_SECONDS))
                with FileLock(self.root / "scratch.lock"):
                    self._clear_scratch()
                    own.mkdir()
                    held.enter_context(FileLock(own / "lock"))
            except OSError as error:
                raise self.unusable(error) from error
            held.callback(shutil.rmtree, own, ignore_errors=True)
            yield own

    def _clear_scratch(self) -> None:
        for entry in self.scratch.iterdir():
            if not entry.is_dir():
                entry.unlink()
                continue
            # One that is ending removes its own.
            with suppress(Timeout, FileNotFoundError), ExitStack() as held:
                for lock in entry.glob("lock*"):
                    held.enter_context(FileLock(lock, blocking=False))
                shutil.rmtree(entry, ignore_errors=True)


def keep_scratch(scratch: Path) -> FileLock:
    """For a worker, which outlives a killed gateway for long enough to store what it has rendered."""
    return FileLock(scratch / f"lock-{os.getpid()}")
