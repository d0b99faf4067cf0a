"""A file of scores, with a line for each video or image and what was asked of it. A run resumes from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from app.client.gateway import Json
from app.client.output import append_line, holding, require_writable, save_lines, whole_lines
from app.client.spill import Spilled
from app.config.settings import SettingsError

NEEDED = {"file", "sha256", "asked", "score"}


class ScoresFile:
    def __init__(self, path: Path) -> None:
        self.path, self._lines = path, Spilled[list[Json]]()
        for line in whole_lines(path):
            if not (isinstance(line, dict) and line.keys() >= NEEDED):
                raise self._foreign()
            self._note(line)
        # A kill leaves at most the beginning of one line.
        if not len(self._lines) and path.exists() and not b'{"file": '.startswith(path.read_bytes()[:9].strip()):
            raise self._foreign()

    @classmethod
    @contextmanager
    def open(cls, path: Path) -> Iterator["ScoresFile"]:
        require_writable(path)
        with holding(path.with_name(f".{path.name}.lock"), f"Another run is writing {path}."):
            (scores := cls(path))._tidy()
            try:
                yield scores
            finally:
                scores._tidy()

    def verdicts(self, name: str, sha256: str) -> list[Json]:
        """Its lines that have a score, if the file is still the same. The last is that of the latest run."""
        return [line for line in self._lines.get(name) or () if line["sha256"] == sha256 and line["score"] is not None]

    def has(self, name: str) -> bool:
        return self._lines.get(name) is not None

    def put(self, name: str, line: Json) -> None:
        line = {"file": name} | {field: value for field, value in line.items() if field != "file"}
        if (self._lines.get(name) or [])[-1:] != [line]:
            append_line(self.path, line)
            self._note(line)

    def _note(self, line: Json) -> None:
        """A score stays until its file changes, or the same is asked again. One that could not be read has no hash."""
        earlier = [it for it in self._lines.get(line["file"]) or () if it["score"] is not None]
        is_same_file = all(line["sha256"] in ("", it["sha256"]) for it in earlier)
        kept = [it for it in earlier if is_same_file and (it["asked"] != line["asked"] or line["score"] is None)]
        self._lines[line["file"]] = [*kept, line]

    def _tidy(self) -> None:
        """Leaves only whole lines that still hold."""
        if self.path.exists():
            save_lines(self.path, (line for lines in self._lines.values() for line in lines))

    def _foreign(self) -> SettingsError:
        return SettingsError(f"{self.path} holds something other than what `score` writes. Move it.")
