"""The database's clock. Hosts' clocks differ, so every time that one writes and another compares is by this one."""

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles


class _Now(sa.FunctionElement[float]):
    type = sa.Double()
    inherit_cache = True


@compiles(_Now)
def _in_postgres(*_: object, **__: object) -> str:
    return "CAST(EXTRACT(epoch FROM statement_timestamp()) AS DOUBLE PRECISION)"


@compiles(_Now, "sqlite")
def _in_sqlite(*_: object, **__: object) -> str:
    return "((julianday('now') - julianday('1970-01-01')) * 86400)"


NOW = _Now()
"""In Unix seconds."""
