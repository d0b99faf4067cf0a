"""The API keys that the settings list."""

import re
from pathlib import Path

from app.config.documents import read_text
from app.config.settings import Settings, SettingsError

KEY = r"""(?:(?![,"'])[!-~])+"""
LOOPBACK = re.compile(r"localhost|::1|127\.\d+\.\d+\.\d+")


def listed_keys(settings: Settings) -> dict[str, str | None]:
    """Each key, and its name if it has one."""
    listed: dict[str, str | None] = dict.fromkeys(settings.api_keys)
    if not all(re.fullmatch(KEY, key) for key in listed):
        raise SettingsError("An API key is ASCII, with no spaces, commas or quotes.")
    listed |= _read(settings.api_key_file) if settings.api_key_file else {}
    if not listed and not LOOPBACK.fullmatch(settings.host) and not settings.allow_unauthenticated:
        raise SettingsError(
            f"With no key, whoever can reach {settings.host} could use this server and see every job. "
            "Pass --api-key, or --allow-unauthenticated if something in front of it checks."
        )
    return listed


def _read(file: Path) -> dict[str, str | None]:
    """A name is marked as one, so that no heading or label is ever taken for a key."""
    listed = {}
    for number, line in enumerate(read_text(file).splitlines(), start=1):
        if text := re.sub(r"(^|\s)#.*", "", line).strip():
            if not (found := re.fullmatch(rf"({KEY})(?<!:)(?:\s+name=(\S+))?", text)):
                raise SettingsError(
                    f"Line {number} of {file} should be `KEY` or `KEY name=NAME`, in ASCII with no commas."
                )
            listed[found[1]] = found[2]
    if not listed:
        raise SettingsError(f"{file} holds no key. Write one on each line.")
    return listed
