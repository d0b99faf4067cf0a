"""The API keys. Only a name or a hash of one is ever stored."""

import hashlib
import re
from pathlib import Path

from app.access.caller import Caller
from app.config.documents import read_text
from app.settings import Settings, SettingsError

KEY = r"""(?:(?![,"'])[!-~])+"""
LOOPBACK = re.compile(r"localhost|::1|127\.\d+\.\d+\.\d+")


class Keyring:
    def __init__(self, settings: Settings) -> None:
        listed: dict[str, str | None] = dict.fromkeys(settings.api_keys)
        if not all(re.fullmatch(KEY, key) for key in listed):
            raise SettingsError("An API key is ASCII, with no spaces, commas or quotes.")
        listed |= _read(settings.api_key_file) if settings.api_key_file else {}
        if not listed and not LOOPBACK.fullmatch(settings.host) and not settings.allow_unauthenticated:
            raise SettingsError(
                f"With no key, whoever can reach {settings.host} could use this server and see every job. "
                "Pass --api-key, or --allow-unauthenticated if something in front of it checks."
            )
        unnamed = {key: f"key:{_digest(key)[:32]}" for key in listed}
        owners = {key: f"name:{name}" if name else unnamed[key] for key, name in listed.items()}
        self.renamed = {unnamed[key]: owner for key, owner in owners.items() if owner != unnamed[key]}
        """The owner that a key was before it was given a name, and the one that it is now."""
        # What was made before there were keys belongs to the first one.
        first = next(iter(owners.values()), None)
        self._callers = {}
        for key, owner in owners.items():
            inherited = ("",) * (owner == first)
            earlier = (unnamed[key],) * (owner != unnamed[key]) + inherited
            self._callers[_digest(key)] = Caller(owner, frozenset({owner, *inherited}), earlier)

    def __bool__(self) -> bool:
        return bool(self._callers)

    def identify(self, authorization: str) -> Caller | None:
        """Looked up by its hash, so the time that it takes says nothing about a key."""
        scheme, _, key = authorization.strip().partition(" ")
        return self._callers.get(_digest(key.strip())) if scheme.lower() == "bearer" else None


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


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
