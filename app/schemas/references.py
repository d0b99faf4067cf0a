"""The ways in which a render's request names an image, a video or an adapter."""

import re
from typing import Annotated, Any
from urllib.parse import quote

from pydantic import BeforeValidator, Field, model_validator

from app.schemas.fields import Numeric, parse_json_text
from engines.base.validation import StrictModel, agreed


def _as_object(key: str) -> BeforeValidator:
    """Takes an object, its JSON text, a list of one, or a bare string for `key`."""

    def convert(value: Any) -> Any:
        if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            value = parse_json_text(value)
        if isinstance(value, list):
            if len(value) != 1:
                raise ValueError(f"Cosmos3 takes one, and this lists {len(value)}.")
            value = value[0]
        return {key: value} if isinstance(value, str) else value

    return BeforeValidator(convert)


def _url_of(value: Any) -> Any:
    return value["url"] if isinstance(value, dict) and value.keys() == {"url"} else value


Url = Annotated[str, BeforeValidator(_url_of)]


class Location(StrictModel):
    """Whichever key names it, the content says whether it is an image or a video."""

    url: str | None = None
    image_url: Url | None = None
    video_url: Url | None = None
    file_id: str | None = None
    id: str | None = Field(None, description="Of a stored video.")

    @model_validator(mode="after")
    def _names_its_media_once(self) -> "Location":
        if len(self.model_fields_set) != 1:
            raise ValueError("give exactly one of 'image_url', 'video_url', 'file_id' and 'id'.")
        return self

    @property
    def location(self) -> str:
        return self.url or self.image_url or self.video_url or self.file_id or self.id or ""


LORA_SYNONYMS = {
    **dict.fromkeys(("lora_name", "adapter"), "name"),
    **dict.fromkeys(("lora_path", "local_path", "lora_local_path"), "path"),
    "lora_scale": "scale",
    "lora_int_id": "int_id",
}


class LoraChoice(StrictModel):
    name: str | None = None
    path: str | None = Field(None, description="If given, it must be the one that the operator has named.")
    scale: Annotated[float, Field(ge=-100, le=100), Numeric] = 1.0
    int_id: int | None = Field(None, description="A cache hint. The gateway numbers adapters itself.")

    @model_validator(mode="before")
    @classmethod
    def _in_one_spelling(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        spelt: dict[str, Any] = {}
        for spelling, value in data.items():
            name = LORA_SYNONYMS.get(spelling, str(spelling))
            spelt[name] = agreed(f"lora.{name}", spelt.get(name), value)
        return spelt


Reference = Annotated[Location, _as_object("url")]
Adapter = Annotated[LoraChoice, _as_object("name")]


# A URL, an id, or the relative URL of stored content.
NOT_A_PATH = re.compile(r"[a-z]{2,5}:|(file-|video_)\w+$|/?v1/(videos|images|files)/[\w-]+/content\b", re.I)


def as_url(location: str) -> str:
    """vLLM-Omni's clients give paths on the server. A relative one counts from --allowed-local-media-path."""
    return location if NOT_A_PATH.match(location) else f"file:{'//' * location.startswith('/')}{quote(location)}"
