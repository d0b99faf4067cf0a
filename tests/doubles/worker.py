"""The real worker with a double for its generator. Files in the working folder steer it."""

import asyncio
import json
import os
import re
import signal
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from app.worker import outputs, previews
from app.worker.calls import Turns
from app.worker.main import main
from app.worker.outputs import write_video
from engines.base.errors import OutOfMemory, RenderFailed
from engines.generator.channel import FRAMES, TEXT, Event
from engines.generator.interface import RenderedVideo
from engines.media.sound import Sound
from storage.attempts import Attempt
from tests.doubles.logs import append_line
from tests.doubles.queries import log_queries
from tests.support.videos import SIZE, numbers_in

_yielded = {}


class FlatColourGenerator:
    """Paints the reference's first pixel, or else the seed as grey. Some prompts ask for a fault."""

    revision = "double"
    adapter_revisions = defaultdict(str)
    version = os.environ.get("DOUBLE_VERSION", "1")

    def __init__(self, spec):
        self._spec = spec
        print("The double loads.", flush=True)
        if Path("broken-generator").exists():
            raise RuntimeError("the weights are damaged")
        if spec.arguments.get("fits_only_tiled") and not spec.arguments.get("vae_use_tiling"):
            raise OutOfMemory("CUDA out of memory.")
        while Path("hold-generator").exists():
            time.sleep(0.01)

    async def render(self, request, seed, inputs, channel):
        _record(request, inputs)
        note = channel.send
        if self._spec.runs_guardrails(request.extra_params.guardrails):
            _guard(request.prompt, seed, note)
        note(Event("stage", "denoising"))
        steps, grey = request.total_steps // request.n, seed % 256
        if request.prompt.startswith("steps of "):
            grey = await _denoise(request, steps, grey, channel)
        else:
            for step in range(steps):
                if step == steps // 2:
                    await _obey(request.prompt.replace("SEED", str(seed)))
                note(Event("step", count=step + 1))
        note(Event("stage", "decoding"))
        note(Event("decoded", count=request.chunks))
        colour = inputs.image.getpixel((0, 0)) if inputs.image else (grey,) * 3
        if request.modality == "image":
            return Image.new("RGB", (request.width, request.height), colour)
        width, height, count = request.model_copy(update={"extension": None}).shape
        shape = (count - 4 * (request.prompt == "too short"), height, width, 3)
        frames = np.broadcast_to(np.float32(colour) / 255, shape)
        if request.prompt.startswith("count "):  # Frame N has the grey 12 N, and action N is the seed, N, N, ...
            greys = np.arange(count, dtype=np.float32).reshape(-1, 1, 1, 1) * 12 / 255
            sound, action = _others(request)
            action *= np.arange(len(action), dtype=np.float32)[:, None]
            action[:, 0] = seed
            return RenderedVideo(np.broadcast_to(greys, shape), sound, action)
        return RenderedVideo(frames) if request.prompt == "only frames" else RenderedVideo(frames, *_others(request))

    async def act(self, request, inputs, channel):
        """Each row is the state, or else the seed. The last begins with the red of three corners instead."""
        options, frame = request.extra_params, np.asarray(inputs.image or inputs.videos["reference"][0])
        append_line("calls.jsonl", request.model_dump() | {"shape": frame.shape, "pid": os.getpid()})
        if self._spec.runs_guardrails(options.guardrails):
            _guard(request.prompt, request.seed, channel.send)
        await _obey(request.prompt)
        row = [*options.joint_position, options.gripper_position] if options.joint_position else request.seed
        rows = np.full((options.action_chunk_size, options.raw_action_dim), row, np.float32)
        rows[-1, :3] = frame[0, 0, 0], frame[-1, 0, 0], frame[-1, -1, 0]
        return rows * np.nan if request.prompt == "not a number" else rows

    def guard(self, frame):
        """Refuses a dark frame, and inverts any other."""
        return 255 - frame if frame.mean() > 50 else None

    async def is_alive(self):
        return True

    def shutdown(self):
        pass


async def _denoise(request, steps, grey, channel):
    """For "steps of SECONDS". Each adds 1 to the grey, so the result shows a step that was lost or taken twice.

    With "until NAME", steps take no time once that file exists. So a render can last as long as its test needs.
    """
    gate = re.search(r"until (\S+)", request.prompt)
    seconds, done, saved_at = float(request.prompt.split()[2]), 0, time.monotonic()
    if channel.has_yielded:
        done, grey = _yielded.pop(channel.folder)
    elif channel.earlier_state.exists():
        done, grey = json.loads(channel.earlier_state.read_text())
        await _die_once("resume", request)
    for step in range(done + 1, steps + 1):
        await asyncio.sleep(0 if gate and Path(gate[1]).exists() else seconds)  # noqa: ASYNC240
        grey = (grey + 1) % 256
        append_line("steps.jsonl", [request.prompt, step])
        channel.send(Event("step", count=step))
        pauses = channel.is_asked("pause")
        is_due = pauses or 0 < channel.checkpoint_seconds <= time.monotonic() - saved_at
        if is_due and not request.prompt.endswith("no state"):
            channel.file(name := f"state-{step}").write_text(json.dumps([step, grey]))
            channel.send(Event("state", name, step))
            saved_at = time.monotonic()
            await _die_once("save", request)
        if pauses:
            channel.send(Event("paused"))
            await _die_once("pause", request)
            await asyncio.Future()
        if channel.is_asked("preview") or step in channel.preview_steps:
            channel.ask("preview", is_wanted=False)
            np.save(
                channel.file(name := f"preview-{step}.npy"), np.full((request.height, request.width, 3), grey, np.uint8)
            )
            channel.send(Event("preview", name, step))
        if channel.is_asked("yield"):
            _yielded[channel.folder] = step, grey
            channel.send(Event("yielded"))
            await asyncio.Future()
    return grey


async def _die_once(moment, request):
    """For a prompt that ends in "dies at MOMENT". The worker gets a few milliseconds for its own part of it."""
    if request.prompt.endswith(f"dies at {moment}"):
        with suppress(FileExistsError):
            Path(f"died-at-{moment}-{request.seed}").touch(exist_ok=False)  # noqa: ASYNC240
            await asyncio.sleep(request.seed % 7 / 1000)
            os.kill(os.getpid(), signal.SIGKILL)


def _others(request):
    """The sound is mono at 16 kHz, and silent but for a click on the seventh frame."""
    options, sound, action = request.extra_params, None, None
    if options.generate_sound:
        ticks = np.arange(round(16000 * request.num_frames / request.fps)) - round(16000 * 6 / request.fps)
        sound = Sound(np.float32(np.abs(ticks) < 2)[None], 16000)
    if options.action_mode:
        action = np.ones((options.action_chunk_size, options.raw_action_dim), np.float32)
    return sound, action


def _record(request, inputs):
    shapes = {name: video.shape for name, video in inputs.videos.items()}
    numbers = {name: numbers_in(video) for name, video in inputs.videos.items() if video.shape[1:3] == SIZE[::-1]}
    seen = {"shapes": shapes, "numbers": numbers, "gpu": os.environ.get("CUDA_VISIBLE_DEVICES"), "pid": os.getpid()}
    seen |= {"port": os.environ["MASTER_PORT"], "inherited": os.environ.get("SET_BY_THE_REASONER")}
    append_line("renders.jsonl", request.model_dump() | seen)


def _guard(prompt, seed, note):
    has_failed = prompt.endswith(("no verdict", f"no verdict for seed {seed}"))
    note(Event("unguarded", "the text model gave no verdict") if has_failed else Event("guarded", TEXT))
    if prompt != f"no blur for seed {seed}":
        note(Event("guarded", FRAMES))


def _is_first_time(prompt):
    return Path("renders.jsonl").read_text().count(prompt) == 1


async def _obey(prompt):
    if prompt == "forbidden" or '"context": "forbidden"' in prompt:
        raise RenderFailed("content_policy_violation", "The guardrails blocked this prompt.")
    if prompt == "too big":
        raise RenderFailed("out_of_memory", "The engine ran out of memory.")
    if prompt == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if prompt == "freeze once" and _is_first_time(prompt):
        os.kill(os.getpid(), signal.SIGSTOP)
    if prompt.startswith("take "):
        await asyncio.sleep(float(prompt.removeprefix("take ")))
    if prompt.startswith("wait for "):
        while not Path(prompt.removeprefix("wait for ")).exists():  # noqa: ASYNC110, ASYNC240
            await asyncio.sleep(0.01)


def _write_video(request, *others):
    gate = re.search("encode after (.+)", request.prompt)
    while gate and not Path(gate[1]).exists():
        time.sleep(0.01)
    return write_video(request, *others)


def _write_record(attempt, write=Attempt.write, **fields):
    """The file hold-progress holds up one report of a render's steps."""
    if fields.get("stage") != "denoising" or not Path("hold-progress").exists():
        return write(attempt, **fields)
    held = Path("hold-progress").rename("progress-held")
    while held.exists():
        time.sleep(0.01)
    job = write(attempt, **fields)
    Path("progress-written").touch()
    return job


async def _wait_for_turn(turns, call, wait=Turns.wait_for_turn):
    append_line("turns.jsonl", ["arrived", call.request["prompt"]])
    try:
        await wait(turns, call)
    except asyncio.CancelledError:
        append_line("turns.jsonl", ["withdrawn", call.request["prompt"]])
        raise


if __name__ == "__main__":
    log_queries()
    outputs.write_video, Attempt.write, Turns.wait_for_turn = _write_video, _write_record, _wait_for_turn
    previews.TIME_SHARE = 1  # Or else one stall in a preview would put off the next for 50 times as long.
    main(FlatColourGenerator)
