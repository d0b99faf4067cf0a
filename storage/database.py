"""Opens the database and brings its tables up to date."""

from pathlib import Path
from sqlite3 import Connection

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from storage import queue


class DatabaseUnusable(Exception):
    pass


def connect(path: Path) -> sa.Engine:
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(path)))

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
    try:
        with engine.begin() as connection:
            # Python's sqlite3 would run DDL outside a transaction, and a crash would leave half a schema.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    except CommandError as error:
        raise DatabaseUnusable(
            f"{engine.url.database} was written by a newer cosmos-gateway ({error}). Upgrade to open it."
        ) from error
    except sa.exc.DatabaseError as error:
        raise DatabaseUnusable(f"Cannot open {engine.url.database}: {error.orig}.") from error
    queue.migrate(engine)
