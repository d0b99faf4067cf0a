"""Keeps a command's memory flat, however many rows it has."""

import json
import pickle
import sqlite3
import weakref
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

Value = TypeVar("Value")
CACHE_KIB = 512
PAGE = 64


class Spilled(Generic[Value]):
    """A dict in a nameless temporary file. It keeps the order of insertion, and may change while it is read."""

    def __init__(self, items: Iterable[tuple[str, Value]] = ()) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.executescript(
            f"PRAGMA cache_size = -{CACHE_KIB}; PRAGMA journal_mode = OFF; CREATE TABLE items (key UNIQUE, value)"
        )
        for key, value in items:
            self[key] = value

    def __setitem__(self, key: str, value: Value) -> None:
        upsert = "INSERT INTO items VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value"
        self._database.execute(upsert, (json.dumps(key), pickle.dumps(value)))

    def __len__(self) -> int:
        return int(self._database.execute("SELECT coalesce(max(rowid), 0) FROM items").fetchone()[0])

    def get(self, key: str) -> Value | None:
        found = self._database.execute("SELECT value FROM items WHERE key = ?", (json.dumps(key),)).fetchone()
        return pickle.loads(found[0]) if found else None

    def append(self, value: Value) -> None:
        self[str(len(self))] = value

    def items(self) -> Iterator[tuple[str, Value]]:
        query, after = "SELECT rowid, key, value FROM items WHERE rowid > ? ORDER BY rowid LIMIT ?", 0
        while page := self._database.execute(query, (after, PAGE)).fetchall():
            after = page[-1][0]
            yield from ((json.loads(key), pickle.loads(value)) for _, key, value in page)

    def values(self) -> Iterator[Value]:
        return (value for _, value in self.items())
