"""The durable queue: one per model, carrying job ids. The only module that knows DBOS."""

from collections.abc import Callable

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, WorkflowSerializationFormat

# These are stored with every queued job. Changing one strands the jobs of earlier releases.
APPLICATION = "cosmos-gateway"
APPLICATION_VERSION = "1"
WORKFLOW = "render"

POLL_SECONDS = 0.05


def _queue_name(model: str) -> str:
    return f"render:{model}"


def _executor_id(model: str, replica: int) -> str:
    return f"local:{model}" if replica == 0 else f"local-{replica}:{model}"


def migrate(engine: sa.Engine) -> None:
    DBOS.migrate(engine.url.render_as_string(hide_password=False))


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


def consume(engine: sa.Engine, model: str, handle: Callable[[str], None], *, replica: int, replicas: int) -> None:
    """Call `handle` with one job id at a time, from a background thread, for the life of the process.

    A call that never returns is made again by the next process that is this replica of this model.
    """
    DBOS(
        config={
            "name": APPLICATION,
            "application_version": APPLICATION_VERSION,
            # DBOS recovers its own id's work at launch.
            "executor_id": _executor_id(model, replica),
            "system_database_url": engine.url.render_as_string(hide_password=False),
            "system_database_engine": engine,
            "serializer": DBOSPortableJSONSerializer(),
            "enable_otlp": False,
            "log_level": "WARNING",
        }
    )

    # The job record counts crashes, since DBOS cannot tell one from an orderly stop.
    @DBOS.workflow(name=WORKFLOW, max_recovery_attempts=None, serialization_type=WorkflowSerializationFormat.PORTABLE)
    def render(job_id: str) -> None:
        handle(job_id)

    DBOS.listen_queues([_queue_name(model)])
    # Registered before launch, so that the first poll already sees it.
    _client(engine).register_queue(_queue_name(model), worker_concurrency=1, polling_interval_sec=POLL_SECONDS)
    DBOS.launch()
    if replica == 0:
        # An earlier server may have had more replicas, whose jobs nobody else would take.
        running = DBOS.list_workflows(status="PENDING", queue_name=_queue_name(model), load_input=False)
        current = {_executor_id(model, number) for number in range(replicas)}
        if retired := {workflow.executor_id for workflow in running if workflow.executor_id} - current:
            DBOS.recover_workflows(sorted(retired))
