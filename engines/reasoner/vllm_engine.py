"""The reasoner on vLLM's AsyncLLMEngine, behind vLLM's own chat layer."""

import asyncio
import json
import os
import re
from argparse import Namespace
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from starlette.datastructures import State
from vllm import AsyncEngineArgs, AsyncLLMEngine
from vllm.entrypoints.launchers.api_server.app_state import init_app_state
from vllm.entrypoints.launchers.cli_args import make_arg_parser
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.entrypoints.serve.engine.protocol import ErrorResponse
from vllm.entrypoints.serve.exception_handling.error_response import create_error_response
from vllm.utils.argparse_utils import FlexibleArgumentParser

from engines.errors import EngineLost, InvalidInput
from engines.reasoner.interface import Json, Media, ReasonerSpec
from engines.reasoner.vllm_hooks import CONNECTOR, request_media
from engines.validation import validate


class VllmReasoner:
    def __init__(self, spec: ReasonerSpec) -> None:
        """Blocks while the model loads."""
        os.environ["VLLM_MEDIA_CONNECTOR"] = CONNECTOR
        self._spec = spec
        arguments = _arguments(spec)
        self._engine = AsyncLLMEngine.from_engine_args(AsyncEngineArgs.from_cli_args(arguments))
        self._serving = State()
        try:
            # A coroutine in name only, which blocks for seconds while it warms up the processors.
            asyncio.run(init_app_state(self._engine, self._serving, arguments, ("generate",)))
        except BaseException:
            self.shutdown()
            raise

    @property
    def max_model_len(self) -> int:
        return int(self._engine.model_config.max_model_len)

    @property
    def running_requests(self) -> int:
        return int(self._engine.output_processor.get_num_unfinished_requests())

    async def complete(self, request: Json, media: Media) -> Json:
        return dict((await self._submit(request, media)).model_dump(mode="json"))

    async def stream(self, request: Json, media: Media) -> AsyncGenerator[Json]:
        unfinished = request.get("n", 1)
        async with aclosing(await self._submit(request, media)) as events:
            async for event in events:
                data = event.removeprefix("data: ").strip()
                if data == "[DONE]":
                    continue
                chunk = json.loads(data)
                if "error" in chunk:
                    raise self._translate(chunk["error"], request)
                unfinished -= sum(bool(choice.get("finish_reason")) for choice in chunk["choices"])
                yield chunk
        if unfinished:
            # vLLM drops the error of a request that fails before its first token.
            raise RuntimeError("vLLM ended a stream without finishing it.")

    def is_alive(self) -> bool:
        return not self._engine.errored

    def shutdown(self) -> None:
        self._engine.shutdown()

    async def _submit(self, request: Json, media: Media) -> Any:
        ours: Json = {"model": self._spec.name}
        if self._spec.family.takes_video:
            ours["mm_processor_kwargs"] = {"do_resize": False}
        request_media.set(media)
        try:
            parsed = validate(ChatCompletionRequest, request | ours)
            reply = await self._serving.openai_serving_chat.create_chat_completion(parsed)
        except InvalidInput:
            raise
        except Exception as error:
            raise self._translate(create_error_response(error).error.model_dump(), request) from error
        if isinstance(reply, ErrorResponse):
            raise self._translate(reply.error.model_dump(), request)
        return reply

    def _translate(self, error: Json, request: Json) -> Exception:
        message = re.sub(r" \(parameter=.*\)$", "", error["message"])
        if not self.is_alive():
            return EngineLost(message)
        if error["code"] >= 500:
            return RuntimeError(message)
        if error.get("param") in ("input_text", "input_tokens"):
            return InvalidInput("messages", message, "context_length_exceeded")
        # vLLM names some fields its own way and others not at all.
        suspects = [error.get("param"), *re.findall(r"\w+_\w+", message), "response_format", "structured_outputs"]
        return InvalidInput(next((name for name in suspects if name in request), "messages"), message)


def _arguments(spec: ReasonerSpec) -> Namespace:
    # "auto" is the model's whole context, or as much of it as the KV cache holds.
    flags = ["--model", spec.source, "--served-model-name", spec.name]
    flags += ["--max-model-len", str(spec.max_model_len or "auto"), "--enable-prompt-tokens-details"]
    # Left on "auto", vLLM picks a backend for each request but keeps using the first one that it built.
    flags += ["--structured-outputs-config", json.dumps({"backend": "guidance"})]
    if spec.gpu_memory_utilization is not None:
        flags += ["--gpu-memory-utilization", str(spec.gpu_memory_utilization)]
    if spec.family.tile_side is not None:
        flags += ["--mm-processor-kwargs", json.dumps({"size": {"longest_edge": spec.family.tile_side}})]
    if not spec.on_gpu:
        flags += ["--enforce-eager", "--distributed-executor-backend", "uni"]
    arguments: Namespace = make_arg_parser(FlexibleArgumentParser()).parse_args(flags)
    return arguments
