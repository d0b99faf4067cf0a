"""Which of several remote servers answers, against mocks of vLLM's routes."""

import asyncio
import json
import threading
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from types import SimpleNamespace

import httpx
import pytest

from app.fleet import supervisor
from engines.base.errors import EngineLost
from engines.reasoner import remote
from engines.reasoner.family import QWEN3_VL
from engines.reasoner.interface import ReasonerSpec
from engines.reasoner.remote import RemoteReasoner
from tests.support.gateway import chat_body, eventually
from tests.support.web import web_server


def mock_vllm(name, fault=None):
    frozen, never = threading.Event(), threading.Event()

    def answer(path):
        is_chat = "chat" in path
        if fault == "freezes" and (is_chat or frozen.is_set()):
            frozen.set()
            never.wait(20)
        body = {"data": [{"id": "model", "max_model_len": 100}], "count": 1, "answered_by": name}
        return fault if is_chat and isinstance(fault, int) else 200, {}, json.dumps(body).encode()

    return web_server(answer)


def answers(*servers, last_probe_seconds=remote.PROBE_SECONDS):
    async def ask(urls):
        reasoner = await RemoteReasoner.connect(ReasonerSpec("name", "", QWEN3_VL, False, {}, urls=urls))
        reasoner._pool.servers[-1].http.timeout = last_probe_seconds
        try:
            names = []
            for _ in range(4):
                await reasoner.measure(chat_body("a"))
                names.append((await reasoner.complete(chat_body("a"), {}))["answered_by"])
            return sorted(names)
        finally:
            reasoner.shutdown()

    with ExitStack() as running:
        return asyncio.run(ask(tuple(running.enter_context(server).url for server in servers)))


def test_healthy_servers_take_turns():
    assert answers(mock_vllm("a"), mock_vllm("b")) == ["a", "a", "b", "b"]


@pytest.mark.parametrize("fault", [401, 429, 500, "freezes"])
def test_a_faulty_server_s_requests_go_to_the_other(monkeypatch, fault):
    monkeypatch.setattr(remote, "CHECK_SECONDS", 0.05)
    # On a busy machine, the healthy one could miss so short a limit too.
    assert answers(mock_vllm("a"), mock_vllm("b", fault), last_probe_seconds=1) == ["a"] * 4


def test_with_none_left_the_engine_is_lost():
    with pytest.raises(EngineLost):
        answers(mock_vllm("a", 500))


class Flaky:
    """The only server of a supervised reasoner. It cuts its next answers short, and holds each /v1/completions."""

    def __init__(self):
        self.to_cut = {"/v1/chat/completions": 0, "/health": 0}
        self.holding, self.released = threading.Event(), threading.Event()

    def answer(self, path):
        if path == "/v1/completions":
            self.holding.set()
            self.released.wait(20)
        body = json.dumps({"data": [{"id": "model", "max_model_len": 100}], "answered_by": "it"}).encode()
        if not self.to_cut.get(path):
            return 200, {}, body
        self.to_cut[path] -= 1
        return 200, {"Content-Length": len(body) + 1}, body

    @asynccontextmanager
    async def with_an_open_chat(self):
        with web_server(self.answer) as self.web:
            spec = ReasonerSpec("name", "", QWEN3_VL, False, {}, urls=(self.web.url,))
            model = SimpleNamespace(role="reasoner", name="name")
            self.supervisor = supervisor.Supervisor(model, partial(RemoteReasoner.connect, spec))
            supervising = asyncio.create_task(self.supervisor.run(asyncio.Event()))
            await self.supervisor.loaded_once.wait()
            chat = asyncio.create_task(self.supervisor.require().complete({"prompt": "a"}, {}))
            await asyncio.to_thread(self.holding.wait, 20)
            try:
                yield chat
            finally:
                self.released.set()
                supervising.cancel()
                await asyncio.gather(supervising, chat, return_exceptions=True)

    async def after_more_checks(self):
        def checks():
            return sum(path == "/health" for path, _ in self.web.seen)

        enough = checks() + 3
        await asyncio.to_thread(eventually, lambda: checks() >= enough)


@pytest.fixture
def flaky(monkeypatch):
    monkeypatch.setattr(remote, "CHECK_SECONDS", 0.05)
    monkeypatch.setattr(supervisor, "CHECK_SECONDS", 0.005)
    return Flaky()


@pytest.mark.parametrize(
    ("route", "cuts", "is_answered"),
    [("/v1/chat/completions", 1, True), ("/v1/chat/completions", 2, False), ("/health", 1, True)],
)
def test_a_broken_connection_costs_no_other_chat_and_no_restart(flaky, route, cuts, is_answered):
    async def run():
        async with flaky.with_an_open_chat() as chat:
            reasoner, flaky.to_cut[route] = flaky.supervisor.require(), cuts
            (reply,) = await asyncio.gather(reasoner.complete(chat_body("a"), {}), return_exceptions=True)
            assert isinstance(reply, dict if is_answered else EngineLost)
            assert reasoner.abilities.max_model_len == 100
            await flaky.after_more_checks()
            assert (flaky.supervisor.engine, flaky.supervisor.restarts, flaky.to_cut[route]) == (reasoner, 0, 0)
            flaky.released.set()
            assert (await chat)["answered_by"] == "it"

    asyncio.run(run())


def test_a_server_that_keeps_missing_its_checks_is_given_up(flaky):
    async def run():
        async with flaky.with_an_open_chat() as chat:
            flaky.to_cut["/health"] = 1000
            with pytest.raises(EngineLost):
                await chat
            assert flaky.supervisor.state == "restarting"

    asyncio.run(run())


def test_a_server_in_doubt_goes_last_even_for_its_own_video():
    with mock_vllm("a") as one, mock_vllm("b") as other:
        pool = remote.Pool([remote.Server(web.url, None) for web in (one, other)])
        for server in pool.servers:
            server.check()
        home = next(pool.candidates(video="a"))
        with remote.using(home):
            raise httpx.ReadError("reset")
        assert [next(pool.candidates(video=video)) is home for video in ("a", None, None)] == [False] * 3
        home.check()
        assert home in [next(pool.candidates()) for _ in range(2)]


def test_a_follow_up_goes_to_the_server_that_saw_the_video_unless_it_is_swamped_or_gone():
    def pool():
        servers = [remote.Server(f"http://127.0.0.1:{port}", None) for port in (1, 2)]
        for server in servers:
            server.model = {"id": "model"}
        return remote.Pool(servers)

    one, other = pool(), pool()
    homes = {video: next(one.candidates(video=video)) for video in "abcdefgh"}
    assert len(set(homes.values())) == 2
    assert [next(other.candidates(video=video)).url for video in homes] == [server.url for server in homes.values()]
    home = homes["a"]
    home.running = 5
    assert next(one.candidates(video="a")) is home
    assert all(next(one.candidates(video=video)) is not home for video in "stuvwxyz")
    home.running = 50
    assert next(one.candidates(video="a")) is not home
    home.running = 0
    assert next(one.candidates(video="a")) is not home
