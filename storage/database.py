"""Opens the database and brings its tables up to date."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import Connection

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock

from storage import queue
from storage.faults import StorageUnusable

MIGRATION_LOCK = 0xC05305
# So that a server that has gone silent is noticed in seconds, and not after the system's two hours.
POSTGRES_PATIENCE = {"connect_timeout": "5", "tcp_user_timeout": "15000", "keepalives_idle": "10"}


def connect(location: Path | str) -> sa.Engine:
    """A SQLite file, or a PostgreSQL URL."""
    if isinstance(location, str):
        url = sa.make_url(location).set(drivername="postgresql+psycopg")
        url = url.set(query=POSTGRES_PATIENCE | dict(url.query))
        return sa.create_engine(url, pool_pre_ping=True, pool_timeout=10, max_overflow=20, hide_parameters=True)
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(location)), hide_parameters=True)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Connection, _record: object) -> None:
        # DBOS shares this engine, and counts on writers taking their lock when they begin.
        connection.isolation_level = "IMMEDIATE"
        for pragma in ("busy_timeout=30000", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def migrate(engine: sa.Engine) -> None:
    config = Config()
    config.set_main_option("script_location", "storage:migrations")
    is_sqlite = engine.name == "sqlite"
    name = engine.url.database if is_sqlite else f"the database {engine.url.database} on {engine.url.host}"
    try:
        with FileLock(f"{name}.migration-lock") if is_sqlite else _advisory_lock(engine):
            with engine.begin() as connection:
                if is_sqlite:
                    # Python's sqlite3 would run DDL outside a transaction, and a crash would leave half a schema.
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                config.attributes["connection"] = connection
                command.upgrade(config, "head")
            queue.migrate(engine)
    except CommandError as error:
        raise StorageUnusable(f"{name} was written by a newer cosmos-gateway ({error}). Upgrade to open it.") from error
    except sa.exc.DatabaseError as error:
        raise StorageUnusable(f"Cannot open {name}: {str(error.orig).splitlines()[0]}.") from error


@contextmanager
def _advisory_lock(engine: sa.Engine) -> Iterator[None]:
    """Polled, since a statement that waits for it would hold up the indexes that DBOS builds concurrently."""
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        while not connection.scalar(sa.select(sa.func.pg_try_advisory_lock(MIGRATION_LOCK))):
            time.sleep(0.2)
        try:
            yield
        finally:
            connection.execute(sa.select(sa.func.pg_advisory_unlock(MIGRATION_LOCK)))
