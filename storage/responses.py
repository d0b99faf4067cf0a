"""Records of the Responses API's turns."""

from dataclasses import dataclass, fields
from typing import Any

import sqlalchemy as sa

from storage.tables import NOW, Store, responses, unexpired

ID_PREFIX = "resp_"


@dataclass(frozen=True)
class Turn:
    id: str
    owner: str
    earlier_ids: list[str]
    """Of the turns that it follows, oldest first."""
    input: list[dict[str, Any]]
    media_sizes: dict[str, int]
    """By the key of each blob that its input names."""
    body: dict[str, Any]
    """The response, as the client got it."""


class ResponseStore(Store):
    def add(self, turn: Turn, keep_seconds: float) -> None:
        """The turns that it follows are kept as long as it is."""
        with self.engine.begin() as transaction:
            transaction.execute(responses.insert().values(**vars(turn), expires_at=NOW + keep_seconds))
            earlier = responses.update().where(responses.c.id.in_(turn.earlier_ids))
            transaction.execute(earlier.values(expires_at=NOW + keep_seconds))

    def get(self, *ids: str) -> dict[str, Turn]:
        query = sa.select(*(responses.c[field.name] for field in fields(Turn))).where(unexpired(responses))
        return {row.id: Turn(**row._mapping) for row in self.read_in(query, responses.c.id, ids)}

    def delete(self, response_id: str) -> None:
        self.write(responses.delete().where(responses.c.id == response_id))
