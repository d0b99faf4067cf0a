"""Answers chat and completion requests with one reasoner, within its context."""

import asyncio
import hashlib
from collections import Counter
from collections.abc import AsyncGenerator
from dataclasses import dataclass, replace

from app.chat.attachments import Attachment, AttachmentOpener
from app.chat.constraints import Constraint
from app.chat.fitting import ContextFitting
from app.chat.frame_cache import FrameCache
from app.chat.replies import ReplyShaper
from app.chat.request import EngineRequest, check_decoding, draft_request
from app.media.reader import MediaReader
from app.schemas.chat import ChatBody, CompletionBody
from engines.base.errors import InvalidInput
from engines.reasoner import instructions
from engines.reasoner.family import Family
from engines.reasoner.fitting.budget import Answer, require_fit
from engines.reasoner.fitting.parts import Fitted
from engines.reasoner.fitting.selection import FrameSelection
from engines.reasoner.interface import Json, Media, Reasoner
from engines.reasoner.thinking import END_THINK, THINK


@dataclass(frozen=True)
class Exchange:
    """A request that is ready for the engine."""

    reasoner: Reasoner
    request: Json
    media: Media
    shaper: ReplyShaper
    constraint_param: str = "structured_outputs"

    async def whole(self) -> Json:
        try:
            return self.shaper.whole(await self.reasoner.complete(self.request, self.media))
        except InvalidInput as error:
            raise self._as_the_client_named_it(error) from error

    async def stream(self) -> tuple[Json, AsyncGenerator[Json]]:
        """The first chunk and the rest. Some mistakes surface only with the first, and deserve an HTTP status."""
        chunks = self.shaper.stream(self.reasoner.stream(self.request, self.media))
        try:
            return await anext(chunks), chunks
        except InvalidInput as error:
            raise self._as_the_client_named_it(error) from error

    def _as_the_client_named_it(self, error: InvalidInput) -> InvalidInput:
        param = self.constraint_param if error.param == "structured_outputs" else error.param
        return InvalidInput(param, error.reason, error.code)


class ChatService:
    def __init__(
        self,
        reasoner: Reasoner,
        family: Family,
        operator: FrameSelection,
        reader: MediaReader,
        cache: FrameCache,
        owner: str = "",
    ) -> None:
        """No two owners share an entry of the engine's caches, whose speed would give one away to the other."""
        self._salt = hashlib.sha256(owner.encode()).hexdigest() if owner else ""
        self._reasoner = reasoner
        self._abilities = reasoner.abilities
        self._family = family
        self._operator = operator
        self._reader = reader
        self._cache = cache

    async def chat(self, body: ChatBody) -> Exchange:
        constraint = Constraint(body, self._abilities)
        async with self._reader.fetching() as fetch:
            attachments = await AttachmentOpener(body, self._operator, self._reader, fetch, self._cache).open_all()
            family = self._family_for(attachments)
            draft = self._draft(body, attachments, constraint, family)
            request = draft.request
            prompt = await self._reasoner.measure(request)
            opened = (prompt.opens_thought or _continues_a_thought(body, request)) and not constraint.prevents_thinking
            answer = Answer(request.get("max_tokens"), body.min_tokens or 0, draft.thinks or opened)
            fitted = await ContextFitting(self._reasoner, family, self._reader, self._cache).fit(
                attachments, prompt.tokens, answer, overlay=body.timestamps
            )

        request["messages"] = [_with_media(message, fitted, self._salt) for message in request["messages"]]
        room = self._abilities.max_model_len - prompt.tokens - sum(item.report["tokens"] for item in fitted)
        warnings = [*draft.warnings, *_lower_max_tokens(request, room)]
        warnings += constraint.apply(
            request, thinks=draft.thinks, opened=opened, answer_tokens=request.get("max_tokens", room)
        )
        for attachment, item in zip(attachments, fitted, strict=True):
            warnings += [f"{attachment.param}: {warning}" for warning in item.report["warnings"]]
        shaper = ReplyShaper(
            {"media": [item.report for item in fitted], "warnings": warnings},
            thinks=draft.thinks,
            opened=opened and not self._abilities.splits_thinking,
            constrained=constraint.format is not None and not constraint.spells_out_thinking,
        )
        media = {key: frames for item in fitted for key, frames in item.media.items()}
        return Exchange(self._reasoner, self._salted(request), media, shaper, constraint.param)

    async def completion(self, body: CompletionBody) -> Exchange:
        check_decoding(body)
        if len({type(prompt) for prompt in body.prompt}) > 1:
            raise InvalidInput("prompt", "it mixes text and token ids. Send one kind.")
        if not body.max_tokens and not body.echo:
            raise InvalidInput("max_tokens", "0 gives nothing unless echo is true. Raise it.")

        def length(prompt: str | list[int]) -> int:
            is_text = isinstance(prompt, str)
            return (
                self._reasoner.text_tokens(str(prompt), as_prompt=body.add_special_tokens) if is_text else len(prompt)
            )

        longest = await asyncio.to_thread(lambda: max(map(length, body.prompt)))
        require_fit(self._abilities.max_model_len, longest, 0, body.min_tokens or 0, "prompt")
        request = body.model_dump(exclude_none=True, by_alias=True)
        warnings = _lower_max_tokens(request, self._abilities.max_model_len - longest)
        return Exchange(self._reasoner, self._salted(request), {}, ReplyShaper({"media": [], "warnings": warnings}))

    def _family_for(self, attachments: list[Attachment]) -> Family:
        if sum(item.footage.kind == "video" for item in attachments) <= self._abilities.timed_videos:
            return self._family
        return replace(self._family, tells_time_by="labels", group_frames=1, longest_seconds=None)

    def _salted(self, request: Json) -> Json:
        return request | {"cache_salt": self._salt} if self._salt else request

    def _draft(
        self, body: ChatBody, attachments: list[Attachment], constraint: Constraint, family: Family
    ) -> EngineRequest:
        kinds = [item.footage.kind if family.takes_video else "image" for item in attachments]
        for kind, count in Counter(kinds).items():
            if count > (most := self._abilities.max_items[kind]):
                raise InvalidInput("messages", f"it has {count} {kind} parts, and this model is served for {most}.")
        draft = draft_request(body, list(kinds), self._family, self._abilities)
        if constraint.prevents_thinking:
            template_options = draft.request.get("chat_template_kwargs", {})
            draft.request["chat_template_kwargs"] = template_options | {"enable_thinking": False}
        if body.timestamps and any(item.footage.kind == "video" for item in attachments):
            draft.request["messages"] = instructions.add_to_system(
                draft.request["messages"], instructions.READ_THE_OVERLAY
            )
        elif body.timestamps:
            draft.warnings.append("timestamps has no effect without a video.")
        return draft


def _with_media(message: Json, fitted: list[Fitted], salt: str) -> Json:
    if isinstance(message["content"], str):
        return message
    groups = (fitted[int(part["uuid"])].parts if "uuid" in part else [part] for part in message["content"])
    parts = (part for group in groups for part in group)
    return message | {"content": [part | {"uuid": salt + part["uuid"]} if "uuid" in part else part for part in parts]}


def _continues_a_thought(body: ChatBody, request: Json) -> bool:
    last = instructions.text_of(request["messages"][-1])
    return bool(body.continue_final_message) and last.rfind(THINK) > last.rfind(END_THINK)


def _lower_max_tokens(request: Json, room: int) -> list[str]:
    if (asked := request.get("max_tokens", 0)) <= room:
        return []
    request["max_tokens"] = room
    return [f"max_tokens was lowered from {asked} to {room}, which is what the context has left."]
