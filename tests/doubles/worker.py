"""The real worker with a double for its generator. Files in the working folder steer it."""

import asyncio
import json
import os
import signal
import time
from pathlib import Path

import numpy as np
from PIL import Image

from app.jobs.worker import main
from engines.errors import OutOfMemory, RenderFailed
from engines.generator.interface import RenderedImage, RenderedVideo


class FlatColourGenerator:
    """Paints the reference's first pixel, or else the seed as grey. Some prompts ask for a fault."""

    def __init__(self, spec):
        if Path("broken-generator").exists():
            raise RuntimeError("the weights are damaged")
        if spec.arguments.get("fits_only_tiled") and not spec.arguments.get("vae_use_tiling"):
            raise OutOfMemory("CUDA out of memory.")
        while Path("hold-generator").exists():
            time.sleep(0.01)

    async def render(self, request, seed, reference):
        _record(request)
        await _obey(request.prompt)
        colour = reference.getpixel((0, 0)) if reference else (seed % 256,) * 3
        if request.modality == "image":
            return RenderedImage(Image.new("RGB", (request.width, request.height), colour))
        shape = (request.num_frames, request.height, request.width, 3)
        return RenderedVideo(np.broadcast_to(np.float32(colour) / 255, shape))

    async def is_alive(self):
        return True

    def shutdown(self):
        pass


def _record(request):
    with Path("renders.jsonl").open("a") as log:
        print(json.dumps(request.model_dump() | {"card": os.environ.get("CUDA_VISIBLE_DEVICES")}), file=log)


async def _obey(prompt):
    if prompt == "forbidden":
        raise RenderFailed("content_policy_violation", "The guardrails blocked this prompt.")
    if prompt == "too big":
        raise RenderFailed("out_of_memory", "The engine ran out of memory.")
    if prompt == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if prompt.startswith("wait for "):
        while not Path(prompt.removeprefix("wait for ")).exists():  # noqa: ASYNC110, ASYNC240
            await asyncio.sleep(0.01)


if __name__ == "__main__":
    main(FlatColourGenerator)
