"""Holds FFmpeg's RTSP client to the rules for outbound URLs.

FFmpeg would look a host up again and follow any redirect, so it talks only to a relay on loopback. The relay connects
to an address that was checked, and keeps redirects to itself.
"""

import asyncio
import re
import ssl
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from urllib.parse import quote

import httpx

from engines.base.errors import BadMedia
from engines.media.urls import CAMERA_PORTS, FAILURES, MAX_REDIRECTS, Outbound, Refused

CONNECT_SECONDS = 10
CHUNK_BYTES, MAX_BODY_BYTES = 2**16, 2**20
FIRST_LINE = re.compile(rb"RTSP/1\.0 (\d{3})( [^\r\n\0]{0,200})?|[A-Z_]{1,20} [!-~]{1,1000} RTSP/1\.0")
# Shorter than the lines that FFmpeg reads.
HEADER = re.compile(rb"([A-Za-z][\w.-]{0,100}) ?:([^\r\n\0]{0,3500})")
SECRET_IN_A_PATH = re.compile(r"(?i)((?:password|passwd|pass|pwd)=)[^&;]*")
NO_RTSP = "it does not answer in RTSP"


class CameraLost(Exception):
    """Its message never has the URL."""

    def __init__(self, cause: str, *, is_refusal: bool = False) -> None:
        """A refusal will not pass by itself."""
        super().__init__(cause)
        self.is_refusal = is_refusal


def camera_url(text: str) -> httpx.URL:
    """Its errors do not repeat the text, which may hold a password."""
    with suppress(httpx.InvalidURL):
        if (url := httpx.URL(text.strip())).host and b"@" not in url.raw_path and not url.fragment:
            return url
    raise BadMedia("it should be like rtsp://user:password@host:554/path. Percent-encode any / ? # or @ in its parts.")


def without_password(url: str) -> str:
    """Some cameras take theirs in the path."""
    return SECRET_IN_A_PATH.sub(r"\1***", re.sub(r"^([^:/]*://[^:/]*):[^/]*@", r"\1:***@", url.strip()))


async def through_relay(text: str, outbound: Outbound, play: Callable[[str], Awaitable[None]]) -> None:
    """Gives `play` a URL on loopback that stands for the camera. Raises CameraLost however that ends."""
    url = camera_url(text)
    for _ in range(MAX_REDIRECTS + 1):
        relay = _Relay(*await _connect(outbound, url))
        try:
            await relay.serve(url, play)
        except CameraLost as error:
            if not relay.location:
                raise relay.fault or error from None
        url = _redirected(url, relay.location or "")
    raise CameraLost(f"it redirects more than {MAX_REDIRECTS} times", is_refusal=True)


async def _connect(outbound: Outbound, url: httpx.URL) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            return await outbound.connect(url)
    except Refused as error:
        raise CameraLost(f"{error}.{error.remedy}".rstrip("."), is_refusal=True) from None
    except ssl.SSLCertVerificationError as error:
        cause = f"its certificate is not trusted ({error.verify_message}). Name its issuer in SSL_CERT_FILE"
        raise CameraLost(cause, is_refusal=True) from None
    except FAILURES as error:
        raise CameraLost(f"it cannot be reached ({getattr(error, 'strerror', None) or type(error).__name__})") from None


def _redirected(url: httpx.URL, location: str) -> httpx.URL:
    """The password goes along only to the same host, and never from TLS to plain text."""
    try:
        target = httpx.URL(location) if "://" in location else url.join(location)
    except httpx.InvalidURL:
        target = None
    if target is None or target.scheme not in CAMERA_PORTS or not target.host:
        raise CameraLost("it redirects to what is no RTSP URL", is_refusal=True)
    is_same = (target.scheme, target.host) == (url.scheme, url.host)
    return target.copy_with(userinfo=url.userinfo) if is_same and not target.userinfo else target


class _Relay:
    """For one connection."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._from_camera, self._to_camera = reader, writer
        self._player: asyncio.Future[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = asyncio.Future()
        self.location: str | None = None
        self.fault: CameraLost | None = None

    async def serve(self, url: httpx.URL, play: Callable[[str], Awaitable[None]]) -> None:
        with closing(self._to_camera), closing(await asyncio.start_server(self._accept, "127.0.0.1", 0)) as server:
            user = f"{quote(url.username, safe='')}:{quote(url.password, safe='')}@" if url.userinfo else ""
            relaying = asyncio.create_task(self._relay())
            try:
                await play(f"rtsp://{user}127.0.0.1:{server.sockets[0].getsockname()[1]}{url.raw_path.decode()}")
            finally:
                relaying.cancel()
        raise CameraLost("it ended the stream")

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._player.done():
            writer.close()
        else:
            self._player.set_result((reader, writer))

    async def _relay(self) -> None:
        from_player, to_player = await self._player
        with closing(to_player), suppress(OSError, EOFError):
            requests = asyncio.create_task(self._pass_requests(from_player))
            try:
                while message := await self._next_message():
                    to_player.write(message)
                    await to_player.drain()
            except (ValueError, asyncio.LimitOverrunError):
                self.fault = CameraLost(NO_RTSP)
            finally:
                requests.cancel()

    async def _pass_requests(self, from_player: asyncio.StreamReader) -> None:
        with suppress(OSError):
            while chunk := await from_player.read(CHUNK_BYTES):
                self._to_camera.write(chunk)
                await self._to_camera.drain()

    async def _next_message(self) -> bytes | None:
        """Written anew, so that FFmpeg can read nothing in it that we did not. None at a redirect."""
        camera = self._from_camera
        while (first := await camera.readexactly(1)) in b"\r\n":
            pass
        if first == b"$":  # A packet of the stream, after its channel and its length.
            head = await camera.readexactly(3)
            return first + head + await camera.readexactly(int.from_bytes(head[1:]))
        opening, *lines = (first + await camera.readuntil(b"\r\n\r\n")).split(b"\r\n")[:-2]
        status, found = FIRST_LINE.fullmatch(opening), [HEADER.fullmatch(line) for line in lines]
        if status is None:
            raise ValueError
        headers = [(header[1].lower(), header[1], header[2].strip()) for header in found if header]
        values = {name: value for name, _, value in headers}
        if not 0 <= (length := int(values.get(b"content-length", 0))) <= MAX_BODY_BYTES:
            raise ValueError
        self._note(code := int(status[1] or 200))
        if 300 <= code < 400:
            self.location = values.get(b"location", b"").decode("latin-1")
            return None
        kept = [
            b"%b: %b" % (spelt, value) for name, spelt, value in headers if name not in (b"location", b"content-length")
        ]
        return b"\r\n".join([opening, *kept, b"Content-Length: %d" % length, b"", await camera.readexactly(length)])

    def _note(self, status: int) -> None:
        if status in (401, 403):
            self.fault = CameraLost(f"it refuses the user or the password (RTSP {status})", is_refusal=True)
        elif status == 404:
            self.fault = CameraLost("it has no stream at this path (RTSP 404)")
        else:
            self.fault = CameraLost(f"it answered RTSP {status}") if status >= 300 else None
