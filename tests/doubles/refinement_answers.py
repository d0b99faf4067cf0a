"""What the reasoner double says to a refinement. It scores a take by its grey, or seed. Prompts ask for faults."""

import asyncio
import json
import math
import re
from pathlib import Path

import numpy as np

from engines.base.errors import EngineLost
from engines.reasoner.instructions import text_of
from tests.doubles.logs import append_line


async def answer(reasoner, request, media):
    question = text_of(request["messages"][-1]) if "messages" in request else ""
    if "Expand the request into JSON" in question:
        stage = "enhancing"
    elif question.endswith("Answer Yes or No."):
        stage = "judging"
    elif question.startswith("Rewrite a video prompt"):
        _record("varying", question, media)
        return {"message": {"content": json.dumps(_variation(question))}}
    elif "Your answer was" in question:
        return {"message": {"content": f" Its grey is {_grey(media)}.\n"}}
    else:
        return {}
    _record(stage, question, media)
    if f"fail {stage}" in question and ("if dark" not in question or _grey(media) < 100):
        raise RuntimeError("private detail")
    if f"decline {stage}" in question and Path("questions.jsonl").read_text().count(f"decline {stage}") <= 3:  # noqa: ASYNC240
        raise EngineLost("busy")
    if f"die {stage}" in question:
        reasoner.alive = False
        raise EngineLost("dead")
    if gate := re.search(rf"hold {stage} for (\w+)", question):
        reasoner.running_requests += 1
        try:
            while not Path(gate[1]).exists():  # noqa: ASYNC110, ASYNC240
                await asyncio.sleep(0.01)
        finally:
            reasoner.running_requests -= 1
    return _verdict(question, media) if stage == "judging" else _scene(question, request["structured_outputs"]["json"])


def _record(stage, question, media):
    append_line("questions.jsonl", {"stage": stage, "question": question, "grey": _grey(media) if media else None})


def _grey(media):
    item = next(iter(media.values()))
    return round(np.asarray(getattr(item, "frames", item)).mean())


def _verdict(question, media):
    yes = (_grey(media) + 0.5) / 256
    yes = 1 - yes if "Is it dark?" in question else yes
    shares = {"Yes": 0.3 * yes, "Y": 0.2 * yes, "No": 0.5 * (1 - yes), "Maybe": 0.5}
    alternatives = [{"token": token, "logprob": math.log(share)} for token, share in shares.items()]
    return {"message": {"content": "Yes"}, "logprobs": {"content": [{"token": "Yes", "top_logprobs": alternatives}]}}


def _variation(question):
    """It counts the changes that it is told to avoid. A stubborn prompt gets only one."""
    prompt, number = question.rpartition("Prompt: ")[2], question.count("weather number") + 1
    change = f"weather number {1 if 'stubborn' in prompt else number}"
    return {"change": change, "prompt": f"{prompt} in {change}"}


def _scene(question, schema):
    is_cut = "ramble" in question and (schema["properties"]["caption"]["maxLength"] > 300 or "for ever" in question)
    return {"message": {"content": json.dumps(longest(schema))}, "finish_reason": "length" if is_cut else "stop"}


def longest(schema):
    match schema.get("type"):
        case "object":
            return {name: longest(field) for name, field in schema["properties"].items()}
        case "array":
            return [longest(schema["items"])] * schema["maxItems"]
        case "string":
            return ("A steel arm. " * 100)[: schema["maxLength"]]
        case "integer":
            return schema["minimum"]
    return None
