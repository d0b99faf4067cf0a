"""Records of uploaded files."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Any

import sqlalchemy as sa

from storage.records import Output
from storage.tables import Store, files, paged, unexpired

ID_PREFIX, CONTENT = "file-", "content"


@dataclass(frozen=True)
class StoredFile:
    id: str
    filename: str
    purpose: str
    size: int
    kind: str
    width: int
    height: int
    seconds: float | None
    created_at: float
    owner: str
    expires_at: float | None = None

    @property
    def blob(self) -> Output:
        return Output(f"{self.id}/{CONTENT}", "application/octet-stream", self.size)


class FileStore(Store):
    def add(self, file: StoredFile) -> None:
        self.write(files.insert().values(**asdict(file)))

    def get(self, file_id: str) -> StoredFile | None:
        return next(iter(self._select(files.select().where(files.c.id == file_id))), None)

    def page(
        self, owners: Collection[str] | None, purpose: str | None, after: str | None, limit: int, newest_first: bool
    ) -> list[StoredFile]:
        query = paged(files, files.c.id, owners, after, newest_first).limit(limit)
        return self._select(query if purpose is None else query.where(files.c.purpose == purpose))

    def delete(self, file_id: str) -> None:
        self.write(files.delete().where(files.c.id == file_id))

    def _select(self, query: sa.Select[Any]) -> list[StoredFile]:
        return [StoredFile(**row._mapping) for row in self.read(query.where(unexpired(files)))]
