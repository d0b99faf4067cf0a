"""A question about videos and images, and the chat request for it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from app.client.gateway import Json
from app.client.output import from_shell
from app.config.documents import read_table, read_text
from app.config.settings import SettingsError, as_settings_error
from engines.base.validation import StrictModel, validate
from engines.reasoner.fitting.selection import FrameSelection

SCHEMA_WORDS = {"type", "properties", "items", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"}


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
    """Of the chat request."""
    vision: FrameSelection = field(default_factory=FrameSelection)
    model: str | None = None

    @property
    def files(self) -> dict[str, Path]:
        """The videos and images that are not URLs."""
        names = (name for name in (*self.videos, *self.images) if not name.lower().startswith(("http://", "https://")))
        return {name: local_path(name) for name in names}

    def request(self, locations: Mapping[str, str]) -> Json:
        """`locations` has what the request calls a local file: a URL or an id."""
        content: list[Json] = [{"type": "image_url", "image_url": locations.get(name, name)} for name in self.images]
        content += [{"type": "video_url", "video_url": locations.get(name, name)} for name in self.videos]
        system = [{"role": "system", "content": self.system_prompt}] if self.system_prompt else []
        user = {"role": "user", "content": [*content, {"type": "text", "text": self.user_prompt}]}
        return {"messages": [*system, user], **self.fields, **vision_fields(self.vision)}

    def with_file_names(self, message: str) -> str:
        """In place of the paths into the request by which a gateway's message names them."""
        place = f"messages[{int(bool(self.system_prompt))}].content"
        for index, name in enumerate([*self.images, *self.videos]):
            kind = "image" if index < len(self.images) else "video"
            message = message.replace(f"{place}[{index}].{kind}_url", name)
        return message


def local_path(name: str) -> Path:
    return Path(name).expanduser().resolve()


def read_prompts(file: Path | None, question: str | None) -> tuple[str, str]:
    with as_settings_error(f"Bad prompt in {file}: "):
        prompts = validate(PromptFile, read_table(file.expanduser()) if file else {})
    if not (user_prompt := from_shell(question or prompts.user_prompt).strip()):
        raise SettingsError("There is nothing to ask. Pass --question, or --prompt with a user_prompt.")
    return prompts.system_prompt.strip(), user_prompt


def response_format(schema_file: Path | None) -> Json:
    """The request's field for a JSON schema, which may come in OpenAI's wrapping."""
    if schema_file is None:
        return {}
    try:
        schema = json.loads(read_text(schema_file.expanduser()))
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{schema_file} is not valid JSON: {error}.") from error
    for wrapping in ("response_format", "json_schema", "schema"):
        schema = schema.get(wrapping, schema) if isinstance(schema, dict) else schema
    if not (isinstance(schema, dict) and schema.keys() & SCHEMA_WORDS):
        raise SettingsError(f'{schema_file} should hold a JSON schema, such as {{"type": "object", "properties": …}}.')
    return {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}


def vision_fields(vision: FrameSelection) -> Json:
    fields = vision.given()
    if size := fields.pop("size", None):
        fields["resized_width"], fields["resized_height"] = size
    summed = {
        "shortest_edge": fields.pop("min_summed_pixels", None),
        "longest_edge": fields.pop("max_summed_pixels", None),
    }
    return fields | ({"size": summed} if any(summed.values()) else {})
