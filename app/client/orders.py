"""A request that has been checked here, with the local files that it names."""

import hashlib
import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from app.client.fields import typed
from app.client.gateway import Json
from app.schemas.generation import REFERENCES, ImageBody, VideoBody
from engines.base.errors import InvalidInput
from engines.base.validation import given_twice, validate
from engines.generator.request import CONTROL_TYPES

Kind = Literal["video", "image"]

BODIES: dict[Kind, type[BaseModel]] = {"video": VideoBody, "image": ImageBody}
UPLOADS = (*REFERENCES, "control_reference", "action")
# The metadata name by which a run finds its jobs, also those whose ids it never learnt.
LABEL = "client_run"
MEDIA_NAMES = {"image": "image_reference", "video": "video_reference"}
SWITCHES = ("true", "false", "1", "0", "yes", "no", "on", "off")


@dataclass(frozen=True)
class Order:
    kind: Kind
    fields: Json
    files: dict[str, Path]
    body: Any
    """As the gateway will read it, without the files."""

    @classmethod
    def of(cls, kind: Kind, given: Json, folder: Path) -> "Order":
        """Paths count from `folder`. Raises InvalidInput."""
        _require_kind(kind, given)
        fields, files = dict(given), {}
        for short, name in MEDIA_NAMES.items():
            if short in fields and fields.setdefault(name, value := fields.pop(short)) != value:
                raise given_twice(short)
        for name in (*UPLOADS, "action_path", *CONTROL_TYPES):
            if _is_path(name, fields.get(name)):
                files[name] = local_file(name.removesuffix("_reference"), fields.pop(name), folder)
        fields = typed(fields, BODIES[kind])
        body: Any = validate(BODIES[kind], fields)
        if kind == "video":
            if LABEL in body.metadata:
                raise InvalidInput("metadata", f"the command uses the name {LABEL} itself. Choose another.")
            fields["metadata"] = body.metadata
        return cls(kind, fields, files, body)

    @property
    def suffix(self) -> str:
        return ".mp4" if self.kind == "video" else f".{self.body.output_format}".replace("jpeg", "jpg")

    def targets(self, output: Path) -> list[Path]:
        count = self.body.n if self.kind == "image" else 1
        return [output] if count == 1 else [output.with_stem(f"{output.stem}-{n}") for n in range(1, count + 1)]

    def fingerprint(self) -> str:
        return fingerprint_of(self.body, {name: digest(path) for name, path in self.files.items()})


def fingerprint_of(body: BaseModel, media: Any) -> str:
    """Of the parsed fields, so that saving a file in another form changes nothing."""
    described = [type(body).__name__, body.model_dump(mode="json", exclude_defaults=True), media]
    return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()


def digest(path: Path) -> str:
    status = path.stat()
    return _digest(path, status.st_size, status.st_mtime_ns)


@cache
def _digest(path: Path, _size: int, _changed: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_remote(location: str) -> bool:
    """A URL, or the id of something that the gateway stores."""
    return bool(re.match(r"(?i)(https?|file)://|data:|(file[-_]|video_)[0-9a-f]{16,}$", location))


def local_file(name: str, written: str, folder: Path) -> Path:
    """Also as Windows writes a path, and with the quotes that its "Copy as path" adds."""
    for spelling in (written, written.strip('"').replace("\\", "/")):
        try:
            if (path := folder / Path(spelling).expanduser()).is_file():
                return path
        except (OSError, RuntimeError) as error:
            raise InvalidInput(name, f"cannot open {written[:200]!r}: {getattr(error, 'strerror', error)}.") from error
    raise InvalidInput(name, f"there is no file {str(path)!r}.")


def _is_path(name: str, value: Any) -> bool:
    if not isinstance(value, str) or is_remote(value) or re.match(r'(?s)\{\s*".*\}$|\[.*\]$', value):
        return False
    return not (name in CONTROL_TYPES and value.lower() in SWITCHES)


def _require_kind(kind: Kind, fields: Json) -> None:
    for name in fields:
        if kind == "image" and name in ("stream", "response_format"):
            raise InvalidInput(name, "the command sets this itself. Remove it.")
        if name in BODIES[kind].model_fields:
            continue
        if kind == "image" and name in (*VideoBody.model_fields, *MEDIA_NAMES):
            raise InvalidInput(name, "it is for videos, and this is an image. Remove it.")
        if name in ImageBody.model_fields:
            raise InvalidInput(name, "it is for images, and this is a video. Remove it.")
