"""Reads a chat request that asks for a video or an image as the render that it stands for."""

from typing import Annotated, Any, Literal

from pydantic import Field

from app.schemas.chat import ChatBody, StreamOptions
from app.schemas.generation import REFERENCES, ImageBody, OnlyOne, VideoBody
from app.schemas.messages import MediaUrl, Message, Part
from app.schemas.replayed import own_field_warnings
from engines.base.errors import InvalidInput
from engines.base.validation import StrictModel, agreed, validate

Fields = dict[str, Any]


class Conversation(StrictModel):
    messages: Annotated[list[Message], Field(min_length=1)]
    modalities: list[Literal["text", "image", "video"]]
    stream: bool = False
    stream_options: StreamOptions | None = None

    def prompt(self) -> str:
        content = self._last_user_message()[1]
        prompt = content if isinstance(content, str) else "\n".join(part.text for part in content if part.text)
        if not prompt:
            raise InvalidInput("messages", "the last user message is the prompt, and it has no text. Add some.")
        return prompt

    def reference(self) -> tuple[str, str, float | None] | None:
        """The field, the location and the source_fps of the last user message's media."""
        place, content = self._last_user_message()
        found = None
        for index, part in enumerate([] if isinstance(content, str) else content):
            if (media := part.media) is None:
                continue
            param = f"messages[{place}].content[{index}].{part.type}"
            if found or isinstance(media, list):
                raise InvalidInput(param, "Cosmos3 starts from one image or one video. Send just that.")
            options = part.frame_options() | (media.frame_options() if isinstance(media, MediaUrl) else {})
            found = param, media.location, options.pop("source_fps", None)
            if options:
                raise InvalidInput(param, f"{next(iter(options))} has no effect on a reference. Remove it.")
        return found

    def _last_user_message(self) -> tuple[int, str | list[Part]]:
        users = [(place, message.content) for place, message in enumerate(self.messages) if message.role == "user"]
        return users[-1] if users else (0, "")


class _OneTake(StrictModel):
    n: OnlyOne | None = None


def flattened(fields: Fields) -> Fields:
    """An SDK spreads `extra_body` over the top level. Clients with none send it as it is."""
    extra = fields.pop("extra_body", None)
    if not isinstance(extra, dict | None):
        raise InvalidInput("extra_body", "should be an object.")
    return fields | {name: agreed(name, fields.get(name), value) for name, value in (extra or {}).items()}


def asks_for_a_render(fields: Fields) -> bool:
    modalities = fields.get("modalities")
    return isinstance(modalities, list) and ("video" in modalities or "image" in modalities)


def read_render(fields: Fields) -> tuple[Conversation, VideoBody | ImageBody, list[str]]:
    """With warnings for what a render does not use."""
    chat = validate(Conversation, {name: fields.pop(name, None) for name in Conversation.model_fields})
    if {"video", "image"} <= set(chat.modalities):
        raise InvalidInput("modalities", "a reply has a video or images, and not both. Ask for one.")
    kind: type[VideoBody] | type[ImageBody] = VideoBody if "video" in chat.modalities else ImageBody
    fields["n"] = agreed("n", fields.get("n"), fields.pop("num_outputs_per_prompt", None))
    if kind is VideoBody:
        validate(_OneTake, {"n": fields.pop("n", None)})
    text_only = (ChatBody.model_fields.keys() - kind.model_fields.keys()) | {"response_format"}
    unused = sorted(name for name in text_only if fields.pop(name, None) is not None)
    warnings = [f"These have no effect on a render: {', '.join(unused)}."] if unused else []
    warnings += own_field_warnings(chat)
    if len(chat.messages) > 1:
        warnings.append("Only the last user message is read.")

    prompt, reference = chat.prompt(), chat.reference()
    if "prompt" in fields:
        raise InvalidInput("prompt", "the last user message is the prompt. Remove it.")
    if reference and kind is ImageBody:
        raise InvalidInput(reference[0], "Cosmos3 makes images from text alone. Remove it, or ask for a video.")
    if reference and (twice := [name for name in REFERENCES if fields.get(name) is not None]):
        raise InvalidInput(twice[0], "the message has a reference too. Send one.")
    if reference:
        fields["video_reference" if "video" in reference[0].rpartition(".")[2] else "input_reference"] = reference[1]
        fields["source_fps"] = agreed("source_fps", fields.get("source_fps"), reference[2])
    fields["prompt"] = prompt
    body = validate(VideoBody, fields) if kind is VideoBody else validate(ImageBody, fields)
    return chat, body, warnings
