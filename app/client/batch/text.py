"""A file's lines, in whichever encoding it was saved."""

import codecs
from collections.abc import Callable
from pathlib import Path

from app.config.settings import SettingsError

WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# UTF-32's mark begins with UTF-16's.
MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def read_lines(path: Path, warn: Callable[[str], None]) -> list[str]:
    """Without their ends."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}.") from error
    if content.startswith(WORKBOOKS):
        raise SettingsError(f"{path} is a workbook or an archive. Save the sheet as CSV UTF-8.")
    try:
        if wide := _wide_encoding(content):
            content = content.decode(wide).encode()
    except UnicodeError as error:
        raise SettingsError(f"{path} is not text, or is cut off. Save it as UTF-8.") from error
    lines, legacy = [], []
    # Line by line, since a file that two programs wrote to can have both encodings.
    for number, line in enumerate(content.removesuffix(b"\x1a").splitlines(), start=1):
        try:
            lines.append(line.decode("utf-8-sig"))
        except UnicodeDecodeError:
            lines.append(line.decode("cp1252", errors="replace"))
            legacy.append(number)
    if legacy and b"\0" in content:
        raise SettingsError(f"{path} is not text. Give a CSV or JSONL file.")
    if legacy:
        sample = lines[legacy[0] - 1][:80]
        warn(f"Line {legacy[0]} is not UTF-8, so such lines are read as Windows-1252: {sample!r}")
    return lines


def _wide_encoding(content: bytes) -> str | None:
    unmarked = "utf-16-be" if content[:1] == b"\0" else "utf-16-le" if content[1:2] == b"\0" else None
    return next((name for mark, name in MARKS.items() if content.startswith(mark)), unmarked)
