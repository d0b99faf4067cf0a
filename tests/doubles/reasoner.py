"""A reasoner whose tokens are characters, and that answers with what it was given."""

import asyncio
import json
import os
import re
from dataclasses import asdict, replace
from pathlib import Path
from uuid import uuid4

from engines.base.errors import EngineLost, InvalidInput, OutOfMemory
from engines.reasoner.instructions import text_of
from engines.reasoner.interface import Abilities, Prompt, TimedFrames
from tests.doubles import refinement_answers as loop_answers
from tests.doubles import window_answers
from tests.doubles.logs import append_line
from tests.support.videos import SIZE, numbers_in


class CharacterMeter:
    def text_tokens(self, text, *, as_prompt=False):
        return len(text)

    def image_tokens(self, size):
        return 3 + size[0] * size[1] // 28**2


class EchoReasoner(CharacterMeter):
    """Says what follows "say " in the first line of the last message. Some questions ask for a fault."""

    def __init__(self, spec):
        self.abilities = Abilities(4096, encoder_tokens=16384, max_items={"image": 40, "video": 4})
        if isinstance(context := spec.arguments.get("max_model_len"), int):
            self.abilities = replace(self.abilities, max_model_len=context)
        self.running_requests = 0
        self.alive = True
        self._spec = spec

    async def image_tokens(self, size):
        return super().image_tokens(size)

    async def measure(self, request):
        return Prompt(sum(len(text_of(message)) + 10 for message in request["messages"]), opens_thought=False)

    async def complete(self, request, media):
        await self._obey(request)
        choice = {"index": 0, "message": {"content": _script(request)}, "finish_reason": "stop"}
        choice |= await loop_answers.answer(self, request, media)
        if calls := _calls(request):
            choice |= {"message": {"content": "\n", "tool_calls": calls}, "finish_reason": "tool_calls"}
        reply = {"model": self._spec.name, "choices": [choice], "usage": _usage(request)}
        return reply | {"request": request, "seen": _seen(media)}

    async def stream(self, request, media):
        if request.get("min_tokens"):
            raise InvalidInput("min_tokens", "refused with the first chunk.")
        if window_answers.is_asked(request):
            async for delta, finish_reason in window_answers.answer(self, request, media):
                yield _chunk(delta, finish_reason)
            return
        yield _chunk({"role": "assistant", "content": ""})
        await self._obey(request)
        for index, call in enumerate(calls := _calls(request)):
            yield _chunk({"content": "\n"})
            name, arguments = call["function"].values()
            yield _chunk({"tool_calls": [call | {"index": index, "function": {"name": name}}]})
            for character in arguments:
                yield _chunk({"tool_calls": [{"index": index, "function": {"arguments": character}}]})
        for character in (
            () if calls else _script(request) or json.dumps({"request": request, "seen": _seen(media)}).split(None, 0)
        ):
            yield _chunk({"content": character})
            if _question(request).startswith("slowly"):
                await asyncio.sleep(0.002)
        yield _chunk({}, "tool_calls" if calls else "stop")
        if request.get("stream_options", {}).get("include_usage"):
            yield {"choices": [], "usage": _usage(request)}

    async def _obey(self, request):
        question = _question(request)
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

    def metrics(self):
        return []

    def is_alive(self):
        return self.alive

    def shutdown(self):
        self.alive = False


def _question(request):
    return text_of(request["messages"][-1]).partition("\n")[0] if "messages" in request else request["prompt"][0]


def _script(request):
    return str(_question(request)).partition("say ")[2]


def _calls(request):
    """For each "call NAME {ARGUMENTS}" in the question."""
    asked = re.findall(r"call (\w+) ({.*?})", _question(request)) if request.get("tools") else []
    functions = ({"name": name, "arguments": arguments} for name, arguments in asked)
    return [{"id": f"call_{uuid4().hex}", "type": "function", "function": function} for function in functions]


def _usage(request):
    prompt, answer = len(_question(request)), len(_script(request))
    return {"prompt_tokens": prompt, "completion_tokens": answer, "total_tokens": prompt + answer}


def _chunk(delta, finish_reason=None):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def _seen(media):
    return [_seen_video(item) if isinstance(item, TimedFrames) else item.size for item in media.values()]


def _seen_video(video):
    is_numbered = video.frames.shape[1:3] == SIZE[::-1]
    numbers = numbers_in(video.frames) if is_numbered else None
    return {"shape": video.frames.shape, "timestamps": video.timestamps, "interval": video.interval, "numbers": numbers}


async def start_reasoner(spec):
    _record(spec)
    os.environ["SET_BY_THE_REASONER"] = "as vLLM sets LD_PRELOAD"
    while Path("hold-reasoner").exists():  # noqa: ASYNC110, ASYNC240
        await asyncio.sleep(0.01)
    if spec.arguments.get("max_num_seqs", 256) > spec.arguments.get("fits_sequences", 256):
        raise OutOfMemory("CUDA out of memory.")
    return EchoReasoner(spec)


def _record(spec):
    append_line("reasoners.jsonl", asdict(spec))
