"""What `ask` asks, and the chat request for it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from app.config.documents import read_table
from app.config.settings import ReasonerOptions, SettingsError
from app.config.vision import operator_sampling
from app.schemas.chat import ChatBody
from engines.base.errors import InvalidInput
from engines.base.validation import StrictModel, validate
from engines.reasoner.fitting.selection import FrameSelection
from engines.reasoner.interface import Json


class PromptFile(StrictModel):
    system_prompt: str = ""
    user_prompt: str = ""


@dataclass(frozen=True)
class Question:
    system_prompt: str
    user_prompt: str
    videos: list[str]
    images: list[str]
    fields: Mapping[str, Any]
    """Of the chat request. None is not set."""
    vision: FrameSelection
    model: str | None

    def check(self) -> None:
        """Mistakes are found now, and not after minutes of loading or uploading."""
        for name in (*self.videos, *self.images):
            if not is_url(name) and not local_path(name).is_file():
                raise SettingsError(f"There is no file {name!r}.")
        try:
            validate(ChatBody, self.request({name: name for name in (*self.videos, *self.images)}))
        except InvalidInput as error:
            raise SettingsError(f"Bad flag: {error}") from error

    def about(self, video: str, start: float, end: float) -> "Question":
        return replace(self, videos=[video], vision=replace(self.vision, start=start, end=end))

    def request(self, locations: Mapping[str, str]) -> Json:
        """`locations` has the URL or file id for each video and image."""
        content: list[Json] = [{"type": "image_url", "image_url": locations[name]} for name in self.images]
        content += [{"type": "video_url", "video_url": locations[name]} for name in self.videos]
        system = [{"role": "system", "content": self.system_prompt}] if self.system_prompt else []
        user = {"role": "user", "content": [*content, {"type": "text", "text": self.user_prompt}]}
        fields = {name: value for name, value in self.fields.items() if value is not None}
        return {"messages": [*system, user], **fields, **_as_fields(self.vision)}


def is_url(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


def local_path(name: str) -> Path:
    return Path(name).expanduser().resolve()


def read_prompts(file: Path | None, question: str | None) -> tuple[str, str]:
    try:
        prompts = validate(PromptFile, read_table(file.expanduser()) if file else {})
    except InvalidInput as error:
        raise SettingsError(f"Bad prompt in {file}: {error}") from error
    if not (user_prompt := (question or prompts.user_prompt).strip()):
        raise SettingsError("There is nothing to ask. Pass --question, or --prompt with a user_prompt.")
    return prompts.system_prompt.strip(), user_prompt


def request_vision(flags: Mapping[str, Any]) -> FrameSelection:
    try:
        return operator_sampling(validate(ReasonerOptions, flags), FrameSelection())
    except InvalidInput as error:
        raise SettingsError(f"Bad flag: {error}") from error


def _as_fields(vision: FrameSelection) -> Json:
    fields = vision.given()
    if size := fields.pop("size", None):
        fields["resized_width"], fields["resized_height"] = size
    summed = {
        "shortest_edge": fields.pop("min_summed_pixels", None),
        "longest_edge": fields.pop("max_summed_pixels", None),
    }
    return fields | ({"size": summed} if any(summed.values()) else {})
