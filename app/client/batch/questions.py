"""A row that asks about videos and images, and how it is asked."""

import asyncio
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from app.client.ask.question import Question
from app.client.fields import typed
from app.client.gateway import Gateway, Json, RequestFailed
from app.client.orders import digest, fingerprint_of, is_remote, local_file
from app.client.retries import Patience
from app.client.saving import save
from app.schemas.chat import ChatBody
from engines.base.errors import InvalidInput
from engines.base.validation import unknown_field, validate
from engines.reasoner.fitting.selection import FrameSelection

OWN_FIELDS = ("question", "system_prompt", "image", "video")
# The manifest holds one answer in text, and these ask for something else.
NOT_FOR_A_ROW = {"messages", "modalities", "stream", "stream_options", "n", "logprobs", "top_logprobs"}
NOT_FOR_A_ROW |= {"tools", "tool_choice", "parallel_tool_calls", "return_token_ids"}
FIELDS = {*OWN_FIELDS, *ChatBody.model_fields.keys() - NOT_FOR_A_ROW}
# A question that kills the engine must not do so for ever.
ENGINE_WAITS = 3


@dataclass(frozen=True)
class Inquiry:
    question: Question
    files: dict[str, Path]
    """Those of the question's media that are local, by the name that it has for them."""
    fields: Json

    kind = "question"
    suffix = ".txt"

    @classmethod
    def of(cls, fields: Json, folder: Path) -> "Inquiry":
        """Paths count from `folder`. Raises InvalidInput."""
        for name in fields:
            if name not in FIELDS:
                raise unknown_field(name, FIELDS)
        if "question" not in fields:
            raise InvalidInput("question", "this field is required. Add it.")
        for name in ("question", "system_prompt"):
            if not isinstance(fields.get(name, ""), str):
                raise InvalidInput(name, "it should be text.")
        media = {kind: _listed(kind, fields.get(kind, [])) for kind in ("video", "image")}
        files = {name: local_file(kind, name, folder) for kind in media for name in media[kind] if not is_remote(name)}
        chat = typed({name: value for name, value in fields.items() if name not in OWN_FIELDS}, ChatBody)
        texts = fields.get("system_prompt", ""), fields["question"]
        question = Question(*texts, media["video"], media["image"], chat, FrameSelection(), chat.get("model"))
        return cls(question, files, fields | chat)

    def request(self, located: dict[str, str]) -> Json:
        return self.question.request({name: name for name in (*self.question.videos, *self.question.images)} | located)

    def targets(self, output: Path) -> list[Path]:
        return [output]

    def fingerprint(self) -> str:
        digests = {name: digest(path) for name, path in self.files.items()}
        return fingerprint_of(validate(ChatBody, self.request(digests)), None)


def _listed(name: str, value: Any) -> list[str]:
    """A cell holds several as a JSON list, or with | or a new line between them."""
    if isinstance(value, str):
        text, value = value, [item.strip() for item in re.split(r"[|\n]", value) if item.strip()]
        if text.startswith("["):
            with suppress(ValueError):
                value = json.loads(text)
    if not (isinstance(value, list) and all(isinstance(item, str) for item in value)):
        raise InvalidInput(name, "it should be a path or a URL, or a list of them.")
    return value


class Asker:
    """Uploads a file once for all the questions about it, and removes it after the last."""

    def __init__(self, gateway: Gateway, patiently: Patience, run_id: str, coming: Iterable[Inquiry] = ()) -> None:
        self._gateway = gateway
        self._patiently = patiently
        self._purpose = f"batch-{run_id}"
        self._uses = Counter(path for inquiry in coming for path in inquiry.files.values())
        self._uploads: dict[Path, str] = {}
        self._uploading: defaultdict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def ask(self, inquiry: Inquiry, output: Path) -> Json:
        try:
            reply = await self._reply(inquiry.request({n: await self._upload(p) for n, p in inquiry.files.items()}))
        finally:
            self._uses.subtract(inquiry.files.values())
        choice = reply["choices"][0]
        answer = choice["message"]["content"] or ""
        await asyncio.to_thread(save, output, f"{answer}\n".encode())
        cut_off = ["the answer was cut off. Raise max_tokens, or the context."] * (choice["finish_reason"] == "length")
        return {
            "files": [output],
            "model": reply["model"],
            "answer": answer,
            "reasoning": choice["message"].get("reasoning"),
            "finish_reason": choice["finish_reason"],
            "media": reply.get("media", []),
            "warnings": reply.get("warnings", []) + cut_off,
        }

    async def remove_unneeded(self) -> None:
        for file_id in [self._uploads.pop(path) for path in list(self._uploads) if not self._uses[path]]:
            with suppress(RequestFailed):
                await self._gateway.delete(f"/v1/files/{file_id}")

    async def remove_all(self) -> None:
        """Also what a killed run left. If that fails, the next run tries again."""
        with suppress(RequestFailed):
            for file in await self._gateway.listed("/v1/files", {"purpose": self._purpose}):
                await self._gateway.delete(f"/v1/files/{file['id']}")

    async def _upload(self, path: Path) -> str:
        async with self._uploading[path]:
            if path not in self._uploads:
                self._uploads[path] = await self._patiently(partial(self._gateway.upload, path, purpose=self._purpose))
            return self._uploads[path]

    async def _reply(self, request: Json) -> Json:
        send = partial(self._gateway.call, "POST", "/v1/chat/completions", json=request)
        for _ in range(ENGINE_WAITS):
            try:
                return await self._patiently(send)
            except RequestFailed as error:
                if error.code != "model_not_ready":
                    raise
                self._patiently.notice(error.code, f"Waiting for the gateway: {error}")
                await asyncio.sleep(error.retry_after)
                await self._patiently(partial(self._gateway.wait_until_ready, request.get("model")))
        return await self._patiently(send)
