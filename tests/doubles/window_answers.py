"""What the reasoner double says about a window of a numbered video. It looks at the frames, and logs each question.

"Which frames" gets the first and last numbers. An event is "frames 20 to 45". Either may ask for faults.
"""

import asyncio
import json
import os
import re
from pathlib import Path

import numpy as np

from engines.base.errors import InvalidInput
from engines.reasoner.instructions import text_of
from tests.doubles.logs import append_line
from tests.support.videos import numbers_in

EVENT = re.compile(r"frames (\d+) to (\d+)")


def is_asked(request):
    question = text_of(request["messages"][-1]) if "messages" in request else ""
    return question.startswith("Which frames") or EVENT.search(question)


async def answer(reasoner, request, media):
    question = text_of(request["messages"][-1])
    if "impossible" in str(request.get("response_format")):
        raise InvalidInput("structured_outputs", "Grammar error.")
    if not media:
        yield {"content": ""}, "stop"
        return
    (seen,) = media.values()
    numbers = numbers_in(getattr(seen, "frames", np.asarray(seen)[None]))

    def log(stage):
        entry = {"stage": stage, "question": question, "first": numbers[0], "pid": os.getpid(), "request": request}
        append_line("windows.jsonl", entry)

    reasoner.running_requests += 1
    try:
        log("prefill")
        await _hold("prefill", question, numbers)
        log("answer")
        yield {"role": "assistant", "content": ""}, None
        await _hold("answer", question, numbers)
    finally:
        reasoner.running_requests -= 1
    if (fault := re.search(r"fail at (\d+)", question)) and int(fault[1]) in numbers:
        raise RuntimeError("private detail")
    text = _about_an_event(question, request, seen, numbers) if EVENT.search(question) else None
    text = text or question.partition("say ")[2] or json.dumps({"first": numbers[0], "last": numbers[-1]})
    is_cut = len(text) > request.get("max_tokens", len(text))
    yield {"content": text[: request.get("max_tokens")]}, "length" if is_cut else "stop"


async def _hold(stage, question, numbers):
    gate = re.search(rf"hold {stage}(?: from (\d+))?(?: at (\d+))? for (\w+)", question)
    if gate and numbers[0] >= int(gate[1] or 0) and int(gate[2] or numbers[0]) in numbers:
        while not Path(gate[3]).exists():  # noqa: ASYNC110, ASYNC240
            await asyncio.sleep(0.01)


def _about_an_event(question, request, seen, numbers):
    shown = [any(int(low) <= number <= int(high) for low, high in EVENT.findall(question)) for number in numbers]
    if question.endswith("Answer Yes or No."):
        return "Yes" if any(shown) else "No"
    edges = np.flatnonzero(np.diff([False, *shown, False])).reshape(-1, 2)
    # A model may name a time that lies beyond its video.
    late = 60 * ("overshoot" in question)
    spans = [(seen.timestamps[first], seen.timestamps[stop - 1] + late) for first, stop in edges]
    if "regex" in request["structured_outputs"]:
        return "\n".join(f"{start:.2f} {end:.2f}" for start, end in spans)
    return json.dumps([{"start": _clock(start), "end": _clock(end)} for start, end in spans])


def _clock(seconds):
    return f"{seconds // 60:02.0f}:{seconds % 60:05.2f}"
