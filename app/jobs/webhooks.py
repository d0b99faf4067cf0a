"""The webhook workflow: sends a job's end or a camera's finding, as a Standard Webhook, until the client answers."""

import asyncio
import base64
import json
import logging
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import httpx
from standardwebhooks import Webhook

from app.config.settings import SettingsError
from app.core.outages import retry_in_thread
from engines.media.urls import Outbound
from storage.attempts import Attempt
from storage.jobs import JobStore
from storage.records import Delivery, Job
from storage.stores import Facts

logger = logging.getLogger(__name__)

SECRET_PREFIX = "whsec_"
TIMEOUT_SECONDS = 10
AT_ONCE = 32
LONGEST_PAUSE_SECONDS = 3600
GIVE_UP_SECONDS = 72 * 3600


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


class Event(NamedTuple):
    subject: str
    type: str
    created_at: float
    data: dict[str, Any]
    delivery: Delivery


def _end_of(job: Job) -> Event:
    return Event(job.id, f"{job.kind}.{job.status}", job.finished_at or 0, {"id": job.id}, job.callback)


class Webhooks:
    def __init__(
        self,
        jobs: JobStore,
        outbound: Outbound,
        signing: Webhook,
        finding: Callable[[Job, int], Awaitable[Event | None]],
    ) -> None:
        """`finding` gives the event for an analysis's finding of that number."""
        self._finding = finding
        self._jobs = jobs
        self._connections = asyncio.Semaphore(AT_ONCE)
        self._outbound = outbound
        self._signing = signing

    async def check(self, url: str) -> None:
        await self._outbound.check("callback_url", url)

    async def deliver(self, attempt: Attempt) -> None:
        while True:
            async with self._connections:
                job = await retry_in_thread(attempt.read)
                event = _end_of(job) if attempt.part is None else await self._finding(job, attempt.part)
                if event is None or event.delivery.status != "pending":
                    return
                error = await self._post(job.callback_url or "", event)
            tries = event.delivery.attempts + 1
            pause = min(2 ** min(tries - 1, 16), LONGEST_PAUSE_SECONDS)
            # A server that was down for days still tries a few times.
            deadline = event.created_at + GIVE_UP_SECONDS
            gives_up = tries > 10 and await retry_in_thread(self._jobs.now) + pause > deadline
            delivery = Delivery("delivered" if error is None else "abandoned" if gives_up else "pending", tries, error)
            if error:
                logger.warning("The webhook for %s failed (%s), and is %s", job.id, error, delivery.status)
            await retry_in_thread(attempt.record_delivery, delivery)
            if delivery.status != "pending":
                return
            await asyncio.sleep(pause)

    async def _post(self, url: str, event: Event) -> str | None:
        """What went wrong, if anything."""
        event_id, now = f"evt_{event.subject.partition('_')[2]}", datetime.now(UTC)
        head = {"id": event_id, "object": "event", "created_at": int(event.created_at)}
        body = json.dumps(head | {"type": event.type, "data": event.data})
        headers = {
            "Content-Type": "application/json",
            "webhook-id": event_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signing.sign(event_id, now, body),
        }
        try:
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                self._outbound.request("POST", httpx.URL(url), headers, body.encode()) as response,
            ):
                return None if response.is_success else f"HTTP {response.status_code}"
        except Exception as error:
            return str(error) or type(error).__name__
