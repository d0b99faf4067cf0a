"""Values that every process on one database must agree on."""

import base64
import secrets
from contextlib import suppress

import sqlalchemy as sa

from storage.tables import Store, facts


class Facts(Store):
    def get(self, name: str) -> str | None:
        return next((row.value for row in self.read(facts.select().where(facts.c.name == name))), None)

    def settle(self, name: str, proposal: str) -> str:
        """The first proposal stands."""
        if (value := self.get(name)) is not None:
            return value
        with suppress(sa.exc.IntegrityError):
            self.write(facts.insert().values(name=name, value=proposal))
        return self.get(name) or proposal

    def secret(self, name: str) -> str:
        """In base64."""
        return self.settle(name, base64.b64encode(secrets.token_bytes(32)).decode())
