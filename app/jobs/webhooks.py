"""Tells clients that their jobs have ended, as Standard Webhooks, until they answer."""

import asyncio
import base64
import json
import logging
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn

import httpx
from standardwebhooks import Webhook

from app.config.settings import SettingsError
from app.core.outages import suppress_outages
from app.jobs.chores import keep_claiming
from engines.base.errors import InvalidInput
from engines.media.outbound import FAILURES, Outbound, Refused
from storage.facts import Facts
from storage.records import Job
from storage.stores import Stores

logger = logging.getLogger(__name__)

SECRET_PREFIX = "whsec_"
POLL_SECONDS = 0.2
TIMEOUT_SECONDS = 10
AT_ONCE = 32
LONGEST_PAUSE_SECONDS = 3600
PATIENCE_SECONDS = 72 * 3600


def signer(secret: str | None, facts: Facts, shown_in: Path) -> Webhook:
    """Reads a secret as the OpenAI SDK does. Without one, the database has its own, and a file shows it."""
    if secret is None:
        secret = SECRET_PREFIX + facts.secret("webhook_secret")
        shown_in.touch(0o600)
        if shown_in.read_text().strip() != secret:
            shown_in.write_text(f"{secret}\n")
    try:
        is_encoded = secret.startswith(SECRET_PREFIX)
        return Webhook(base64.b64decode(secret.removeprefix(SECRET_PREFIX)) if is_encoded else secret.encode())
    except Exception as error:
        raise SettingsError(f"A webhook secret that begins with {SECRET_PREFIX} should go on in base64.") from error


class Webhooks:
    def __init__(self, stores: Stores, outbound: Outbound, signing: Webhook) -> None:
        self._store = stores.callbacks
        self._recall = stores.recall
        self._outbound = outbound
        self._signing = signing

    async def check(self, url: str) -> None:
        try:
            await self._outbound.addresses(httpx.URL(url))
        except Refused as error:
            remedy = f" Start the server with --allowed-media-host {error.host}." if error.host else ""
            raise InvalidInput("callback_url", f"{error}.{remedy}") from error
        except FAILURES as error:
            raise InvalidInput("callback_url", f"it cannot be reached ({error}). Check it.") from error

    async def run(self) -> NoReturn:
        await keep_claiming("webhooks", self._claim, self._deliver, at_once=AT_ONCE, pause=POLL_SECONDS)

    async def _claim(self, room: int) -> list[Job]:
        if not await self._recall.of(self._store.any_pending):
            return []
        return await asyncio.to_thread(self._store.claim, room, TIMEOUT_SECONDS + 5)

    async def _deliver(self, job: Job) -> None:
        error = await self._post(job)
        with suppress_outages():
            await asyncio.to_thread(self._settle, job, error)

    def _settle(self, job: Job, error: str | None) -> None:
        attempts = job.callback.get("attempts", 0) + 1
        pause = min(2 ** min(attempts - 1, 16), LONGEST_PAUSE_SECONDS)
        # A server that was down for days still tries a few times.
        is_hopeless = attempts > 10 and self._store.seconds_since_end(job) + pause > PATIENCE_SECONDS
        status = "delivered" if error is None else "abandoned" if is_hopeless else "pending"
        if error:
            logger.warning("The webhook for %s failed (%s), and is %s", job.id, error, status)
        state = {"status": status, "attempts": attempts, "error": error}
        self._store.settle(job.id, state, pause if status == "pending" else None)

    async def _post(self, job: Job) -> str | None:
        """What went wrong, if anything."""
        event_id, now = f"evt_{job.id.partition('_')[2]}", datetime.now(UTC)
        event = {"id": event_id, "object": "event", "created_at": int(job.finished_at or 0)}
        body = json.dumps(event | {"type": f"video.{job.status}", "data": {"id": job.id}})
        headers = {
            "Content-Type": "application/json",
            "webhook-id": event_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signing.sign(event_id, now, body),
        }
        try:
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                self._outbound.request("POST", httpx.URL(job.callback_url or ""), headers, body.encode()) as response,
            ):
                return None if response.is_success else f"HTTP {response.status_code}"
        except Exception as error:
            return str(error) or type(error).__name__
