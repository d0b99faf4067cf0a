"""Who is asking. The gate sets it for each request, and every lookup of a job or file goes by it."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

from starlette.requests import HTTPConnection

from app.core.errors import too_many
from app.schemas.fields import Priority


@dataclass(frozen=True)
class Caller:
    owner: str = ""
    """Of what it makes. Empty where there are no keys."""
    sees: frozenset[str] | None = None
    """The owners whose things it may use, or None for all."""
    earlier_owners: tuple[str, ...] = ()
    """Who it was before its key had a name, or before there were keys."""
    max_priority: Priority = "high"
    linked_job: str | None = None
    """The one job or file that a signed URL opens."""
    linked_until: float = math.inf
    """When that URL expires. It gets none that lasts longer."""
    request: HTTPConnection | None = None
    """Has the name by which it has reached us."""

    def may_use(self, record_id: str, owner: str) -> bool:
        return self.sees is None or owner in self.sees or record_id == self.linked_job


# With no default, so that a lookup outside the gate fails and shows nothing.
caller: ContextVar[Caller] = ContextVar("caller")


class Quota:
    """Counts each key's open chats, or its robots' calls and websockets, on this gateway."""

    def __init__(self, most: int, what: Literal["chats", "calls"]) -> None:
        self._most, self._what = most, what
        self._open: Counter[str] = Counter()

    @contextmanager
    def hold(self) -> Iterator[None]:
        owner = caller.get().owner
        if self._open[owner] >= self._most:
            cause = f"{self._most} {self._what} are open, which is max_concurrent_{self._what}."
            raise too_many(f"too_many_{self._what}", cause, 1)
        self._open[owner] += 1
        try:
            yield
        finally:
            self._open[owner] -= 1
