"""The vLLM servers behind one remote reasoner, and which of them takes the next request."""

import asyncio
import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx
from cachetools import LRUCache

from engines.base.errors import EngineLost, StartFailed
from engines.reasoner.interface import Json

CHECK_SECONDS = 2
PROBE_SECONDS = 10
# A busy server may miss one check. After this many in a row it is down, and its open requests are given up.
LOST_AFTER_CHECKS = 2
# vLLM closes an idle connection after 5 s, and would break a request that is sent just then.
KEEP_ALIVE_SECONDS = 2
REMEMBERED_VIDEOS = 10_000
# How many more open requests than the idlest a server may have, and still get a video that it has not seen, or has.
LEAD_FOR_NEW, LEAD_FOR_SEEN = 1, 16


class Declined(Exception):
    """A server that is up did not take a request which another might."""


class Server:
    def __init__(self, url: str, api_key: str | None) -> None:
        self.url = url.removesuffix("/v1")
        self.headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self.model: Json | None = None
        """What it serves, while it is up. Only the checks decide that: a connection can break for many reasons."""
        self.is_suspect = False
        """A request or a check has failed since it last passed one."""
        self.missed_checks = 0
        self.broken_requests = 0
        self.running = 0
        self.requests = self._new_client()
        self.http = httpx.Client(base_url=self.url, headers=self.headers, timeout=PROBE_SECONDS)

    def _new_client(self) -> httpx.AsyncClient:
        timeout, limits = httpx.Timeout(None, connect=PROBE_SECONDS), httpx.Limits(keepalive_expiry=KEEP_ALIVE_SECONDS)
        return httpx.AsyncClient(base_url=self.url, headers=self.headers, timeout=timeout, limits=limits)

    async def drop_connections(self) -> None:
        """Open requests end with a transport error."""
        old, self.requests = self.requests, self._new_client()
        await old.aclose()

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
            self.model, self.is_suspect, self.missed_checks = self.served(), False, 0
        except (EngineLost, StartFailed) as error:
            self.is_suspect, self.missed_checks = True, self.missed_checks + 1
            if self.missed_checks >= LOST_AFTER_CHECKS:
                self.model = None
            if isinstance(error, StartFailed):
                raise


class Pool:
    def __init__(self, servers: list[Server]) -> None:
        self.servers = servers
        self._closed = threading.Event()
        self._turn = 0
        self._server_of_video: LRUCache[str, Server] = LRUCache(REMEMBERED_VIDEOS)

    @property
    def up(self) -> list[Server]:
        return [server for server in self.servers if server.model]

    def watch(self) -> None:
        loop = asyncio.get_running_loop()

        def keep_checking(server: Server) -> None:
            while not self._closed.wait(CHECK_SECONDS):
                with suppress(StartFailed):
                    server.check()
                if server.missed_checks == LOST_AFTER_CHECKS:
                    asyncio.run_coroutine_threadsafe(server.drop_connections(), loop)
            server.http.close()
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(lambda: loop.create_task(server.requests.aclose()))

        for server in self.servers:
            threading.Thread(target=keep_checking, args=(server,), name="remote-health", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def candidates(self, *, advance: bool = True, video: str | None = None) -> Iterator[Server]:
        """Each that is up, and then once more those whose connection broke. Raises EngineLost after the last."""
        again = []
        for server in self._by_preference(advance, video):
            if video:
                self._server_of_video[video] = server
            broken = server.broken_requests
            yield server
            if server.broken_requests > broken:
                again.append(server)
        yield from (server for server in again if server.model)
        raise EngineLost("No remote reasoner answers.")

    def _by_preference(self, advance: bool, video: str | None) -> list[Server]:
        """The one whose caches hold the video first, then the least busy, and last the suspect."""
        self._turn, up = self._turn + advance, self.up
        first = self._turn % max(1, len(up))
        order = sorted(up[first:] + up[:first], key=lambda server: server.running)
        if video and order:
            seen = [server for server in order if server is self._server_of_video.get(video)]
            # By a hash, so that other gateways choose the same one.
            home = max(seen or order, key=lambda server: hashlib.sha256(f"{video} {server.url}".encode()).digest())
            if home.running <= order[0].running + (LEAD_FOR_SEEN if seen else LEAD_FOR_NEW):
                order.sort(key=lambda server: server is not home)
        return sorted(order, key=lambda server: server.is_suspect)


@contextmanager
def using(server: Server) -> Iterator[None]:
    """Ends the block without an error if the next server should be tried."""
    server.running += 1
    try:
        yield
    except httpx.TransportError:
        server.is_suspect, server.broken_requests = True, server.broken_requests + 1
    except Declined:
        pass
    finally:
        server.running -= 1
