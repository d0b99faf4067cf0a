"""Ids that sort by age, so that one still marks a place in a list after its record is deleted."""

import secrets
import time
from typing import Any

import sqlalchemy as sa


def new_id(prefix: str) -> str:
    return f"{prefix}{time.time_ns():016x}{secrets.token_hex(12)}"


def paged(table: sa.Table, *, after: str | None, limit: int, newest_first: bool) -> sa.Select[Any]:
    ids = table.c.id
    query = table.select().order_by(ids.desc() if newest_first else ids).limit(limit)
    return query if after is None else query.where(ids < after if newest_first else ids > after)
