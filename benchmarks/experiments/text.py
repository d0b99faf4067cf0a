"""Streamed text chat."""

import json
import secrets
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.experiments.base import Comparison
from benchmarks.figures import ROUGHLY
from benchmarks.processes import Server, checked
from benchmarks.servers import Contender

TOKENS = 256
LOADS = {"1 client": 1, "16 clients": 16}


class TextChat(Comparison):
    roles = ("reasoner",)
    default_rounds = 30

    def warm_up(self, contender: Contender) -> None:
        for clients in LOADS.values():
            _chats(contender.servers["reasoner"], clients)

    def measure(self, contender: Contender, number: int) -> None:
        for series, clients in LOADS.items():
            seconds, usages = _chats(contender.servers["reasoner"], clients)
            self.results.add(contender.side, series, sum(usage["completion_tokens"] for usage in usages) / seconds)
            for usage in usages:
                self.results.did(contender.side, "prompt tokens", usage["prompt_tokens"], ROUGHLY)
                self.results.did(contender.side, "output tokens", usage["completion_tokens"])


def _chats(server: Server, clients: int) -> tuple[float, list[dict[str, int]]]:
    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        streams = list(pool.map(_chat, [server] * clients))
    seconds = time.perf_counter() - start
    # Parsed only now, since the client shares its cores with the server.
    return seconds, [json.loads(stream.split("\n\ndata: ")[-2])["usage"] for stream in streams]


def _chat(server: Server) -> str:
    body = {
        "messages": [{"role": "user", "content": f"Story {secrets.randbelow(900_000) + 100_000}: a robot tidies up."}],
        "max_tokens": TOKENS,
        "ignore_eos": True,
        "temperature": 0,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    return checked(server.http.post("/v1/chat/completions", json=body)).text
