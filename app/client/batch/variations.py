"""Has the reasoner write variations of a row's prompt, and keeps them in the batch's folder."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from app.client.batch import derived
from app.client.batch.rows import BadRow, Row
from app.client.gateway import Gateway, Json, RequestFailed, stops_all_work
from app.client.output import append_line, progress_bars, save_lines, say, whole_lines
from app.client.renders import Render
from app.client.spill import Spilled
from app.core.tasks import in_turns

USUAL_ASPECTS = "the surroundings, the weather, the lighting and the camera angle"
LONGEST_PROMPT = 4000
# Beyond the prompt's own length, in characters.
ROOM_TO_GROW, LONGEST_CHANGE = 240, 100
TRIES = 8
# Of the earlier changes, so that a small context is not filled by them.
SHOWN = 12
INSTRUCTIONS = """\
Rewrite a video prompt. Keep its subjects and what they do, and change only this: {aspects}.{earlier}
Prompt: {prompt}"""
EARLIER = "\nChoose a change that is clearly different from these: {}."
# Without one, a small model writes about the instructions and loses the scene.
EXAMPLE = [
    {"role": "user", "content": INSTRUCTIONS.format(aspects="the ground", earlier="", prompt="A dog runs on a lawn.")},
    {"role": "assistant", "content": json.dumps({"change": "wet sand", "prompt": "A dog runs on wet sand."})},
]


class Variations:
    """Rows with the same prompt have the same variations."""

    def __init__(self, file: Path, count: int, aspects: str | None) -> None:
        self._file, self._count, self._aspects = file, count, aspects or USUAL_ASPECTS
        self._written = Spilled[list[Json]]()
        self._failures = Spilled[str]()
        for line in whole_lines(file):
            self._remember(line)

    def of(self, row: Row | BadRow) -> Iterator[Row | BadRow]:
        """One that is still to be written has the row's own prompt."""
        if not (isinstance(row, Row) and isinstance(row.work, Render)):
            yield row
        elif refusal := _refusal(row.work.text):
            yield BadRow(row.line, f"prompt: {refusal}", row.id)
        else:
            written, failure = self._written_for(row.work.text), self._failures.get(row.work.text)
            for number in range(1, self._count + 1):
                if number <= len(written):
                    yield derived.variation(row, number, written[number - 1])
                elif failure:
                    yield BadRow(row.line, failure, f"{row.id}+v{number}", "failed", "variation_failed")
                else:
                    yield derived.variation(row, number, {"prompt": row.work.text, "model": None})

    async def write(self, gateway: Gateway, rows: Spilled[Row | BadRow], at_once: int) -> None:
        """Those that are missing."""
        lacking = Spilled((row.work.text, row) for row in rows.values() if isinstance(row, Row) and self._lacks(row))
        if not (total := len(lacking)):
            return
        await gateway.models()
        save_lines(self._file, whole_lines(self._file))  # Drops half a line, which the next would be glued to.
        say(f"Prompts to vary: {total:,}")
        with progress_bars() as bars:
            bar = bars.add_task("variations", total=total, detail="")

            async def complete(row: Row) -> None:
                try:
                    while self._lacks(row):
                        append_line(self._file, line := await self._ask(gateway, row))
                        self._remember(line)
                except RequestFailed as error:
                    if stops_all_work(error):
                        raise
                    self._failures[row.work.text] = f"No variation was written. {error}"
                bars.advance(bar)

            await in_turns(lacking.values(), at_once, complete)

    def _lacks(self, row: Row) -> bool:
        text = row.work.text
        return isinstance(row.work, Render) and not _refusal(text) and len(self._written_for(text)) < self._count

    def _written_for(self, prompt: str) -> list[Json]:
        return self._written.get(json.dumps([self._aspects, prompt])) or []

    def _remember(self, line: Json) -> None:
        key = json.dumps([line["vary"], line["source_prompt"]])
        self._written[key] = [*(self._written.get(key) or []), line]

    async def _ask(self, gateway: Gateway, row: Row) -> Json:
        prompt, earlier = row.work.text, self._written_for(row.work.text)
        taken = {_words(text) for text in ("", prompt, *(line["prompt"] for line in earlier))}
        request = _request(prompt, self._aspects, [line["change"] for line in earlier[-SHOWN:]])
        if model := row.work.fields.get("reasoner"):
            request["model"] = model
        for _ in range(TRIES):
            reply = await gateway.chat(request)
            with suppress(ValueError):  # It was cut off.
                answer = json.loads(reply["choices"][0]["message"]["content"] or "")
                if _words(answer["prompt"]) not in taken:
                    source = {"source_id": row.id, "source_prompt": prompt, "vary": self._aspects}
                    return source | {name: text.strip() for name, text in answer.items()} | {"model": reply["model"]}
        raise RequestFailed(f"In {TRIES} tries, the reasoner only repeated a prompt or was cut off.")


def _request(prompt: str, aspects: str, changes: list[str]) -> Json:
    lengths = {"change": LONGEST_CHANGE, "prompt": len(prompt) + ROOM_TO_GROW}
    fields = {name: {"type": "string", "maxLength": most} for name, most in lengths.items()}
    schema = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
    earlier = EARLIER.format("; ".join(changes)) if changes else ""
    question = INSTRUCTIONS.format(aspects=aspects, earlier=earlier, prompt=prompt)
    return {
        "messages": [*EXAMPLE, {"role": "user", "content": question}],
        "structured_outputs": {"json": schema},
        "reasoning": False,
        "temperature": 0.9,
        "max_tokens": 4 * sum(lengths.values()),  # In some scripts, a character takes a token for each of its bytes.
    }


def _refusal(prompt: str) -> str | None:
    if prompt.startswith("{"):
        return "--variations takes a prompt in plain words. To have each made into JSON, set enhance_prompt."
    return f"--variations takes at most {LONGEST_PROMPT:,} characters." if len(prompt) > LONGEST_PROMPT else None


def _words(text: str) -> str:
    """Case and punctuation make no other prompt."""
    return "".join(filter(str.isalnum, text.casefold()))
