"""What `migrate` does and says."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy as sa

from app.client.output import ending_on_sigterm, explain, progress_bars, say
from app.config.settings import Settings
from app.core.tasks import in_turns
from storage.data_dir import DataDir
from storage.faults import SUSPECTS, StorageUnusable, cause_of
from storage.stores import Locations, Stores
from storage.transfer import Transfer, snapshot

BLOBS_AT_ONCE = 8


def run(settings: Settings) -> None:
    """From its data folder to its database and bucket."""
    folder = DataDir(settings.data_dir)
    try:
        with ending_on_sigterm(), TemporaryDirectory() as name, snapshot(folder, scratch := Path(name)) as source:
            target = Stores(Locations(scratch, scratch, settings.database_url, settings.storage_url))
            _transfer(Transfer(folder, source, target, lambda warning: say(f"Warning: {warning}")))
    except (*SUSPECTS, sa.exc.DatabaseError) as error:
        cause = explain(error) if isinstance(error, OSError) else f"{cause_of(error)}."
        raise StorageUnusable(f"{cause} Run this again to go on.") from error
    say(f"{folder.root} is unchanged. From now on, start `serve` with that --database-url and --storage-url.")


def _transfer(transfer: Transfer) -> None:
    if not transfer.begin():
        return say("This folder has been moved there already.")
    transfer.warn_of_losses()
    size = sum(path.stat().st_size for path in transfer.blobs())
    with progress_bars() as bars:
        bar = bars.add_task("Copying", total=size, detail=f"{size / 1e6:,.1f} MB")

        async def copy(path: Path) -> None:
            bars.advance(bar, await transfer.copy_blob(path))

        asyncio.run(in_turns(transfer.blobs(), BLOBS_AT_ONCE, copy))
        bars.update(bar, total=None, detail="the records")
        transfer.copy_records()
    counts = transfer.counts
    earlier = f", of which {count:,} were there already" if (count := counts["blobs that were there"]) else ""
    records = f"jobs: {counts['jobs']:,}, uploads: {counts['files']:,}, responses: {counts['responses']:,}"
    say(f"Copied and read back {counts['blobs']:,} files ({size / 1e6:,.1f} MB){earlier}, and the records ({records}).")
