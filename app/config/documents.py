"""Reads the files that people write by hand, however their editor saved them."""

import logging
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import chardet
import yaml

from app.config.settings import SettingsError

logger = logging.getLogger(__name__)

ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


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


def read_text(path: Path, warn: Callable[[str], None] = logger.warning) -> str:
    try:
        text = decode_text(path.read_bytes(), str(path), warn)
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}.") from error
    if text is None:
        raise SettingsError(f"{path} is not text. Save it as UTF-8, and a workbook's sheet as CSV UTF-8.")
    return text


def decode_text(content: bytes, name: str, warn: Callable[[str], None]) -> str | None:
    content = content.removesuffix(b"\x1a")  # DOS ends a file with Ctrl-Z.
    encoding = chardet.detect(content, include_encodings=ENCODINGS, max_bytes=len(content) + 1)["encoding"]
    if encoding is None:
        return None
    text = content.decode(encoding, errors="replace")
    if "1252" in encoding or "\N{REPLACEMENT CHARACTER}" in text:
        warn(f"{name} is read as {encoding}, which is a guess. If that garbles it, save it as UTF-8.")
    return text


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
