"""Tells whether two sources hold the same media. Every call blocks."""

import hashlib
from functools import lru_cache
from pathlib import Path

from engines.media.source import Source, open_source, version_of

# A larger file is known by its path and dates, since a question may be about a few seconds of it.
MOST_HASHED_BYTES = 2**29


def identity_of(source: Source) -> str:
    if isinstance(source, bytes):
        return hashlib.sha256(source).hexdigest()
    version = version_of(source)
    return _digest(source, version) if version[0] <= MOST_HASHED_BYTES else f"{source} {version}"


@lru_cache(maxsize=256)
def _digest(path: Path, _version: tuple[int, ...]) -> str:
    digest = hashlib.sha256()
    with open_source(path) as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
    return digest.hexdigest()
