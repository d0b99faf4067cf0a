"""Whether a start could use its storage. Each probe blocks, changes nothing, and raises StorageUnusable if not."""

import fcntl
import os
import re
import secrets
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from obstore.exceptions import BaseError as StoreError

from storage import database, queue
from storage.blobs import open_bucket, provider_of
from storage.data_dir import DataDir
from storage.faults import StorageUnusable, cause_of, outage_of

TIMEOUT_SECONDS = 15
RIGHTS = sa.text(
    "SELECT current_user AS role, current_database() AS database, current_schema() AS schema,"
    " current_setting('transaction_read_only') = 'on' AS is_read_only,"
    " has_schema_privilege(current_schema(), 'CREATE') AS may_add_tables,"
    " has_database_privilege(current_database(), 'CREATE') OR to_regnamespace(:queue) IS NOT NULL AS may_add_queue"
).bindparams(queue=queue.SCHEMA)


class CannotDelete(StorageUnusable):
    """A server can run on such a bucket, which then only grows."""


def probe_data_dir(root: Path, *, alone: bool) -> None:
    """`alone` is for a server that keeps its database there."""
    _in_time(partial(_try_folder, DataDir(root), alone), str(root), "Check its mount, or pass another --data-dir.")


def probe_database(location: Path | str) -> None:
    """A SQLite file, or a PostgreSQL URL."""
    if isinstance(location, Path):
        return _in_time(partial(_try_sqlite, location), str(location), "Check its mount, or pass another --data-dir.")
    try:
        engine = database.connect(location)
    except (sa.exc.ArgumentError, ValueError) as error:
        raise StorageUnusable("Cannot read the hosts and ports in --database-url. Correct them.") from error
    _in_time(partial(_try_postgres, engine), database.name_of(engine), "Check that it runs, and --database-url.")


def probe_bucket(url: str) -> None:
    provider = provider_of(url)
    remedy = f"Check the network, {provider.endpoint_variables[0]}, {provider.credentials}."
    _in_time(partial(_try_bucket, url), url, remedy)


def _in_time(probe: Callable[[], object], name: str, remedy: str) -> None:
    """No client's own timeouts cover a server that takes a connection and says nothing, such as a pooler that waits."""
    outcome: Future[object] = Future()

    def run() -> None:
        try:
            outcome.set_result(probe())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="probe", daemon=True).start()
    if not wait([outcome], TIMEOUT_SECONDS).done:
        raise StorageUnusable(f"Cannot use {name}: it gave no answer in {TIMEOUT_SECONDS} s. {remedy}")
    outcome.result()


def _try_folder(folder: DataDir, alone: bool) -> None:
    try:
        nearest = next(path for path in (folder.root, *folder.root.parents) if os.path.lexists(path))
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as file:
            file.write(b"probe")
        if alone:
            # Shared, so that two probes do not take each other for a server.
            with suppress(FileNotFoundError), folder.lock.open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        raise folder.unusable(error) from error


def _try_sqlite(path: Path) -> None:
    # Whatever keeps it from being seen is for the folder's probe to name.
    if not os.access(path, os.F_OK):
        return
    if not os.access(path, os.R_OK | os.W_OK):
        raise StorageUnusable(f"Cannot write to {path}. Run `sudo chown -R $USER {path.parent}`.")
    # A plain connection, since ours would turn WAL on.
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(path)), poolclass=sa.NullPool)
    try:
        with engine.connect() as connection:
            _is_up_to_date(connection)
    except sa.exc.DBAPIError as error:
        remedy = "Restore it from a backup, or pass another --data-dir."
        if outage_of(error) == "disk_full":
            remedy = "Free some space."
        # Another process is setting it up.
        if "locked" not in str(error.orig):
            raise StorageUnusable(f"Cannot open {path}: {error.orig}. {remedy}") from error


def _try_postgres(engine: sa.Engine) -> None:
    name = database.name_of(engine)
    try:
        with engine.connect() as connection:
            is_up_to_date, rights = _is_up_to_date(connection), connection.execute(RIGHTS).one()
    except sa.exc.DBAPIError as error:
        cause = str(error.orig).partition("\n")[0].removeprefix("connection failed: ").rstrip(".")
        raise StorageUnusable(f"Cannot open {name}: {cause}. {_database_remedy(cause, engine.url)}") from error
    finally:
        engine.dispose()
    if rights.is_read_only:
        raise StorageUnusable(f"Cannot write to {name}: it is read-only. Name the primary in --database-url.")
    quote = engine.dialect.identifier_preparer.quote
    grants = [
        f"GRANT CREATE ON {what} TO {quote(rights.role)};"
        for what, is_granted in (
            (f"SCHEMA {quote(rights.schema or 'public')}", rights.may_add_tables or is_up_to_date),
            (f"DATABASE {quote(rights.database)}", rights.may_add_queue),
        )
        if not is_granted
    ]
    if grants:
        raise StorageUnusable(f"{rights.role} may not create tables in {name}. As its owner, run: {' '.join(grants)}")


def _database_remedy(cause: str, url: sa.URL) -> str:
    if re.search(r"database \S+ does not exist", cause):
        return f"Run `createdb {url.database or url.username}`, or correct --database-url."
    if re.search("password|authentication|role |pg_hba", cause):
        return "Check the user and the password in --database-url or PGPASSWORD, and the server's pg_hba.conf."
    if "permission denied" in cause:
        return "Put the owner of its tables in --database-url."
    return "Check that it runs, and --database-url."


def _is_up_to_date(connection: sa.Connection) -> bool:
    scripts = ScriptDirectory.from_config(database.migrations())
    revision = MigrationContext.configure(connection).get_current_revision()
    if revision and revision not in {script.revision for script in scripts.walk_revisions()}:
        raise database.too_new(connection.engine, f"revision {revision}")
    return revision == scripts.get_current_head()


def _try_bucket(url: str) -> None:
    store, key = open_bucket(url, retry_seconds=3), f"probe-{secrets.token_hex(8)}"

    def delete() -> None:
        with suppress(FileNotFoundError):
            store.delete(key)

    # Some stores make a missing bucket on the first write, and nothing is written that could not be removed.
    # The file is empty, since a SeaweedFS that has just started holds its first bytes up for 20 s.
    steps: list[tuple[str, Callable[[], object]]] = [
        ("list", partial(store.list_with_delimiter, key)),
        ("delete from", delete),
        ("write to", partial(store.put, key, b"")),
        ("delete from", delete),
    ]
    for verb, step in steps:
        try:
            step()
        except (StoreError, OSError) as error:
            cause = cause_of(error)
            kind = CannotDelete if step is delete else StorageUnusable
            raise kind(f"Cannot {verb} {url}: {cause}. {_bucket_remedy(cause, url)}") from error


def _bucket_remedy(cause: str, url: str) -> str:
    provider = provider_of(url)
    if "404 Not Found" in cause:
        return f"Run `{provider.create_command.format(urlsplit(url).netloc)}`, or correct --storage-url."
    if re.search(r"(?i)status code: 4|credential|token|redirect", cause):
        return f"Check {provider.credentials}. They must allow listing, reading, writing and deleting."
    return f"Check that it runs, the network and {provider.endpoint_variables[0]}."
