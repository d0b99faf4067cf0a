"""PostgreSQL's LISTEN and NOTIFY."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import psycopg
import sqlalchemy as sa

CHANNEL = "cosmos_gateway"


class BehindPooler(Exception):
    """A pooler lends out its sessions in turn, so what one of them listens to does not reach us."""


def notify(engine: sa.Engine, payloads: Sequence[str]) -> None:
    """Blocks."""
    with engine.begin() as transaction:
        statement = sa.text("SELECT pg_notify(:channel, payload) FROM unnest(CAST(:payloads AS text[])) AS payload")
        transaction.execute(statement, {"channel": CHANNEL, "payloads": list(payloads)})


@asynccontextmanager
async def listening(engine: sa.Engine) -> AsyncIterator[AsyncIterator[str]]:
    """On a connection of its own. Raises ConnectionError if that fails or is lost."""
    _, options = engine.dialect.create_connect_args(engine.url)
    options.pop("context", None)
    try:
        async with await psycopg.AsyncConnection.connect(**options, autocommit=True) as connection:
            # A pooler makes up the process id that it greets us with.
            if await (await connection.execute("SELECT pg_backend_pid()")).fetchone() != (connection.info.backend_pid,):
                raise BehindPooler
            await connection.execute(f"LISTEN {CHANNEL}")
            yield (notification.payload async for notification in connection.notifies())
    except psycopg.Error as error:
        raise ConnectionError(str(error)) from error
