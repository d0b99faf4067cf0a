"""The durable queue: one per model, carrying job ids. The only module that knows DBOS."""

import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import NoReturn

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, WorkflowSerializationFormat
from dbos._migration import ensure_dbos_schema, run_dbos_migrations

# These are stored with every queued job. Changing one strands the jobs of earlier releases.
APPLICATION = "cosmos-gateway"
APPLICATION_VERSION = "1"
WORKFLOW = "render"
SCHEMA = "dbos"

# A poll by DBOS takes milliseconds from the model, so it is rare, and we call for one when there is work.
POLL_SECONDS = 0.5
GLANCE_SECONDS = 0.02
FIRST_GLANCE_SECONDS = 0.003


def _queue_name(model: str) -> str:
    return f"render:{model}"


def migrate(engine: sa.Engine) -> None:
    """The caller keeps other processes out."""
    if engine.name == "sqlite":
        return DBOS.migrate(engine.url.render_as_string(hide_password=False))
    # DBOS.migrate keeps a lock, a setting and prepared statements in its sessions, which a pooler hands to others.
    ensure_dbos_schema(engine, SCHEMA)
    run_dbos_migrations(engine, SCHEMA, use_listen_notify=True)


def _client(engine: sa.Engine) -> DBOSClient:
    return DBOSClient(
        system_database_engine=engine,
        application_name=APPLICATION,
        serializer=DBOSPortableJSONSerializer(),
        retry_connection_errors=False,
    )


class Producer:
    def __init__(self, engine: sa.Engine) -> None:
        self._client = _client(engine)

    def enqueue(self, transaction: sa.Connection, model: str, job_id: str, priority: int) -> None:
        """Lower priorities run first."""
        self._client.enqueue_in_transaction(
            transaction,
            {
                "workflow_name": WORKFLOW,
                "queue_name": _queue_name(model),
                "workflow_id": job_id,
                "app_version": APPLICATION_VERSION,
                "priority": priority,
                "serialization_type": WorkflowSerializationFormat.PORTABLE,
            },
            job_id,
        )

    def still_holds(self, job_ids: list[str]) -> set[str]:
        found = self._client.list_workflows(workflow_ids=job_ids, status=["ENQUEUED", "PENDING"], load_input=False)
        return {workflow.workflow_id for workflow in found}

    def forget(self, job_ids: list[str]) -> None:
        self._client.delete_workflows(job_ids)

    def forget_done(self, seconds: float) -> None:
        """Those that were submitted more than `seconds` ago."""
        before = (datetime.now(UTC) - timedelta(seconds=seconds)).isoformat()
        while done := self._client.list_workflows(
            status="SUCCESS", name=WORKFLOW, end_time=before, limit=500, load_input=False
        ):
            self.forget([workflow.workflow_id for workflow in done])


def consume(
    engine: sa.Engine, model: str, handle: Callable[[str], None], worker_id: str, has_work: Callable[[], bool]
) -> None:
    """Call `handle` with one job id at a time, from a background thread, for the life of the process.

    A call that never returns is made again by the next process with this worker's id, or after `recover`.
    `has_work` is a cheap hint, asked between calls.
    """
    idle = threading.Event()
    idle.set()
    DBOS(
        config={
            "name": APPLICATION,
            "application_version": APPLICATION_VERSION,
            # DBOS recovers its own id's work at launch.
            "executor_id": worker_id,
            "system_database_url": engine.url.render_as_string(hide_password=False),
            "system_database_engine": engine,
            "serializer": DBOSPortableJSONSerializer(),
            # Only DBOS's messages need it, which we do not use, and it does not pass through a pooler.
            "use_listen_notify": False,
            "enable_otlp": False,
            "log_level": "WARNING",
        }
    )

    # The job record counts crashes, since DBOS cannot tell one from an orderly stop.
    @DBOS.workflow(name=WORKFLOW, max_recovery_attempts=None, serialization_type=WorkflowSerializationFormat.PORTABLE)
    def render(job_id: str) -> None:
        idle.clear()
        handle(job_id)
        idle.set()

    DBOS.listen_queues([_queue_name(model)])
    # Registered before launch, so that the first poll already sees it.
    _client(engine).register_queue(_queue_name(model), worker_concurrency=1, polling_interval_sec=POLL_SECONDS)
    DBOS.launch()
    threading.Thread(target=_watch, args=(model, idle, has_work), name="queue-watch", daemon=True).start()


def _watch(model: str, idle: threading.Event, has_work: Callable[[], bool]) -> NoReturn:
    pause = GLANCE_SECONDS
    while True:
        if not idle.is_set():
            idle.wait()
            # DBOS takes no job until it has recorded the last one's end, and does not say when that is.
            time.sleep(pause := FIRST_GLANCE_SECONDS)
        try:
            if has_work():
                DBOS.wake_queue(_queue_name(model))
        except sa.exc.SQLAlchemyError:
            time.sleep(POLL_SECONDS)  # DBOS's own poll reports it.
        time.sleep(pause)
        pause = min(2 * pause, GLANCE_SECONDS)


def holders(model: str) -> set[str]:
    """The workers that have taken a job from this queue and not returned. For a process that consumes."""
    running = DBOS.list_workflows(status="PENDING", queue_name=_queue_name(model), load_input=False)
    return {workflow.executor_id for workflow in running if workflow.executor_id}


def recover(worker_ids: set[str]) -> None:
    DBOS.recover_workflows(sorted(worker_ids))
