"""A gateway in front of stock vLLM servers, against the same models in a gateway of their own."""

import asyncio
import json
import socket
from contextlib import aclosing, closing, contextmanager, suppress

import httpx
import pytest

from engines.reasoner.family import QWEN3_VL
from engines.reasoner.interface import ReasonerSpec
from engines.reasoner.remote import RemoteReasoner
from tests.cluster.services import free_ports
from tests.real import stock
from tests.real.test_cosmos_reasoners import FORMAT, tokenizer_of
from tests.support.analyses import Analysis
from tests.support.conversations import TYPED, everywhere
from tests.support.gateway import Gateway, chat_body, chunks_of, error_of, eventually, streamed
from tests.support.media import disc, ffmpeg, part, saved, text
from tests.support.videos import RATE_DROP, numbered_video

VIDEO = part("video", numbered_video(RATE_DROP, count=68, fps=30))


@contextmanager
def stock_vllm(forked, model, port, folder, *flags):
    flags += ("--model", model, "--api-key", "theirs", "--host", "127.0.0.1", "--port", port)
    flags += ("--max-model-len", 4096, "--enforce-eager", "--distributed-executor-backend", "uni")
    process = forked.start(stock.serve_vllm, folder / f"vllm-{port}.log", *flags)
    try:
        yield process
    finally:
        process.terminate()
        process.join(60)
        assert not process.is_alive()


@pytest.fixture(scope="module")
def remote(tiny, forked, tmp_path_factory):
    folder, models = tmp_path_factory.mktemp("remote"), tiny.data_dir.parent
    # It never listens, and keeps any other server off its port.
    absent = socket.socket()
    absent.bind(("127.0.0.1", 0))
    second, first = free_ports(2)
    urls = [f"http://127.0.0.1:{port}/v1" for port in (absent.getsockname()[1], second, first)]
    (folder / "cosmos-gateway.toml").write_text(f"""
        generator = "none"
        reasoner_api_key = "theirs"
        reasoners = [
            {{ model = "{models}/tiny-reason2", name = "tiny-reason2", urls = {json.dumps(urls[:2])} }},
            {{ model = "{models}/tiny-reason1", name = "reason1", urls = "{urls[2]}" }},
        ]""")
    probed = ("--max-num-seqs", "16", "--worker-cls", "tests.real.probe.SmallGpuWorker")
    with (
        absent,
        stock_vllm(forked, models / "tiny-reason2", second, folder),
        stock_vllm(forked, models / "tiny-reason1", first, folder, *probed) as reason1,
        Gateway(folder, "--api-key", "ours", key="ours", timeout=tiny.timeout) as gateway,
    ):
        gateway.reason1, gateway.reason2_url = reason1, urls[1]
        yield gateway.ready()


def prompt_of(gateway, *parts, **fields):
    reply = gateway.answer([*parts, text("?")], max_tokens=1, return_token_ids=True, **fields)
    return reply["prompt_token_ids"], reply["media"], reply["model"]


def test_a_remote_model_gets_the_very_prompt_that_our_own_engine_gets(remote, tiny):
    for parts in ([VIDEO | {"fps": 1, "start": 1}, part("image", saved(disc("red")))], [VIDEO | {"num_frames": 41}]):
        assert prompt_of(remote, *parts, reasoning=True) == prompt_of(tiny, *parts, reasoning=True)


def test_typed_control_tokens_are_text_on_a_remote_server_too(remote, tiny):
    tokenizer = tokenizer_of(tiny, "tiny-reason2")
    # A stock server takes tools only with flags, or if none is to be called.
    fields = everywhere(TYPED, VIDEO | {"num_frames": 2}) | {
        "tool_choice": "none",
        "max_tokens": 1,
        "return_token_ids": True,
    }
    there, here = remote.answer(**fields), tiny.answer(**fields)
    assert "U+2060" in there["warnings"][0]
    # Decoding leaves out what is a special token.
    shown = tokenizer.decode(there["prompt_token_ids"]).replace("\N{WORD JOINER}", "")
    assert shown == tokenizer.decode(here["prompt_token_ids"])
    assert shown.replace("\n", "").count(TYPED) == 12


def test_a_remote_qwen2_5_vl_is_told_the_video_s_rate(remote):
    for fps in (4, 1):
        prompt_of(remote, VIDEO, model="reason1", fps=fps)
        assert json.loads((remote.data_dir.parent / "second_per_grid_ts.json").read_text()) == [2 / fps]


@pytest.mark.parametrize("model", ["tiny-reason2", "reason1"])
@pytest.mark.parametrize("count", [1, 2])
def test_long_videos_fit_and_the_answer_may_fill_the_rest(remote, model, count):
    minute = part("video", ffmpeg("-f", "lavfi", "-i", "color=s=1280x720:r=4:d=60", "-preset", "ultrafast"))
    reply = remote.answer([minute] * count, model=model, max_tokens=4096, stop_token_ids=[5], logit_bias={"5": 100})
    assert 2300 < reply["usage"]["prompt_tokens"] < 3200


def test_streams_completions_and_mistakes_pass_through(remote):
    chunks = chunks_of(remote.chat(structured_outputs={"choice": ["yes"]}, stream=True))
    assert (streamed(chunks, "content"), chunks[0]["model"]) == ("yes", "tiny-reason2")
    assert remote.sdk.completions.create(model="reason1", prompt="a", max_tokens=1).usage.prompt_tokens == 1
    error_of(remote.chat(max_tokens=2, min_tokens=5, stream=True), 400, "min_tokens")


def test_an_analysis_is_answered_by_the_server_that_is_up(remote):
    rows = Analysis(remote, question="Is it safe?", window=2, response_format=FORMAT).all_rows()
    assert [type(row["answer"]["safe"]) for row in rows] == [bool] * 4


def test_the_model_is_found_from_the_url_alone(remote, tmp_path):
    flags = ("--reasoner-url", remote.reason2_url, "--reasoner-api-key", "theirs", "--generator", "none")
    with Gateway(tmp_path, *flags) as gateway:
        assert prompt_of(gateway.ready(), VIDEO)[0] == prompt_of(remote, VIDEO)[0]


def test_a_broken_connection_is_made_again_and_an_open_stream_goes_on(remote):
    to_break = [b"break me"]

    async def pipe(reader, writer):
        with closing(writer), suppress(ConnectionError):
            while chunk := await reader.read(2**16):
                if to_break and to_break[0] in chunk:
                    return to_break.clear()
                writer.write(chunk)

    async def relay(reader, writer):
        answers, requests = await asyncio.open_connection("127.0.0.1", httpx.URL(remote.reason2_url).port)
        with suppress(asyncio.CancelledError):
            await asyncio.gather(pipe(reader, requests), pipe(answers, writer))

    async def run():
        with closing(await asyncio.start_server(relay, "127.0.0.1")) as server:
            urls = (f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}",)
            reasoner = await RemoteReasoner.connect(
                ReasonerSpec("a", "", QWEN3_VL, False, {}, None, (), urls, "theirs")
            )
            request = chat_body("a", max_tokens=30, ignore_eos=True, stream=True)
            try:
                async with aclosing(reasoner.stream(request, {})) as stream:
                    await anext(stream)
                    reply = await reasoner.complete(chat_body("break me", max_tokens=1), {})
                    assert (to_break, reply["usage"]["completion_tokens"], reasoner.is_alive()) == ([], 1, True)
                    assert [chunk async for chunk in stream][-1]["choices"][0]["finish_reason"] == "length"
            finally:
                reasoner.shutdown()

    asyncio.run(run())


def test_a_server_that_is_gone_gives_503_and_the_other_model_goes_on(remote):
    remote.reason1.terminate()
    eventually(lambda: remote.chat(model="reason1", max_tokens=1).status_code == 503)
    assert remote.answer(max_tokens=1)["model"] == "tiny-reason2"
