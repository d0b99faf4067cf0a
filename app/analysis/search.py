"""Looks for events in one window, in the way that the reasoner's family was trained for.

A model that is asked when something happens names a time even if it never does, so it is first asked whether it does.
"""

import asyncio
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from PIL import Image

from app.analysis.asking import WindowAsker
from app.analysis.request import AnalysisRequest
from app.chat.asking import NoAnswer
from app.chat.attachments import Attachment
from app.chat.replies import Transcript
from app.chat.request import asks_to_think
from app.chat.service import ChatService
from app.schemas.chat import ChatBody
from engines.media.encode import encode_image
from engines.media.items import open_image
from engines.media.videos import ROUNDING_SECONDS
from engines.reasoner.family import Family
from engines.reasoner.fitting.selection import FrameSelection
from storage.analyses import Sighting

MOST_SPANS = 16
CLOCK_TIME = {"type": "string", "pattern": r"^[0-9]{2,3}:[0-5][0-9]\.[0-9]{2}$"}
SPAN = {"type": "object", "properties": {"start": CLOCK_TIME, "end": CLOCK_TIME}, "required": ["start", "end"]}
JSON_SPANS = {"type": "array", "items": SPAN | {"additionalProperties": False}, "minItems": 1, "maxItems": MOST_SPANS}
PLAIN_SPAN = r"[0-9]{1,5}(\.[0-9]{1,2})? [0-9]{1,5}(\.[0-9]{1,2})?"
PLAIN_SPANS = rf"{PLAIN_SPAN}(\n{PLAIN_SPAN}){{0,{MOST_SPANS - 1}}}"
IN_JSON = (
    "When does this happen in the video: {}? Answer in JSON, with a 'start' and an 'end' in the format 'mm:ss.ff' "
    "for each time that it does."
)
A_OR_B = "Question: Which describes the image best?\nChoices:\nA. {}\nB. something else\nAnswer with the letter."
IN_SECONDS = (
    "You find when the event that the user names happens in a video. For each time that it does, "
    "write a line with two times in seconds: <start time> <end time>"
)


def question_of_when(request: AnalysisRequest, family: Family, event: str) -> ChatBody:
    """Reason1 reads times off the frames and writes plain seconds. The later families have markers and write JSON."""
    if family.tells_time_by == "positions":
        return _question(
            request, _quoted(event), IN_SECONDS, timestamps=True, structured_outputs={"regex": PLAIN_SPANS}
        )
    return _question(request, IN_JSON.format(_quoted(event)), structured_outputs={"json": JSON_SPANS})


def _question_of_whether(request: AnalysisRequest, event: str, **options: Any) -> ChatBody:
    text = f"Does this video show the following? {_quoted(event)}\nAnswer Yes or No."
    return _question(request, text, structured_outputs={"choice": ["Yes", "No"]}, **options)


def _question_of_which(request: AnalysisRequest, event: str) -> ChatBody:
    """SmolVLM says Yes to almost anything, but chooses well. Its answers begin with a space."""
    text = A_OR_B.format(" ".join(event.split()))
    return _question(request, text, structured_outputs={"choice": ["A", "B", " A", " B"]})


def _question(request: AnalysisRequest, text: str, instruction: str = "", **options: Any) -> ChatBody:
    """A model that thinks keeps its own sampling, since a greedy thought may never end."""
    body = request.chat_body(text, instruction=instruction, **options)
    return body if asks_to_think(body) else request.chat_body(text, instruction=instruction, temperature=0, **options)


def _quoted(event: str) -> str:
    return json.dumps(event, ensure_ascii=False)


def spans_in(answer: str) -> list[tuple[float, float]]:
    """Of an answer that keeps to either format."""
    if re.fullmatch(PLAIN_SPANS, answer):
        return [(float(start), float(end)) for start, end in map(str.split, answer.splitlines())]
    try:
        return [(_seconds(span["start"]), _seconds(span["end"])) for span in json.loads(answer)]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise NoAnswer("it gave no times that can be read") from error


def _seconds(clock_time: str) -> float:
    minutes, seconds = clock_time.split(":")
    return 60 * int(minutes) + float(seconds)


@dataclass
class Search:
    """`video` begins at 0, as the videos did that the models learnt from."""

    asker: WindowAsker
    request: AnalysisRequest
    family: Family
    video: Attachment
    transcript: Transcript = field(default_factory=Transcript)
    """What the model saw and thought, over all of its questions."""

    async def sightings(self) -> list[Sighting]:
        """In the order of their starts."""
        found = await (self._by_times() if self.family.takes_video else self._frame_by_frame())
        return sorted(found, key=lambda sighting: sighting.start)

    async def _by_times(self) -> list[Sighting]:
        found, seconds = [], self.video.media.seconds
        for number, event in enumerate(self.request.find or ()):
            when = question_of_when(self.request, self.family, event)
            if await self._ask(_question_of_whether(self.request, event, timestamps=when.timestamps)) == "Yes":
                spans = spans_in(await self._ask(when))
                # An event that runs over a window's edge is seen from a frame after it, or up to one before it.
                reach = (1 + self.family.group_frames) * seconds / self.transcript.media[0]["frames"]
                for span in spans:
                    start, end = sorted(min(time, seconds) for time in span)
                    found.append(Sighting(number, start, end, reach if start <= reach else ROUNDING_SECONDS))
        return found

    async def _frame_by_frame(self) -> list[Sighting]:
        """For a model that takes frames as images, and was not taught to tell their times."""
        frames, found = await self.asker.run(self._frames), list[Sighting]()
        times = [*self.transcript.media[0]["timestamps"], self.video.media.seconds]
        for number, event in enumerate(self.request.find or ()):
            question = _question_of_which(self.request, event)
            verdicts = {key: await self._ask(question, frame) == "A" for key, frame in dict(frames).items()}
            runs = _runs([verdicts[key] for key, _ in frames])
            found += [Sighting(number, times[first], times[stop], 2 * ROUNDING_SECONDS) for first, stop in runs]
        return found

    async def _frames(self, chat: ChatService) -> list[tuple[str, Attachment]]:
        """Frames that are alike have one key."""
        reply = await chat.chat(question_of_when(self.request, self.family, ""), [self.video])
        self.transcript.media, self.transcript.warnings = reply.report["media"], reply.report["warnings"]
        parts = reply.request["messages"][-1]["content"]
        keys = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]

        def still(key: str) -> tuple[str, Attachment]:
            frame = reply.media[key]
            assert isinstance(frame, Image.Image)
            media = open_image(encode_image(frame, "png"))
            return key, replace(self.video, media=media, selection=FrameSelection(), identity=key)

        return await asyncio.to_thread(lambda: list(map(still, keys)))

    async def _ask(self, body: ChatBody, frame: Attachment | None = None) -> str:
        reply, all_of_it = await self.asker.ask(body, frame or self.video), self.transcript
        if not frame:
            all_of_it.media, all_of_it.warnings = reply.media, list(dict.fromkeys(all_of_it.warnings + reply.warnings))
        all_of_it.reasoning = "\n\n".join(filter(None, (all_of_it.reasoning, reply.reasoning)))
        if reply.finish_reason == "length":
            raise NoAnswer("its answer was cut off. Raise max_tokens")
        return reply.answer.strip()


def _runs(verdicts: list[bool]) -> Iterator[tuple[int, int]]:
    """The first frame of each run that shows it, and the one after its last."""
    for is_shown, run in groupby(range(len(verdicts)), verdicts.__getitem__):
        if is_shown:
            numbers = list(run)
            yield numbers[0], numbers[-1] + 1
