"""Cuts long footage into windows, and keeps their answers in a file that a later run can go on with."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from app.client.ask.question import Question, is_url, local_path
from app.config.settings import SettingsError
from app.schemas.fields import Seconds
from engines.base.errors import BadMedia, InvalidInput
from engines.base.validation import StrictModel, validate
from engines.media import videos as videos
from engines.reasoner.interface import Json

SHORTEST_STEP = 0.1
LINE_START = b'{"video":'


class Window(NamedTuple):
    video: str
    start: float
    end: float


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
        if windowing.window - windowing.overlap < SHORTEST_STEP:
            raise SettingsError(f"--window should be at least {SHORTEST_STEP} s longer than --overlap.")
        if not question.videos or any(map(is_url, question.videos)):
            raise SettingsError("--window needs --videos that are files on this machine.")
        return windowing

    def cut(self, question: Question) -> Iterator[Window]:
        for video in dict.fromkeys(question.videos):
            try:
                info = videos.probe(local_path(video))
            except BadMedia as error:
                raise SettingsError(f"{video}: {error}") from error
            first, last = question.vision.start or 0, min(question.vision.end or info.seconds, info.seconds)
            if first >= last:
                raise SettingsError(f"{video} ends at {info.seconds:g} s, before the start that was set.")
            number, end = 0, first
            while end < round(last, 3):
                start = round(first + number * (self.window - self.overlap), 3)
                number, end = number + 1, round(min(start + self.window, last), 3)
                end = round(last, 3) if last - end < SHORTEST_STEP else end
                yield Window(video, start, end)

    def fingerprint(self, question: Question) -> str:
        """Differs where answers could, so that one file never mixes them."""
        request = question.about("", 0, 0).request({"": ""} | {name: Path(name).name for name in question.images})
        return hashlib.sha256(json.dumps([request, question.model, self.model_dump()]).encode()).hexdigest()[:16]


class Journal:
    """A JSONL file of answers. Each line is on disk before the next is written."""

    def __init__(self, path: Path, fingerprint: str) -> None:
        self._path = path
        self._lock = FileLock(f"{path}.lock", blocking=False)
        self._fingerprint = fingerprint
        self._done: set[tuple[Path, float, float]] = set()

    def __enter__(self) -> "Journal":
        try:
            self._lock.acquire()
        except Timeout:
            raise SettingsError(f"Another run is writing to {self._path}.") from None
        try:
            self._read()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        Path(self._lock.lock_file).unlink(missing_ok=True)
        self._lock.release()

    def __contains__(self, window: Window) -> bool:
        return (local_path(window.video), window.start, window.end) in self._done

    def add(self, line: Json) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line) + "\n")
            file.flush()
            os.fsync(file.fileno())

    def _read(self) -> None:
        self._path.touch()
        content = self._path.read_bytes()
        lines = content.split(b"\n")
        for number, line in enumerate(lines, start=1):
            is_last = number == len(lines)
            try:
                if line.strip():
                    self._note(json.loads(line), number)
            except (ValueError, KeyError, TypeError) as error:
                if not (is_last and LINE_START.startswith(line[: len(LINE_START)])):
                    raise SettingsError(
                        f"Line {number} of {self._path} is not an answer. Choose another --output."
                    ) from error
                # A run was killed while it wrote this line.
                os.truncate(self._path, len(content) - len(line))
                return
        if lines[-1]:
            with self._path.open("ab") as file:
                file.write(b"\n")

    def _note(self, line: Json, number: int) -> None:
        if line["run"] != self._fingerprint:
            raise SettingsError(
                f"Line {number} of {self._path} answers another question, or came from other flags. "
                "Choose another --output."
            )
        video = local_path(line["video"])
        if video.is_file() and video.stat().st_size != line["bytes"]:
            raise SettingsError(
                f"{line['video']} has changed since line {number} of {self._path}. Choose another --output."
            )
        self._done.add((video, line["start"], line["end"]))


def is_journal(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(LINE_START)) == LINE_START
