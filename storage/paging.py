"""Ids that sort by age, so that one still marks a place in a list after its record is deleted."""

import re
import secrets
import time
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa


def new_id(prefix: str) -> str:
    return f"{prefix}{time.time_ns():016x}{secrets.token_hex(12)}"


def age_of(record_id: str) -> float | None:
    """In seconds, or None for what is no id."""
    found = re.fullmatch(r"(?:video_|image_|file-)([0-9a-f]{16})[0-9a-f]{24}", record_id)
    return time.time() - int(found[1], 16) / 1e9 if found else None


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


def existing(engine: sa.Engine, table: sa.Table, ids: list[str]) -> set[str]:
    with engine.connect() as connection:
        batches = (ids[start : start + 500] for start in range(0, len(ids), 500))
        return {
            found
            for batch in batches
            for found in connection.scalars(sa.select(table.c.id).where(table.c.id.in_(batch)))
        }
