"""The windows of `ask`, and the file of their answers that a later run can go on with."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from app.analysis.windows import SHORTEST_STEP, cut, is_too_short, span_of
from app.client.ask.question import Question, local_path
from app.config.settings import SettingsError, as_settings_error
from app.schemas.fields import Seconds
from engines.base.errors import InvalidInput
from engines.base.validation import StrictModel, validate
from engines.media.items import open_video

LINE_START = b'{"video":'


class Window(NamedTuple):
    video: str
    start: float
    end: float

    def narrow(self, question: Question) -> Question:
        return replace(question, videos=[self.video], vision=replace(question.vision, start=self.start, end=self.end))


class Windowing(StrictModel):
    window: Seconds
    overlap: Seconds = 0

    @classmethod
    def of(cls, window: str | None, overlap: str | None, question: Question) -> "Windowing | None":
        if window is None:
            if overlap is not None:
                raise SettingsError("--overlap has no effect without --window.")
            return None
        try:
            windowing = validate(cls, {"window": window, "overlap": overlap})
        except InvalidInput as error:
            raise SettingsError(f"--{error.param} should be a length of time, such as 30s, 2m or 1:30.") from error
        if is_too_short(windowing.window, windowing.overlap):
            raise SettingsError(f"--window should be at least {SHORTEST_STEP} s longer than --overlap.")
        if not question.videos or set(question.videos) - question.files.keys():
            raise SettingsError("--window needs --videos that are files on this machine.")
        return windowing

    def cut(self, question: Question) -> Iterator[Window]:
        for video in dict.fromkeys(question.videos):
            info = open_video(local_path(video), source_fps=question.vision.source_fps)
            with as_settings_error(f"{video}: "):
                first, last = span_of(info.seconds, question.vision)
            yield from (Window(video, *span) for span in cut(first, last, self.window, self.overlap))

    def fingerprint(self, question: Question) -> str:
        """Differs where answers could, so that one file never mixes them."""
        request = Window("", 0, 0).narrow(question).request({name: Path(name).name for name in question.images})
        return hashlib.sha256(json.dumps([request, question.model, self.model_dump()]).encode()).hexdigest()[:16]


@contextmanager
def answered_windows(path: Path | None, fingerprint: str) -> Iterator[set[tuple[Path, float, float]]]:
    """Locks a JSONL file of answers, and gives the video, start and end of each."""
    if path is None:
        yield set()
        return
    lock = FileLock(f"{path}.lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise SettingsError(f"Another run is writing to {path}.") from None
    try:
        yield set(_read_answers(path, fingerprint))
    finally:
        Path(lock.lock_file).unlink(missing_ok=True)
        lock.release()


def _read_answers(path: Path, fingerprint: str) -> Iterator[tuple[Path, float, float]]:
    """Leaves the file ready for the next line."""
    path.touch()
    content, remedy = path.read_bytes(), "Choose another --output."
    lines = content.split(b"\n")
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            answer = json.loads(line)
            if answer["run"] != fingerprint:
                raise SettingsError(f"Line {number} of {path} answers another question, or has other flags. {remedy}")
            video = local_path(answer["video"])
            if video.is_file() and video.stat().st_size != answer["bytes"]:
                raise SettingsError(f"{answer['video']} has changed since line {number} of {path}. {remedy}")
            yield video, answer["start"], answer["end"]
        except (ValueError, KeyError, TypeError) as error:
            if number < len(lines) or not LINE_START.startswith(line[: len(LINE_START)]):
                raise SettingsError(f"Line {number} of {path} is not an answer. {remedy}") from error
            # A run was killed while it wrote this line.
            os.truncate(path, len(content) - len(line))
            return
    if lines[-1]:
        with path.open("ab") as file:
            file.write(b"\n")


def holds_answers(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(LINE_START)) == LINE_START
