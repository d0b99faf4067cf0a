"""Values that every process on one database must agree on. Every call blocks."""

import base64
import secrets
from contextlib import suppress

import sqlalchemy as sa

from storage.tables import facts


class Facts:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def get(self, name: str) -> str | None:
        with self._engine.connect() as connection:
            value: str | None = connection.scalar(sa.select(facts.c.value).where(facts.c.name == name))
        return value

    def settle(self, name: str, proposal: str) -> str:
        """The first proposal stands."""
        if (value := self.get(name)) is not None:
            return value
        with suppress(sa.exc.IntegrityError), self._engine.begin() as transaction:
            transaction.execute(facts.insert().values(name=name, value=proposal))
        return self.get(name) or proposal

    def secret(self, name: str) -> str:
        """In base64."""
        return self.settle(name, base64.b64encode(secrets.token_bytes(32)).decode())
