"""Reads of many records at a time."""

from collections.abc import Collection, Iterator
from typing import Any

import sqlalchemy as sa

BATCH = 5000


def paged(
    table: sa.Table,
    owners: Collection[str] | None,
    *,
    after: str | None,
    limit: int,
    newest_first: bool,
    ids: sa.ColumnElement[str] | None = None,
) -> sa.Select[Any]:
    """With no `owners`, everyone's. `ids` is the column of a joined table whose index should give the order."""
    ids = table.c.id if ids is None else ids
    query = table.select().order_by(ids.desc() if newest_first else ids).limit(limit)
    query = query if owners is None else query.where(table.c.owner.in_(owners))
    return query if after is None else query.where(ids < after if newest_first else ids > after)


def rows_in(engine: sa.Engine, query: sa.Select[Any], column: sa.Column[str], ids: Collection[str]) -> Iterator[Any]:
    """In batches, since a statement can have only so many parameters."""
    listed = list(ids)
    for start in range(0, len(listed), BATCH):
        with engine.connect() as connection:
            rows = connection.execute(query.where(column.in_(listed[start : start + BATCH]))).all()
        yield from rows
