"""Splits CSV and JSONL into records, each with the line that it begins on."""

import csv
import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from app.client.fields import field_name
from app.config.documents import UNICODE, read_text
from app.config.settings import SettingsError
from engines.base.validation import suggest

ENCODINGS = (*UNICODE, "utf_16_le", "utf_16_be", "utf_32", "cp1252")
SEPARATORS = ",;\t|"
# For a file of one column, where a comma is part of the prompt.
NO_SEPARATOR = "\x1f"
HEADER_WITHIN_LINES = 20
MAIN_COLUMNS = {"prompt", "question"}
BETWEEN_OBJECTS = re.compile(r"(?:[\s,]+|(?:#|//).*)*")
AFTER_AN_OBJECT = re.compile(r"(?m)[\s,]*($|\{|#|//)")


class Record(NamedTuple):
    line: int
    pairs: list[tuple[str, Any]]
    error: str | None = None


def read_records(path: Path, columns: Collection[str], warn: Callable[[str], None]) -> list[Record]:
    # DOS ends a file with Ctrl-Z, and files that were joined each begin with a byte order mark.
    lines = re.split("(?:\r\n|\r|\n)\ufeff?", read_text(path, ENCODINGS, warn).removesuffix("\x1a"))
    first = next((line.strip() for line in lines if line.strip()), "")
    if not first:
        return []
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json") or first.startswith("{"):
        return list(_objects("\n".join(lines)))
    return list(_table(lines, columns, warn))


def _objects(text: str) -> Iterator[Record]:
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
            yield Record(line, list(value.items()))
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", str(error)).removesuffix(" at")
            hint = " Write a path with / or \\\\." * ("escape" in cause)
            yield Record(line, [], f"Not valid JSON: {cause}.{hint}")
            end = text.find("\n", start) + 1 or len(text)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    for name, value in pairs:
        if values[name] is not value and values[name] != value:
            raise ValueError(f"{name} is given twice")
    return values


def _table(lines: list[str], columns: Collection[str], warn: Callable[[str], None]) -> Iterator[Record]:
    csv.field_size_limit(2**31 - 1)  # A cell may hold a data URL.
    top, separator = _find_header(lines)
    for number, title in enumerate(lines[:top], start=1):
        if title.strip(f'{SEPARATORS} "') and not _declared_separator(title):
            warn(f"Line {number} is above the header, and is skipped.")
    header, position = _cells(lines, top, separator)
    names = [field_name(cell) for cell in header]
    for cell, name in zip(header, names, strict=True):
        if name and not name.startswith("#") and name.partition(".")[0] not in columns:
            raise SettingsError(
                f"Line {top + 1}: the column {cell!r} is not known. {suggest(name, columns)} "
                "To have a column skipped, begin its name with #."
            )
    while position < len(lines):
        line = position + 1
        try:
            cells, position = _cells(lines, position, separator)
        except csv.Error:
            position += 1
            yield Record(line, [], 'A quote is not closed where its cell ends. Inside quotes, write " as "".')
            continue
        pairs = [(name, cell) for name, cell in zip_longest(names, cells, fillvalue="") if cell]
        if stray := [cell for name, cell in pairs if not name]:
            yield Record(line, [], f"{stray[0][:40]!r} is under no column. Put a cell with {separator!r} in quotes.")
        elif pairs and cells != header:  # Files that were joined repeat their header.
            if separator == "," and len(cells) > len(header) and (split := _split_number(cells)):
                warn(f"Line {line} has more cells than the header. If {split} is one number, put it in quotes.")
            yield Record(line, pairs)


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
