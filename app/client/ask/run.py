"""Asks the question, once or window by window, and shows the answers."""

import asyncio
import json
import logging
import os
import signal
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TextIO

from app.client.ask.backends import AskFailed, Backend, own_engine, running_gateway
from app.client.ask.question import Question, is_url, local_path
from app.client.ask.reply import Reply, by_file_name, gather_reply, remark, say
from app.client.ask.windows import Journal, Window, Windowing, is_journal
from app.config.settings import Settings, SettingsError
from app.fleet.fleet import Adapters
from engines.base.errors import BadMedia, StartFailed
from engines.media import videos as videos
from engines.media.images import probe_image

# The engine batches them, and one is decoded while another is answered.
WINDOWS_AT_ONCE = 4

Opening = AbstractAsyncContextManager[Backend]


def run(
    question: Question,
    target: str | Settings,
    windowing: Windowing | None,
    output: Path | None,
    *,
    api_key: str | None,
    verbose: bool,
    adapters: Adapters | None,
) -> None:
    """`target` is a gateway's URL, or the settings of an engine to load."""
    question.check()
    _require_media(question)
    if not verbose:
        logging.getLogger("app").setLevel(logging.WARNING)
        logging.getLogger("app.fleet.downloads").setLevel(logging.INFO)
        os.environ.setdefault("VLLM_LOGGING_LEVEL", "ERROR")
    opening = (
        running_gateway(target, api_key, question.model)
        if isinstance(target, str)
        else own_engine(target, adapters or Adapters())
    )
    # So that uploads are removed and the engine is shut down.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        with _own_stdout() as stdout:
            if windowing is None:
                asyncio.run(_ask_once(question, opening, output, stdout, verbose))
            else:
                asyncio.run(_ask_by_window(question, opening, windowing, output, stdout, verbose))
    except AskFailed as error:
        raise StartFailed(by_file_name(str(error), question)) from error
    except BrokenPipeError:
        raise
    except OSError as error:
        raise StartFailed(f"{error.filename or output}: {error.strerror}.") from error


async def _ask_once(question: Question, opening: Opening, output: Path | None, stdout: TextIO, verbose: bool) -> None:
    if output and not os.access(output.parent, os.W_OK):
        raise SettingsError(f"Cannot write to {output}. Check its folder.")
    if output and is_journal(output):
        raise SettingsError(f"{output} holds the answers of a run with --window. Choose another --output.")
    is_thinking = False

    def show(thinking: str, answer: str) -> None:
        nonlocal is_thinking
        print(thinking, end="\n\n" if answer and (is_thinking or thinking) else "", file=sys.stderr, flush=True)
        is_thinking = (is_thinking or bool(thinking)) and not answer
        print(answer, end="", file=stdout, flush=True)

    async with opening as backend:
        reply = await gather_reply(
            backend, question.request(await _locate(backend, question.videos + question.images)), show
        )
    print(file=stdout, flush=True)
    remark(reply, question, verbose)
    if output:
        await asyncio.to_thread(output.write_text, reply.answer + "\n", encoding="utf-8")


async def _ask_by_window(
    question: Question, opening: Opening, windowing: Windowing, output: Path | None, stdout: TextIO, verbose: bool
) -> None:
    windows, fingerprint = list(windowing.cut(question)), windowing.fingerprint(question)
    sizes = {video: local_path(video).stat().st_size for video in question.videos}
    with Journal(output, fingerprint) if output else nullcontext() as journal:
        waiting = deque(window for window in windows if journal is None or window not in journal)
        done = len(windows) - len(waiting)
        say(f"{done} of {len(windows)} windows are in {output}." if output else "Pass --output to be able to resume.")
        if not waiting:
            return
        async with opening as backend:
            locations = await _locate(backend, [*(window.video for window in waiting), *question.images])
            running: deque[tuple[Window, asyncio.Task[Reply]]] = deque()
            try:
                while waiting or running:
                    while waiting and len(running) < WINDOWS_AT_ONCE:
                        request = question.about(*waiting[0]).request(locations)
                        running.append((waiting.popleft(), asyncio.create_task(gather_reply(backend, request))))
                    window, reply = running[0][0], await running[0][1]
                    running.popleft()
                    line = window._asdict() | vars(reply) | {"reasoning": reply.reasoning or None, "run": fingerprint}
                    line["bytes"] = sizes[window.video]
                    if journal is None:
                        print(json.dumps(line), file=stdout, flush=True)
                    else:
                        journal.add(line)
                    done += 1
                    say(f"[{done}/{len(windows)}] {window.video} {window.start:g}-{window.end:g} s")
                    remark(reply, question.about(*window), verbose, wants_full_detail=True)
            finally:
                for _, task in running:
                    task.cancel()
                await asyncio.gather(*(task for _, task in running), return_exceptions=True)


async def _locate(backend: Backend, names: list[str]) -> dict[str, str]:
    return {name: name if is_url(name) else await backend.locate(local_path(name)) for name in dict.fromkeys(names)}


def _require_media(question: Question) -> None:
    for probe, names in ((probe_image, question.images), (videos.probe, question.videos)):
        for name in (name for name in names if not is_url(name)):
            try:
                probe(local_path(name))
            except BadMedia as error:
                raise SettingsError(f"{name}: {error}") from error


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
