from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from app.access.caller import caller
from app.core.errors import too_many


class ChatQuota:
    """Counts each key's open chats on this gateway."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._open: Counter[str] = Counter()

    @contextmanager
    def hold(self) -> Iterator[None]:
        owner = caller.get().owner
        if self._open[owner] >= self._most:
            raise too_many("too_many_chats", f"{self._most} chats are open, which is max_concurrent_chats.", 1)
        self._open[owner] += 1
        try:
            yield
        finally:
            self._open[owner] -= 1
