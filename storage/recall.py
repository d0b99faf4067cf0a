"""Repeats a read only once the database has changed, which makes polling cheap. No answer is ever stale."""

import asyncio
import sqlite3
import threading
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, TypeVar, TypeVarTuple

import sqlalchemy as sa

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")

MOST_ANSWERS = 128


class Recall:
    """A read must depend on the database and its arguments alone, and callers share its answer.

    Only SQLite can tell of a change without a round trip. On PostgreSQL every read is made.
    """

    def __init__(self, engine: sa.Engine) -> None:
        self._path = engine.url.database if engine.name == "sqlite" else None
        self._watcher: sqlite3.Connection | None = None
        self._lock = threading.Lock()
        self._version: int | None = None
        self._answers: dict[Hashable, Any] = {}

    async def of(self, read: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        answers, key = self._still_true(), (read, *arguments)
        if key not in answers:
            answers[key] = await asyncio.to_thread(partial(read, *arguments))
        answer: Result = answers[key]
        return answer

    def blocking(self, read: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        answers, key = self._still_true(), (read, *arguments)
        if key not in answers:
            answers[key] = read(*arguments)
        answer: Result = answers[key]
        return answer

    def _still_true(self) -> dict[Hashable, Any]:
        """Replaced and never cleared, so that a read that a commit overtakes files its answer where none looks."""
        with self._lock:
            version = self._read_version()
            if version is None or version != self._version or len(self._answers) >= MOST_ANSWERS:
                self._version, self._answers = version, {}
            return self._answers

    def _read_version(self) -> int | None:
        """It changes with each commit of any other connection, in any process.

        Fit for the event loop: SQLite finds it in shared memory, and with no timeout it waits for no lock.
        """
        if self._path is None:
            return None
        try:
            self._watcher = self._watcher or sqlite3.connect(self._path, timeout=0, check_same_thread=False)
            return int(self._watcher.execute("PRAGMA data_version").fetchall()[0][0])
        except sqlite3.Error:
            return None  # The read itself waits, or names the fault.
