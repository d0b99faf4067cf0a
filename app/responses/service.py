"""One turn of the Responses API: through chat, and then into the history."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, replace
from functools import partial

from app.chat.replies import Reply
from app.chat.service import ChatService
from app.core.errors import as_api_error
from app.core.tasks import uninterrupted
from app.responses.history import History
from app.responses.output import Output
from app.responses.translation import Translation
from app.schemas.responses import ResponseBody
from engines.media.source import Source
from engines.reasoner.interface import Json
from storage.faults import SUSPECTS, outage_of
from storage.records import new_id
from storage.responses import ID_PREFIX

logger = logging.getLogger(__name__)

# What came with the request, from a URL that may change, or from another conversation, which may expire first.
# Ids and local files are named again instead.
COPIED = ("data:", "inline:", "http:", "https:", ID_PREFIX)


@dataclass
class Responder:
    chat: ChatService
    model: str
    history: History

    async def events(self, body: ResponseBody, chat_options: Json) -> AsyncGenerator[Json]:
        """The last holds the response. A mistake is raised before the first, and so can have an HTTP status."""
        turns, earlier = await self.history.up_to(body.previous_response_id)
        items = await self.history.looked_up(body.input)
        translation = await asyncio.to_thread(Translation, body, chat_options, earlier, items)
        response_id, brought, media = new_id(ID_PREFIX), dict[str, Source](), {}
        has_orphans = False
        try:
            async with self.chat.reader.finding(partial(self.history.find, turns)).fetching() as fetch:

                async def fetch_once(location: str) -> Source:
                    start = location[:64].lstrip().lower()
                    if not start.startswith(COPIED) or start.partition("/")[0] in turns:
                        return await fetch(location)
                    if location not in brought:
                        brought[location] = await fetch(location)
                    return brought[location]

                with translation.naming_fields():
                    reply = await replace(self.chat, reader=self.chat.reader.finding(fetch_once)).chat(translation.chat)
                warnings = translation.warnings + list(map(translation.renamed, reply.report["warnings"]))
                output = Output(response_id, body, translation.chat, self.model, reply.report | {"warnings": warnings})
                if has_orphans := body.store and bool(brought):
                    with _unstored_in_an_outage(output.response):
                        media = await uninterrupted(self.history.put_media(response_id, brought))
                brought.clear()
            async with aclosing((_streamed if body.stream else _whole)(reply, output, translation)) as events:
                async for event in events:
                    yield event
            if output.response["store"]:
                with _unstored_in_an_outage(output.response):
                    has_orphans = False  # If the record is in doubt, the sweep decides.
                    await self.history.add(output.response, list(turns), items, media)
            yield output.last_event()
        finally:
            if has_orphans:
                await self.history.blobs.discard(response_id)


async def _whole(reply: Reply, output: Output, translation: Translation) -> AsyncGenerator[Json]:
    with translation.naming_fields():
        completion = await reply.whole()
    for event in (*output.feed(completion), *await _finish(reply, output)):
        yield event


async def _streamed(reply: Reply, output: Output, translation: Translation) -> AsyncGenerator[Json]:
    with translation.naming_fields():
        first, rest = await reply.stream()
    async with aclosing(rest):
        try:
            for event in (*output.begin(), *output.feed(first)):
                yield event
            async for chunk in rest:
                for event in output.feed(chunk):
                    yield event
            for event in await _finish(reply, output):
                yield event
        except Exception as error:
            logger.exception("A stream ended on an error")
            yield output.fail(as_api_error(error).body.error)


async def _finish(reply: Reply, output: Output) -> Iterator[Json]:
    thought = output.thought
    return output.finish(await asyncio.to_thread(reply.reasoner.text_tokens, thought) if thought else 0)


@contextmanager
def _unstored_in_an_outage(response: Json) -> Iterator[None]:
    """The answer is worth having without its record."""
    try:
        yield
    except SUSPECTS as error:
        if outage_of(error) is None:
            raise
        response["store"] = False
        cause = str(as_api_error(error)).partition(". ")[0]
        response["warnings"].append(f"store: this response is not kept, and cannot be followed. {cause}.")
