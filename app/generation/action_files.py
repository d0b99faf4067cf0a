"""A robot's actions as a file: JSON, NumPy's .npy or CSV, with a row for each time step."""

import csv
import io
import json
import re
from typing import Any, Literal

import numpy as np

from app.config.documents import decode_text
from app.schemas.options import MAX_ACTION_WIDTH, MAX_FRAMES
from engines.base.errors import BadMedia

ActionFormat = Literal["json", "npy", "csv"]
MEDIA_TYPES: dict[ActionFormat, str] = {
    "json": "application/json",
    "npy": "application/octet-stream",
    "csv": "text/csv",
}
NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE | re.ASCII)


def write_actions(rows: list[list[float]], file_format: ActionFormat) -> bytes:
    if file_format == "npy":
        np.save(file := io.BytesIO(), np.asarray(rows, np.float32))
        return file.getvalue()
    return (
        json.dumps(rows) if file_format == "json" else "".join(f"{','.join(map(repr, r))}\n" for r in rows)
    ).encode()


def read_actions(content: bytes) -> Any:
    """Rows, or JSON text, for the `action` field to check."""
    if content.startswith(np.lib.format.MAGIC_PREFIX):
        return _read_npy(content)
    if (text := decode_text(content, "The file", lambda _: None)) is None:
        raise BadMedia("it is not JSON, CSV or .npy. Save the actions as one of those.")
    return text if text.lstrip().startswith(("[", "{")) else _read_table(text)


def _read_npy(content: bytes) -> Any:
    try:
        array = np.load(io.BytesIO(content), allow_pickle=False)
    except (ValueError, EOFError, MemoryError, OverflowError) as error:
        raise BadMedia(f"this .npy cannot be read ({error}). Save an array of numbers.") from error
    if array.dtype.kind not in "fiu" or array.ndim > 3 or not 0 < array.size <= MAX_FRAMES * MAX_ACTION_WIDTH:
        raise BadMedia(f"its array is {array.dtype} of shape {array.shape}. Save numbers, a row for each step.")
    return array.tolist()


def _read_table(text: str) -> list[list[float]]:
    """Lines with no number above the first row are its title and header."""
    lines = {number: line for number, line in enumerate(text.splitlines(), 1) if line.strip(" \t,;")}
    if len(lines) > 2 * MAX_FRAMES:
        raise BadMedia(f"it has {len(lines):,} lines, and the most is {MAX_FRAMES:,} actions.")
    separator = next((mark for mark in ";\t," if mark in next(reversed(lines.values()), "").strip()), None)
    table = {number: _cells(line, separator) for number, line in lines.items()}
    has_index = False
    for number, cells in list(table.items()):
        is_unnamed = not cells[0] and len(cells) == len(table[max(table)])  # pandas' index has no name.
        if not is_unnamed and (NUMBER.fullmatch(cells[0]) or all(map(NUMBER.fullmatch, cells[1:] or ["text"]))):
            break
        has_index = is_unnamed
        del table[number]
    if has_index and [cells[0] for cells in table.values()] != list(map(str, range(len(table)))):
        raise BadMedia("its first column has no name, and does not number the rows from 0. Name it, or remove it.")
    rows = {number: cells[has_index:] for number, cells in table.items()}
    for number, cells in rows.items():
        if wrong := [cell for cell in cells if not NUMBER.fullmatch(cell)]:
            raise BadMedia(f"line {number} has {wrong[0][:40]!r}, which is not a number.")
    if not rows:
        raise BadMedia("it holds no actions. Send JSON, CSV or .npy with a row of numbers for each step.")
    if len(first := rows[min(rows)]) > 2 and first == list(map(str, range(len(first)))):
        raise BadMedia(f"line {min(rows)} counts from 0, as a header may. Remove it, or write its numbers as 0.0.")
    if {".", ","} <= {mark for cells in rows.values() for cell in cells for mark in cell}:
        raise BadMedia("its numbers have both points and commas. Use one decimal mark, and none for thousands.")
    return [[float(cell.replace(",", ".")) for cell in cells] for cells in rows.values()]


def _cells(line: str, separator: str | None) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if separator else line.split()
    except csv.Error as error:
        raise BadMedia(f"it cannot be read as CSV ({error}).") from error
    while len(cells) > 1 and not cells[-1].strip():
        cells.pop()
    return [cell.strip().replace("\N{MINUS SIGN}", "-") for cell in cells]
