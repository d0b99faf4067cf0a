"""The layout of the data folder."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from storage.faults import StorageUnusable

# A probe holds the lock for a moment.
LOCK_SECONDS = 0.5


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
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def scratch(self) -> Path:
        return self.root / "gateway-scratch"

    @property
    def webhook_secret(self) -> Path:
        return self.root / "webhook-secret"

    @property
    def link(self) -> Path:
        return self.root / "link.sock"

    @property
    def lock(self) -> Path:
        return self.root / "gateway.lock"

    def in_use(self) -> StorageUnusable:
        return StorageUnusable(f"Another cosmos-gateway is using {self.root}. Stop it, or pass another --data-dir.")

    def unusable(self, error: OSError) -> StorageUnusable:
        cause = f"Cannot use {self.root} as the data folder: {error.strerror}"
        return StorageUnusable(f"{cause}. Pass another --data-dir.")

    @contextmanager
    def claimed(self, *, alone: bool = True) -> Iterator[Path]:
        """Gives a scratch folder for this process and its workers, and clears those whose process is gone."""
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
            except Timeout:
                raise self.in_use() from None
            except OSError as error:
                raise self.unusable(error) from error
            held.callback(shutil.rmtree, own, ignore_errors=True)
            yield own

    def _clear_scratch(self) -> None:
        for entry in self.scratch.iterdir():
            if not entry.is_dir():
                entry.unlink()
                continue
            with suppress(Timeout), FileLock(entry / "lock", blocking=False):
                shutil.rmtree(entry, ignore_errors=True)
