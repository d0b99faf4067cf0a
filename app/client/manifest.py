"""Reads what a batch has rendered from its folder, for `score` and `export`."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from app.client.gateway import Json
from app.client.output import explain, on_disk, whole_lines
from app.config.settings import SettingsError

MANIFEST, SCORES = "manifest.jsonl", "scores.jsonl"


@dataclass(frozen=True)
class Sample:
    """One video or image."""

    name: str
    path: Path
    line: Json
    """Of the manifest, with this image's own seed and score if the row has several."""

    @property
    def verdict(self) -> Json | None:
        """The one that it got as a take."""
        takes = (take for take in self.line.get("candidates", ()) if take["seed"] == self.line["seed"])
        take = next((take for take in takes if take.get("score") is not None), None)
        return take and {name: take[name] for name in ("score", "scores", "reason")} | {
            "model": self.line.get("reasoner")
        }


def is_batch(folder: Path) -> bool:
    """Other programs write files of that name too."""
    first = next(whole_lines(folder / MANIFEST), None) if folder.is_dir() else None
    return isinstance(first, dict) and first.keys() >= {"line", "id", "status", "files"}


def samples_in(folder: Path, left_out: Counter[str]) -> Iterator[Sample]:
    """In the manifest's order. `left_out` counts the other rows, by cause."""
    try:
        with (folder / MANIFEST).open(encoding="utf-8-sig", errors="replace") as file:
            for number, text in enumerate(file, start=1):
                try:
                    found = _samples(folder, json.loads(text), left_out) if text.strip() else []
                except (ValueError, LookupError, TypeError) as error:
                    remedy = "Run the batch again, which writes the file anew."
                    raise SettingsError(f"Line {number} of {file.name} is not as `batch` wrote it. {remedy}") from error
                yield from found
    except FileNotFoundError as error:
        raise SettingsError(f"There is no {MANIFEST} in {folder}. Name the --out folder of a batch.") from error
    except OSError as error:
        raise SettingsError(explain(error)) from error


def _samples(folder: Path, line: Json, left_out: Counter[str]) -> list[Sample]:
    if line["status"] != "completed" or line["type"] == "question":
        left_out["of type question" if line["type"] == "question" else line["status"]] += 1
        return []
    found = []
    # A video's second file holds its actions.
    for name, own in zip(line["files"], line.get("pictures", [{}]), strict=False):
        if Path(name).name != name or not {"id", "prompt", "seed", "model"} <= line.keys():
            raise ValueError(name)
        if (path := folder / on_disk(name)).is_file():
            found.append(Sample(name, path, line | own))
        else:
            left_out["with no file"] += 1
    return found


def spelt(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {cause}" for cause, count in counts.items())
