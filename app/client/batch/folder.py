"""A batch's folder: its lock, the journal of what each row has come to, and the manifest."""

import errno
import json
import secrets
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from app.client.batch.rows import BadRow, Row
from app.client.gateway import Json
from app.client.output import PART_SUFFIX, append_line, save
from app.client.renders import actions_beside
from app.config.settings import SettingsError

STOP_SECONDS = 30
# Every line has these, so that a reader needs no test for them.
BLANK: Json = {"files": [], "job": None, "score": None, "action": None, "answer": None, "warnings": [], "error": None}


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = path / "manifest.jsonl"
        self.state = path / ".batch"
        self._journal = self.state / "journal.jsonl"
        self.stop_file = self.state / "stop"
        self.manifest_is_stale = False
        self.run_id = ""
        self.entries: dict[str, Json] = {}
        """The journal's last entry for each row, by its name."""

    @contextmanager
    def locked(self, *, stopping_its_run: bool = False) -> Iterator[None]:
        lock = FileLock(self.state / "lock")
        try:
            if self.manifest.exists() and not self.state.is_dir():
                raise SettingsError(f"{self.manifest} is not from a batch in this folder. Move it, or change --out.")
            self.state.mkdir(parents=True, exist_ok=True)
            if stopping_its_run:
                self.stop_file.touch()
            lock.acquire(timeout=STOP_SECONDS if stopping_its_run else 0)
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

    def note(self, row: Row, state: Json) -> None:
        owns = self.entries.get(row.name, {}).get("owns", [])
        self._append(row.name, {"fingerprint": row.fingerprint, "owns": owns} | state)

    def claim_files(self, row: Row) -> None:
        """Before they are written, so that a run that is killed leaves no file that seems to be another's."""
        owned = {*self.entries.get(row.name, {}).get("owns", [])}
        names = row.files + [actions_beside(Path(row.file)).name] * (row.work.kind == "video")
        for name in names:
            if name not in owned and (path := self.path / name).exists():
                raise OSError(errno.EEXIST, "this row did not make it. Move it, or change the id", str(path))
        self.note(row, {"status": "pending", "owns": sorted({*owned, *names})})

    def mark_cancelled(self, jobs: Collection[str]) -> None:
        cancelled = {"status": "cancelled", "job": None}
        for name, entry in list(self.entries.items()):
            if entry.get("job") in jobs:
                self._append(name, entry | cancelled)
        lines = _whole_lines(self.manifest)
        _save_lines(self.manifest, (line | cancelled if line.get("job") in jobs else line for line in lines))

    def state_of(self, row: Row) -> Json:
        """What the journal says of it, if that still holds."""
        entry = self.entries.get(row.name, {})
        is_lost = entry.get("status") == "completed" and not all((self.path / n).is_file() for n in entry["files"])
        if is_lost or entry.get("fingerprint") != row.fingerprint:
            return {"status": "pending"}
        return {name: value for name, value in entry.items() if name not in ("fingerprint", "owns")}

    def manifest_line(self, row: Row | BadRow) -> Json:
        head = {"line": row.line, "id": row.id, "type": None, "status": "invalid"}
        if isinstance(row, BadRow):
            return head | BLANK | {"error": {"code": "invalid_row", "message": row.error}}
        asked = {"type": row.work.kind, "question" if row.work.kind == "question" else "prompt": row.work.text}
        kept = {"notes": row.notes, "metadata": row.work.fields.get("metadata")}
        return head | asked | {name: value for name, value in kept.items() if value} | BLANK | self.state_of(row)

    def write_manifest(self, rows: Iterable[Row | BadRow]) -> None:
        self.manifest_is_stale = False
        _save_lines(self.manifest, map(self.manifest_line, rows))

    def _append(self, name: str, entry: Json) -> None:
        append_line(self._journal, [name, entry])
        self.entries[name], self.manifest_is_stale = entry, True

    def _load(self) -> None:
        for leftover in (self.stop_file, *self.path.glob(f".*{PART_SUFFIX}")):
            leftover.unlink(missing_ok=True)
        if not (id_file := self.state / "id").exists():
            save(id_file, secrets.token_hex(16).encode())
        self.run_id = id_file.read_text().strip()
        self.entries = dict(_whole_lines(self._journal))
        # Drops what is outdated, and half a line that the next one would be glued to.
        _save_lines(self._journal, self.entries.items())


def _save_lines(path: Path, values: Iterable[object]) -> None:
    save(path, "".join(f"{json.dumps(value)}\n" for value in values).encode())


def _whole_lines(path: Path) -> Iterator[Any]:
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with suppress(ValueError):
            yield json.loads(line)
