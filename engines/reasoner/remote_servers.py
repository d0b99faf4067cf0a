"""The vLLM servers behind one remote reasoner, and which of them takes the next request."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx

from engines.errors import EngineLost, StartFailed
from engines.reasoner.interface import Json

CHECK_SECONDS = 2
PROBE_SECONDS = 10


class Server:
    def __init__(self, url: str, api_key: str | None) -> None:
        self.url = url.removesuffix("/v1")
        self.headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self.model: Json | None = None
        """What it serves, while it is up."""
        self.running = 0
        self.http = httpx.Client(base_url=self.url, headers=self.headers, timeout=PROBE_SECONDS)

    def served(self) -> Json:
        """Blocks."""
        try:
            listing = self.http.get("/v1/models")
            if listing.status_code == 401:
                raise StartFailed("A --reasoner-url refuses our key. Pass its own as --reasoner-api-key.")
            self.http.get("/health").raise_for_status()
            model = listing.raise_for_status().json()["data"][0]
            return {"id": model["id"], "root": model.get("root"), "max_model_len": int(model["max_model_len"])}
        except (httpx.HTTPError, ValueError, LookupError, TypeError) as error:
            raise EngineLost("A remote reasoner does not answer.") from error

    def check(self) -> None:
        try:
            self.model = self.served()
        except EngineLost:
            self.model = None


class Pool:
    def __init__(self, servers: list[Server]) -> None:
        self.servers = servers
        self._closed = threading.Event()
        self._turn = 0

    @property
    def up(self) -> list[Server]:
        return [server for server in self.servers if server.model]

    def watch(self) -> None:
        def keep_checking(server: Server) -> None:
            while not self._closed.wait(CHECK_SECONDS):
                with suppress(StartFailed):
                    server.check()
            server.http.close()

        for server in self.servers:
            threading.Thread(target=keep_checking, args=(server,), name="remote-health", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def in_turn(self) -> Iterator[Server]:
        """The least busy first. Raises EngineLost after the last."""
        self._turn, up = self._turn + 1, self.up
        first = self._turn % max(1, len(up))
        yield from sorted(up[first:] + up[:first], key=lambda server: server.running)
        raise EngineLost("No remote reasoner answers.")


@contextmanager
def using(server: Server) -> Iterator[None]:
    """Takes a server that cannot be reached out of turn, and ends the block without an error."""
    server.running += 1
    try:
        yield
    except httpx.TransportError:
        server.model = None
    finally:
        server.running -= 1
