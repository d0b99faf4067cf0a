"""The generator with no server around it, in a process of its own."""

import asyncio
import os
import tempfile
import time
from pathlib import Path
from typing import Any

from PIL import Image

from engines.base.hardware import Hardware
from engines.base.processes import prepare_environment
from engines.generator.channel import Channel
from engines.generator.interface import GeneratorSpec, Inputs
from engines.generator.request import GenerationRequest

_loaded: dict[str, Any] = {}


def load(model: str, environment: dict[str, str], log: Path) -> None:
    os.environ.update(environment)
    with log.open("w") as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
    on_gpu, folder = Hardware.detect().on_gpu, tempfile.TemporaryDirectory()
    prepare_environment(on_gpu=on_gpu, scratch=Path(folder.name))
    from engines.generator.omni.engine import OmniGenerator

    _loaded.update(folder=folder, runner=asyncio.Runner(), generator=OmniGenerator(GeneratorSpec(model, on_gpu, "off")))


def timed_call(request: GenerationRequest, image: Image.Image) -> tuple[float, list[list[float]]]:
    began = time.perf_counter()
    actions = _loaded["runner"].run(_loaded["generator"].act(request, Inputs(image), Channel(_loaded["folder"].name)))
    return time.perf_counter() - began, actions.tolist()
