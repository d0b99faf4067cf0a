"""Everything that is kept, opened together."""

import asyncio
import secrets
from dataclasses import dataclass, field
from pathlib import Path

from storage import database
from storage.blobs import BlobStore, BucketStore, FolderStore
from storage.callbacks import CallbackStore
from storage.data_dir import DataDir
from storage.facts import Facts
from storage.faults import SUSPECTS, StorageUnusable
from storage.files import FileStore
from storage.jobs import JobStore
from storage.paces import PaceStore
from storage.workers import WorkerStore

MARK = "deployment"


@dataclass(frozen=True)
class Locations:
    data_dir: Path
    scratch: Path
    database_url: str | None = field(default=None, repr=False)
    storage_url: str | None = None


class Stores:
    def __init__(self, locations: Locations) -> None:
        self.locations = locations
        data_dir, url = DataDir(locations.data_dir), locations.storage_url
        self.engine = database.connect(locations.database_url or data_dir.database)
        self.jobs = JobStore(self.engine)
        self.files = FileStore(self.engine)
        self.paces = PaceStore(self.engine)
        self.callbacks = CallbackStore(self.engine)
        self.workers = WorkerStore(self.engine)
        self.facts = Facts(self.engine)
        self.blobs: BlobStore = BucketStore(url, locations.scratch) if url else FolderStore(data_dir.blobs)

    def prepare(self) -> None:
        """Migrates, and makes sure that the database and the blobs belong together. Blocks."""
        database.migrate(self.engine)
        where = self.locations.storage_url or DataDir(self.locations.data_dir).blobs
        try:
            asyncio.run(self._pair(str(where)))
        except SUSPECTS as error:
            raise StorageUnusable(f"Cannot use {where}: {str(error).splitlines()[0]}") from error

    def known(self, ids: list[str]) -> set[str]:
        """Those that have a record. Blocks."""
        return self.jobs.known(ids) | self.files.known(ids)

    async def _pair(self, where: str) -> None:
        """With another's blobs, jobs would lack their files, and the sweep would take every file for an orphan."""
        ours = self.facts.settle(MARK, secrets.token_hex(16))
        was_marked = self.facts.get("blobs_marked") is not None
        try:
            is_foreign = (await self.blobs.read(MARK)).decode() != ours
        except FileNotFoundError:
            if was_marked and self.locations.database_url:
                raise StorageUnusable(
                    f"This database keeps its files elsewhere than in {where}. Pass the --storage-url that the "
                    f"others use. If you have moved the files, move `{MARK}` with them."
                ) from None
            ids = [found for found in await self.blobs.ids() if found.startswith(("video_", "image_", "file-"))]
            is_foreign = bool(ids) and not was_marked and not self.known(ids)
            if not is_foreign:
                await self.blobs.put(MARK, ours.encode())
        if is_foreign:
            raise StorageUnusable(f"{where} holds the files of another database. Open that one, or use an empty place.")
        self.facts.settle("blobs_marked", "yes")
