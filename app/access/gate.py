"""Lets a request in, or refuses it before any of its body is read."""

import time
from collections.abc import Collection
from dataclasses import replace

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from app.access.caller import Caller, caller
from app.access.keys import Keyring
from app.access.links import Links, job_of
from app.access.origins import is_welcome
from app.config.settings import Settings
from app.core.errors import ApiError

OPEN_ROUTES = ("/health", "/v1/health/ready")
READING = ("GET", "HEAD")
NOBODY = Caller(sees=frozenset())


class Gate:
    def __init__(
        self, app: ASGIApp, settings: Settings, keyring: Keyring, links: Links, open_files: Collection[str]
    ) -> None:
        self._app = app
        self._settings = settings
        self._keyring = keyring
        self._links = links
        self._open_files = open_files

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            request = Request(scope)
            caller.set(replace(self._admit(request), host=request.headers.get("host", "")))
        except ApiError as error:
            return await error.response()(scope, receive, send)
        await self._app(scope, receive, send)

    def _admit(self, request: Request) -> Caller:
        path, is_reading = request.scope["path"], request.method in READING
        if not is_reading and not is_welcome(request.headers, self._settings, has_keys=bool(self._keyring)):
            message = "This site may not use the server. Name it with --allowed-origins, or ours with --public-url."
            raise ApiError(403, "origin_not_allowed", message, "Origin")
        if not self._keyring:
            return Caller()
        if known := self._keyring.identify(request.headers.get("authorization", "")):
            return known
        if path in OPEN_ROUTES or (is_reading and path in self._open_files):
            return NOBODY
        if is_reading and (job_id := job_of(path)) and self._links.is_signed(path, request.query_params):
            if (expires := int(request.query_params["expires"])) < time.time():
                raise _unauthorised("url_expired", "This URL has expired. Get the job again for a new one.")
            return Caller(sees=frozenset(), linked_job=job_id, linked_until=expires)
        raise _unauthorised("invalid_api_key", "Send one of this server's keys, as `Authorization: Bearer KEY`.")


def _unauthorised(code: str, message: str) -> ApiError:
    return ApiError(401, code, message, "Authorization", {"WWW-Authenticate": "Bearer"})
