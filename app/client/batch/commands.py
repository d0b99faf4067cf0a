"""What `batch` does: run, preview or cancel."""

import asyncio
import json
import sys
from collections import Counter
from pathlib import Path

from app.client.batch.folder import Folder
from app.client.batch.questions import Asker
from app.client.batch.rows import BadRow, Row, read_rows
from app.client.batch.runner import Runner
from app.client.fields import named
from app.client.gateway import Unreachable, connect, run_command
from app.client.output import say
from app.client.renders import Renderer
from app.config.settings import SettingsError, as_settings_error


def read(file: Path, defaults: list[tuple[str, str]]) -> list[Row | BadRow]:
    with as_settings_error("--set "):
        rows = read_rows(file, named(defaults), lambda warning: say(f"Warning: {warning}"))
    for row in rows:
        if isinstance(row, BadRow):
            say(f"Line {row.line}: {row.error}")
    return rows


def preview(rows: list[Row | BadRow]) -> bool:
    """Whether every row is good."""
    good = [row for row in rows if isinstance(row, Row)]
    escaped = sys.stdout.encoding.lower() != "utf-8"
    for row in good:
        media = {name: str(path) for name, path in row.work.files.items()}
        shown = {"line": row.line, "id": row.id, "type": row.work.kind, "files": row.files}
        print(json.dumps(shown | {"fields": row.work.fields, "uploads": media}, ensure_ascii=escaped))
    return len(good) == len(rows)


def run(rows: list[Row | BadRow], out: Path, concurrency: int, url: str, key: str | None) -> bool:
    """Whether every row has its result."""
    folder = Folder(out)

    async def work() -> None:
        with folder.locked():
            async with connect(url, key) as gateway:
                try:
                    await Runner(rows, folder, gateway).run(concurrency)
                except (asyncio.CancelledError, Unreachable):
                    if any(entry["status"] == "submitted" for entry in folder.entries.values()):
                        say("The videos that were queued go on. Run again to fetch them, or add --cancel to stop them.")
                    raise

    run_command(work())
    counts = Counter(folder.manifest_line(row)["status"] for row in rows)
    say(f"{', '.join(f'{count} {status}' for status, count in sorted(counts.items()))}. See {folder.manifest}")
    return counts.keys() == {"completed"}


def cancel(out: Path, url: str, key: str | None) -> None:
    folder = Folder(out)
    if not folder.state.is_dir():
        raise SettingsError(f"No batch has run in {out}. Check --out.")

    async def work() -> None:
        async with connect(url, key) as gateway:
            await gateway.models()
            with folder.locked(stopping_its_run=True):
                stopped = set(await Renderer(gateway, folder.run_id).cancel())
                await Asker(gateway, folder.run_id).remove_all()
                folder.mark_cancelled(stopped)
                say(f"Cancelled {len(stopped)} {'job' if len(stopped) == 1 else 'jobs'} on {gateway.url}.")

    run_command(work())
