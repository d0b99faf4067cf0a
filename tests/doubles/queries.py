"""With DOUBLE_LOGS_QUERIES set, a process writes every statement that SQLite runs to that file."""

import os
from pathlib import Path

import sqlalchemy as sa


def log_queries():
    if path := os.environ.get("DOUBLE_LOGS_QUERIES"):
        log = Path(path).open("a", buffering=1)  # noqa: SIM115  For the life of the process.

        def note(statement):
            if not statement.startswith(("BEGIN", "COMMIT", "ROLLBACK", "PRAGMA")):
                log.write(" ".join(statement.split())[:200] + "\n")

        sa.event.listen(sa.Engine, "connect", lambda connection, _: connection.set_trace_callback(note))
