"""The URLs that clients name: requests to public or allowed hosts only, and media as bytes or a file."""

import asyncio
import base64
import errno
import re
import socket
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address
from pathlib import Path
from typing import Any
from urllib.parse import unquote, unquote_to_bytes

import httpx
import pybase64

from engines.base.errors import BadMedia, InvalidInput
from engines.media.source import Source

MAX_REDIRECTS = 5
WEB, CAMERA_PORTS = ("http", "https"), {"rtsp": 554, "rtsps": 322}
CHUNK_BYTES = 2**20
# What a request raises, besides Refused, when its URL is malformed or its host does not answer.
FAILURES = (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, OverflowError)
# A browser's recording has commas among its parameters, as in ;codecs=vp8,opus.
BASE64_HEADER = re.compile(r"data:[^;,]{0,256}(;[^;]{1,256}){0,8}?;\s*base64,", re.I)
NAT64 = IPv6Network("64:ff9b::/96")


class Refused(Exception):
    def __init__(self, host: str | None) -> None:
        """With no host, the URL is not an http(s) one."""
        super().__init__(f"{host} is not a public address" if host else "this is not an http(s) URL")
        self.host = host
        self.remedy = f" Start the server with --allowed-media-host {host}." if host else ""


class NoSuchFile(BadMedia):
    pass


class Outbound:
    def __init__(self, allowed_hosts: Collection[str]) -> None:
        self._allowed_hosts = {host.lower().strip("[]") for host in allowed_hosts}
        self._tls = httpx.create_ssl_context()

    @asynccontextmanager
    async def request(
        self, method: str, url: httpx.URL, headers: Mapping[str, str] | None = None, content: bytes | None = None
    ) -> AsyncIterator[httpx.Response]:
        """Follows no redirect, and connects to an address that was checked, so that a second lookup cannot differ."""
        addresses = await self.addresses(url)
        headers = {"Host": url.netloc.decode(), "User-Agent": "cosmos-gateway", **(headers or {})}
        by_name = {"sni_hostname": url.raw_host.decode()}
        async with httpx.AsyncClient(verify=self._tls, timeout=None, headers=headers) as client:
            while True:
                pinned = url.copy_with(host=addresses.pop(0))
                request = client.build_request(method, pinned, content=content, extensions=by_name)
                try:
                    response = await client.send(request, stream=True)
                    break
                except httpx.ConnectError:
                    if not addresses:
                        raise
            async with aclosing(response):
                yield response

    async def connect(self, url: httpx.URL) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """To a camera, at an address that was checked."""
        tls = self._tls if url.scheme == "rtsps" else None
        options: dict[str, Any] = {"ssl": tls, "server_hostname": tls and url.raw_host.decode()}
        *others, last = await self.addresses(url, CAMERA_PORTS)
        port = url.port or CAMERA_PORTS[url.scheme]
        for address in others:
            with suppress(OSError):
                return await asyncio.open_connection(address, port, **options)
        return await asyncio.open_connection(last, port, **options)

    async def check(self, param: str, url: str, schemes: Collection[str] = WEB) -> None:
        """For a URL that a job will use later."""
        try:
            await self.addresses(httpx.URL(url), schemes)
        except Refused as error:
            raise InvalidInput(param, f"{error}.{error.remedy}") from error
        except FAILURES as error:
            raise InvalidInput(param, f"it cannot be reached ({error}). Check it.") from error

    async def addresses(self, url: httpx.URL, schemes: Collection[str] = WEB) -> list[str]:
        if url.scheme not in schemes or not url.host or (url.port or 0) > 65535:
            raise Refused(None)
        found = await asyncio.get_running_loop().getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM)
        addresses = [str(entry[4][0]) for entry in found]
        if url.host not in self._allowed_hosts and not all(map(is_public, addresses)):
            raise Refused(url.host)
        return addresses


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        # These forms carry an IPv4 address, and that is where the packets end up.
        translated = IPv4Address(address.packed[-4:]) if address in NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    return address.is_global and not address.is_multicast and not address.is_reserved


class Fetcher:
    def __init__(
        self,
        *,
        max_bytes: int,
        seconds: float,
        allowed_hosts: Collection[str],
        allowed_path: Path | None,
        for_jobs: bool = False,
    ) -> None:
        """`max_bytes` is for downloads. A local file is read where it lies, so its size costs nothing.

        No client waits for a job's download, so there `seconds` is for each of its chunks.
        """
        self._for_jobs = for_jobs
        self._max_bytes = max_bytes
        self._seconds = seconds
        self._outbound = Outbound(allowed_hosts)
        self._allowed_path = allowed_path.resolve() if allowed_path else None

    async def fetch(self, url: str, new_path: Callable[[], Path]) -> Source:
        """A download goes to `new_path()`, which the caller removes."""
        scheme = url[:8].partition(":")[0].lower()
        if scheme == "data":
            return await asyncio.to_thread(decode_data_url, url)
        if scheme == "file":
            return await asyncio.to_thread(self._find_file, url)
        try:
            async with asyncio.timeout(self._seconds) as deadline:
                return await self._download(httpx.URL(url), new_path, deadline)
        except TimeoutError:
            raise BadMedia(
                f"the download took over fetch_seconds ({self._seconds:g}). Send it as a data: URL."
            ) from None
        except Refused as error:
            if error.host is None:
                raise BadMedia("this is not a media URL. Use data:, http://, https://, file:// or an id.") from error
            remedy = f"Use a data: URL, or start the server with --allowed-media-host {error.host}."
            raise BadMedia(f"{error}. {remedy}") from error
        except FAILURES as error:
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                raise
            cause = str(error) or type(error).__name__
            raise BadMedia(f"the URL could not be fetched ({cause}). Check it, or use a data: URL.") from error

    def _find_file(self, url: str) -> Path:
        if self._allowed_path is None:
            remedy = "Use a data: URL, or start the server with --allowed-local-media-path."
            raise BadMedia(f"paths and file: URLs are off. {remedy}")
        try:
            named = unquote(url[len("file:") :].removeprefix("//localhost").removeprefix("//"))
            path = (self._allowed_path / named).resolve()
            if not path.is_relative_to(self._allowed_path):
                raise BadMedia("the file is outside --allowed-local-media-path. Move it, or use a data: URL.")
            if not path.is_file():
                raise NoSuchFile("the server has no such file under --allowed-local-media-path. Check the path.")
            return path
        except (OSError, ValueError, RuntimeError) as error:
            raise BadMedia(f"the file cannot be read ({error}). Check the path.") from error

    async def _download(self, url: httpx.URL, new_path: Callable[[], Path], deadline: asyncio.Timeout) -> Path:
        for _ in range(MAX_REDIRECTS + 1):
            async with self._outbound.request("GET", url) as response:
                if not response.has_redirect_location:
                    return await self._save_body(response, new_path(), deadline)
                url = url.join(response.headers["location"])
        raise BadMedia(f"the URL redirects more than {MAX_REDIRECTS} times. Send the final URL.")

    async def _save_body(self, response: httpx.Response, path: Path, deadline: asyncio.Timeout) -> Path:
        if not response.is_success:
            raise BadMedia(f"the URL answered HTTP {response.status_code}. Check it, or use a data: URL.")
        with path.open("wb") as file:
            async for chunk in response.aiter_bytes(CHUNK_BYTES):
                if file.tell() + len(chunk) > self._max_bytes:
                    if self._for_jobs:
                        raise BadMedia(f"the file is over max_file_bytes ({self._max_bytes:,}).")
                    raise BadMedia(f"the file is over max_request_bytes ({self._max_bytes:,}). Upload it to /v1/files.")
                await asyncio.to_thread(file.write, chunk)
                if self._for_jobs:
                    deadline.reschedule(asyncio.get_running_loop().time() + self._seconds)
        return path


def decode_data_url(url: str) -> bytes:
    if not (header := BASE64_HEADER.match(url)):
        return unquote_to_bytes(url.partition(",")[2])
    payload = url[header.end() :]
    with suppress(ValueError):
        return pybase64.b64decode(payload, validate=True)
    # Wrapped lines, missing padding and the URL-safe alphabet all have one meaning.
    compact = b"".join(unquote_to_bytes(payload).split()).rstrip(b"=")
    try:
        return base64.b64decode(compact + b"=" * (-len(compact) % 4), altchars=b"-_", validate=True)
    except ValueError as error:
        raise BadMedia("the data: URL is not valid base64. Use data:<type>;base64,<content>.") from error
