"""The outcome of one window: the model's answer or what it found, or else why there is none."""

import json
import logging
from collections.abc import Awaitable
from dataclasses import dataclass, replace
from functools import partial

from pydantic_core import from_json

from app.analysis.asking import WindowAsker
from app.analysis.request import AnalysisRequest
from app.analysis.search import Search, question_of_when
from app.analysis.windows import longest_window, narrowed
from app.chat.asking import NoAnswer, Result
from app.chat.attachments import Attachment
from app.chat.replies import Transcript
from app.core.errors import ApiError, naming_losses
from app.core.outages import retry_outages
from app.schemas.analyses import FORMATS
from engines.base.errors import BadMedia, InvalidInput
from engines.media.items import excerpt
from engines.media.previews import middle_frame
from engines.reasoner.family import Family
from engines.reasoner.interface import Json
from storage.analyses import Outcome, Sighting
from storage.blobs import BlobStore
from storage.faults import outage_of

logger = logging.getLogger(__name__)

CUT_OFF = "The answer was cut off. Raise max_tokens, or the context."


async def or_failure(work: Awaitable[Result]) -> Result | Outcome:
    """An outage is raised, to be waited out, and so is a mistake that would fail every window."""
    try:
        with naming_losses():
            return await work
    except InvalidInput as error:
        if error.param in FORMATS:
            raise
        is_about_the_video = error.code == "invalid_media" or error.param == "messages"
        return Outcome.failed(error.code, error.reason if is_about_the_video else str(error))
    except BadMedia as error:
        return Outcome.failed("invalid_media", str(error))
    except ApiError as error:
        return Outcome.failed(error.body.error.code, str(error))
    except NoAnswer as error:
        return Outcome.failed("reasoner_failed", str(error))
    except Exception as error:
        if outage_of(error):
            raise
        logger.exception("A window failed")
        return Outcome.failed("internal_error", "It failed on the server. Its log has the cause.")


@dataclass(frozen=True)
class Answerer:
    """For one window of this job."""

    job_id: str
    request: AnalysisRequest
    family: Family
    asker: WindowAsker
    blobs: BlobStore

    async def open(self, source: Json) -> Attachment:
        return await self.asker.open(self.request.chat_body("", source))

    async def longest_window(self, video: Attachment) -> float:
        request = self.request
        longest_event = max(request.find or [""], key=len)
        body = (
            request.chat_body(request.question)
            if request.question
            else question_of_when(request, self.family, longest_event)
        )
        return await self.asker.run(lambda chat: longest_window(chat, body, video))

    async def answer(self, number: int, source: Json, start: float, end: float, offset: float = 0) -> Outcome:
        """`start` and `end` are the analysis's times, and `offset` is where the source's own 0 lies among those."""

        async def attempt() -> Outcome:
            video = await self.open(source)
            if self.request.question and not self.request.is_live:
                return await self._answered(self.request.question, narrowed(video, start, end), 0)
            video = replace(narrowed(video, None, None), media=excerpt(video.media, start - offset, end - offset))
            if self.request.question:
                return await self._answered(self.request.question, video, start)
            return await self._searched(number, video, start)

        return await retry_outages(lambda: or_failure(attempt()))

    async def _answered(self, question: str, video: Attachment, offset: float) -> Outcome:
        reply = await self.asker.ask(self.request.chat_body(question), video)
        outcome = replace(_outcome_of(reply, offset), answer=reply.answer)
        is_cut_off = reply.finish_reason == "length"
        if self.request.answer_schema is not None:
            try:
                from_json(reply.answer)
            except ValueError:
                cause = CUT_OFF if is_cut_off else "The answer is not JSON."
                error = {"code": "invalid_answer", "message": f"{cause} It reads: {reply.answer}"}
                return replace(outcome, answer=None, error=error)
        return replace(outcome, warnings=outcome.warnings + [CUT_OFF] * is_cut_off)

    async def _searched(self, number: int, video: Attachment, offset: float) -> Outcome:
        search, sightings = Search(self.asker, self.request, self.family, video), list[Sighting]()
        for place, seen in enumerate(await search.sightings()):
            thumbnail = await self.asker.reader.run(partial(middle_frame, excerpt(video.media, seen.start, seen.end)))
            await self.blobs.put(key := f"{self.job_id}/seen-{number}-{place}.webp", thumbnail)
            start, end = round(offset + seen.start, 3), round(offset + seen.end, 3)
            sightings.append(replace(seen, start=start, end=end, thumbnail=key))
        events = self.request.find or []
        found = [{"event": events[seen.event], "start": seen.start, "end": seen.end} for seen in sightings]
        outcome = _outcome_of(search.transcript, offset)
        return replace(outcome, answer=json.dumps({"findings": found}), finish_reason="stop", sightings=sightings)


def _outcome_of(reply: Transcript, offset: float) -> Outcome:
    (seen,) = reply.media
    seen = seen | {"timestamps": [round(offset + seconds, 3) for seconds in seen["timestamps"]]}
    # Chat's own advice for sparse frames is to use windows.
    warnings = [warning.removeprefix("video: ") for warning in reply.warnings if "the frames are sparse" not in warning]
    if cut := seen["reduced"].get("frames"):
        warnings.append(f"{cut['by']} left {cut['to']} of {cut['from']} frames. A shorter window keeps them all.")
    return Outcome(None, reply.reasoning or None, reply.finish_reason, [seen], warnings)
