"""Asks a running gateway or a reasoner of its own, once or window by window, and shows the answers."""

import asyncio
import json
import logging
import os
import signal
import sys
import tempfile
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TextIO

from app.chat.frame_cache import FrameCache
from app.chat.replies import Transcript
from app.chat.service import ChatService
from app.client.ask.question import Question, local_path, response_format
from app.client.ask.windows import Windowing, answered_windows, holds_answers
from app.client.gateway import Json, RequestFailed, connect
from app.client.output import append_line, say
from app.config.settings import ReasonerOptions, Settings, SettingsError, as_settings_error
from app.fleet.fleet import Fleet
from app.fleet.startup import prepare
from app.media.reader import MediaReader
from app.planning.models import operator_sampling
from app.schemas.chat import ChatBody
from engines.base.errors import EngineLost, InvalidInput, StartFailed
from engines.base.validation import validate
from engines.media.images import probe_image
from engines.media.items import open_video
from engines.reasoner.fitting.selection import FrameSelection
from storage.stores import Locations

Backend = Callable[[Question], AsyncGenerator[Json]]
"""Streams the answer to a question about the files that it was opened with."""
# The engine batches them, and one is decoded while another is answered.
WINDOWS_AT_ONCE = 4


@asynccontextmanager
async def running_gateway(url: str, key: str | None, question: Question) -> AsyncIterator[Backend]:
    """Removes its uploads at the end."""
    async with connect(url, key) as gateway, AsyncExitStack() as uploads:
        await gateway.wait_until_ready(question.model)
        ids = {}
        for name, path in question.files.items():
            ids[name] = await gateway.upload(path)
            uploads.push_async_callback(gateway.discard_upload, ids[name])
        yield lambda asked: gateway.events("/v1/chat/completions", asked.request(ids) | {"model": question.model})


@asynccontextmanager
async def own_engine(settings: Settings, question: Question) -> AsyncIterator[Backend]:
    """Opens no port and leaves the data folder alone, so it can run beside a server."""
    only_the_first = settings.model_copy(update={"reasoners": settings.reasoners and settings.reasoners[:1]})
    with tempfile.TemporaryDirectory() as scratch:
        deployment = prepare(only_the_first, Path(scratch))
        if not deployment.reasoners:
            raise StartFailed("There is no reasoner to ask. Name one with --reasoner, or pass --url.")
        (plan,) = deployment.reasoners
        fleet = Fleet(deployment, Locations(Path(scratch), Path(scratch)), "ask")
        reasoner = await fleet.reasoners[plan.name].start_once()
        reader, cache = MediaReader(settings, Path(scratch)), FrameCache(settings.frame_cache_bytes)
        chat = ChatService(reasoner, plan.model.family, plan.model.sampling, reader, cache)
        urls = {name: path.as_uri() for name, path in question.files.items()}

        async def stream(asked: Question) -> AsyncGenerator[Json]:
            first, rest = await (await chat.chat(validate(ChatBody, asked.request(urls) | {"stream": True}))).stream()
            async with aclosing(rest):
                yield first
                async for chunk in rest:
                    yield chunk

        try:
            yield stream
        finally:
            reader.close()
            await asyncio.to_thread(reasoner.shutdown)


@dataclass(frozen=True)
class Ask:
    question: Question
    open_backend: Callable[[Question], AbstractAsyncContextManager[Backend]]
    output: Path | None
    verbose: bool

    def run(self, windowing: Windowing | None) -> None:
        _check(self.question)
        if not self.verbose:
            logging.getLogger("app").setLevel(logging.WARNING)
            logging.getLogger("app.fleet.downloads").setLevel(logging.INFO)
            os.environ.setdefault("VLLM_LOGGING_LEVEL", "ERROR")
        # So that uploads are removed and the engine is shut down.
        signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
        try:
            with _own_stdout() as stdout:
                asyncio.run(self._by_window(windowing, stdout) if windowing else self._once(stdout))
        except (RequestFailed, InvalidInput, EngineLost) as error:
            raise StartFailed(self.question.with_file_names(str(error))) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            raise StartFailed(f"{error.filename or self.output}: {error.strerror}.") from error

    async def _once(self, stdout: TextIO) -> None:
        if self.output and not os.access(self.output.parent, os.W_OK):
            raise SettingsError(f"Cannot write to {self.output}. Check its folder.")
        if self.output and holds_answers(self.output):
            raise SettingsError(f"{self.output} holds the answers of a run with --window. Choose another --output.")
        async with self.open_backend(self.question) as backend:
            reply = await _reply(backend, self.question, stdout)
        print(file=stdout, flush=True)
        self._remark(reply, self.question)
        if self.output:
            await asyncio.to_thread(self.output.write_text, reply.answer + "\n", encoding="utf-8")

    async def _by_window(self, windowing: Windowing, stdout: TextIO) -> None:
        question, output = self.question, self.output
        windows, fingerprint = list(windowing.cut(question)), windowing.fingerprint(question)
        sizes = {video: local_path(video).stat().st_size for video in question.videos}
        with answered_windows(output, fingerprint) as answered:
            waiting = deque(w for w in windows if (local_path(w.video), w.start, w.end) not in answered)
            done = len(windows) - len(waiting)
            kept = f"{done} of {len(windows)} windows are in {output}."
            say(kept if output else "Pass --output to be able to resume.")
            if not waiting:
                return
            running: deque[asyncio.Task[Transcript]] = deque()
            async with self.open_backend(replace(question, videos=[window.video for window in waiting])) as backend:
                try:
                    for number, window in enumerate(list(waiting), start=done + 1):
                        while waiting and len(running) < WINDOWS_AT_ONCE:
                            running.append(asyncio.create_task(_reply(backend, waiting.popleft().narrow(question))))
                        reply = await running.popleft()
                        line = window._asdict() | vars(reply) | {"reasoning": reply.reasoning or None}
                        line |= {"run": fingerprint, "bytes": sizes[window.video]}
                        if output:
                            append_line(output, line)
                        else:
                            print(json.dumps(line), file=stdout, flush=True)
                        say(f"[{number}/{len(windows)}] {window.video} {window.start:g}-{window.end:g} s")
                        self._remark(reply, window.narrow(question), is_window=True)
                finally:
                    for task in running:
                        task.cancel()
                    await asyncio.gather(*running, return_exceptions=True)

    def _remark(self, reply: Transcript, question: Question, *, is_window: bool = False) -> None:
        for name, seen in zip([*question.images, *question.videos], reply.media, strict=True):
            if self.verbose:
                say(f"{name}: {_describe(seen)}")
            if is_window and (cut := seen["reduced"].get("frames")):
                remedy = "A shorter --window keeps them all."
                say(f"Warning: {cut['by']} left {cut['to']} of {cut['from']} frames. {remedy}")
        for warning in reply.warnings:
            say(f"Warning: {question.with_file_names(warning)}")
        if reply.finish_reason == "length":
            say("Warning: the answer was cut off. Raise --max-tokens, or the context.")


def _describe(seen: Json) -> str:
    times = seen["timestamps"]
    frames = f"{seen['frames']} frames from {times[0]:g} to {times[-1]:g} s, " if seen["type"] == "video" else ""
    cuts = [f"; {what} cut from {cut['from']} by {cut['by']}" for what, cut in seen["reduced"].items()]
    return f"{frames}{seen['width']}x{seen['height']}, {seen['tokens']} tokens{''.join(cuts)}"


async def _reply(backend: Backend, question: Question, stdout: TextIO | None = None) -> Transcript:
    """With `stdout`, the answer is shown as it comes, and the thinking on standard error."""
    reply = Transcript()
    async with aclosing(backend(question)) as chunks:
        async for chunk in chunks:
            for choice in chunk["choices"] if stdout else ():
                thinking, answer = (choice["delta"].get(name) or "" for name in ("reasoning", "content"))
                ends_thinking = answer and (reply.reasoning or thinking) and not reply.answer
                print(thinking, end="\n\n" if ends_thinking else "", file=sys.stderr, flush=True)
                print(answer, end="", file=stdout, flush=True)
            reply.add(chunk)
    return reply


def request_vision(flags: Json) -> FrameSelection:
    with as_settings_error("Bad flag: "):
        return operator_sampling(validate(ReasonerOptions, flags), FrameSelection())


def request_fields(flags: Json, schema: Path | None = None) -> Json:
    with as_settings_error("Bad flag: "):
        body = validate(ChatBody, flags | {"messages": [{"role": "user", "content": ""}]})
    return {name: getattr(body, name) for name, text in flags.items() if text is not None} | response_format(schema)


def _check(question: Question) -> None:
    """Mistakes are found now, and not after minutes of loading or uploading."""
    for name, path in question.files.items():
        if not path.is_file():
            raise SettingsError(f"There is no file {name!r}.")
        with as_settings_error(f"{name}: "):
            if name in question.images:
                probe_image(path)
            if name in question.videos:
                open_video(path)


@contextmanager
def _own_stdout() -> Iterator[TextIO]:
    """vLLM and its processes log to standard output, which is for answers alone."""
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as stdout:
        os.dup2(2, 1)
        try:
            yield stdout
        finally:
            sys.stdout.flush()
            os.dup2(stdout.fileno(), 1)
