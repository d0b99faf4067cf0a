"""Requests to URLs that clients name: to public hosts, and to those that the operator allows."""

import asyncio
import socket
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import aclosing, asynccontextmanager
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address

import httpx

# What a request raises, besides Refused, when its URL is malformed or its host does not answer.
FAILURES = (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, OverflowError)
NAT64 = IPv6Network("64:ff9b::/96")


class Refused(Exception):
    def __init__(self, host: str | None) -> None:
        """With no host, the URL is not an http(s) one."""
        super().__init__(f"{host} is not a public address" if host else "this is not an http(s) URL")
        self.host = host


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

    async def addresses(self, url: httpx.URL) -> list[str]:
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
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
