"""The videos and images that `score` is given. However a batch's render is named, it is judged by its row."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from app.client.folders import IMAGE_SUFFIXES, VIDEO_SUFFIXES, media_in
from app.client.gateway import Json
from app.client.manifest import SCORES, Sample, is_batch, samples_in, spelt
from app.client.output import say
from app.client.renders import is_remote
from app.client.spill import Spilled
from app.config.settings import SettingsError


@dataclass(frozen=True)
class Item:
    name: str
    """As it was typed or found."""
    path: Path | None
    asked: Json
    batch: tuple[Path, str] | None = None
    """Its batch's file of scores, and its name there."""
    verdict: Json | None = None
    """The one that it got as a take, if that answers what is asked."""


def items_in(names: Sequence[str], asked: Json) -> Iterator[Item]:
    @cache
    def samples_beside(folder: Path) -> Spilled[Sample] | None:
        return Spilled((it.path.name, it) for it in samples_in(folder, Counter())) if is_batch(folder) else None

    def of_file(name: str, path: Path) -> Item:
        samples = samples_beside(path.parent)
        sample = samples.get(path.name) if samples else None
        return _of_sample(sample, asked) if sample else Item(name, path, asked)

    for name in names:
        path = Path(name).expanduser()
        if is_remote(name):
            yield Item(name, None, asked)
        elif name and is_batch(path):
            left_out = Counter[str]()
            yield from (_of_sample(sample, asked) for sample in samples_in(path, left_out))
            if left_out:
                say(f"Left out of {path}: {spelt(left_out)}.")
        elif name and path.is_dir():
            files = media_in(name, "video or image", VIDEO_SUFFIXES | IMAGE_SUFFIXES)
            yield from (of_file(str(file), file) for file in files)
        elif path.is_file():
            yield of_file(name, path)
        else:
            raise SettingsError(f"There is no file or folder {name!r}.")


def _of_sample(sample: Sample, asked: Json) -> Item:
    own = {name: sample.line[name] for name in ("prompt", "criteria") if sample.line.get(name)}
    place = (sample.path.parent / SCORES).resolve(), sample.name
    return Item(str(sample.path), sample.path, own | asked, place, None if asked else sample.verdict)
