"""The API keys. Only a name or a hash of one is ever stored."""

import hashlib
import re

from app.access.caller import Caller
from app.config.documents import read_text
from app.settings import Settings, SettingsError

LOOPBACK = re.compile(r"localhost|::1|127\.\d+\.\d+\.\d+")


class Keyring:
    def __init__(self, settings: Settings) -> None:
        listed = [[key] for key in settings.api_keys]
        if file := settings.api_key_file:
            lines = (line.split() for line in read_text(file).splitlines() if not line.lstrip().startswith("#"))
            if not (in_file := list(filter(None, lines))):
                raise SettingsError(f"{file} holds no key. Write one on each line.")
            listed += in_file
        if not all(re.fullmatch(r"[!-~]+", words[0]) and len(words) <= 2 for words in listed):
            raise SettingsError("An API key is ASCII with no spaces. In a key file, one word for its name may follow.")
        if not listed and not LOOPBACK.fullmatch(settings.host) and not settings.allow_unauthenticated:
            raise SettingsError(
                f"With no key, whoever can reach {settings.host} could use this server and see every job. "
                "Pass --api-key, or --allow-unauthenticated if something in front of it checks."
            )
        owners = {_digest(key): f"name:{name[0]}" if name else f"key:{_digest(key)[:32]}" for key, *name in listed}
        # What was made before there were keys belongs to the first one.
        first = next(iter(owners.values()), None)
        self._callers = {
            digest: Caller(owner, frozenset({owner, ""} if owner == first else {owner}))
            for digest, owner in owners.items()
        }

    def __bool__(self) -> bool:
        return bool(self._callers)

    def identify(self, authorization: str) -> Caller | None:
        """Looked up by its hash, so the time that it takes says nothing about a key."""
        scheme, _, key = authorization.strip().partition(" ")
        return self._callers.get(_digest(key.strip())) if scheme.lower() == "bearer" else None


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
