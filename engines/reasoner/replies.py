"""Reads what vLLM's OpenAI layer answers, in this process or over HTTP."""

import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable

from pydantic_core import from_json

from engines.base.errors import InvalidInput
from engines.reasoner.interface import Json


async def chunks_of(
    events: AsyncIterator[str], request: Json, translate: Callable[[Json, Json], Exception]
) -> AsyncGenerator[Json]:
    unfinished = request.get("n", 1) * len(request.get("prompt", [None]))
    async for event in events:
        data = event.removeprefix("data: ").strip()
        if not event.startswith("data: ") or data == "[DONE]":
            continue
        chunk = from_json(data)
        if "error" in chunk:
            raise translate(chunk["error"], request)
        unfinished -= sum(bool(choice.get("finish_reason")) for choice in chunk["choices"])
        yield chunk
    if unfinished:
        # vLLM drops the error of a request that fails before its first token.
        raise RuntimeError("vLLM ended a stream without finishing it.")


def translated(error: Json, request: Json) -> Exception:
    message = re.sub(r" \(parameter=.*\)$", "", error["message"])
    if error["code"] >= 500:
        if request.get("bad_words") and request.keys() & {"structured_outputs", "response_format"}:
            # vLLM tells only its log that the grammar refused a token.
            return InvalidInput("bad_words", "the reply failed, most likely as its format needs one. Send fewer.")
        return RuntimeError(message)
    text = "prompt" if "prompt" in request else "messages"
    if error.get("param") in ("input_text", "input_tokens"):
        return InvalidInput(text, message, "context_length_exceeded")
    if message.startswith("Grammar error") and "structured_outputs" in request:
        # What follows is a listing of the grammar, which may be one of ours.
        return InvalidInput("structured_outputs", re.split(r"\n\s*\d+ \|", message)[0].strip())
    # vLLM names some fields its own way and others not at all.
    suspects = [error.get("param"), *re.findall(r"\w+_\w+", message), "response_format", "structured_outputs"]
    return InvalidInput(next((name for name in suspects if name in request), text), message)
