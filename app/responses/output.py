"""Builds a response from chat's reply, whole or piece by piece, and tells each change as an event."""

import secrets
import time
from collections.abc import Iterator
from copy import deepcopy
from itertools import count

from app.core.errors import ErrorDetail
from app.schemas.chat import ChatBody
from app.schemas.responses import ResponseBody
from engines.reasoner.interface import Json
from storage.responses import ID_PREFIX

ITEM_PREFIXES = {"message": "msg", "reasoning": "rs", "function_call": "fc", "function_call_output": "fco"}
ECHOED = {"instructions", "previous_response_id", "store", "max_output_tokens", "text", "reasoning", "tools"}
ECHOED |= {"tool_choice", "top_logprobs", "metadata", "truncation"}


def item_id(kind: str, response_id: str, place: str) -> str:
    """It holds its response's id, by which a reference to it is looked up."""
    return f"{ITEM_PREFIXES[kind]}_{response_id.removeprefix(ID_PREFIX)}_{place}"


class Output:
    """Its methods change `response` only as their events are read."""

    def __init__(self, response_id: str, body: ResponseBody, chat: ChatBody, model: str, report: Json) -> None:
        self._items: list[Json] = []
        self.response: Json = {
            "id": response_id,
            "object": "response",
            "created_at": int(time.time()),
            "completed_at": None,
            "status": "in_progress",
            "model": model,
            "output": self._items,
            "usage": None,
            "error": None,
            "background": False,
            "incomplete_details": None,
            "parallel_tool_calls": chat.parallel_tool_calls is not False,
            **chat.model_dump(include={"temperature", "top_p", "user"}),
            **body.model_dump(include=ECHOED, by_alias=True),
            **report,
        }
        self._numbers = count()
        self._open: Json | None = None
        self._call_index: int | None = None
        self._call: Json = {}
        self._spaces, self._logprobs = "", list[Json]()
        self._usage: Json = {}
        self._was_cut = False

    @property
    def thought(self) -> str:
        return "".join(item["content"][0]["text"] for item in self._items if item["type"] == "reasoning")

    def begin(self) -> Iterator[Json]:
        for stage in ("created", "in_progress"):
            yield self._event(stage, response=deepcopy(self.response))

    def feed(self, chunk: Json) -> Iterator[Json]:
        """Takes a whole completion too."""
        self._usage = chunk.get("usage") or self._usage
        for choice in chunk["choices"]:
            delta = choice.get("delta") or choice.get("message") or {}
            self._was_cut |= choice.get("finish_reason") == "length"
            self._logprobs += (choice.get("logprobs") or {}).get("content") or []
            if thought := delta.get("reasoning"):
                yield from self._write("reasoning", thought)
            self._spaces += delta.get("content") or ""
            # White space around calls is no message.
            if self._spaces.strip() or (self._spaces and self._is_open("message")):
                yield from self._write("message", self._spaces)
            for position, call in enumerate(delta.get("tool_calls") or ()):
                yield from self._write_call(call.get("index", position), call)

    def finish(self, reasoning_tokens: int) -> Iterator[Json]:
        """All but the last event, which waits until the response is stored."""
        if not self._was_cut and all(item["type"] == "reasoning" for item in self._items):
            yield from self._write("message", self._spaces)
        status = "incomplete" if self._was_cut else "completed"
        yield from self._close(status)
        prompt, completion = self._usage["prompt_tokens"], self._usage["completion_tokens"]
        cached = (self._usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
        self.response |= {
            "status": status,
            "completed_at": None if self._was_cut else int(time.time()),
            "incomplete_details": {"reason": "max_output_tokens"} if self._was_cut else None,
            "usage": {
                "input_tokens": prompt,
                "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
                "output_tokens": completion,
                "output_tokens_details": {"reasoning_tokens": min(reasoning_tokens, completion)},
                "total_tokens": prompt + completion,
            },
        }

    def fail(self, error: ErrorDetail) -> Json:
        self.response |= {
            "status": "failed",
            "store": False,
            "error": {"code": "server_error", "message": error.message},
        }
        # The OpenAI SDK raises only on the nested form.
        return self._event("", **error.model_dump(exclude={"type"}), error=error.model_dump()) | {"type": "error"}

    def last_event(self) -> Json:
        return self._event(self.response["status"], response=self.response)

    def _is_open(self, kind: str) -> bool:
        return self._open is not None and self._open["type"] == kind

    def _write(self, kind: str, text: str) -> Iterator[Json]:
        if not self._is_open(kind):
            if kind == "message":
                part: Json = {"type": "output_text", "text": "", "annotations": [], "logprobs": []}
                yield from self._add(kind, {"content": [], "role": "assistant"})
            else:
                part = {"type": "reasoning_text", "text": ""}
                yield from self._add(kind, {"content": [], "summary": []})
            self._items[-1]["content"].append(part)
            yield self._of_item("content_part.added", content_index=0, part=deepcopy(part))
        (part,), more = self._items[-1]["content"], dict[str, list[Json]]()
        part["text"] += text
        if kind == "message":
            more, self._spaces, self._logprobs = {"logprobs": self._logprobs}, "", []
            part["logprobs"] += more["logprobs"]
        yield self._of_item(f"{part['type']}.delta", content_index=0, delta=text, **more)

    def _write_call(self, index: int, call: Json) -> Iterator[Json]:
        function = call.get("function") or {}
        if index != self._call_index:
            call_id = call.get("id") or f"call_{secrets.token_hex(12)}"
            yield from self._add("function_call", {"call_id": call_id, "name": function["name"], "arguments": ""})
            self._call_index, self._call, self._spaces = index, self._items[-1], ""
        if arguments := function.get("arguments"):
            self._call["arguments"] += arguments
            if self._open is self._call:
                yield self._of_item("function_call_arguments.delta", delta=arguments)

    def _add(self, kind: str, fields: Json) -> Iterator[Json]:
        yield from self._close("completed")
        place = len(self._items)
        self._open = {"id": item_id(kind, self.response["id"], str(place)), "type": kind, "status": "in_progress"}
        self._open |= fields
        self._items.append(self._open)
        yield self._event("output_item.added", output_index=place, item=deepcopy(self._open))

    def _close(self, status: str) -> Iterator[Json]:
        if (item := self._open) is None:
            return
        self._open, item["status"] = None, status
        if item["type"] == "function_call":
            yield self._of_item("function_call_arguments.done", name=item["name"], arguments=item["arguments"])
        else:
            (part,) = item["content"]
            said = {name: part[name] for name in ("text", "logprobs") if name in part}
            yield self._of_item(f"{part['type']}.done", content_index=0, **said)
            yield self._of_item("content_part.done", content_index=0, part=part)
        yield self._event("output_item.done", output_index=len(self._items) - 1, item=item)

    def _of_item(self, name: str, /, **fields: object) -> Json:
        return self._event(name, item_id=self._items[-1]["id"], output_index=len(self._items) - 1, **fields)

    def _event(self, name: str, /, **fields: object) -> Json:
        return {"type": f"response.{name}", "sequence_number": next(self._numbers), **fields}
