"""Everything that is kept, opened together."""

import asyncio
import base64
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import sqlalchemy as sa

from storage import database
from storage.analyses import AnalysisStore
from storage.blobs import BlobStore, BucketStore, FolderStore
from storage.data_dir import DataDir
from storage.faults import SUSPECTS, StorageUnusable, cause_of
from storage.files import FileStore
from storage.jobs import JobStore
from storage.records import FOOTAGE, ID_PREFIXES, Job, stored_key
from storage.responses import ResponseStore
from storage.schedule import Schedule
from storage.tables import NOW, Store, facts, files, jobs, responses
from storage.tallies import Tallies

MARK, MARKED = "deployment", "blobs_marked"
# Their rows have an owner, and blobs under their id.
OWNED = (jobs, files, responses)


@dataclass(frozen=True)
class Locations:
    data_dir: Path
    scratch: Path
    database_url: str | None = field(default=None, repr=False)
    storage_url: str | None = None


class Facts(Store):
    """Values that every process on one database must agree on."""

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


class Stores(Store):
    def __init__(self, locations: Locations) -> None:
        self.locations = locations
        data_dir, url = DataDir(locations.data_dir), locations.storage_url
        super().__init__(database.connect(locations.database_url or data_dir.database))
        self.jobs = JobStore(self.engine)
        self.queues = self.jobs.queues
        self.analyses = AnalysisStore(self.jobs)
        self.files = FileStore(self.engine)
        self.responses = ResponseStore(self.engine)
        self.schedule = Schedule(self.engine)
        self.tallies = Tallies(self.engine)
        self.facts = Facts(self.engine)
        self.blobs: BlobStore = BucketStore(url, locations.scratch) if url else FolderStore(data_dir.blobs)

    def prepare(self) -> None:
        """Migrates, and makes sure that the database and the blobs belong together. Blocks."""
        database.migrate(self.engine)
        where = self.locations.storage_url or DataDir(self.locations.data_dir).blobs
        try:
            asyncio.run(self._pair(str(where)))
        except SUSPECTS as error:
            raise StorageUnusable(f"Cannot use {where}: {cause_of(error)}.") from error

    def rename_owners(self, renamed: Mapping[str, str]) -> None:
        """An idempotency key that the new owner has already stays under the old one. Blocks."""
        other = jobs.alias()
        with self.engine.begin() as transaction:
            for old, new in renamed.items():
                for table in OWNED:
                    transaction.execute(table.update().where(table.c.owner == old).values(owner=new))
                key, prefix = jobs.c.idempotency_key, stored_key(old, "")
                moved = sa.literal(stored_key(new, "")) + sa.func.substr(key, len(prefix) + 1)
                is_free = ~sa.exists().where(other.c.idempotency_key == moved)
                move = jobs.update().where(jobs.c.owner == new, key.startswith(prefix), is_free)
                transaction.execute(move.values(idempotency_key=moved))

    async def drop_working_files(self, job: Job) -> None:
        """Of a job that has ended."""
        keys = [job.state_key, job.preview_key]
        if job.kind == "analysis":
            await asyncio.to_thread(self.analyses.close, job.id)
            keys = [key for key in await self.blobs.keys(job.id) if key.startswith(f"{job.id}/{FOOTAGE}")]
        for key in keys:
            await self.blobs.delete(key)
        await asyncio.to_thread(self.jobs.forget_working_files, job.id)

    def delete_expired_uploads(self) -> list[str]:
        """Files and responses. Returns their ids, whose blobs are still to go. Blocks."""
        deletes = (
            table.delete().where(table.c.expires_at <= NOW).returning(table.c.id) for table in (files, responses)
        )
        return [row.id for delete in deletes for row in self.read(delete)]

    def known(self, ids: list[str]) -> set[str]:
        """Those that have a record. Blocks."""
        return {row.id for table in OWNED for row in self.read_in(sa.select(table.c.id), table.c.id, ids)}

    async def _pair(self, where: str) -> None:
        """With another's blobs, jobs would lack their files, and the sweep would take every file for an orphan."""
        ours = self.facts.settle(MARK, secrets.token_hex(16))
        was_marked = self.facts.get(MARKED) is not None
        try:
            is_foreign = (await self.blobs.read(MARK)).decode(errors="replace").strip() != ours
        except FileNotFoundError:
            ids = [found for found in await self.blobs.ids() if found.startswith(ID_PREFIXES)]
            has_ours = bool(self.known(ids))
            has_records = any(self.read(table.select().limit(1)) for table in (jobs, files))
            # A folder from before the mark has none, and its files may have been removed by hand.
            may_lack_files = (was_marked or self.locations.storage_url) and not has_ours and has_records
            if may_lack_files or (was_marked and self.locations.database_url and not has_ours):
                raise StorageUnusable(
                    f"This database keeps its files elsewhere than in {where}. Check --storage-url, or copy them "
                    f"there. To go on without them, put a file there that is named `{MARK}` and holds {ours}."
                ) from None
            is_foreign = bool(ids) and not was_marked and not has_ours
            if not is_foreign:
                await self.blobs.put(MARK, ours.encode())
        if is_foreign:
            raise StorageUnusable(f"{where} holds the files of another database. Open that one, or use an empty place.")
        self.facts.settle(MARKED, "yes")
