"""A file of scores, with a line for each video or image. It is also what a run resumes from."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from app.client.gateway import Json
from app.client.output import append_line, require_writable, save_lines, whole_lines
from app.client.spill import Spilled
from app.config.settings import SettingsError

NEEDED = {"file", "sha256", "asked", "score"}


class ScoresFile:
    def __init__(self, path: Path) -> None:
        self.path, self._lines = path, Spilled[Json]()
        for line in whole_lines(path):
            if not (isinstance(line, dict) and line.keys() >= NEEDED):
                raise self._foreign()
            self._lines[line["file"]] = line
        # A kill leaves at most the beginning of one line.
        if not len(self._lines) and path.exists() and not b'{"file": '.startswith(path.read_bytes()[:9].strip()):
            raise self._foreign()

    @classmethod
    @contextmanager
    def open(cls, path: Path) -> Iterator["ScoresFile"]:
        require_writable(path)
        lock = FileLock(path.with_name(f".{path.name}.lock"), blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise SettingsError(f"Another run is writing {path}. Wait for it, or stop it.") from None
        try:
            (scores := cls(path))._tidy()
            try:
                yield scores
            finally:
                scores._tidy()
        finally:
            lock.release()

    def get(self, name: str, sha256: str) -> Json | None:
        """Its line, if that has a score and the file is still the same."""
        line = self._lines.get(name)
        return line if line and line["sha256"] == sha256 and line["score"] is not None else None

    def has(self, name: str) -> bool:
        return self._lines.get(name) is not None

    def put(self, name: str, line: Json) -> None:
        line = {"file": name} | {field: value for field, value in line.items() if field != "file"}
        if self._lines.get(name) != line:
            append_line(self.path, line)
            self._lines[name] = line

    def _tidy(self) -> None:
        """Leaves one whole line for each file."""
        if self.path.exists():
            save_lines(self.path, self._lines.values())

    def _foreign(self) -> SettingsError:
        return SettingsError(f"{self.path} holds something other than what `score` writes. Move it.")
