"""PostgreSQL's LISTEN and NOTIFY."""

from collections.abc import Callable, Sequence

import psycopg
import sqlalchemy as sa

CHANNEL = "cosmos_gateway"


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
