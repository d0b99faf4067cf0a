"""Scores a video or an image that exists already, with the judge of a refinement's takes."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from app.chat.asking import NoAnswer, plain_question
from app.chat.service import ChatService
from app.core.errors import ApiError
from app.jobs.service import JobService
from app.media.reader import media_errors_for
from app.refine.judge import judge, span_of
from app.schemas.scores import ScoreBody
from engines.base.errors import InvalidInput
from engines.generator.request import GenerationRequest
from engines.media.items import open_media
from engines.media.source import Source
from engines.reasoner.interface import Json


async def score(chat: ChatService, jobs: JobService, body: ScoreBody, uploads: dict[str, Path]) -> Json:
    """The verdict, with the warnings of its chats."""
    param, given = body.media(uploads)
    warnings: dict[str, None] = {}

    async def fetched(_location: str) -> Source:
        return source

    async def ask(content: list[Json], **fields: Any) -> Json:
        reply = await (await about_it.chat(plain_question(content, **fields))).whole()
        warnings.update(dict.fromkeys(text.replace(part_name, param) for text in reply["warnings"]))
        return dict(reply["choices"][0])

    # It is fetched once, so that every question is about the same bytes.
    async with chat.reader.fetching() as fetch:
        with media_errors_for(param):
            source = given if isinstance(given, Path) else await fetch(given)
            kind = (await chat.reader.open(partial(open_media, source, prefer_image=param == "image"))).kind
        part: Json = {"type": f"{kind}_url", f"{kind}_url": {"url": "scored:"}}
        if isinstance(given, str) and given.startswith("video_"):
            part |= span_of(GenerationRequest.model_validate((await jobs.get("video", given)).request))
        about_it, part_name = replace(chat, reader=chat.reader.finding(fetched)), f"messages[0].content[0].{kind}_url"
        try:
            return await judge(ask, part, body.prompt, body.criteria) | {"warnings": list(warnings)}
        except NoAnswer as error:
            raise ApiError(502, "judging_failed", str(error)) from error
        except InvalidInput as error:
            raise InvalidInput(param if error.param == part_name else None, error.reason, error.code) from error
