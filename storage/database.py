"""Opens the database, brings its tables up to date, and passes notifications through it."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import Connection

import psycopg
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock

from storage import queue
from storage.faults import StorageUnusable

MIGRATION_LOCK = 0xC05305
CHANNEL = "cosmos_gateway"
# So that a server that has gone silent is noticed in seconds, and not after the system's two hours.
POSTGRES_TIMEOUTS = {"connect_timeout": "5", "tcp_user_timeout": "15000", "keepalives_idle": "10"}


def connect(location: Path | str) -> sa.Engine:
    """A SQLite file, or a PostgreSQL URL."""
    if isinstance(location, str):
        return sa.create_engine(
            _postgres_url(location),
            # Behind a pooler, each transaction may get another session, which lacks what the last one prepared.
            connect_args={"prepare_threshold": None},
            pool_pre_ping=True,
            pool_timeout=10,
            max_overflow=20,
            hide_parameters=True,
        )
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(location)), hide_parameters=True)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Connection, _record: object) -> None:
        # DBOS shares this engine, and counts on writers taking their lock when they begin.
        connection.isolation_level = "IMMEDIATE"
        for pragma in ("busy_timeout=30000", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgres_url(text: str) -> sa.URL:
    """libpq takes several hosts where one would stand, and SQLAlchemy only in the query."""
    defaults = dict(POSTGRES_TIMEOUTS)
    if several := re.fullmatch(r"([^/]*//(?:[^@/]*@)?)([^@/?]*,[^@/?]*)([/?].*)?", text):
        hosts = [sa.make_url(f"postgresql://{host}") for host in several[2].split(",")]
        defaults["host"] = ",".join(host.host or "" for host in hosts)
        defaults["port"] = ",".join(str(host.port or "") for host in hosts)
        # Or else the first that answers would do, though it be a standby.
        defaults["target_session_attrs"] = "read-write"
        text = several[1] + (several[3] or "")
    url = sa.make_url(text)
    return url.set(drivername="postgresql+psycopg", query=defaults | dict(url.query))


def name_of(engine: sa.Engine) -> str:
    url = engine.url
    if engine.name == "sqlite":
        return str(url.database)
    return f"the database {url.database} on {url.host or url.query.get('host', 'this host')}"


def too_new(engine: sa.Engine, sign: str) -> StorageUnusable:
    return StorageUnusable(f"{name_of(engine)} was written by a newer cosmos-gateway ({sign}). Upgrade to open it.")


def migrations() -> Config:
    config = Config()
    config.set_main_option("script_location", "storage:migrations")
    return config


def migrate(engine: sa.Engine) -> None:
    config, is_sqlite, name = migrations(), engine.name == "sqlite", name_of(engine)
    try:
        with FileLock(f"{name}.migration-lock") if is_sqlite else _advisory_lock(engine):
            queue.migrate(engine)  # First, since our migrations may enqueue work.
            with engine.begin() as connection:
                if is_sqlite:
                    # Python's sqlite3 would run DDL outside a transaction, and a crash would leave half a schema.
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                config.attributes["connection"] = connection
                command.upgrade(config, "head")
    except CommandError as error:
        raise too_new(engine, str(error)) from error
    except sa.exc.DatabaseError as error:
        raise StorageUnusable(f"Cannot open {name}: {str(error.orig).splitlines()[0]}.") from error


@contextmanager
def _advisory_lock(engine: sa.Engine) -> Iterator[None]:
    """Held by a transaction, since a pooler passes a session on with its locks.

    The indexes that DBOS builds concurrently wait for every snapshot. So the lock is polled, and its statement has no
    parameters, which would keep one open.
    """
    while True:
        with engine.connect().execution_options(isolation_level="READ COMMITTED") as connection:
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            if connection.exec_driver_sql(f"SELECT pg_try_advisory_xact_lock({MIGRATION_LOCK})").scalar():
                yield
                return
        time.sleep(0.2)


def notify(engine: sa.Engine, payloads: Sequence[str]) -> None:
    """Blocks."""
    with engine.begin() as transaction:
        statement = sa.text("SELECT pg_notify(:channel, payload) FROM unnest(CAST(:payloads AS text[])) AS payload")
        transaction.execute(statement, {"channel": CHANNEL, "payloads": list(payloads)})


async def listen(engine: sa.Engine, on_connected: Callable[[], None], handle: Callable[[str], None]) -> None:
    """On a connection of its own. Raises ConnectionError if that fails or is lost.

    Returns at once behind a pooler, which lends out its sessions in turn, so that what one hears does not reach us.
    """
    _, options = engine.dialect.create_connect_args(engine.url)
    options.pop("context", None)
    try:
        async with await psycopg.AsyncConnection.connect(**options, autocommit=True) as connection:
            # A pooler makes up the process id that it greets us with.
            if await (await connection.execute("SELECT pg_backend_pid()")).fetchone() == (connection.info.backend_pid,):
                await connection.execute(f"LISTEN {CHANNEL}")
                on_connected()
                async for notification in connection.notifies():
                    handle(notification.payload)
    except psycopg.Error as error:
        raise ConnectionError(str(error)) from error
