"""Lets many tasks wait on jobs, at the cost of one read for all of them when something has changed."""

import asyncio
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from app.core.outages import logging_errors, retry_in_thread
from app.jobs.forecast import Forecaster, Snapshot
from app.link.messages import Cancel, Done, Hint, Recheck
from app.link.transport import Link
from storage.jobs import JobStore

FASTEST_SNAPSHOT_SECONDS, SLOWEST_SNAPSHOT_SECONDS = 0.1, 2
# However many jobs are followed, reading them takes about this share of the time.
SNAPSHOT_SHARE = 0.2

Inbox = asyncio.Queue[Snapshot | None]


class Watcher:
    def __init__(self, jobs: JobStore, forecaster: Forecaster, link: Link) -> None:
        self._jobs = jobs
        self._forecaster = forecaster
        self._waiters: dict[asyncio.Event, set[str]] = {}
        self._unchecked: set[str] = set()
        self._inboxes: dict[Inbox, str] = {}
        self._needs_check, self._needs_snapshots = asyncio.Event(), asyncio.Event()
        link.listen(self._on_hint)

    async def run(self) -> None:
        await asyncio.gather(self._check_for_ends(), self._send_snapshots())

    async def ended(self, ids: Collection[str]) -> None:
        """Returns once one of these jobs has finished or is gone. The caller reads the record, which is the truth."""
        event = asyncio.Event()
        self._waiters[event] = set(ids)
        self._check(ids)  # Its hint may have come already.
        try:
            await event.wait()
        finally:
            del self._waiters[event]

    @contextmanager
    def following(self, job_id: str) -> Iterator[Inbox]:
        """The inbox holds the job's latest snapshot, or None once it is gone."""
        inbox: Inbox = asyncio.Queue(1)
        self._inboxes[inbox] = job_id
        self._needs_snapshots.set()
        try:
            yield inbox
        finally:
            del self._inboxes[inbox]

    def _on_hint(self, hint: Hint) -> None:
        # Any job's change can move the others' places and times.
        self._needs_snapshots.set()
        if isinstance(hint, Done | Cancel):
            self._release({hint.job_id})
        elif isinstance(hint, Recheck):
            self._check(*self._waiters.values())

    def _check(self, *ids: Collection[str]) -> None:
        self._unchecked.update(*ids)
        self._needs_check.set()

    def _release(self, ended: set[str]) -> None:
        for event, awaited in self._waiters.items():
            if awaited & ended:
                event.set()

    async def _check_for_ends(self) -> None:
        while await self._needs_check.wait():
            self._needs_check.clear()
            ids, self._unchecked = self._unchecked, set()
            with logging_errors("A check of waiting jobs failed"):
                self._release(ids - await retry_in_thread(self._jobs.still_unfinished, ids))

    async def _send_snapshots(self) -> None:
        while await self._needs_snapshots.wait():
            self._needs_snapshots.clear()
            if not (inboxes := dict(self._inboxes)):
                continue
            seconds = 0.0
            with logging_errors("A read of followed jobs failed"):
                snapshots, seconds = await retry_in_thread(self._read, set(inboxes.values()))
                for inbox, job_id in inboxes.items():
                    if inbox.full():
                        inbox.get_nowait()
                    inbox.put_nowait(snapshots.get(job_id))
            await asyncio.sleep(min(max(FASTEST_SNAPSHOT_SECONDS, seconds / SNAPSHOT_SHARE), SLOWEST_SNAPSHOT_SECONDS))

    def _read(self, ids: Collection[str]) -> tuple[dict[str, Snapshot], float]:
        began = time.monotonic()
        snapshots = {snapshot.job.id: snapshot for snapshot in self._forecaster.snapshots(self._jobs.get_all(ids))}
        return snapshots, time.monotonic() - began
