"""What `score` does: has each file judged that has no score yet, and shows how the scores are spread."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from app.client.folders import IMAGE_SUFFIXES
from app.client.gateway import Gateway, Json, RequestFailed, failure_of, label_of, run_command, stops_all_work
from app.client.manifest import SCORES, spelt
from app.client.output import as_text, explain, progress_bars, say
from app.client.renders import digest
from app.client.score.items import Item, items_in
from app.client.score.scores_file import ScoresFile
from app.client.spill import Spilled
from app.config.settings import SettingsError, as_settings_error
from app.core.tasks import in_turns
from app.schemas.scores import ScoreBody
from engines.base.validation import validate

BINS, BAR_WIDTH = 10, 30
NO_JUDGE = ("model_not_found", "wrong_model_type")
NO_VERDICT: Json = {"score": None, "scores": None, "reason": None, "model": None, "warnings": [], "error": None}


class Scoring:
    def __init__(self, names: Sequence[str], asked: Json, output: Path | None) -> None:
        """`asked` has the fields that the flags give."""
        with as_settings_error("--"):
            validate(ScoreBody, asked)
        if output and output.suffix.lower() != ".jsonl":
            raise SettingsError(f"--output should end in .jsonl, but got {output}.")
        try:
            found = items_in(names, asked)
            self._items = Spilled((str(item.path.resolve() if item.path else item.name), item) for item in found)
        except OSError as error:
            raise SettingsError(explain(error)) from error
        if not len(self._items):
            raise SettingsError("There is nothing to score.")
        homes = {item.batch and item.batch[0] for item in self._items.values()}
        self._output = (output or Path(SCORES)).resolve() if output or None in homes else None
        self._paths = sorted(path for path in {*homes, self._output} if path)
        self._files: dict[Path, ScoresFile] = {}
        self._spread, self._counts = Counter[int](), Counter[str]()

    def run(self, concurrency: int, url: str, key: str | None) -> bool:
        """Whether every file has its score."""
        with ExitStack() as stack:
            self._files = {path: stack.enter_context(ScoresFile.open(path)) for path in self._paths}
            run_command(url, key, partial(self._score_all, concurrency))
        if self._spread:
            print(*_histogram(self._spread), sep="\n")
        say(f"{spelt(self._counts)}. See {' and '.join(map(str, self._paths))}")
        return not self._counts["failed"]

    async def _score_all(self, concurrency: int, gateway: Gateway) -> None:
        await gateway.models()
        with progress_bars() as bars:
            bar = bars.add_task("scores", total=len(self._items), detail="")

            async def score(item: Item) -> None:
                await self._score(gateway, item)
                bars.update(bar, advance=1, detail=spelt(self._counts))

            await in_turns(self._items.values(), concurrency, score)

    async def _score(self, gateway: Gateway, item: Item) -> None:
        places = {self._output: as_text(item.name)} if self._output else {}
        places.update([item.batch] if item.batch else [])
        line: Json = {"sha256": "", "asked": item.asked} | NO_VERDICT
        try:
            line["sha256"] = await asyncio.to_thread(digest, item.path) if item.path else ""
            earlier = (it for path, name in places.items() for it in self._files[path].verdicts(name, line["sha256"]))
            known = next((found for found in earlier if found["asked"] == item.asked), item.verdict)
            line |= known or await gateway.answering(item.asked.get("model"), partial(_send, gateway, item))
        except (RequestFailed, OSError) as error:
            if stops_all_work(error) or getattr(error, "code", "") in NO_JUDGE:
                raise
            line["error"] = failure_of(error)
            say(f"{item.name}: {line['error']['message']}")
            self._counts["failed"] += 1
        else:
            for warning in [] if known else line["warnings"]:
                say(f"{item.name}: warning: {warning}")
            self._counts["had a score already" if known else "scored"] += 1
            self._spread[max(step for step in range(BINS) if line["score"] >= step / BINS)] += 1
        for path, name in places.items():
            self._files[path].put(name, line)


async def _send(gateway: Gateway, item: Item) -> Json:
    """The gateway goes by the content. The field decides only for a file that may be either."""
    field = "image" if Path(item.name).suffix.lower() in IMAGE_SUFFIXES else "video"
    if item.path is None:
        reply = await gateway.call("POST", "/v1/scores", json=item.asked | {field: item.name})
    else:
        with item.path.open("rb") as file:
            reply = await gateway.call(
                "POST", "/v1/scores", data=item.asked, files={field: (label_of(item.path), file)}
            )
    return {name: value for name, value in reply.items() if name in NO_VERDICT}


def _histogram(spread: Counter[int]) -> Iterator[str]:
    kept = total = spread.total()
    yield f"{'score':<7} {'files':>7}  {'':<{BAR_WIDTH}}  --min-score keeps"
    for step in range(BINS):
        bar = "#" * -(-BAR_WIDTH * spread[step] // max(spread.values()))
        low, high = step / BINS, (step + 1) / BINS
        yield f"{low:.1f}-{high:.1f} {spread[step]:>7,}  {bar:<{BAR_WIDTH}}  {low:.1f}: {kept:,} ({kept / total:.0%})"
        kept -= spread[step]
