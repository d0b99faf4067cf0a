"""The real command, with doubles in place of the two engines."""

import asyncio
import sys
from pathlib import Path

from app.cli.main import cli
from app.services import Adapters
from engines.errors import EngineLost, InvalidInput
from engines.hardware import Gpu, Hardware
from engines.media.clips import Clip


class EchoReasoner:
    """Answers with what it was given. Some questions ask for a fault."""

    max_model_len = 4096

    def __init__(self):
        self.running_requests = 0
        self.alive = True

    async def complete(self, request, media):
        await self._obey(request)
        seen = [
            {"shape": item.frames.shape, "timestamps": item.timestamps} if isinstance(item, Clip) else item.size
            for item in media.values()
        ]
        return {"request": request, "media": seen}

    async def stream(self, request, media):
        if request.get("min_tokens"):
            raise InvalidInput("min_tokens", "refused with the first chunk.")
        yield {"chunk": 1}
        await self._obey(request)
        yield {"chunk": 2}

    async def _obey(self, request):
        question = request["messages"][-1]["content"]
        self.running_requests += 1
        try:
            if question == "never finish":
                await asyncio.Event().wait()
            if question == "hit a bug":
                raise RuntimeError("private detail")
            if question == "die":
                self.alive = False
                raise EngineLost("dead")
        finally:
            await asyncio.sleep(0.001)  # Aborting takes an await in vLLM too.
            self.running_requests -= 1

    def is_alive(self):
        return self.alive

    def shutdown(self):
        self.alive = False


async def start_reasoner(spec):
    while Path("hold-reasoner").exists():  # noqa: ASYNC110, ASYNC240
        await asyncio.sleep(0.01)
    return EchoReasoner()


if __name__ == "__main__":
    two_cards = Hardware("cuda", (Gpu("GPU-a", 80 * 2**30), Gpu("GPU-b", 80 * 2**30)))
    sys.exit(cli(obj=Adapters(lambda: two_cards, start_reasoner, "tests.doubles.worker")))
