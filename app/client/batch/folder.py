"""A batch's folder: its lock, the journal of what each row has come to, and the manifest."""

import errno
import secrets
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from app.client.batch import derived
from app.client.batch.rows import BadRow, Row
from app.client.gateway import Json
from app.client.manifest import MANIFEST
from app.client.output import PART_SUFFIX, append_line, on_disk, save, save_lines, whole_lines
from app.client.renders import Render, actions_beside
from app.client.spill import Spilled
from app.config.settings import SettingsError

STOP_SECONDS = 30
# Every line has these, so that a reader needs no test for them.
BLANK: Json = {"files": [], "job": None, "score": None, "min_score_met": None, "action": None, "answer": None}
BLANK |= {"warnings": [], "error": None}


class Folder:
    def __init__(self, path: Path, retries: int = 0) -> None:
        """`retries` is how often a rejected row may be tried again, over all runs."""
        self.path, self._retries = path, retries
        self.manifest = path / MANIFEST
        self.state = path / ".batch"
        self._journal = self.state / "journal.jsonl"
        self.variations = self.state / "variations.jsonl"
        self.stop_file = self.state / "stop"
        self.manifest_is_stale = False
        self.run_id = ""
        self._entries = Spilled[Json]()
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

    def file(self, name: str) -> Path:
        return self.path / on_disk(name)

    def note(self, row: Row, state: Json) -> None:
        self._append(row.name, {"fingerprint": row.fingerprint, "owns": self._entry(row).get("owns", [])} | state)

    def claim_files(self, row: Row) -> list[str]:
        """Before they are written, so that a run that is killed leaves no file that seems to be another's."""
        owned = {*self._entry(row).get("owns", [])}
        names = row.files + [actions_beside(Path(row.file)).name] * (row.work.kind == "video")
        for name in names:
            if name not in owned and (path := self.file(name)).exists():
                raise OSError(errno.EEXIST, "this row did not make it. Move it, or change the id", str(path))
        # A job that is on the gateway stays noted, so that --cancel can find it at any moment.
        if (state := self.state_of(row))["status"] != "submitted":
            state = {"status": "pending"}
        self.note(row, state | {"owns": sorted({*owned, *names})})
        return names

    def submitted(self) -> Iterator[tuple[str, Json]]:
        return ((name, entry) for name, entry in self._entries.items() if entry["status"] == "submitted")

    def mark_cancelled(self, jobs: Collection[str]) -> None:
        cancelled = {"status": "cancelled", "job": None}
        for name, entry in self._entries.items():
            if entry.get("job") in jobs:
                self._append(name, entry | cancelled)
        lines = whole_lines(self.manifest)
        save_lines(self.manifest, (line | cancelled if line.get("job") in jobs else line for line in lines))

    def state_of(self, row: Row) -> Json:
        """What the journal says of it, if that still holds."""
        entry = self._entry(row)
        is_lost = entry.get("status") == "completed" and not all(self.file(name).is_file() for name in entry["files"])
        if is_lost or entry.get("fingerprint") != row.fingerprint:
            return {"status": "pending"}
        state = {name: value for name, value in entry.items() if name not in ("fingerprint", "owns")}
        if state["status"] == "completed" and isinstance(row.work, Render) and row.work.body.min_score is not None:
            scores = [image["score"] for image in state.get("pictures", [state]) if image["score"] is not None]
            state["min_score_met"] = sum(score >= row.work.body.min_score for score in scores) == row.work.count
        return state

    def tries(self, row: Row) -> Iterator[tuple[Row, Json]]:
        """The row and its retries, with their states. Those that a run once finished stay, whatever it allows now."""
        yield row, (state := self.state_of(row))
        for number in count(1):
            if state.get("min_score_met") is not False:
                return
            state = self.state_of(again := derived.retry(row, number))
            if number > self._retries and state["status"] != "completed":
                return
            yield again, state

    def lines_of(self, row: Row | BadRow) -> list[Json]:
        """In the manifest."""
        if isinstance(row, BadRow):
            head = {"line": row.line, "id": row.id, "type": None, "status": row.status}
            return [head | BLANK | {"error": {"code": row.code, "message": row.error}}]
        return [_line(one, state) for one, state in self.tries(row)]

    def losses(self, rows: Iterable[Row | BadRow]) -> tuple[int, int]:
        """How many of the manifest's finished results these rows would replace, and how many they would drop."""
        states = Spilled(
            (one.files[0], state["status"]) for row in rows if isinstance(row, Row) for one, state in self.tries(row)
        )
        replaced = dropped = 0
        for line in whole_lines(self.manifest):
            if line.get("status") == "completed" and self.file(line["files"][0]).exists():
                status = states.get(line["files"][0])
                replaced, dropped = replaced + (status == "pending"), dropped + (status is None)
        return replaced, dropped

    def write_manifest(self, rows: Iterable[Row | BadRow]) -> None:
        self.manifest_is_stale = False
        save_lines(self.manifest, (line for row in rows for line in self.lines_of(row)))

    def _entry(self, row: Row) -> Json:
        return self._entries.get(row.name) or {}

    def _append(self, name: str, entry: Json) -> None:
        append_line(self._journal, [name, entry])
        self._entries[name], self.manifest_is_stale = entry, True

    def _load(self) -> None:
        for leftover in (self.stop_file, *self.path.glob(f".*{PART_SUFFIX}")):
            leftover.unlink(missing_ok=True)
        if not (id_file := self.state / "id").exists():
            save(id_file, secrets.token_hex(16).encode())
        self.run_id = id_file.read_text().strip()
        self._entries = Spilled(whole_lines(self._journal))
        # Drops what is outdated, and half a line that the next one would be glued to.
        save_lines(self._journal, self._entries.items())


def _line(row: Row, state: Json) -> Json:
    head = {"line": row.line, "id": row.id, "type": row.work.kind, "status": state["status"]}
    head["question" if row.work.kind == "question" else "prompt"] = row.work.text
    kept = {
        name: value for name, value in (("notes", row.notes), ("metadata", row.work.fields.get("metadata"))) if value
    }
    if isinstance(row.work, Render):
        kept |= row.work.body.model_dump(include={"min_score", "criteria"}, exclude_none=True)
    return head | kept | row.origin | BLANK | state
