"""How a robot's call travels straight from a gateway to a worker, which listens on a Unix socket or a TCP port.

Each end first proves that it has the database's secret. A connection carries one call at a time, and closing it
withdraws that call.
"""

import asyncio
import hmac
import os
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn, TypeVar
from urllib.parse import urlsplit

import msgpack

from app.core.tasks import run_guarded
from app.link.messages import Answer, Call

SECRET_NAME = "call_secret"
# A worker that is busy with a call sends an empty frame this often, and one that falls silent is given up.
PULSE_SECONDS, SILENCE_SECONDS = 1, 5
NONCE_BYTES = 32
BROKEN = (OSError, EOFError)

Result = TypeVar("Result")


class CallConnection:
    """Its methods raise one of BROKEN."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def to(cls, address: str, secret: str) -> "CallConnection":
        async with asyncio.timeout(SILENCE_SECONDS):
            if address.startswith("/"):
                streams = await _at_unix_path(asyncio.open_unix_connection, Path(address))
            else:
                place = urlsplit(f"//{address}")
                streams = await asyncio.open_connection(place.hostname, place.port)
        connection = cls(*streams)
        try:
            await connection._authenticate(secret, b"gateway", b"worker")
        except BaseException:
            connection.close()
            raise
        return connection

    @property
    def is_open(self) -> bool:
        return not (self._writer.is_closing() or self._reader.at_eof())

    def close(self) -> None:
        self._writer.close()

    async def call(self, call: Call) -> Answer:
        self._send(msgpack.packb(call.model_dump()))
        while True:
            async with asyncio.timeout(SILENCE_SECONDS):
                if frame := await self._receive():
                    return Answer.model_validate(msgpack.unpackb(frame))

    async def _serve(self, secret: str, answer: Callable[[Call], Awaitable[Answer]]) -> None:
        async def answered(frame: bytes) -> Answer:
            return await answer(Call.model_validate(msgpack.unpackb(frame)))

        try:
            with suppress(*BROKEN):
                await self._authenticate(secret, b"worker", b"gateway")
                while frame := await self._receive():
                    result = await run_guarded(self._pulse_until_closed(), answered(frame))
                    self._send(msgpack.packb(result.model_dump()))
        finally:
            self.close()

    async def _pulse_until_closed(self) -> NoReturn:
        while True:
            self._send(b"")
            with suppress(TimeoutError):
                async with asyncio.timeout(PULSE_SECONDS):
                    await self._reader.read(1)
                    raise ConnectionResetError

    async def _authenticate(self, secret: str, own_role: bytes, other_role: bytes) -> None:
        proof = partial(hmac.digest, secret.encode(), digest="sha256")
        async with asyncio.timeout(SILENCE_SECONDS):
            self._writer.write(own := secrets.token_bytes(NONCE_BYTES))
            other = await self._reader.readexactly(NONCE_BYTES)
            self._writer.write(proof(own_role + own + other))
            expected = proof(other_role + other + own)
            if not hmac.compare_digest(await self._reader.readexactly(len(expected)), expected):
                raise PermissionError("it does not have this database's secret")

    def _send(self, frame: bytes) -> None:
        if self._writer.is_closing():
            raise ConnectionResetError
        self._writer.writelines([len(frame).to_bytes(8), frame])

    async def _receive(self) -> bytes:
        return await self._reader.readexactly(int.from_bytes(await self._reader.readexactly(8)))


async def listen_for_calls(
    host: str | None, port: int, folder: Path, secret: str, answer: Callable[[Call], Awaitable[Answer]]
) -> tuple[asyncio.Server, str]:
    """With no host, on a socket in the folder. Also gives the address."""

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.CancelledError):  # As the worker ends. Python 3.11 would log it as an error.
            await CallConnection(reader, writer)._serve(secret, answer)

    if host is None:
        path = folder / f"calls-{secrets.token_hex(6)}.sock"
        return await _at_unix_path(partial(asyncio.start_unix_server, serve), path), str(path)
    server = await asyncio.start_server(serve, host, port)
    host, port = server.sockets[0].getsockname()[:2]
    return server, f"[{host}]:{port}" if ":" in str(host) else f"{host}:{port}"


async def _at_unix_path(use: Callable[[str], Awaitable[Result]], path: Path) -> Result:
    """A socket's path may have only 107 bytes, so it is reached through its folder's descriptor."""
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        return await use(f"/proc/self/fd/{folder}/{path.name}")
    finally:
        os.close(folder)
