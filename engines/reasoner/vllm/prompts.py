"""Measures prompts with vLLM's own templates and processors, without troubling the engine."""

import asyncio
from collections import defaultdict
from typing import Any

import numpy as np
from PIL import Image
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest

from engines.base.validation import validate
from engines.reasoner.family import Family
from engines.reasoner.fitting.parts import media_part, text_part
from engines.reasoner.interface import Json, Media, Prompt, TimedFrames
from engines.reasoner.thinking import THINK
from engines.reasoner.vllm.hooks import request_media

# Text past this is not counted, where it cannot fit in any case.
COUNTED_CHARACTERS = 2_000_000
REMEMBERED_SIZES = 4096


class PromptMeter:
    def __init__(self, online_renderer: Any, family: Family) -> None:
        self._online = online_renderer
        self._renderer = online_renderer.renderer
        self._family = family
        self._image_tokens: dict[tuple[int, int], int] = {}

    def text_tokens(self, text: str, *, as_prompt: bool = False) -> int:
        tokenizer = self._renderer.tokenizer
        longest = max(COUNTED_CHARACTERS, (self._online.model_config.max_model_len + 1) * tokenizer.max_chars_per_token)
        return len(tokenizer.encode(text[:longest], add_special_tokens=as_prompt))

    async def measure(self, request: Json) -> Prompt:
        parsed = validate(ChatCompletionRequest, request)
        leaves_tools_out = parsed.tool_choice == "none" and self._online.exclude_tools_when_tool_choice_none
        tools = [tool.model_dump() for tool in parsed.tools] if parsed.tools and not leaves_tools_out else None
        parameters = parsed.build_chat_params(self._online.chat_template, self._online.chat_template_content_format)
        parameters = parameters.with_defaults(
            self._online.default_chat_template_kwargs | {"tools": tools, "tokenize": False}
        )
        request_media.set((_stand_ins(request["messages"]), self._family))
        _, prompt = await self._renderer.render_messages_async(parsed.messages, parameters)
        if "prompt_token_ids" in prompt:
            return Prompt(len(prompt["prompt_token_ids"]), opens_thought=False)
        text = prompt["prompt"]
        return Prompt(await asyncio.to_thread(self.text_tokens, text), text[-100:].rstrip().endswith(THINK))

    async def image_tokens(self, size: tuple[int, int]) -> int:
        if size not in self._image_tokens:
            if len(self._image_tokens) >= REMEMBERED_SIZES:
                self._image_tokens.clear()
            request_media.set(({"trial": Image.new("RGB", size)}, self._family))
            # With no uuid, since the same one would be taken for the same image.
            image = media_part("image", "trial") | {"uuid": None}
            self._image_tokens[size] = await self._length([image]) - await self._length([])
        return self._image_tokens[size]

    async def _length(self, parts: list[Json]) -> int:
        request = ChatCompletionRequest(
            messages=[{"role": "user", "content": [text_part("."), *parts, text_part(".")]}]
        )
        # The cache mirrors the engine's, so it must hold only what the engine has been sent.
        _, (engine_input,) = await self._online.render_chat(request, skip_mm_cache=True)
        return len(engine_input["prompt_token_ids"])


def _stand_ins(messages: list[Json]) -> Media:
    """Rendering a template never looks at the media."""
    media: Media = defaultdict(lambda: Image.new("RGB", (1, 1)))
    for message in messages:
        for part in message["content"] if isinstance(message.get("content"), list) else ():
            if part["type"] == "video_url":
                media[part["video_url"]["url"]] = TimedFrames(np.zeros((1, 1, 1, 3), np.uint8), [0], 1)
    return media
