"""Messages over one socket, in both directions."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from itertools import count

from app.link.messages import Load, Message, Ping, Reply, Request, decode, encode

MAX_UNSENT_BYTES = 2**20


class Connection:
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
