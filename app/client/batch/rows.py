"""Reads a batch's CSV or JSONL into rows: what each asks for, and the name that its result gets."""

import csv
import hashlib
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Any

from app.client.batch import questions
from app.client.batch.questions import Query
from app.client.fields import field_name, named
from app.client.gateway import Json
from app.client.output import explain
from app.client.renders import BODIES, MEDIA_NAMES, Render, numbered
from app.client.spill import Spilled
from app.config.documents import read_text
from app.config.settings import SettingsError
from engines.base.errors import InvalidInput
from engines.base.validation import suggest, unknown_field

FIELDS: dict[str, Collection[str]] = {
    "video": {*BODIES["video"].model_fields, *MEDIA_NAMES},
    "image": set(BODIES["image"].model_fields),
    "question": questions.FIELDS,
}
REQUEST_FIELDS = {name for names in FIELDS.values() for name in names}
COLUMNS = {"id", "type", "notes", *REQUEST_FIELDS}
# Four bytes a character still fit a file name.
LONGEST_NAME = 50
SEPARATORS = ",;\t|"
# For a file of one column, where a comma is part of the prompt.
NO_SEPARATOR = "\x1f"
HEADER_WITHIN_LINES = 20
MAIN_COLUMNS = {"prompt", "question"}
BETWEEN_OBJECTS = re.compile(r"(?:[\s,]+|(?:#|//).*)*")
AFTER_AN_OBJECT = re.compile(r"(?m)[\s,]*($|\{|#|//)")
Record = tuple[int, list[tuple[str, Any]]]
"""The line that it begins on, and its names and values."""


@dataclass(frozen=True)
class Row:
    line: int
    id: str
    name: str
    """Of its files, without the suffix."""
    work: Render | Query
    fingerprint: str
    notes: object = None
    origin: Json = field(default_factory=dict)
    """How it came from a row of the file, if it is not that row itself."""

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
    status: str = "invalid"
    code: str = "invalid_row"


def read_rows(path: Path, defaults: Json, warn: Callable[[str], None]) -> Iterator[Row | BadRow]:
    for name in defaults.keys() - {"type", *REQUEST_FIELDS}:
        raise SettingsError(f"--set {unknown_field(name, REQUEST_FIELDS)}")
    reader, record = _Reader(path.parent, defaults), None
    for record in _records(path, warn):
        yield record if isinstance(record, BadRow) else reader.read(*record)
    if record is None:
        raise SettingsError(f"{path} has no rows.")
    for name in sorted(reader.unused):
        warn(f"--set {name} has no effect: each row has its own, or is of a type that takes none.")


class _Reader:
    def __init__(self, folder: Path, defaults: Json) -> None:
        self._folder = folder
        self._defaults = defaults
        self._alike = Spilled[int]()
        self._taken = Spilled[int]()
        self.unused = set(defaults)

    def read(self, line: int, pairs: list[tuple[str, Any]]) -> Row | BadRow:
        given_id = None
        try:
            json.dumps(pairs, ensure_ascii=False, allow_nan=False).encode()
        except ValueError:
            return BadRow(line, "It holds NaN, Infinity or half a character. Write null for no value.")
        if any("\0" in value for _, value in pairs if isinstance(value, str)):
            return BadRow(line, "It holds a NUL character. Remove it.")
        try:
            fields = named(pair for pair in pairs if not pair[0].startswith("#"))
            given_id, notes = str(fields.pop("id")) if "id" in fields else None, fields.pop("notes", None)
            work = self._work(fields)
            fingerprint = work.fingerprint()
            name = _safe(given_id.removesuffix(work.suffix)) if given_id else self._own_name(work, fingerprint)
            return self._claim(Row(line, given_id or name, name, work, fingerprint, notes))
        except InvalidInput as error:
            return BadRow(line, str(error), given_id)
        except OSError as error:
            return BadRow(line, explain(error), given_id)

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
        if "size" in added and (kind == "question") != str(self._defaults["size"]).startswith("{"):
            added.remove("size")  # A render's is WIDTHxHEIGHT, and a question's is an object of pixel counts.
        self.unused -= added
        fields |= {name: self._defaults[name] for name in added}
        fields.pop("type", None)
        return Query(fields, self._folder) if kind == "question" else Render(kind, fields, self._folder)

    def _own_name(self, work: Render | Query, fingerprint: str) -> str:
        """From the content and not the line, so that it holds when rows are moved."""
        self._alike[fingerprint] = count = (self._alike.get(fingerprint) or 0) + 1
        words = re.sub(r"\W+", "-", work.text.lower())[:32].strip("-") or work.kind
        return f"{words}-{fingerprint[:10]}" + (f"_{count}" if count > 1 else "")

    def _claim(self, row: Row) -> Row:
        # Some file systems take A and a for one name.
        names = [name.casefold() for name in (row.name, *row.files)]
        for name in names:
            if line := self._taken.get(name):
                raise InvalidInput("id", f"line {line} uses {name!r} too. Give each row its own.")
        for name in names:
            self._taken[name] = row.line
        return row


def _safe(row_id: str) -> str:
    name = re.sub(r"[^\w.-]+", "_", row_id)[:LONGEST_NAME].strip(".").lstrip("-")
    if name and name == row_id:
        return name
    return f"{name.strip('._-') or 'row'}-{hashlib.sha256(row_id.encode()).hexdigest()[:8]}"


def _records(path: Path, warn: Callable[[str], None]) -> Iterable[Record | BadRow]:
    # Files that were joined each begin with a byte order mark.
    lines = re.split("(?:\r\n|\r|\n)\ufeff?", read_text(path, warn))
    first = next((line.strip() for line in lines if line.strip()), "")
    if not first:
        return []
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json") or first.startswith("{"):
        return _objects("\n".join(lines))
    return _table(lines, warn)


def _objects(text: str) -> Iterator[Record | BadRow]:
    """Also takes objects that span lines, and one array of them."""
    with suppress(ValueError, RecursionError):
        if isinstance(json.loads(text), list):
            text = text.replace("[", " ", 1).rstrip().removesuffix("]")
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    line, start, end = 1, 0, 0
    while (gap := BETWEEN_OBJECTS.match(text, end)) and gap.end() < len(text):
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        try:
            if text[start] != "{":
                raise ValueError('it should be an object, like {"prompt": "..."}')
            value, end = decoder.raw_decode(text, start)
            if not AFTER_AN_OBJECT.match(text, end):
                raise ValueError("there is more after the closing }")
            yield line, list(value.items())
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", str(error)).removesuffix(" at")
            hint = " Write a path with / or \\\\." * ("escape" in cause)
            yield BadRow(line, f"Not valid JSON: {cause}.{hint}")
            end = text.find("\n", start) + 1 or len(text)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    for name, value in pairs:
        if values[name] is not value and values[name] != value:
            raise ValueError(f"{name} is given twice")
    return values


def _table(lines: list[str], warn: Callable[[str], None]) -> Iterator[Record | BadRow]:
    csv.field_size_limit(2**31 - 1)  # A cell may hold a data URL.
    top, separator = _find_header(lines)
    for number, title in enumerate(lines[:top], start=1):
        if title.strip(f'{SEPARATORS} "') and not _declared_separator(title):
            warn(f"Line {number} is above the header, and is skipped.")
    header, position = _cells(lines, top, separator)
    names = [field_name(cell) for cell in header]
    for cell, name in zip(header, names, strict=True):
        if name and not name.startswith("#") and name.partition(".")[0] not in COLUMNS:
            raise SettingsError(
                f"Line {top + 1}: the column {cell!r} is not known. {suggest(name, COLUMNS)} "
                "To have a column skipped, begin its name with #."
            )
    while position < len(lines):
        line = position + 1
        try:
            cells, position = _cells(lines, position, separator)
        except csv.Error:
            position += 1
            yield BadRow(line, 'A quote is not closed where its cell ends. Inside quotes, write " as "".')
            continue
        pairs = [(name, cell) for name, cell in zip_longest(names, cells, fillvalue="") if cell]
        if stray := [cell for name, cell in pairs if not name]:
            yield BadRow(line, f"{stray[0][:40]!r} is under no column. Put a cell with {separator!r} in quotes.")
        elif pairs and cells != header:  # Files that were joined repeat their header.
            if separator == "," and len(cells) > len(header) and (split := _split_number(cells)):
                warn(f"Line {line} has more cells than the header. If {split} is one number, put it in quotes.")
            yield line, pairs


def _split_number(cells: list[str]) -> str | None:
    """An unquoted 7,5 fills two cells, which goes unnoticed where the last column is empty."""
    return next((text for text in map(",".join, pairwise(cells)) if re.fullmatch(r"-?\d+,\d+(\.\d+)?", text)), None)


def _find_header(lines: list[str]) -> tuple[int, str]:
    """The first line with a prompt or question column, and the separator that gives it one."""
    declared = _declared_separator(lines[0])
    filled = [index for index, line in enumerate(lines) if line.strip()][bool(declared) :]
    for index in filled[:HEADER_WITHIN_LINES]:
        for separator in declared or (NO_SEPARATOR, *SEPARATORS):
            with suppress(csv.Error):
                if MAIN_COLUMNS & set(map(field_name, _cells([lines[index]], 0, separator)[0])):
                    is_only_padded = separator == NO_SEPARATOR and "\t" in lines[index]
                    return index, "\t" if is_only_padded else separator
    found = lines[filled[0]][:80] if filled else ""
    raise SettingsError(f"The header should name a column 'prompt' or 'question', but the file begins with {found!r}.")


def _declared_separator(line: str) -> str | None:
    found = re.fullmatch(r'(?i)"?sep=([^"])"?[,;\s]*', line)
    return found[1] if found else None


def _cells(lines: list[str], start: int, separator: str) -> tuple[list[str], int]:
    """The record that begins at `start`, and where the next one does."""

    def parse(rest: Iterator[str]) -> tuple[list[str], int]:
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        return [cell.strip() for cell in next(reader)], start + reader.line_num

    following = range(start, len(lines))
    try:
        return parse(f"{lines[index]}\n" for index in following)
    except csv.Error:
        padding = re.compile(f'(?<=") +(?={re.escape(separator)}|$)')  # Strict reading refuses it.
        return parse(f"{padding.sub('', lines[index])}\n" for index in following)
