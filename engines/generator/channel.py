"""How a worker and its model talk during a render. The model may run in other processes, so they share a folder."""

import asyncio
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

# A channel travels with the request, under this key of its extra_args.
CHANNEL = "_cosmos_gateway_channel"
# A render is guarded once there has been a `guarded` event for each of these.
TEXT, FRAMES = "text", "frames"
Wish = Literal["pause", "yield", "preview"]
"""A render that yields stays in the model's memory, for the short time that a robot's call takes."""


@dataclass(frozen=True)
class Event:
    """What the model says.

    - stage: the one in `text` begins.
    - step, decoded: `count` steps are done, or that many of its videos, of which transfer makes one for each chunk.
    - state, preview: the file in `text` has one for step `count`.
    - paused, yielded: it has sent or kept its last state, and waits to be cancelled.
    - warning, guarded, unguarded: it has changed what was asked, or a guardrail ran or failed.
    """

    kind: Literal[
        "stage", "step", "decoded", "state", "preview", "paused", "yielded", "warning", "guarded", "unguarded"
    ]
    text: str = ""
    count: float = 0
    at: float = field(default_factory=time.time)


@dataclass(frozen=True)
class Channel:
    folder: str
    checkpoint_seconds: float = 0
    preview_steps: tuple[int, ...] = ()
    """After these, a preview is made unasked."""
    owner: str = ""
    """The model's caches keep owners apart."""
    has_yielded: bool = False

    def file(self, name: str) -> Path:
        return Path(self.folder, name)

    @property
    def earlier_state(self) -> Path:
        """The model goes on from this file, if it is there."""
        return self.file("earlier-state")

    def send(self, event: Event) -> None:
        # The pipe is gone once its job is stopped. With O_RDWR, opening it never waits for a reader.
        with suppress(OSError), os.fdopen(os.open(self.file("events"), os.O_RDWR), "w") as pipe:
            pipe.write(json.dumps(vars(event)) + "\n")

    def ask(self, wish: Wish, is_wanted: bool = True) -> None:
        with suppress(OSError):
            self.file(wish).touch() if is_wanted else self.file(wish).unlink()

    def is_asked(self, wish: Wish) -> bool:
        return self.file(wish).exists()

    @contextmanager
    def receiving(self, on_event: Callable[[Event], None]) -> Iterator[None]:
        """By the end of the block, every event has been passed on."""
        loop, pipe, unread = asyncio.get_running_loop(), os.open(self.file("events"), os.O_RDWR | os.O_NONBLOCK), b""

        def read() -> None:
            nonlocal unread
            with suppress(BlockingIOError):
                *lines, unread = (unread + os.read(pipe, 2**20)).split(b"\n")
                for line in lines:
                    on_event(Event(**json.loads(line)))

        loop.add_reader(pipe, read)
        try:
            yield
        finally:
            loop.remove_reader(pipe)
            read()
            os.close(pipe)


@contextmanager
def channel_folder(scratch: Path) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="render-", dir=scratch, ignore_cleanup_errors=True) as folder:
        os.mkfifo(Path(folder, "events"))
        yield folder
