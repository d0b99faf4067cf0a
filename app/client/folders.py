"""Finds the media in a folder."""

import os
import re
from collections.abc import Set
from pathlib import Path

from app.client.output import say
from app.config.settings import SettingsError

VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".mkv", ".webm", ".avi", ".flv", ".wmv", ".asf", ".ogv", ".mxf", ".dv"),
    *(".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".vob", ".dav", ".ivf", ".y4m", ".gif"),
    *(".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"),
}
IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff", ".avif", ".heic", ".heif"}


def media_in(name: str, noun: str, suffixes: Set[str]) -> list[Path]:
    files = [file for file in _files_under(Path(name).expanduser()) if file.is_file()]
    if not (media := [file for file in files if file.suffix.lower() in suffixes]):
        raise SettingsError(f"There is no {noun} in {name}. Name a file itself if its ending is an unusual one.")
    if others := sorted({file.suffix.lower() or "no ending" for file in files} - suffixes):
        say(f"Left out of {name}: {len(files) - len(media):,} with another ending ({', '.join(others[:8])}).")
    return media


def _files_under(folder: Path) -> list[Path]:
    """Without hidden ones. Numbers sort by their value, so that part 10 follows part 9."""

    def fail(error: OSError) -> None:
        raise error

    files = []
    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(files, key=lambda file: [re.sub(r"[0-9]+", lambda n: n[0].zfill(20), part) for part in file.parts])
