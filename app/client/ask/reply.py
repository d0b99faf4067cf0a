"""Gathers one streamed answer, and says what there is to know about it."""

import sys
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, field

from app.client.ask.backends import Backend
from app.client.ask.question import Question
from engines.reasoner.interface import Json


@dataclass
class Reply:
    answer: str = ""
    reasoning: str = ""
    finish_reason: str | None = None
    media: list[Json] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


async def gather_reply(backend: Backend, request: Json, show: Callable[[str, str], None] | None = None) -> Reply:
    reply = Reply()
    async with aclosing(backend.stream(request | {"stream": True})) as chunks:
        async for chunk in chunks:
            reply.media += chunk.get("media", [])
            reply.warnings += chunk.get("warnings", [])
            for choice in chunk["choices"]:
                thinking, answer = (choice["delta"].get(name) or "" for name in ("reasoning", "content"))
                reply.reasoning += thinking
                reply.answer += answer
                reply.finish_reason = choice.get("finish_reason")
                if show:
                    show(thinking, answer)
    return reply


def remark(reply: Reply, question: Question, verbose: bool, *, wants_full_detail: bool = False) -> None:
    for name, seen in zip([*question.images, *question.videos], reply.media, strict=True):
        times = seen["timestamps"]
        frames = f"{seen['frames']} frames from {times[0]:g} to {times[-1]:g} s, " if seen["type"] == "video" else ""
        cuts = [f"; {what} cut from {cut['from']} by {cut['by']}" for what, cut in seen["reduced"].items()]
        if verbose:
            say(f"{name}: {frames}{seen['width']}x{seen['height']}, {seen['tokens']} tokens{''.join(cuts)}")
        if wants_full_detail and (cut := seen["reduced"].get("frames")):
            say(f"Warning: {cut['by']} left {cut['to']} of {cut['from']} frames. A shorter --window keeps them all.")
    for warning in reply.warnings:
        say(f"Warning: {by_file_name(warning, question)}")
    if reply.finish_reason == "length":
        say("Warning: the answer was cut off. Raise --max-tokens, or the context.")


def by_file_name(message: str, question: Question) -> str:
    place = f"messages[{int(bool(question.system_prompt))}].content"
    for index, name in enumerate([*question.images, *question.videos]):
        kind = "image" if index < len(question.images) else "video"
        message = message.replace(f"{place}[{index}].{kind}_url", name)
    return message


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
