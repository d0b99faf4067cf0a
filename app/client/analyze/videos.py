"""The videos that `analyze` is given, and their way to the gateway."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from app.client.ask.question import local_path
from app.client.folders import VIDEO_SUFFIXES, media_in
from app.client.gateway import Gateway, Json, RequestFailed
from app.client.output import as_text, explain, progress_bars
from app.config.settings import SettingsError
from engines.media.rtsp import without_password

ELSEWHERE = re.compile(r"(?i)(https?|rtsps?|file)://|(file-|video_)[0-9a-f]{40}$")
# The uploads of a run that never comes back go by themselves.
UPLOAD_SECONDS = 7 * 24 * 3600
REFUSED_FILE = (400, 413)


@dataclass(frozen=True)
class Video:
    name: str
    """As it was typed, or its URL."""
    path: Path | None = None

    @property
    def identity(self) -> object:
        """Changes when a file does, and holds no password."""
        if self.path is None:
            return without_password(self.name)
        status = self.path.stat()
        return [str(self.path), status.st_size, status.st_mtime_ns]


def videos_in(names: Sequence[str]) -> list[Video]:
    """A file that is named twice counts once."""
    videos: dict[object, Video] = {}
    try:
        for video in (video for name in names for video in _found(name)):
            videos.setdefault(video.path or video.name, video)
    except OSError as error:
        raise SettingsError(explain(error)) from error
    return list(videos.values())


def _found(name: str) -> Iterator[Video]:
    if ELSEWHERE.match(name):
        yield Video(name)
    elif name and local_path(name).is_file():
        yield Video(name, local_path(name))
    elif name and local_path(name).is_dir():
        videos = media_in(name, "video", VIDEO_SUFFIXES)
        yield from (Video(str(file), file.resolve()) for file in videos)
    else:
        raise SettingsError(f"There is no file or folder {without_password(name)!r}.")


async def entries_for(gateway: Gateway, videos: Sequence[Video], purpose: str) -> list[Json]:
    """The request's `videos`. What an earlier run has uploaded under this `purpose` is not sent again."""
    listed = await gateway.retrying(gateway.call, "GET", "/v1/files", params={"purpose": purpose})
    uploaded, entries = {file["filename"]: file["id"] for file in listed["data"]}, list[Json]()
    options = {"purpose": purpose, "expires_after": json.dumps({"seconds": UPLOAD_SECONDS})}
    with progress_bars() as bars:
        bar = bars.add_task("Uploading", total=len(videos), detail="")
        for number, video in enumerate(videos):
            if video.path is None:
                entries.append({"url": video.name})
                continue
            entry = {"name": as_text(video.name)}
            bars.update(bar, completed=number, detail=entry["name"])
            try:
                known = uploaded.get(label := str(number))
                entry["file_id"] = known or await gateway.retrying(gateway.upload, video.path, label, **options)
            except OSError as error:
                entry["error"] = f"it cannot be read: {error.strerror}."
            except RequestFailed as error:
                if error.status not in REFUSED_FILE:
                    raise
                entry["error"] = str(error).removeprefix(f"{video.path}: ")
            entries.append(entry)
    return entries
