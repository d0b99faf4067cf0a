"""The rows that one row of the file gives rise to: its variations, their repeats, and the retries of those."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import replace

from app.client.batch.rows import BadRow, Row
from app.client.gateway import Json
from app.client.renders import Render
from app.schemas.fields import RANDOM_SEED


def variation(row: Row, number: int, written: Json) -> Row:
    origin = {"variation": number, "source_prompt": row.work.text, "varied_by": written["model"]}
    assert isinstance(row.work, Render)
    changes, body = {"prompt": written["prompt"]}, row.work.body
    if body.reasoner and not (body.best_of or body.enhance_prompt):
        changes["reasoner"] = None  # It has done all that it was named for.
    return _derived(row, f"+v{number}", origin, changes)


def repeats(row: Row | BadRow, count: int) -> Iterator[Row | BadRow]:
    """The first is the row as it stands, so that a higher count renders only what is new."""
    if count == 1 or not (isinstance(row, Row) and isinstance(row.work, Render)):
        yield row
        return
    yield replace(row, origin={"source_id": row.id} | row.origin | {"repeat": 1})
    seed, seeds_each = _seed_of(row.work), row.work.body.best_of or row.work.count
    for number in range(2, count + 1):
        changes = {} if seed is None else {"seed": (seed + (number - 1) * seeds_each) % 2**63}
        yield _derived(row, f"+s{number}", {"repeat": number}, changes)


def retry(row: Row, number: int) -> Row:
    """Its seed does not count up, since the next ones belong to the row's repeats."""
    assert isinstance(row.work, Render)
    seed = _seed_of(row.work)
    changes = {} if seed is None else {"seed": int(_hash(seed, number), 16) % 2**31}
    return _derived(row, f"+r{number}", {"retry": number, "retry_of": row.id}, changes)


def _seed_of(render: Render) -> int | None:
    """None if the gateway draws one."""
    seed: int | None = render.body.seed
    return None if seed == RANDOM_SEED else seed


def _derived(row: Row, suffix: str, origin: Json, changes: Json) -> Row:
    """No row of the file has a + in its name."""
    assert isinstance(row.work, Render)
    return replace(
        row,
        id=row.id + suffix,
        name=row.name + suffix,
        work=row.work.changed(changes),
        fingerprint=_hash(row.fingerprint, changes),
        origin={"source_id": row.id} | row.origin | origin,
    )


def _hash(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()
