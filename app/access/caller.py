"""Who is asking. The gate sets it for each request, and every lookup of a job or file goes by it."""

import math
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Caller:
    owner: str = ""
    """Of what it makes. Empty where there are no keys."""
    sees: frozenset[str] | None = None
    """The owners whose things it may use, or None for all."""
    earlier_owners: tuple[str, ...] = ()
    """Who it was before its key had a name, or before there were keys."""
    linked_job: str | None = None
    """The one job that a signed URL opens."""
    linked_until: float = math.inf
    """When that URL expires. It gets none that lasts longer."""
    host: str = ""
    """The name by which it has reached us."""

    def may_use(self, record_id: str, owner: str) -> bool:
        return self.sees is None or owner in self.sees or record_id == self.linked_job


# With no default, so that a lookup outside the gate fails and shows nothing.
caller: ContextVar[Caller] = ContextVar("caller")
