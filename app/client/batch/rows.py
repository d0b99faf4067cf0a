"""What each row of a batch asks for, and the name that its result gets."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from app.client.batch import questions
from app.client.batch.questions import Query
from app.client.batch.records import Record, read_records
from app.client.fields import named
from app.client.gateway import Json
from app.client.output import explain
from app.client.renders import BODIES, MEDIA_NAMES, Render, numbered
from app.config.settings import SettingsError
from engines.base.errors import InvalidInput
from engines.base.validation import unknown_field

FIELDS: dict[str, Collection[str]] = {
    "video": {*BODIES["video"].model_fields, *MEDIA_NAMES},
    "image": set(BODIES["image"].model_fields),
    "question": questions.FIELDS,
}
REQUEST_FIELDS = {name for names in FIELDS.values() for name in names}
COLUMNS = {"id", "type", "notes", *REQUEST_FIELDS}
# Four bytes a character still fit a file name.
LONGEST_NAME = 50


@dataclass(frozen=True)
class Row:
    line: int
    id: str
    name: str
    """Of its files, without the suffix."""
    work: Render | Query
    fingerprint: str
    notes: object = None

    @property
    def file(self) -> str:
        return self.name + self.work.suffix

    @property
    def files(self) -> list[str]:
        return [path.name for path in numbered(Path(self.file), self.work.count)]


@dataclass(frozen=True)
class BadRow:
    line: int
    error: str
    id: str | None = None


def read_rows(path: Path, defaults: Json, warn: Callable[[str], None]) -> list[Row | BadRow]:
    for name in defaults.keys() - {"type", *REQUEST_FIELDS}:
        raise SettingsError(f"--set {unknown_field(name, REQUEST_FIELDS)}")
    reader = _Reader(path.parent, defaults)
    rows = [reader.read(record) for record in read_records(path, COLUMNS, warn)]
    if not rows:
        raise SettingsError(f"{path} has no rows.")
    for name in sorted(reader.unused):
        warn(f"--set {name} has no effect: each row has its own, or is of a type that takes none.")
    return rows


class _Reader:
    def __init__(self, folder: Path, defaults: Json) -> None:
        self._folder = folder
        self._defaults = defaults
        self._alike: Counter[str] = Counter()
        self._taken: dict[str, int] = {}
        self.unused = set(defaults)

    def read(self, record: Record) -> Row | BadRow:
        if record.error:
            return BadRow(record.line, record.error)
        given_id = None
        try:
            json.dumps(record.pairs, ensure_ascii=False, allow_nan=False).encode()
        except ValueError:
            return BadRow(record.line, "It holds NaN, Infinity or half a character. Write null for no value.")
        if any("\0" in value for _, value in record.pairs if isinstance(value, str)):
            return BadRow(record.line, "It holds a NUL character. Remove it.")
        try:
            fields = named(pair for pair in record.pairs if not pair[0].startswith("#"))
            given_id, notes = str(fields.pop("id")) if "id" in fields else None, fields.pop("notes", None)
            work = self._work(fields)
            fingerprint = work.fingerprint()
            name = _safe(given_id.removesuffix(work.suffix)) if given_id else self._own_name(work, fingerprint)
            return self._claim(Row(record.line, given_id or name, name, work, fingerprint, notes))
        except InvalidInput as error:
            return BadRow(record.line, str(error), given_id)
        except OSError as error:
            return BadRow(record.line, explain(error), given_id)

    def _work(self, fields: Json) -> Render | Query:
        for name in fields:
            if name not in COLUMNS:
                raise unknown_field(name, COLUMNS)
        if "question" in fields:
            fields.setdefault("type", "question")
        kind = str(fields.get("type", self._defaults.get("type", "video"))).lower()
        if kind not in FIELDS:
            raise InvalidInput("type", f"it should be video, image or question, but got {kind!r}.")
        if kind == "question" and "prompt" in fields and "question" not in fields:
            fields["question"] = fields.pop("prompt")
        for name in fields:
            if name != "type" and name not in FIELDS[kind]:
                raise InvalidInput(name, f"a row of type {kind} does not take it. Leave it empty, or change the type.")
        added = self._defaults.keys() & {"type", *FIELDS[kind]} - fields.keys()
        self.unused -= added
        fields |= {name: self._defaults[name] for name in added}
        fields.pop("type", None)
        return Query(fields, self._folder) if kind == "question" else Render(kind, fields, self._folder)

    def _own_name(self, work: Render | Query, fingerprint: str) -> str:
        """From the content and not the line, so that it holds when rows are moved."""
        self._alike[fingerprint] += 1
        count = self._alike[fingerprint]
        words = re.sub(r"\W+", "-", work.text.lower())[:32].strip("-") or work.kind
        return f"{words}-{fingerprint[:10]}" + (f"_{count}" if count > 1 else "")

    def _claim(self, row: Row) -> Row:
        # Some file systems take A and a for one name.
        names = [name.casefold() for name in (row.name, *row.files)]
        for name in names:
            if name in self._taken:
                raise InvalidInput("id", f"line {self._taken[name]} uses {name!r} too. Give each row its own.")
        self._taken |= dict.fromkeys(names, row.line)
        return row


def _safe(row_id: str) -> str:
    name = re.sub(r"[^\w.-]+", "_", row_id)[:LONGEST_NAME].strip(".").lstrip("-")
    if name and name == row_id:
        return name
    return f"{name.strip('._-') or 'row'}-{hashlib.sha256(row_id.encode()).hexdigest()[:8]}"
