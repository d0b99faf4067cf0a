"""The API keys that the settings list."""

import re
from pathlib import Path

from app.config.documents import read_text
from app.config.settings import Settings, SettingsError, as_settings_error
from app.schemas.fields import Priority
from engines.base.validation import StrictModel, validate

KEY = r"""(?:(?![,"'])[!-~])+"""
OPTION = r"(name|max_priority)=(\S+)"
LOOPBACK = re.compile(r"localhost|::1|127\.\d+\.\d+\.\d+")


class KeyOptions(StrictModel):
    name: str | None = None
    max_priority: Priority | None = None


def listed_keys(settings: Settings) -> dict[str, KeyOptions]:
    listed = dict.fromkeys(settings.api_keys, KeyOptions())
    if not all(re.fullmatch(KEY, key) for key in listed):
        raise SettingsError("An API key is ASCII, with no spaces, commas or quotes.")
    listed |= _read(settings.api_key_file) if settings.api_key_file else {}
    if not listed and not LOOPBACK.fullmatch(settings.host) and not settings.allow_unauthenticated:
        raise SettingsError(
            f"With no key, whoever can reach {settings.host} could use this server and see every job. "
            "Pass --api-key, or --allow-unauthenticated if something in front of it checks."
        )
    return listed


def _read(file: Path) -> dict[str, KeyOptions]:
    """A name is marked as one, so that no heading or label is ever taken for a key."""
    listed = {}
    for number, line in enumerate(read_text(file).splitlines(), start=1):
        if text := re.sub(r"(^|\s)#.*", "", line).strip():
            key, *words = text.split()
            options = {found[1]: found[2] for word in words if (found := re.fullmatch(OPTION, word))}
            if not re.fullmatch(f"{KEY}(?<!:)", key) or len(options) < len(words):
                form = "`KEY`, in ASCII with no commas, and then at most `name=NAME` and `max_priority=normal`"
                raise SettingsError(f"Line {number} of {file} should be {form}.")
            with as_settings_error(f"Line {number} of {file}: "):
                listed[key] = validate(KeyOptions, options)
    if not listed:
        raise SettingsError(f"{file} holds no key. Write one on each line.")
    return listed
