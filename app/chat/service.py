"""Answers chat and completion requests with one reasoner, within its context."""

import asyncio
import hashlib
from dataclasses import dataclass

from app.chat.attachments import Attachment, Attachments
from app.chat.constraints import Constraint
from app.chat.frame_cache import FrameCache
from app.chat.replies import Reply
from app.chat.request import asks_to_think, check_decoding, engine_request
from app.media.reader import MediaReader
from app.schemas.chat import ChatBody, CompletionBody
from engines.base.errors import InvalidInput
from engines.reasoner import instructions
from engines.reasoner.family import Family
from engines.reasoner.fitting.fitter import Answer, Plan, require_fit
from engines.reasoner.fitting.parts import Fitted
from engines.reasoner.fitting.selection import FrameSelection
from engines.reasoner.interface import Json, Prompt, Reasoner
from engines.reasoner.thinking import END_THINK, THINK


@dataclass
class ChatService:
    reasoner: Reasoner
    family: Family
    operator_selection: FrameSelection
    reader: MediaReader
    cache: FrameCache
    owner: str = ""

    async def chat(self, body: ChatBody, attachments: list[Attachment] | None = None) -> Reply:
        """`attachments` stand for the body's media, if the caller has opened that already."""
        abilities, warnings = self.reasoner.abilities, list[str]()
        constraint, media = Constraint(body, abilities), self._media_of(body)
        async with self.reader.fetching() as fetch:
            attachments = await media.open(fetch) if attachments is None else attachments
            request, prompt, opened, answer = await self._measure(body, attachments, constraint, warnings)
            fitted = await media.fit(attachments, self.reasoner, self.family, prompt.tokens, answer)

        thinks = bool(asks_to_think(body))
        request["messages"] = [_with_media(message, fitted, self._salt) for message in request["messages"]]
        free_tokens = abilities.max_model_len - prompt.tokens - sum(item.report["tokens"] for item in fitted)
        warnings += _lower_max_tokens(request, free_tokens)
        answer_tokens = request.get("max_tokens", free_tokens)
        warnings += constraint.apply(request, thinks=thinks, opened=opened, answer_tokens=answer_tokens)
        for attachment, item in zip(attachments, fitted, strict=True):
            warnings += [f"{attachment.param}: {warning}" for warning in item.report["warnings"]]
        return Reply(
            self.reasoner,
            self._salted(request),
            media={key: frames for item in fitted for key, frames in item.media.items()},
            report={"media": [item.report for item in fitted], "warnings": warnings},
            thinks=thinks,
            opened=opened and not abilities.splits_thinking,
            constrained=constraint.format is not None and not constraint.spells_out_thinking,
            constraint_param=constraint.param,
            shows_thinking=body.include_reasoning,
        )

    async def open(self, body: ChatBody) -> list[Attachment]:
        """For media that needs no download, and so outlasts the call."""
        async with self.reader.fetching() as fetch:
            return await self._media_of(body).open(fetch)

    async def plan(self, body: ChatBody, attachment: Attachment) -> Plan:
        """Which frames `chat` would choose. Decodes nothing."""
        _, prompt, _, answer = await self._measure(body, [attachment], Constraint(body, self.reasoner.abilities), [])
        ((_, plan),) = await self._media_of(body).plan([attachment], self.reasoner, self.family, prompt.tokens, answer)
        return plan

    def _media_of(self, body: ChatBody) -> Attachments:
        return Attachments(body, self.operator_selection, self.reader, self.cache)

    async def _measure(
        self, body: ChatBody, attachments: list[Attachment], constraint: Constraint, warnings: list[str]
    ) -> tuple[Json, Prompt, bool, Answer]:
        """The engine's request with placeholders, its prompt, whether that ends in a thought, and the answer's room."""
        kinds: list[str] = [item.media.kind if self.family.takes_video else "image" for item in attachments]
        request = engine_request(body, kinds, self.family, self.reasoner.abilities, warnings)
        if constraint.prevents_thinking:
            request.setdefault("chat_template_kwargs", {})["enable_thinking"] = False
        if body.timestamps and any(item.media.kind == "video" for item in attachments):
            request["messages"] = instructions.add_to_system(request["messages"], instructions.READ_THE_OVERLAY)
        elif body.timestamps:
            warnings.append("timestamps has no effect without a video.")
        prompt = await self.reasoner.measure(request)
        warnings += prompt.warnings
        opened = (prompt.opens_thought or _continues_a_thought(body, request)) and not constraint.prevents_thinking
        answer = Answer(request.get("max_tokens"), body.min_tokens or 0, bool(asks_to_think(body)) or opened)
        return request, prompt, opened, answer

    async def completion(self, body: CompletionBody) -> Reply:
        check_decoding(body)
        if len({type(prompt) for prompt in body.prompt}) > 1:
            raise InvalidInput("prompt", "it mixes text and token ids. Send one kind.")
        if not body.max_tokens and not body.echo:
            raise InvalidInput("max_tokens", "0 gives nothing unless echo is true. Raise it.")
        longest = await asyncio.to_thread(lambda: max(self._length(prompt, body) for prompt in body.prompt))
        context = self.reasoner.abilities.max_model_len
        if kept := body.truncate_prompt_tokens:
            longest = min(longest, kept if kept > 0 else max(1, context - body.max_tokens))
        require_fit(context, longest, 0, body.min_tokens or 0, "prompt")
        request = body.model_dump(exclude_none=True, by_alias=True)
        warnings = _lower_max_tokens(request, context - longest)
        return Reply(self.reasoner, self._salted(request), {}, {"media": [], "warnings": warnings})

    def _length(self, prompt: str | list[int], body: CompletionBody) -> int:
        if isinstance(prompt, str):
            return self.reasoner.text_tokens(prompt, as_prompt=body.add_special_tokens)
        return len(prompt)

    @property
    def _salt(self) -> str:
        """No two owners share an entry of the engine's caches, whose speed would give one away to the other."""
        return hashlib.sha256(self.owner.encode()).hexdigest() if self.owner else ""

    def _salted(self, request: Json) -> Json:
        """A client's own salt divides its owner's share further."""
        if own := request.get("cache_salt"):
            return request | {"cache_salt": hashlib.sha256(f"{self._salt} {own}".encode()).hexdigest()}
        return request | {"cache_salt": self._salt} if self.owner else request


def _with_media(message: Json, fitted: list[Fitted], salt: str) -> Json:
    if isinstance(message["content"], str):
        return message
    groups = (fitted[int(part["uuid"])].parts if "uuid" in part else [part] for part in message["content"])
    parts = (part for group in groups for part in group)
    return message | {"content": [part | {"uuid": salt + part["uuid"]} if "uuid" in part else part for part in parts]}


def _continues_a_thought(body: ChatBody, request: Json) -> bool:
    last = instructions.text_of(request["messages"][-1])
    return bool(body.continue_final_message) and last.rfind(THINK) > last.rfind(END_THINK)


def _lower_max_tokens(request: Json, free_tokens: int) -> list[str]:
    if (asked := request.get("max_tokens", 0)) <= free_tokens:
        return []
    request["max_tokens"] = free_tokens
    return [f"max_tokens was lowered from {asked} to {free_tokens}, which is what the context has left."]
