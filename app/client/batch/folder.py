"""A batch's folder: its lock, the journal of what each row has come to, and the manifest."""

import json
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from app.client.gateway import Json
from app.client.saving import PART_SUFFIX, save
from app.config.settings import SettingsError

STOP_SECONDS = 30


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = path / "manifest.jsonl"
        self._state = path / ".batch"
        self._journal = self._state / "journal.jsonl"
        self._stop = self._state / "stop"
        self.run_id = ""
        self.entries: dict[str, Json] = {}
        """The last word on each row, by its name."""

    @property
    def has_a_batch(self) -> bool:
        return self._state.is_dir()

    @property
    def is_asked_to_stop(self) -> bool:
        return self._stop.exists()

    @contextmanager
    def held(self, *, by_stopping_its_run: bool = False) -> Iterator[None]:
        lock = FileLock(self._state / "lock")
        try:
            if self.manifest.exists() and not self.has_a_batch:
                raise SettingsError(f"{self.manifest} is not from a batch in this folder. Move it, or change --out.")
            self._state.mkdir(parents=True, exist_ok=True)
            if by_stopping_its_run:
                self._stop.touch()
            lock.acquire(timeout=STOP_SECONDS if by_stopping_its_run else 0)
        except Timeout:
            raise SettingsError(f"Another run is using {self.path}. Wait for it, or stop it.") from None
        except OSError as error:
            cause = "it is a file" if self.path.is_file() else error.strerror
            raise SettingsError(f"Cannot write to {self.path}: {cause}.") from error
        try:
            self._load()
            yield
        finally:
            lock.release()

    def note(self, name: str, entry: Json) -> None:
        with self._journal.open("ab") as file:
            file.write(_as_lines([[name, entry]]))
            file.flush()
            os.fsync(file.fileno())
        self.entries[name] = entry

    def write_manifest(self, lines: Iterable[Json]) -> None:
        save(self.manifest, _as_lines(lines))

    def read_manifest(self) -> list[Json]:
        return list(_whole_lines(self.manifest))

    def _load(self) -> None:
        for leftover in (self._stop, *self.path.glob(f".*{PART_SUFFIX}")):
            leftover.unlink(missing_ok=True)
        if not (id_file := self._state / "id").exists():
            save(id_file, secrets.token_hex(16).encode())
        self.run_id = id_file.read_text().strip()
        self.entries = dict(_whole_lines(self._journal))
        # Drops what is outdated, and half a line that the next one would be glued to.
        save(self._journal, _as_lines(self.entries.items()))


def _as_lines(values: Iterable[object]) -> bytes:
    return "".join(f"{json.dumps(value)}\n" for value in values).encode()


def _whole_lines(path: Path) -> Iterator[Any]:
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with suppress(ValueError):
            yield json.loads(line)
