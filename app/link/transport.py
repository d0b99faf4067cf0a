"""How messages travel. Hints reach every process on the database: by a Unix socket on one box, or else by NOTIFY."""

import asyncio
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count

from app.core.outages import suppress_outages
from app.link.messages import Hint, Load, Message, Ping, Recheck, Reply, Request, decode, encode
from storage import database
from storage.data_dir import DataDir
from storage.stores import Stores

logger = logging.getLogger(__name__)

# The most that a lost hint can cost.
RECHECK_SECONDS = 10
# While no hints can arrive.
DISCONNECTED_RECHECK_SECONDS = 0.25
MAX_UNSENT_BYTES = 2**20


class Connection:
    """Messages over one socket, in both directions."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._ids = count()
        self._awaited: dict[int, asyncio.Future[Reply]] = {}

    def send(self, message: Message) -> None:
        """Never waits. A peer that has stopped reading misses messages, so that it holds up nobody else."""
        if not self._writer.is_closing() and self._writer.transport.get_write_buffer_size() < MAX_UNSENT_BYTES:
            self._writer.write(encode(message))

    async def request(self, body: Load | Ping) -> Reply:
        """The reply comes while another task runs `receive`."""
        request = Request(id=next(self._ids), body=body)
        self._awaited[request.id] = asyncio.Future()
        try:
            self.send(request)
            return await self._awaited[request.id]
        finally:
            del self._awaited[request.id]

    async def receive(self, handle: Callable[[Message], None]) -> None:
        """Hands on all but replies, until the peer hangs up."""
        try:
            with suppress(ConnectionError):
                while (line := await self._reader.readline()).endswith(b"\n"):
                    if not isinstance(message := decode(line), Reply):
                        handle(message)
                    elif (reply := self._awaited.get(message.id)) and not reply.done():
                        reply.set_result(message)
        finally:
            self._writer.close()


class Link:
    def __init__(self) -> None:
        self._listeners: list[Callable[[Hint], None]] = []

    def listen(self, listener: Callable[[Hint], None]) -> None:
        self._listeners.append(listener)

    def send(self, *hints: Hint) -> None:
        """To this process too. Never waits or fails."""
        raise NotImplementedError

    async def run(self) -> None:
        await asyncio.gather(self._stay_connected(), self._recheck_every(RECHECK_SECONDS))

    async def flush(self) -> None:
        """For a process that is about to end."""

    async def _receive(self) -> None:
        """Connects, and delivers hints until the connection is lost."""
        raise NotImplementedError

    def _deliver(self, message: Message) -> None:
        if isinstance(message, Hint):
            for listener in self._listeners:
                listener(message)

    async def _stay_connected(self) -> None:
        while True:
            with suppress(OSError, ValueError):  # The latter is for what is no message.
                await self._receive()
            await asyncio.sleep(DISCONNECTED_RECHECK_SECONDS)
            self._deliver(Recheck())

    async def _recheck_every(self, seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            self._deliver(Recheck())


class _SocketLink(Link):
    """The gateway listens in the data folder, and passes each worker's hints on to the others."""

    def __init__(self, stores: Stores, *, is_gateway: bool) -> None:
        super().__init__()
        self._is_gateway = is_gateway
        self._peers: set[Connection] = set()
        path = DataDir(stores.locations.data_dir).link
        # A socket's path may have only 107 bytes, so it is reached through its folder's descriptor.
        self._path = f"/proc/self/fd/{os.open(path.parent, os.O_RDONLY)}/{path.name}"

    def send(self, *hints: Message, sender: Connection | None = None) -> None:
        for hint in hints:
            self._deliver(hint)
            for peer in self._peers - {sender}:
                peer.send(hint)

    async def _receive(self) -> None:
        if not self._is_gateway:
            return await self._relay(*await asyncio.open_unix_connection(self._path))
        server = await asyncio.start_unix_server(self._relay, self._path)
        try:
            await asyncio.Future()
        finally:
            server.close()

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._peers.add(peer := Connection(reader, writer))
        self._deliver(Recheck())
        try:
            await peer.receive(partial(self.send, sender=peer))
        finally:
            self._peers.remove(peer)


class _PostgresLink(Link):
    def __init__(self, stores: Stores) -> None:
        super().__init__()
        self._stores = stores
        self._unsent: list[str] = []
        self._sending: asyncio.Task[None] | None = None

    async def flush(self) -> None:
        if self._sending:
            await asyncio.wait([self._sending], timeout=1)

    def send(self, *hints: Hint) -> None:
        for hint in hints:
            self._deliver(hint)
            self._unsent.append(hint.model_dump_json())
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(self._send_all())

    async def _send_all(self) -> None:
        while self._unsent:
            batch, self._unsent = self._unsent, []
            with suppress_outages():
                await asyncio.to_thread(database.notify, self._stores.engine, batch)

    async def _receive(self) -> None:
        recheck = partial(self._deliver, Recheck())
        await database.listen(self._stores.engine, recheck, lambda payload: self._deliver(decode(payload)))
        logger.info("A pooler passes on no notifications, so this process will poll the database.")
        await self._recheck_every(DISCONNECTED_RECHECK_SECONDS)


def link_to(stores: Stores, *, is_gateway: bool) -> Link:
    return _PostgresLink(stores) if stores.locations.database_url else _SocketLink(stores, is_gateway=is_gateway)
