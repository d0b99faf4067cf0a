"""The API keys. Only a name or a hash of one is ever stored."""

import hashlib

from app.access.caller import Caller
from app.config.keys import listed_keys
from app.config.settings import Settings


class Keyring:
    def __init__(self, settings: Settings) -> None:
        listed = listed_keys(settings)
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


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
