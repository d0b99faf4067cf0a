"""The videos, windows and findings of analyses. Every call blocks.

Every write first locks the job's row, so gateways that share an analysis record their windows one after another.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import sqlalchemy as sa

from storage import tallies
from storage.attempts import Attempt, JobGone
from storage.jobs import JobStore
from storage.queue import GATEWAY_QUEUE, WINDOW_QUEUE
from storage.records import PRIORITIES, Footage, Job
from storage.tables import NOW, Store, analysis_videos, findings, jobs, windows

# The pace is taken from so many of the latest windows.
PACED_WINDOWS = 20


@dataclass(frozen=True)
class Sighting:
    """An event as one window saw it."""

    event: int
    """Its place in `find`."""
    start: float
    end: float
    reach: float
    """It continues a finding that ended at most this long before."""
    thumbnail: str = ""
    """A blob's key."""


@dataclass(frozen=True)
class Outcome:
    """Of a window. A stored format: add fields with defaults."""

    answer: str | None = None
    reasoning: str | None = None
    finish_reason: str | None = None
    media: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    sightings: list[Sighting] = field(default_factory=list)
    error: dict[str, str] | None = None
    clock: float | None = None
    """For a camera, the Unix time at which this window's times would be 0."""

    @classmethod
    def failed(cls, code: str, message: str, **others: Any) -> "Outcome":
        return cls(error={"code": code, "message": message}, **others)

    @classmethod
    def of(cls, stored: dict[str, Any]) -> "Outcome":
        return replace(cls(**stored), sightings=[Sighting(**sighting) for sighting in stored["sightings"]])


@dataclass(frozen=True)
class Window:
    start: float | None = None
    """None for a video that could not be read."""
    end: float | None = None
    outcome: Outcome | None = None
    video: int = 0
    number: int = 0
    name: str = ""
    """Its video's."""

    @classmethod
    def of(cls, row: sa.Row[Any]) -> "Window":
        return cls(row.start, row.end, row.outcome and Outcome.of(row.outcome), row.video, row.number, row.name)


@dataclass(frozen=True)
class Finding:
    job_id: str
    number: int
    video: int
    name: str
    event: int
    start: float
    end: float
    found_at: float
    clock: float | None
    thumbnail: str
    callback: dict[str, Any]


@dataclass
class Counts:
    """An analysis's `result`. The job's `steps` and `steps_done` count its windows."""

    videos_cut: int = 0
    enqueued: int = 0
    """All windows before this number have been enqueued, or needed no asking."""
    published: int = 0
    """All windows before this number have ended, and their sightings are among the findings."""
    failed: int = 0
    skipped: int = 0
    findings: int = 0
    ends: list[float] = field(default_factory=list)
    """When the latest windows ended, and at first when the work began."""
    outage: str | None = None
    """Why its camera does not answer."""
    clock: float | None = None
    """The Unix time of its camera's time 0, for a gateway that takes over before the first window is on record."""


@dataclass
class Change:
    """What a write has led to."""

    job: Job
    unused_thumbnails: list[str] = field(default_factory=list)


def _with_names(table: sa.Table, job_id: str) -> sa.Select[Any]:
    videos = analysis_videos.c
    query = sa.select(table, videos.name).where(table.c.job_id == job_id).order_by(table.c.number)
    return query.join(analysis_videos, sa.and_(videos.job_id == table.c.job_id, videos.number == table.c.video))


class AnalysisStore(Store):
    def __init__(self, job_store: JobStore) -> None:
        super().__init__(job_store.engine)
        self._jobs = job_store

    def video(self, job_id: str, number: int) -> Footage:
        for row in self.read(analysis_videos.select().filter_by(job_id=job_id, number=number)):
            if row.source:
                return Footage(row.number, row.name, row.source)
        raise JobGone

    def window(self, job_id: str, number: int) -> Window:
        for row in self.read(_with_names(windows, job_id).where(windows.c.number == number)):
            return Window.of(row)
        raise JobGone

    def results(self, job: Job, after: int, limit: int, video: int | None = None) -> list[Window]:
        """While the job runs they stop at the first that has not ended, so that a reader never passes one by."""
        query = _with_names(windows, job.id).where(windows.c.number > after, windows.c.outcome.is_not(None))
        query = query if job.finished else query.where(windows.c.number < Counts(**job.result).published)
        query = query if video is None else query.where(windows.c.video == video)
        return list(map(Window.of, self.read(query.limit(limit))))

    def findings(self, job: Job, after: int, limit: int, video: int | None = None) -> list[Finding]:
        query = _with_names(findings, job.id).where(findings.c.number > after)
        query = query if video is None else query.where(findings.c.video == video)
        return [Finding(**row._mapping) for row in self.read(query.limit(limit))]

    def finding(self, job: Job, number: int) -> Finding | None:
        return next((found for found in self.findings(job, number - 1, 1) if found.number == number), None)

    def add_video(self, attempt: Attempt, video: Footage, cut: Sequence[Window], ahead: int) -> Change:
        """Its windows, and where it is kept now. `ahead` is how many windows may be in the queue at once."""
        with self._changing(attempt, ahead) as ledger:
            if ledger.counts.videos_cut == video.number:  # Or else this is a write that is repeated after an outage.
                update = analysis_videos.update().filter_by(job_id=attempt.job_id, number=video.number)
                ledger.transaction.execute(update.values(source=video.source))
                ledger.add(video.number, cut)
                ledger.counts.videos_cut += 1
                ledger.counts.ends = ledger.counts.ends or [ledger.now]
                ledger.values["attempts"] = 0
        return ledger.change

    def end_window(self, attempt: Attempt, outcome: Outcome, ahead: int) -> Change:
        with self._changing(attempt, ahead) as ledger:
            update = windows.update().filter_by(job_id=attempt.job_id, number=attempt.part)
            update = update.where(windows.c.outcome.is_(None)).values(outcome=asdict(outcome))
            if ledger.transaction.execute(update).rowcount:
                ledger.count(outcome)
                ledger.counts.ends = [*ledger.counts.ends[-PACED_WINDOWS:], ledger.now]
        return ledger.change

    def add_live(
        self, attempt: Attempt, first: int, ended: Sequence[Window], outage: str | None, clock: float | None
    ) -> Change:
        """A camera's windows are recorded once they have ended. `first` is the number of the first of these."""
        with self._changing(attempt, 0) as ledger:
            if ledger.total == first:
                ledger.add(0, ended)
            ledger.counts.outage, ledger.counts.clock = outage, clock
        return ledger.change

    def close(self, job_id: str) -> None:
        """For one that has ended. Publishes what had ended out of turn, and forgets the URLs with their secrets."""
        with self.engine.begin() as transaction:
            lock = jobs.update().filter_by(id=job_id).values(status=jobs.c.status).returning(jobs)
            for row in transaction.execute(lock).all():
                ledger = _Ledger(self._jobs, transaction, Job.of(row))
                ledger.publish()
                transaction.execute(lock.values(result=asdict(ledger.counts)))
            transaction.execute(analysis_videos.update().filter_by(job_id=job_id).values(source={}))

    @contextmanager
    def _changing(self, attempt: Attempt, ahead: int) -> Iterator["_Ledger"]:
        with attempt.locking() as (transaction, job):
            yield (ledger := _Ledger(self._jobs, transaction, job))
            ledger.publish()
            ledger.enqueue(ahead)
            ledger.save()


class _Ledger:
    """One write to an analysis."""

    def __init__(self, store: JobStore, transaction: sa.Connection, job: Job) -> None:
        self._store, self.transaction, self._job = store, transaction, job
        self.counts, self.total, self._done = Counts(**job.result), job.steps, job.steps_done
        self.now: float = transaction.execute(sa.select(NOW)).scalar_one()
        self.values: dict[str, Any] = {}
        self.change = Change(job)
        self._windows = windows.select().filter_by(job_id=job.id).order_by(windows.c.number)

    def add(self, video: int, added: Sequence[Window]) -> None:
        rows = [
            {"job_id": self._job.id, "number": number, "video": video, "start": window.start, "end": window.end}
            | {"outcome": window.outcome and asdict(window.outcome)}
            for number, window in enumerate(added, self.total)
        ]
        if rows:
            self.transaction.execute(windows.insert(), rows)
        self.total += len(rows)
        for outcome in filter(None, (window.outcome for window in added)):
            self.count(outcome)

    def count(self, outcome: Outcome) -> None:
        self._done += 1
        self.counts.failed += outcome.error is not None
        self.counts.skipped += (outcome.error or {}).get("code") == "skipped"

    def publish(self) -> None:
        """Windows end in any order. Their sightings are merged in the windows' own."""
        later = self._windows.where(windows.c.number >= self.counts.published)
        if not self._job.finished:
            first_open = later.where(windows.c.outcome.is_(None)).with_only_columns(windows.c.number).limit(1)
            later = later.where(windows.c.number < sa.func.coalesce(first_open.scalar_subquery(), self.total))
        for row in self.transaction.execute(later.where(windows.c.outcome.is_not(None))).all():
            outcome = Outcome.of(row.outcome)
            for sighting in outcome.sightings:
                self._merge(row.video, sighting, outcome.clock)
            self.counts.published = row.number + 1

    def _merge(self, video: int, sighting: Sighting, clock: float | None) -> None:
        job, found = self._job, findings.c
        same = (found.job_id == job.id, found.video == video, found.event == sighting.event)
        touching = (found.end >= sighting.start - sighting.reach, found.start <= sighting.end)
        earlier = self.transaction.execute(findings.select().where(*same, *touching).order_by(found.number)).all()
        if earlier:
            first, *others = earlier
            spans: list[Any] = [sighting, *earlier]
            joined = {"start": min(span.start for span in spans), "end": max(span.end for span in spans)}
            self.transaction.execute(findings.update().where(*same, found.number == first.number).values(joined))
            self.transaction.execute(findings.delete().where(*same, found.number.in_([it.number for it in others])))
            self.change.unused_thumbnails += {span.thumbnail for span in spans} - {first.thumbnail}
            return
        number, self.counts.findings = self.counts.findings, self.counts.findings + 1
        seen = {name: getattr(sighting, name) for name in ("event", "start", "end", "thumbnail")}
        place = {"job_id": job.id, "number": number, "video": video, "clock": clock, "found_at": self.now}
        self.transaction.execute(findings.insert().values(seen | place | {"callback": {}}))
        if job.callback_url and clock is not None:
            self._store.queues.enqueue(self.transaction, "webhook", f"{job.id}/{number}", GATEWAY_QUEUE)

    def enqueue(self, ahead: int) -> None:
        """Each analysis has only a few windows in the queue, so that those of one priority take turns."""
        job, counts, number = self._job, self.counts, windows.c.number
        waiting = self._windows.where(windows.c.outcome.is_(None)).with_only_columns(number)
        in_queue = self.transaction.scalars(waiting.where(number.between(counts.published, counts.enqueued - 1))).all()
        more = waiting.where(number >= max(counts.enqueued, counts.published)).limit(max(0, ahead - len(in_queue)))
        for window in self.transaction.scalars(more).all():
            queue, place = WINDOW_QUEUE + job.model, len(PRIORITIES) - job.urgency
            self._store.queues.enqueue(self.transaction, "window", f"{job.id}/{window}", queue, place)
            counts.enqueued = window + 1

    def save(self) -> None:
        values = self.values | {"result": asdict(self.counts), "steps": self.total, "steps_done": self._done}
        if self.counts.videos_cut == self._job.request["video_count"] and self._done == self.total:
            (self.change.job,) = self._store.end(self.transaction, jobs.c.id == self._job.id, **values)
            tallies.add(self.transaction, self.change.job)
        else:
            update = jobs.update().filter_by(id=self._job.id).values(status="in_progress", **values)
            self.change.job = Job.of(self.transaction.execute(update.returning(jobs)).one())
