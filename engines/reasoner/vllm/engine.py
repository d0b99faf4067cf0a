"""The reasoner on vLLM's AsyncLLMEngine, behind vLLM's own chat layer."""

import asyncio
import copy
import os
import re
from argparse import Namespace
from collections import defaultdict
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from typing import Any

import numpy as np
from cachetools import LRUCache
from PIL import Image
from prometheus_client import REGISTRY, Metric
from starlette.datastructures import State
from vllm import AsyncEngineArgs, AsyncLLMEngine
from vllm.entrypoints.chat_utils import load_chat_template
from vllm.entrypoints.launchers.api_server.app_state import init_app_state
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.entrypoints.openai.completion.protocol import CompletionRequest
from vllm.entrypoints.serve.engine.protocol import ErrorResponse
from vllm.entrypoints.serve.exception_handling.error_response import create_error_response
from vllm.renderers.hf import resolve_chat_template
from vllm.usage.usage_lib import UsageContext

from engines.base.control_tokens import MARK, added_tokens
from engines.base.errors import EngineLost, InvalidInput
from engines.base.processes import explained_start
from engines.base.validation import validate
from engines.reasoner.grammar import CALL, TAGS
from engines.reasoner.interface import Abilities, Json, Media, Prompt, ReasonerSpec, TimedFrames, image_tokens_by_trial
from engines.reasoner.plain_text import with_invisible_marks
from engines.reasoner.replies import chunks_of, translated
from engines.reasoner.thinking import THINK
from engines.reasoner.vllm import arguments as vllm_arguments
from engines.reasoner.vllm.hooks import CONNECTOR, register_qwen2_5_processor, register_qwen3_processor, request_media
from engines.reasoner.vllm.renderer import plain_text_for

# Text past this is not counted, where it cannot fit in any case.
COUNTED_CHARACTERS = 2_000_000
REMEMBERED_SIZES = 4096


class VllmReasoner:
    def __init__(self, spec: ReasonerSpec) -> None:
        """Blocks while the model loads."""
        os.environ["VLLM_MEDIA_CONNECTOR"] = CONNECTOR
        self._spec = spec
        if spec.family.tells_time_by == "positions":
            register_qwen2_5_processor()
        if spec.family.tells_time_by == "markers":
            register_qwen3_processor()
        arguments = vllm_arguments.for_engine(spec)
        with explained_start():
            # The context selects the batch sizes that `vllm serve` has.
            self._engine = AsyncLLMEngine.from_engine_args(
                AsyncEngineArgs.from_cli_args(arguments), usage_context=UsageContext.OPENAI_API_SERVER
            )
        # The next engine to start takes these out of the global registry, but they go on counting.
        self._collectors = [
            found for found in REGISTRY._collector_to_names if getattr(found, "_name", "").startswith("vllm:")
        ]
        self._serving = State()
        try:
            self.abilities = self._find_abilities(arguments)
            arguments.tool_call_parser = self.abilities.tool_parser
            arguments.enable_auto_tool_choice = self.abilities.tool_parser is not None
            # A coroutine in name only, which blocks for seconds while it warms up the processors.
            asyncio.run(init_app_state(self._engine, self._serving, arguments, ("generate",)))
        except BaseException:
            self.shutdown()
            raise
        self._plain_text = plain_text_for(self._engine.renderer.tokenizer)
        self._drops_marks = not self.text_tokens(MARK)
        self._image_tokens: LRUCache[tuple[int, int], int] = LRUCache(REMEMBERED_SIZES)
        # The tool parser looks at every token, even of a request that has no tools.
        self._chat_without_tools = copy.copy(self._serving.openai_serving_chat)
        if not self.abilities.splits_thinking:
            self._chat_without_tools.parser_cls = None

    @property
    def running_requests(self) -> int:
        return int(self._engine.output_processor.get_num_unfinished_requests())

    def text_tokens(self, text: str, *, as_prompt: bool = False) -> int:
        tokenizer = self._engine.renderer.tokenizer
        longest = max(COUNTED_CHARACTERS, (self.abilities.max_model_len + 1) * tokenizer.max_chars_per_token)
        return len(tokenizer.encode(text[:longest], add_special_tokens=as_prompt))

    async def image_tokens(self, size: tuple[int, int]) -> int:
        if size not in self._image_tokens:
            with self._translating({}):
                self._image_tokens[size] = await image_tokens_by_trial(size, self._prompt_tokens)
        return self._image_tokens[size]

    async def measure(self, request: Json) -> Prompt:
        """With vLLM's own template, and without troubling the engine core."""
        chat = self._serving.online_renderer
        with self._translating(request):
            parsed = self._chat_request(request)
            tools = [tool.model_dump() for tool in parsed.tools] if parsed.tools else None
            options = parsed.build_chat_params(chat.chat_template, chat.chat_template_content_format)
            options = options.with_defaults(chat.default_chat_template_kwargs | {"tools": tools, "tokenize": False})
            request_media.set((_placeholder_media(request["messages"]), self._spec.family))
            _, prompt = await chat.renderer.render_messages_async(parsed.messages, options)
            if "prompt_token_ids" in prompt:
                return Prompt(len(prompt["prompt_token_ids"]), opens_thought=False)
            text = prompt["prompt"]
            return Prompt(await asyncio.to_thread(self.text_tokens, text), text[-100:].rstrip().endswith(THINK))

    async def complete(self, request: Json, media: Media) -> Json:
        return dict((await self._submit(request, media)).model_dump(mode="json"))

    async def stream(self, request: Json, media: Media) -> AsyncGenerator[Json]:
        async with aclosing(await self._submit(request, media)) as events:
            async for chunk in chunks_of(events, request, self._translate):
                yield chunk

    def metrics(self) -> list[Metric]:
        return [family for collector in self._collectors for family in collector.collect()]

    def is_alive(self) -> bool:
        return not self._engine.errored

    def shutdown(self) -> None:
        self._engine.shutdown()

    def _find_abilities(self, arguments: Namespace) -> Abilities:
        config, tokenizer = self._engine.vllm_config, self._engine.renderer.tokenizer
        model = config.model_config
        template = resolve_chat_template(tokenizer, load_chat_template(arguments.chat_template), [], model_config=model)
        lists_tools = re.search(r"\btools\b", template or "") is not None
        parser = arguments.tool_call_parser or _tool_parser(template if lists_tools else CALL)
        constraints = config.structured_outputs_config
        takes_media = self._engine.input_processor.supports_mm_inputs
        limits = self._engine.renderer.get_mm_processor().info.allowed_mm_limits if takes_media else {}
        vocabulary = tokenizer.get_vocab()
        return Abilities(
            max_model_len=model.max_model_len,
            encoder_tokens=self._engine.input_processor.mm_encoder_cache_size,
            max_items={kind: limits.get(kind, 0) for kind in ("image", "video")},
            tool_parser=parser if self._spec.arguments.get("enable_auto_tool_choice", True) else None,
            template_lists_tools=lists_tools,
            # With a reasoning parser, vLLM itself holds a constraint back until the thought is over.
            takes_lark=constraints.backend == "guidance" and not constraints.reasoning_parser,
            # Speculative decoding rolls a grammar back, which one that counts tokens cannot do.
            can_cut_thinking=config.speculative_config is None,
            takes_priority=config.scheduler_config.policy == "priority",
            splits_thinking=bool(constraints.reasoning_parser),
            tag_ids={tag: vocabulary[tag] for tag in TAGS if tag in vocabulary},
            control_tokens=frozenset(added_tokens(tokenizer)),
            operator_sampling=frozenset(model.override_generation_config),
        )

    async def _prompt_tokens(self, request: Json, media: Media) -> int:
        request_media.set((media, self._spec.family))
        # The cache mirrors the engine's, so it must hold only what the engine has been sent.
        _, (prompt,) = await self._serving.online_renderer.render_chat(
            ChatCompletionRequest(**request), skip_mm_cache=True
        )
        return len(prompt["prompt_token_ids"])

    def _chat_request(self, request: Json) -> ChatCompletionRequest:
        if request.get("tool_choice") == "none" and self._serving.online_renderer.exclude_tools_when_tool_choice_none:
            request = request | {"tools": None}
        request = self._plain_text.request(request)
        return validate(ChatCompletionRequest, request if self._drops_marks else with_invisible_marks(request))

    async def _submit(self, request: Json, media: Media) -> Any:
        ours: Json = {"model": self._spec.name}
        if media and self._spec.family.takes_video:
            ours["mm_processor_kwargs"] = {"do_resize": False}
        request_media.set((media, self._spec.family))
        with self._translating(request):
            if "messages" in request:
                chat = self._serving.openai_serving_chat if request.get("tools") else self._chat_without_tools
                reply = await chat.create_chat_completion(self._chat_request(request | ours))
            else:
                completion = self._serving.openai_serving_completion
                reply = await completion.create_completion(validate(CompletionRequest, request | ours))
        if isinstance(reply, ErrorResponse):
            raise self._translate(reply.error.model_dump(), request)
        return reply

    @contextmanager
    def _translating(self, request: Json) -> Iterator[None]:
        try:
            yield
        except InvalidInput:
            raise
        except Exception as error:
            raise self._translate(create_error_response(error).error.model_dump(), request) from error

    def _translate(self, error: Json, request: Json) -> Exception:
        return translated(error, request) if self.is_alive() else EngineLost(error["message"])


def _tool_parser(template: str) -> str | None:
    """A template shows the format in which its model calls tools."""
    if "<function=" in template:
        return "qwen3_coder"
    return "hermes" if CALL in template else None


def _placeholder_media(messages: list[Json]) -> Media:
    """Rendering a template never looks at the media."""
    media: Media = defaultdict(lambda: Image.new("RGB", (1, 1)))
    for message in messages:
        for part in message["content"] if isinstance(message.get("content"), list) else ():
            if part["type"] == "video_url":
                media[part["video_url"]["url"]] = TimedFrames(np.zeros((1, 1, 1, 3), np.uint8), [0], 1)
    return media
