"""Reads the files that people write by hand, however their editor saved them."""

import logging
import math
import re
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import charset_normalizer
import yaml

from app.config.settings import SettingsError

logger = logging.getLogger(__name__)

WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# These cannot be taken for each other, since the library tries utf_16 only after a byte order mark.
UNICODE = ("utf_8", "utf_16")
# The library's score is no guide between these, since symbols in a prompt look like a wrong guess to it.
PREFERENCE = {"utf_8": 2, "cp1252": 1}


class _StrictLoader(yaml.SafeLoader):
    """Leaves values as text, for their fields to read. To YAML, 010 is eight and 2e6 is no number."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(":null")]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """YAML's own reader lets the last of two equal keys win."""
        keys = [key.value for key, _ in node.value]
        for position, (key, _) in enumerate(node.value):
            if key.value in keys[:position]:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def read_text(path: Path, encodings: Sequence[str] = UNICODE, warn: Callable[[str], None] = logger.warning) -> str:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}.") from error
    if content.startswith(WORKBOOKS):
        raise SettingsError(f"{path} is a workbook or an archive. Save the sheet as CSV UTF-8.")
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=list(encodings), steps=1, chunk_size=12, threshold=math.inf, preemptive_behaviour=False
    )
    readings = [reading for match in matches for reading in (match, *match.submatch)]
    # Unmarked UTF-16 may decode as UTF-8 too, with a NUL at its start. Among equals, the library's order stands.
    text = max(readings, key=lambda text: ("\0" not in str(text)[:2], PREFERENCE.get(text.encoding, 0)), default=None)
    is_guess = text is not None and text.encoding != "utf_8" and not text.bom
    if text is None or (is_guess and "\0" in str(text)):
        raise SettingsError(f"{path} is not text, is cut off, or is not UTF-8. Save it as UTF-8.")
    if is_guess:
        warn(f"{path} is read as {text.encoding}, which is a guess. If that garbles it, save it as UTF-8 with a BOM.")
    return str(text)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return in_snake_case(tomllib.loads(read_text(path)), str(path))
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path} is not valid TOML: {error}.") from error


def read_table(path: Path) -> dict[str, Any]:
    """YAML or JSON, or TOML by its suffix."""
    if path.suffix.lower() == ".toml":
        return read_toml(path)
    text = read_text(path)
    try:
        # JSON may be indented with tabs, which YAML forbids.
        table = yaml.load(text.replace("\t", " ") if text.lstrip().startswith("{") else text, _StrictLoader)
    except yaml.YAMLError as error:
        cause = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        raise SettingsError(f"{path} is not valid YAML: {cause}") from error
    for name in re.findall(r"(?m)^(\w+[_-]prompt): +[^\s\"'|>#].* #", text):
        logger.warning("In %s, what follows # in %s is a comment. To keep it, put the text in quotes.", path, name)
    if not isinstance(table, dict | None):
        raise SettingsError(f"{path} should hold lines like `name: value`, with a space after the colon.")
    return in_snake_case(table or {}, str(path))


def in_snake_case(table: dict[Any, Any], where: str) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in table.items():
        name = str(key).removeprefix("--").replace("-", "_")
        if name in values:
            raise SettingsError(f"{name} is set twice in {where}. Remove one.")
        values[name] = value
    return values
