"""A row that asks about videos and images, and how it is asked."""

import asyncio
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from app.client.ask.question import Question
from app.client.fields import typed
from app.client.gateway import Gateway, Json, RequestFailed
from app.client.output import save
from app.client.renders import digest, fingerprint_of, is_remote, local_file
from app.schemas.chat import ChatBody
from engines.base.errors import InvalidInput
from engines.base.validation import validate

OWN_FIELDS = ("question", "system_prompt", "image", "video")
# The manifest holds one answer in text, and these ask for something else.
NOT_FOR_A_ROW = {"messages", "modalities", "stream", "stream_options", "n", "logprobs", "top_logprobs"}
NOT_FOR_A_ROW |= {"tools", "tool_choice", "parallel_tool_calls", "return_token_ids"}
FIELDS = {*OWN_FIELDS, *ChatBody.model_fields.keys() - NOT_FOR_A_ROW}


class Query:
    kind, suffix, count = "question", ".txt", 1

    def __init__(self, fields: Json, folder: Path) -> None:
        """Paths count from `folder`. Raises InvalidInput."""
        if "question" not in fields:
            raise InvalidInput("question", "this field is required. Add it.")
        for name in ("question", "system_prompt"):
            if not isinstance(fields.get(name, ""), str):
                raise InvalidInput(name, "it should be text.")
        media = {kind: _listed(kind, fields.get(kind, [])) for kind in ("video", "image")}
        local = [(kind, name) for kind in media for name in media[kind] if not is_remote(name)]
        self.files = {name: local_file(kind, name, folder) for kind, name in local}
        chat = typed({name: value for name, value in fields.items() if name not in OWN_FIELDS}, ChatBody)
        self.fields = fields | chat
        self.text: str = fields["question"]
        self.question = Question(fields.get("system_prompt", ""), self.text, media["video"], media["image"], chat)

    def fingerprint(self) -> str:
        digests = {name: digest(path) for name, path in self.files.items()}
        return fingerprint_of(validate(ChatBody, self.question.request(digests)), None)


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

    def __init__(self, gateway: Gateway, run_id: str, coming: Iterable[Query] = ()) -> None:
        self._gateway = gateway
        self._purpose = f"batch-{run_id}"
        self._uses = Counter(path for query in coming for path in query.files.values())
        self._uploads: dict[Path, str] = {}
        self._uploading: defaultdict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def ask(self, query: Query, output: Path) -> Json:
        try:
            ids = {name: await self._upload(path) for name, path in query.files.items()}
            reply = await self._gateway.chat(query.question.request(ids))
        finally:
            self._uses.subtract(query.files.values())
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
            await self._gateway.discard_upload(file_id)

    async def remove_all(self) -> None:
        """Also what a killed run left. If that fails, the next run tries again."""
        with suppress(RequestFailed):
            await self._gateway.delete_all("/v1/files", {"purpose": self._purpose})

    async def _upload(self, path: Path) -> str:
        async with self._uploading[path]:
            if path not in self._uploads:
                self._uploads[path] = await self._gateway.retrying(self._gateway.upload, path, purpose=self._purpose)
            return self._uploads[path]
