"""Has the reasoner score a video or an image. A score is the probability that it gives to Yes, against No."""

import math
from collections.abc import Awaitable, Callable
from statistics import geometric_mean
from textwrap import shorten
from typing import Any

from app.chat.asking import NoAnswer
from app.generation.resolve import parse_prompt
from app.refine.enhance import CAPTIONS
from engines.generator.request import GenerationRequest
from engines.reasoner.interface import Json, text_part

# A long prompt must not crowd the frames out of a small context.
GIST_CHARACTERS = 1200
# Few, since an operator may lower max_logprobs. Only the beginnings of Yes and No can be among them.
ALTERNATIVES = 5
# Some templates open a thought whatever is asked, and it has to end first.
VERDICT_TOKENS = 16
REASON_TOKENS = 60
PHYSICS = {
    "video": "Is this video physically plausible: do things keep their shape, move as they would in the real world, "
    "and never appear, vanish or pass through each other?",
    "image": "Is this picture physically plausible: are the shapes, supports, shadows and proportions as they would be "
    "in the real world?",
}
NOUNS = {"video": "video", "image": "picture"}


def span_of(request: GenerationRequest) -> dict[str, float]:
    """What is judged of a render. Most of an extension is its source."""
    return {"start": max(0, request.extension.source_frames / request.fps - 1)} if request.extension else {}


async def judge(ask: Callable[..., Awaitable[Json]], media: Json, prompt: str, criteria: str | None) -> Json:
    """`ask` is like `Asker.ask`, and `media` is a chat's part. Raises NoAnswer, or what a chat does."""
    kind = media["type"].removesuffix("_url")
    questions = {"physics": PHYSICS[kind]}
    if wanted := gist(prompt):
        questions["prompt"] = f'Does this {NOUNS[kind]} show the following? "{wanted}"'
    if criteria:
        questions["criteria"] = criteria
    scores = {}
    for name, question in questions.items():
        choice = await ask(
            [media, text_part(f"{question}\nAnswer Yes or No.")],
            structured_outputs={"choice": ["Yes", "No"]},
            logprobs=True,
            top_logprobs=ALTERNATIVES,
            max_tokens=VERDICT_TOKENS,
            temperature=0,
        )
        scores[name] = probability_of_yes((choice.get("logprobs") or {}).get("content") or [])
    weakest = min(scores, key=scores.__getitem__)
    verdict = "Yes" if scores[weakest] >= 0.5 else "No"
    why = f"{questions[weakest]}\nYour answer was {verdict}. In one sentence, describe what you see that makes it so."
    choice = await ask([media, text_part(why)], max_tokens=REASON_TOKENS, temperature=0)
    # The geometric mean, so that a take that fails one question cannot make up for it on another.
    score = geometric_mean(scores.values()) if all(scores.values()) else 0.0
    return {"score": min(1.0, score), "scores": scores, "reason": " ".join(choice["message"]["content"].split())}


def probability_of_yes(tokens: list[Json]) -> float:
    """From the token that begins the answer. A tokenizer may offer Y, Ye and Yes."""
    for token in reversed(tokens):
        if token["token"].strip().startswith(("Y", "N")):
            yes, no = (_mass(token["top_logprobs"], word) for word in ("Yes", "No"))
            if yes + no > 0:
                return yes / (yes + no)
    raise NoAnswer("it gave no probabilities for Yes and No")


def gist(prompt: str) -> str:
    """A structured prompt is summed up by its caption."""
    scene = parse_prompt(prompt)
    if isinstance(scene, dict):
        prompt = next((str(scene[name]) for name in CAPTIONS if scene.get(name)), " ".join(_texts(scene)))
    text = " ".join(prompt.split())
    return shorten(text, GIST_CHARACTERS, placeholder="") or text[:GIST_CHARACTERS]


def _texts(scene: Any) -> list[str]:
    found, pending = [], [scene]
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list):
            pending += reversed(list(value.values()) if isinstance(value, dict) else value)
        elif isinstance(value, str):
            found.append(value)
    return found


def _mass(alternatives: list[Json], word: str) -> float:
    spelt = ((found["token"].strip(), found["logprob"]) for found in alternatives)
    return sum(math.exp(logprob) for text, logprob in spelt if text and word.startswith(text))
