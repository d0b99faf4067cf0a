"""Copies a data folder into PostgreSQL and a bucket: first the blobs, and then all the records in one transaction."""

import asyncio
import fcntl
import hashlib
import json
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from storage import database
from storage.data_dir import DataDir
from storage.faults import StorageUnusable
from storage.files import CONTENT
from storage.stores import MARK, MARKED, OWNED, Locations, Stores
from storage.tables import NOW, facts, files, heartbeats, jobs, schema

# The fact that says from which state of which folder the records came.
ORIGIN = "migrated_from"
ROWS_AT_ONCE = 500
QUIET_SECONDS = 60


@contextmanager
def snapshot(folder: DataDir, scratch: Path) -> Iterator[Stores]:
    """Its records, from a copy that is brought up to date. Even reading SQLite would write to the folder."""
    if not folder.database.is_file():
        raise StorageUnusable(f"There is no {folder.database}. Name a server's folder with --data-dir.")
    with ExitStack() as held:
        # A worker holds only the lock of its scratch folder.
        for lock in (folder.lock, *folder.scratch.glob("*/lock")):
            try:
                with suppress(FileNotFoundError):
                    fcntl.flock(held.enter_context(lock.open("rb")), fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                raise StorageUnusable(f"A cosmos-gateway is using {folder.root}. Stop it first.") from None
        for file in _database_files(folder):
            shutil.copyfile(file, scratch / file.name)
        copy = Stores(Locations(scratch, scratch))
        held.callback(copy.engine.dispose)
        database.migrate(copy.engine)
        if copy.facts.get(MARKED) and not (folder.blobs / MARK).exists():
            raise StorageUnusable(f"The files of this database are not in {folder.blobs}. Copy them there first.")
        for job in copy.jobs.tied_to_connections():  # Those went when the server did.
            copy.jobs.delete(job.id)
        yield copy


@dataclass
class Transfer:
    """Raises StorageUnusable, or one of storage's own errors."""

    folder: DataDir
    source: Stores
    target: Stores
    warn: Callable[[str], None]
    counts: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self._origin = _digest(*_database_files(self.folder))
        database.migrate(self.target.engine)
        self._began = self.target.jobs.now()

    def begin(self) -> bool:
        """Says whether there is anything to do."""
        if self.target.facts.get(ORIGIN) == self._origin:
            return False
        with self.target.engine.begin() as transaction:
            self._require_unused(transaction)
            # With no records, it is tied to no bucket, though a run that was stopped may have named another.
            transaction.execute(facts.delete().filter_by(name=MARKED))
        self.target.prepare()
        return True

    def blobs(self) -> Iterator[Path]:
        """Those that a record owns, without what a crash has left half written."""
        for table in OWNED:
            for batch in _batches(self.source, sa.select(table.c.id)):
                for row in batch:
                    yield from (path for path in (self.folder.blobs / row["id"]).glob("*") if "#" not in path.name)

    def warn_of_losses(self) -> None:
        """What is lost in the folder already should not seem to have been lost on the way."""

        def check(key: str, size: int) -> None:
            if not (path := self.folder.blobs / key).exists():
                self.warn(f"{path} is missing. Its record is moved without it.")
            elif path.stat().st_size != size:
                self.warn(f"{path} is damaged. It is moved as it is.")

        for batch in _batches(self.source, sa.select(jobs.c.outputs).where(jobs.c.refinement.is_(None))):
            for output in (output for row in batch for output in row["outputs"]):
                check(output["key"], output["size"])
        for batch in _batches(self.source, sa.select(files.c.id, files.c.size)):
            for row in batch:
                check(f"{row['id']}/{CONTENT}", row["size"])

    def copy_records(self) -> None:
        with self.target.engine.begin() as transaction:
            transaction.execute(sa.text("LOCK TABLE jobs, files, responses, heartbeats IN EXCLUSIVE MODE"))
            self._require_unused(transaction)
            for table in schema.sorted_tables:
                if table is not heartbeats:
                    self._copy_table(transaction, table)
            last = sa.select(sa.func.max(jobs.c.sequence)).scalar_subquery()
            transaction.execute(sa.select(sa.func.setval(sa.func.pg_get_serial_sequence("jobs", "sequence"), last)))
            self.target.queues.take_over(transaction, self.source.queues)
            if _digest(*_database_files(self.folder)) != self._origin:
                raise StorageUnusable(f"{self.folder.root} was used meanwhile. Stop its server, and run this again.")
            transaction.execute(facts.insert().values(name=ORIGIN, value=self._origin))

    async def copy_blob(self, path: Path) -> int:
        """Gives its size, once it is known to be in the bucket."""
        key, bucket = f"{path.parent.name}/{path.name}", self.target.blobs
        digest = await asyncio.to_thread(_digest, path)
        self.counts["blobs"] += 1
        with suppress(FileNotFoundError):
            if await bucket.digest(key) == digest:
                self.counts["blobs that were there"] += 1
                return await bucket.size(key)
        size = await bucket.put(key, path)
        if await bucket.digest(key) != digest:
            raise StorageUnusable(f"The bucket does not give {key} back as it was sent. Run this again.")
        return size

    def _copy_table(self, transaction: sa.Connection, table: sa.Table) -> None:
        # The secrets come along, so that signed URLs and webhooks go on working. The bucket keeps its own mark.
        moves = facts.c.name.not_in([MARK, MARKED]) if table is facts else sa.true()
        transaction.execute(table.delete().where(moves))
        sent = 0
        for batch in _batches(self.source, table.select().where(moves)):
            transaction.execute(table.insert(), batch)
            sent += sum(map(_checksum, batch))
            self.counts[table.name] += len(batch)
        with transaction.execute(table.select().where(moves).execution_options(yield_per=ROWS_AT_ONCE)) as written:
            if sum(_checksum(dict(row)) for row in written.mappings()) != sent:
                raise StorageUnusable(f"The table {table.name} does not read back as it was sent. No record was moved.")

    def _require_unused(self, connection: sa.Connection) -> None:
        name = database.name_of(self.target.engine)
        if any(connection.execute(table.select().limit(1)).first() for table in OWNED):
            has_moved = connection.execute(facts.select().filter_by(name=ORIGIN)).first()
            cause = ", from another folder or from before this one was last used" if has_moved else ""
            raise StorageUnusable(f"There are records in {name} already{cause}. Use an empty database and bucket.")
        # Its sweep would take the blobs, which have no records yet.
        ran_meanwhile = heartbeats.c.seen_at > self._began
        is_running = sa.and_(heartbeats.c.seen_at > NOW - QUIET_SECONDS, ~heartbeats.c.has_left)
        if connection.execute(heartbeats.select().where(ran_meanwhile | is_running)).first():
            raise StorageUnusable(f"A gateway or a worker is using {name}. Stop it, and run this again.")


def _batches(source: Stores, query: sa.Select[Any]) -> Iterator[list[dict[str, Any]]]:
    with source.engine.connect() as connection:
        for rows in connection.execute(query).mappings().partitions(ROWS_AT_ONCE):
            yield list(map(dict, rows))


def _checksum(row: dict[str, Any]) -> int:
    """These are summed, since the two databases sort text differently. PostgreSQL stores no NUL."""
    values = [it.replace("\0", "\N{REPLACEMENT CHARACTER}") if isinstance(it, str) else it for it in row.values()]
    return int.from_bytes(hashlib.sha256(json.dumps(values).encode()).digest())


def _database_files(folder: DataDir) -> list[Path]:
    """After a kill, the latest writes are only in the log."""
    return [path for path in (folder.database, Path(f"{folder.database}-wal")) if path.exists()]


def _digest(*paths: Path) -> str:
    digests = []
    for path in paths:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return " ".join(digests)
