"""What the model says while it renders. It may run in another process, so events go through a file."""

import asyncio
import json
import os
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Literal

# The file's path travels with the request, under this key of its extra_args.
EVENT_FILE = "_cosmos_gateway_events"
POLL_SECONDS = 0.05
# A render is guarded once there has been a `guarded` event for each of these.
TEXT, FRAMES = "text", "frames"


@dataclass(frozen=True)
class Event:
    kind: Literal["stage", "step", "warning", "guarded", "unguarded"]
    """A stage begins, a step has ended, the model has changed what was asked, or a guardrail ran or failed."""
    text: str = ""
    at: float = field(default_factory=time.time)


def send(path: str, event: Event) -> None:
    # The file is gone once its job is stopped, and must not come back.
    with suppress(OSError), os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND), "w") as file:
        file.write(json.dumps(vars(event)) + "\n")


@asynccontextmanager
async def receiving(on_event: Callable[[Event], None]) -> AsyncIterator[str]:
    """Gives the path to send to. By the end of the block, every event has been passed on."""
    with tempfile.NamedTemporaryFile(prefix="cosmos-gateway-events-", buffering=0) as file:
        unread = b""

        def read() -> None:
            nonlocal unread
            *lines, unread = (unread + file.read()).split(b"\n")
            for line in lines:
                on_event(Event(**json.loads(line)))

        async def follow() -> None:
            while True:
                await asyncio.sleep(POLL_SECONDS)
                read()

        following = asyncio.create_task(follow())
        try:
            yield file.name
        finally:
            following.cancel()
            read()
