"""What every format records of how a sample was made."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

import pyarrow as pa

from app.client.gateway import Json
from app.client.manifest import Sample

Item = TypeVar("Item")
# The types are declared, since a loader would infer none from a column that begins with nulls.
COLUMNS = {
    **dict.fromkeys(("id", "prompt", "revised_prompt", "source_id", "source_prompt"), pa.string()),
    "seed": pa.int64(),
    **dict.fromkeys(("model", "revision", "quality"), pa.string()),
    "score": pa.float64(),
    **dict.fromkeys(("scored_by", "criteria"), pa.string()),
    "approximations": pa.list_(pa.string()),
    "faces_blurred": pa.bool_(),
    "metadata": pa.list_(pa.struct({"name": pa.string(), "value": pa.string()})),
}


def columns_of(sample: Sample) -> Json:
    line = sample.line
    return {name: line.get(name) for name in COLUMNS} | {
        "source_id": line.get("source_id", line["id"]),
        "faces_blurred": line.get("guardrails"),
        "metadata": [{"name": name, "value": value} for name, value in line.get("metadata", {}).items()],
    }


def in_groups(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    rest = iter(items)
    while group := list(islice(rest, size)):
        yield group
