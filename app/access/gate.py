"""Lets a request in by its origin and its key or signed URL, or refuses it before any of its body is read."""

import hashlib
import ipaddress
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from app.access.caller import Caller, caller
from app.access.links import Links, job_of
from app.config.keys import listed_keys
from app.config.settings import Settings
from app.core.errors import ApiError

OPEN_ROUTES = ("/health", "/v1/health/live", "/v1/health/ready")
# The second is OpenPI's.
SCHEMES = ("bearer", "api-key")
READING = ("GET", "HEAD")
NOBODY = Caller(sees=frozenset())


class Keyring:
    """The API keys. Only a name or a hash of one is ever stored."""

    def __init__(self, settings: Settings) -> None:
        listed = listed_keys(settings)
        unnamed = {key: f"key:{_digest(key)[:32]}" for key in listed}
        owners = {key: f"name:{it.name}" if it.name else unnamed[key] for key, it in listed.items()}
        self.renamed = {unnamed[key]: owner for key, owner in owners.items() if owner != unnamed[key]}
        """The owner that a key was before it was given a name, and the one that it is now."""
        # What was made before there were keys belongs to the first one.
        first = next(iter(owners.values()), None)
        self._callers = {}
        for key, owner in owners.items():
            inherited = ("",) * (owner == first)
            earlier = (unnamed[key],) * (owner != unnamed[key]) + inherited
            most = listed[key].max_priority or settings.max_priority
            self._callers[_digest(key)] = Caller(owner, frozenset({owner, *inherited}), earlier, most)

    def __bool__(self) -> bool:
        return bool(self._callers)

    def identify(self, authorization: str) -> Caller | None:
        """Looked up by its hash, so the time that it takes says nothing about a key."""
        scheme, _, key = authorization.strip().partition(" ")
        return self._callers.get(_digest(key.strip())) if scheme.lower() in SCHEMES else None


@dataclass
class Gate:
    app: ASGIApp
    settings: Settings
    keyring: Keyring
    links: Links
    open_files: Collection[str]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            request = HTTPConnection(scope)
            caller.set(replace(self._admit(request), request=request))
        except ApiError as error:
            return await error.response()(scope, receive, send)
        await self.app(scope, receive, send)

    def _admit(self, request: HTTPConnection) -> Caller:
        path, is_reading = request.scope["path"], request.scope.get("method") in READING
        if not is_reading and not is_allowed_origin(request.headers, self.settings, has_keys=bool(self.keyring)):
            message = "This site may not use the server. Name it with --allowed-origins, or ours with --public-url."
            raise ApiError(403, "origin_not_allowed", message, "Origin")
        if not self.keyring:
            return Caller(max_priority=self.settings.max_priority)
        if known := self.keyring.identify(request.headers.get("authorization", "")):
            return known
        if path in OPEN_ROUTES or (is_reading and path in self.open_files):
            return NOBODY
        if is_reading and (job_id := job_of(path)) and (expires := self.links.signed_until(path, request.query_params)):
            if expires < time.time():
                raise _unauthorised("url_expired", "This URL has expired. Get the job again for a new one.")
            return Caller(sees=frozenset(), linked_job=job_id, linked_until=expires)
        raise _unauthorised("invalid_api_key", "Send one of this server's keys, as `Authorization: Bearer KEY`.")


def _unauthorised(code: str, message: str) -> ApiError:
    return ApiError(401, code, message, "Authorization", {"WWW-Authenticate": "Bearer"})


def is_allowed_origin(headers: Mapping[str, str], settings: Settings, *, has_keys: bool) -> bool:
    """Keeps other sites from changing anything in a browser's name. Only browsers send these headers."""
    origin = headers.get("origin")
    if origin is None:
        return headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    own = "{0.scheme}://{0.netloc}".format(urlsplit(settings.public_url)) if settings.public_url else None
    if {origin.lower(), "*"} & {*settings.allowed_origins, own}:
        return True
    host = headers.get("host", "").lower()
    # Any site can point its own name at this address, and is then the same origin to the browser.
    return origin.lower().partition("://")[2] == host and (has_keys or _is_localhost_or_address(host))


def _is_localhost_or_address(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or bool(ipaddress.ip_address(name))
    except ValueError:
        return False


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
