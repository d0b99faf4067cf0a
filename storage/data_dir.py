"""The layout of the data folder."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout


class DataDirUnusable(Exception):
    pass


@dataclass(frozen=True)
class DataDir:
    root: Path

    @property
    def database(self) -> Path:
        return self.root / "gateway.db"

    @property
    def blobs(self) -> Path:
        return self.root / "blobs"

    @property
    def models(self) -> Path:
        return self.root / "models"

    @property
    def scratch(self) -> Path:
        return self.root / "gateway-scratch"

    @property
    def webhook_secret(self) -> Path:
        return self.root / "webhook-secret"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder for one server, and clear what the last one left half written."""
        lock = FileLock(self.root / "gateway.lock", blocking=False)
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            lock.acquire()
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir(exist_ok=True)
        except Timeout:
            raise DataDirUnusable(
                f"Another cosmos-gateway is using {self.root}. Stop it, or pass another --data-dir."
            ) from None
        except OSError as error:
            raise DataDirUnusable(
                f"Cannot use {self.root} as the data folder: {error.strerror}. Pass another --data-dir."
            ) from error
        try:
            yield
        finally:
            lock.release()
