"""Durable workflows, their queues, and the heartbeats of the executors that run them. The only module that knows DBOS.

A workflow carries only its subject: a job's id, and after a slash the number of a window or finding. It has no DBOS
steps: it records its work in the job, and goes on from there. Only DBOS's row for it says who holds it.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any, Literal, NamedTuple, get_args

import dbos._scheduler
import dbos._workflow_commands
import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, WorkflowSerializationFormat
from dbos._migration import ensure_dbos_schema, run_dbos_migrations

from storage.tables import IS_AWAITED, NOW, Store, heartbeats, jobs

# These are stored with every workflow. Changing one strands the jobs of earlier releases.
APPLICATION = "cosmos-gateway"
APPLICATION_VERSION = "1"
SCHEMA = "dbos"
Workflow = Literal["render", "refine", "analyze", "window", "webhook"]
RENDER_QUEUE, REFINE_QUEUE, ANALYZE_QUEUE, WINDOW_QUEUE = "render:", "refine:", "analyze:", "window:"
"""Each is followed by a model's name."""
GATEWAY_QUEUE = "gateway"
"""For work that any gateway can do."""

# A queue is read when `wake` is called, so DBOS's own timers can be slow.
POLL_SECONDS = 3600
HEARTBEAT_KEPT_SECONDS = 30 * 24 * 3600
PORTABLE = WorkflowSerializationFormat.PORTABLE
# In SQL, since a partial index is used only for a literal.
IS_PENDING, IS_IN_FLIGHT = sa.text("status = 'PENDING'"), sa.text("status IN ('ENQUEUED', 'PENDING')")


class Claim(NamedTuple):
    """One executor's hold on a job's workflow."""

    job_id: str
    number: int
    """1 for the first executor that took the workflow, and so on."""
    is_held: sa.ColumnElement[bool]
    part: int | None = None
    """The number of the window or finding, if the workflow is for one."""


def migrate(engine: sa.Engine) -> None:
    """The caller keeps other processes out."""
    if engine.name == "sqlite":
        return DBOS.migrate(engine.url.render_as_string(hide_password=False))
    # DBOS.migrate keeps a lock, a setting and prepared statements in its sessions, which a pooler hands to others.
    ensure_dbos_schema(engine, SCHEMA)
    run_dbos_migrations(engine, SCHEMA, use_listen_notify=True)


def _workflow_id(workflow: Workflow, subject: str) -> str:
    return f"webhook:{subject}" if workflow == "webhook" else subject


def _is_alive(timeout: float) -> sa.ColumnElement[bool]:
    return sa.and_(heartbeats.c.seen_at > NOW - timeout, ~heartbeats.c.has_left)


def _awaited_by_the_dead(timeout: float) -> sa.Select[Any]:
    """A gateway may take requests before its first heartbeat, so one that has sent none is not dead."""
    dead = sa.select(heartbeats.c.executor).where(~_is_alive(timeout)).correlate(None)
    return sa.select(jobs.c.id).where(IS_AWAITED, jobs.c.awaited_by.in_(dead))


class Queues(Store):
    def __init__(self, engine: sa.Engine) -> None:
        super().__init__(engine)
        self._client = DBOSClient(
            system_database_engine=engine,
            application_name=APPLICATION,
            serializer=DBOSPortableJSONSerializer(),
            retry_connection_errors=False,
            lazy=True,
        )
        columns: tuple[str, ...] = (
            "workflow_uuid",
            "status",
            "queue_name",
            "executor_id",
            "owner_xid",
            "recovery_attempts",
        )
        columns += ("name", "priority", "created_at", "started_at_epoch_ms")
        schema = None if engine.name == "sqlite" else SCHEMA
        self.workflows = sa.table("workflow_status", *map(sa.column, columns), schema=schema)

    def enqueue(
        self, transaction: sa.Connection, workflow: Workflow, subject: str, queue: str, priority: int = 1
    ) -> None:
        """Lower priorities run first. A workflow that exists is left as it is."""
        self._client.enqueue_in_transaction(
            transaction,
            {
                "workflow_name": workflow,
                "workflow_id": _workflow_id(workflow, subject),
                "queue_name": queue,
                "priority": priority,
                "app_version": APPLICATION_VERSION,
                "serialization_type": PORTABLE,
            },
            subject,
        )

    def take_over(self, transaction: sa.Connection, other: "Queues") -> None:
        """Enqueues another database's unfinished workflows, each in its old place and with its count of claims."""
        for row in other.read(other.workflows.select().where(IS_IN_FLIGHT)):
            self.enqueue(
                transaction, row.name, row.workflow_uuid.removeprefix("webhook:"), row.queue_name, row.priority
            )
            update = self.workflows.update().filter_by(workflow_uuid=row.workflow_uuid)
            transaction.execute(update.values(created_at=row.created_at, recovery_attempts=row.recovery_attempts))

    def move(self, transaction: sa.Connection, job_id: str, priority: int, *, hand_back: bool = False) -> None:
        """Gives a render another place. With `hand_back`, its claim ends, as when DBOS recovers a workflow."""
        unclaimed = {"status": "ENQUEUED", "owner_xid": None, "started_at_epoch_ms": None} if hand_back else {}
        transaction.execute(
            self.workflows.update().filter_by(workflow_uuid=job_id).values(priority=priority, **unclaimed)
        )

    def claim_of(self, executor_id: str, workflow: Workflow, subject: str) -> Claim | None:
        """None unless the executor holds this workflow now."""
        row = self.workflows.c
        is_it = row.workflow_uuid == _workflow_id(workflow, subject)
        query = sa.select(row.recovery_attempts, row.owner_xid).where(is_it, IS_PENDING, row.executor_id == executor_id)
        for number, token in self.read(query):
            # DBOS draws the token for each claim, and clears it when the workflow ends or is taken back.
            job_id, _, part = subject.partition("/")
            return Claim(job_id, number, sa.exists().where(is_it, row.owner_xid == token), int(part) if part else None)
        return None

    def beat(self, executor_id: str, queues: Collection[str], timeout: float, call_address: str | None = None) -> bool:
        """Says whether the dead may have left work behind, which saves most beats further queries."""
        update = heartbeats.update().filter_by(executor=executor_id).values(seen_at=NOW)
        is_any = sa.or_(self._held_by_the_dead(queues, timeout).exists(), _awaited_by_the_dead(timeout).exists())
        if rows := self.read(update.returning(is_any)):
            return bool(rows[0][0])
        self.write(heartbeats.delete().where(heartbeats.c.seen_at < NOW - HEARTBEAT_KEPT_SECONDS))
        first = {"executor": executor_id, "seen_at": NOW, "has_left": False, "call_address": call_address}
        self.write(heartbeats.insert().values([first | {"queue": queue} for queue in queues]))
        return True

    def leave(self, id_prefix: str) -> None:
        """So that others need not wait for the timeout. The rows stay, to say when each queue was last served."""
        is_it = heartbeats.c.executor.startswith(id_prefix, autoescape=True)
        self.write(heartbeats.update().where(is_it, ~heartbeats.c.has_left).values(has_left=True))

    def workers(self, timeout: float) -> Counter[str]:
        """How many of each model's workers are alive."""
        alive = self.read(sa.select(heartbeats.c.queue).where(_is_alive(timeout)))
        return Counter(queue.removeprefix(RENDER_QUEUE) for (queue,) in alive if queue.startswith(RENDER_QUEUE))

    def executors(self, queue: str, timeout: float) -> int:
        """How many that take from this queue are alive."""
        return len(self.read(sa.select(heartbeats.c.executor).where(_is_alive(timeout)).filter_by(queue=queue)))

    def call_addresses(self, model: str, timeout: float) -> list[str]:
        """Where the model's live workers take robots' calls."""
        query = sa.select(heartbeats.c.call_address).where(_is_alive(timeout)).filter_by(queue=RENDER_QUEUE + model)
        return sorted(address for (address,) in self.read(query) if address)

    def dead_holders(self, queues: Collection[str], timeout: float) -> set[str]:
        """The executors that hold workflows of these queues, and have left or sent no heartbeat for this long."""
        return {executor_id for (executor_id,) in self.read(self._held_by_the_dead(queues, timeout))}

    def abandoned(self, timeout: float) -> list[str]:
        """The unfinished jobs whose result can no longer reach anybody."""
        return [job_id for (job_id,) in self.read(_awaited_by_the_dead(timeout))]

    def _held_by_the_dead(self, queues: Collection[str], timeout: float) -> sa.Select[Any]:
        row = self.workflows.c
        is_dead = row.executor_id.not_in(sa.select(heartbeats.c.executor).where(_is_alive(timeout)).correlate(None))
        return sa.select(row.executor_id).where(IS_IN_FLIGHT, IS_PENDING, row.queue_name.in_(queues), is_dead)

    def move_orphans(self, own_queues: Collection[str], seconds: float) -> bool:
        """Gives any gateway the refinements whose reasoner none has served for this long. Says if there were any."""
        row = self.workflows.c
        served = sa.select(heartbeats.c.queue).where(heartbeats.c.seen_at > NOW - seconds)
        others = (row.queue_name.startswith(REFINE_QUEUE), row.queue_name.not_in(own_queues))
        orphans = self.read(sa.select(row.workflow_uuid).where(IS_IN_FLIGHT, *others, row.queue_name.not_in(served)))
        for (workflow_id,) in orphans:
            self._client.resume_workflows([workflow_id], queue_name=GATEWAY_QUEUE)
        return bool(orphans)

    def forget_done(self, seconds: float) -> None:
        """Those that were enqueued more than `seconds` ago."""
        before = (datetime.now(UTC) - timedelta(seconds=seconds)).isoformat()
        while done := self._client.list_workflows(status="SUCCESS", end_time=before, limit=500, load_input=False):
            self._client.delete_workflows([workflow.workflow_id for workflow in done])

    def listen(
        self,
        executor_id: str,
        queues: Mapping[str, int | None],
        run: Callable[[Workflow, str, Callable[[], None]], Awaitable[None]],
    ) -> None:
        """Makes this process an executor, for the rest of its life. Call it outside any event loop.

        `run` is awaited on DBOS's own loop, with a workflow's name, its subject and a function that frees its slot.
        `queues` has each one's slots. Once `run` returns the workflow is done; until then `recover` can take it back.
        """
        instance = DBOS(
            config={
                "name": APPLICATION,
                "application_version": APPLICATION_VERSION,
                "executor_id": executor_id,
                "system_database_url": self.engine.url.render_as_string(hide_password=False),
                "system_database_engine": self.engine,
                "serializer": DBOSPortableJSONSerializer(),
                "run_migrations": False,
                "max_executor_threads": 8,
                "scheduler_polling_interval_sec": POLL_SECONDS,
                # Only DBOS's messages need it, which we do not use, and it does not pass through a pooler.
                "use_listen_notify": False,
                "enable_otlp": False,
                "log_level": "WARNING",
            }
        )
        slots = _track_slots(instance)

        def register(workflow: Workflow) -> None:
            # The job counts its crashes, since DBOS cannot tell one from an orderly stop.
            @DBOS.workflow(name=workflow, max_recovery_attempts=None, serialization_type=PORTABLE)
            async def hand_over(subject: str) -> None:
                await run(workflow, subject, slots.pop(_workflow_id(workflow, subject)).release)

        for workflow in get_args(Workflow):
            register(workflow)
        for queue, at_once in queues.items():
            self._client.register_queue(queue, worker_concurrency=at_once, polling_interval_sec=POLL_SECONDS)
        DBOS.listen_queues(list(queues))
        _launch_without_polls(instance)

    def wake(self, queue: str) -> None:
        """Has this executor take what it can from the queue. Returns at once."""
        DBOS.wake_queue(queue)

    def recover(self, executor_ids: Collection[str]) -> None:
        """Puts the workflows that they hold back in their queues."""
        DBOS.recover_workflows(sorted(executor_ids))


# DBOS 3.9 has no public switch for either of these. The pin is exact, and tests fail if one stops working.


def _track_slots(instance: Any) -> dict[str, Any]:
    """DBOS frees a slot only when its workflow ends, which would idle the GPU while a video is encoded."""
    slots: dict[str, Any] = {}
    occupy = instance._active_workflows_set.add

    def occupy_and_track(workflow_id: str, *place: object) -> object:
        slots[workflow_id] = occupy(workflow_id, *place)
        return slots[workflow_id]

    instance._active_workflows_set.add = occupy_and_track
    return slots


def _launch_without_polls(instance: Any) -> None:
    """Each second DBOS looks for new queues, schedules, delays, deadlines and internal work. We have none of them."""
    dbos._workflow_commands._BACKGROUND_JOBS_INTERVAL_SEC = POLL_SECONDS
    dbos._scheduler._STARTUP_FAST_POLL_DURATION_SEC = 0
    instance._registry.get_internal_queue()._polling_interval_sec = POLL_SECONDS
    DBOS.launch()
    instance._sys_db.list_queues = cache(instance._sys_db.list_queues)
