"""Which of several remote servers answers, against mocks of vLLM's routes."""

import asyncio
import json
import threading
from contextlib import ExitStack

import pytest

from engines.errors import EngineLost
from engines.reasoner import remote_servers
from engines.reasoner.family import QWEN3_VL
from engines.reasoner.interface import ReasonerSpec
from engines.reasoner.remote import RemoteReasoner
from tests.support.gateway import chat_body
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


def answers(*servers):
    async def ask(urls):
        reasoner = await RemoteReasoner.connect(ReasonerSpec("name", "", QWEN3_VL, False, {}, urls=urls))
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
    monkeypatch.setattr(remote_servers, "CHECK_SECONDS", 0.05)
    monkeypatch.setattr(remote_servers, "PROBE_SECONDS", 1)
    assert answers(mock_vllm("a"), mock_vllm("b", fault)) == ["a"] * 4


def test_with_none_left_the_engine_is_lost():
    with pytest.raises(EngineLost):
        answers(mock_vllm("a", 500))


def test_a_follow_up_goes_to_the_server_that_saw_the_clip_unless_it_is_swamped_or_gone():
    def pool():
        servers = [remote_servers.Server(f"http://127.0.0.1:{port}", None) for port in (1, 2)]
        for server in servers:
            server.model = {"id": "model"}
        return remote_servers.Pool(servers)

    one, other = pool(), pool()
    homes = {clip: next(one.in_turn(clip=clip)) for clip in "abcdefgh"}
    assert len(set(homes.values())) == 2
    assert [next(other.in_turn(clip=clip)).url for clip in homes] == [server.url for server in homes.values()]
    home = homes["a"]
    home.running = 5
    assert next(one.in_turn(clip="a")) is home
    assert all(next(one.in_turn(clip=clip)) is not home for clip in "stuvwxyz")
    home.running = 50
    assert next(one.in_turn(clip="a")) is not home
    home.running = 0
    assert next(one.in_turn(clip="a")) is not home
