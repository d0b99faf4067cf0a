"""What `batch` does: preview the rows, work through those that have no result a few at a time, or cancel."""

import asyncio
import errno
import hashlib
import json
import sys
import time
from collections import Counter, deque
from contextlib import suppress
from pathlib import Path

from app.client.batch.folder import Folder
from app.client.batch.questions import Asker, Query
from app.client.batch.rows import BadRow, Row, read_rows
from app.client.fields import assignments, named
from app.client.gateway import Gateway, Json, RequestFailed, Unreachable, run_command
from app.client.output import bar_of, explain, progress_bars, say
from app.client.renders import Renderer, actions_beside
from app.config.settings import SettingsError, as_settings_error
from engines.base.errors import StartFailed

WATCH_SECONDS = 0.2
CLEAN_UP_SECONDS = 10
MAX_ROW_BARS = 10


def read(file: Path, defaults: list[str]) -> list[Row | BadRow]:
    with as_settings_error("--set "):
        rows = read_rows(file, named(assignments(defaults)), lambda warning: say(f"Warning: {warning}"))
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

    async def work(gateway: Gateway) -> None:
        with folder.locked():
            await Runner(rows, folder, gateway).run(concurrency)

    run_command(url, key, work)
    counts = Counter(folder.manifest_line(row)["status"] for row in rows)
    say(f"{', '.join(f'{count} {status}' for status, count in sorted(counts.items()))}. See {folder.manifest}")
    return counts.keys() == {"completed"}


def cancel(out: Path, url: str, key: str | None) -> None:
    folder = Folder(out)
    if not folder.state.is_dir():
        raise SettingsError(f"No batch has run in {out}. Check --out.")

    async def work(gateway: Gateway) -> None:
        await gateway.models()
        with folder.locked(stopping_its_run=True):
            stopped = set(await Renderer(gateway, folder.run_id).cancel())
            await Asker(gateway, folder.run_id).remove_all()
            folder.mark_cancelled(stopped)
        say(f"Cancelled {len(stopped)} {'job' if len(stopped) == 1 else 'jobs'} on {gateway.url}.")

    run_command(url, key, work)


class Runner:
    def __init__(self, rows: list[Row | BadRow], folder: Folder, gateway: Gateway) -> None:
        self._rows = rows
        self._folder = folder
        states = [(row, folder.state_of(row)["status"]) for row in rows if isinstance(row, Row)]
        # Jobs that are on the gateway go first, so that they count against the limit.
        states.sort(key=lambda pair: pair[1] != "submitted")
        self._waiting = deque(row for row, status in states if status != "completed")
        self._total = len(states)
        self._ended = self._total - len(self._waiting)
        queries = [row.work for row in self._waiting if isinstance(row.work, Query)]
        self._gateway = gateway
        self._renderer = Renderer(gateway, folder.run_id)
        self._asker = Asker(gateway, folder.run_id, queries)
        self._bars = progress_bars()
        self._bar = self._bars.add_task("rows", total=self._total, completed=self._ended, detail=self._count)

    @property
    def _count(self) -> str:
        return f"{self._ended}/{self._total}"

    async def run(self, concurrency: int) -> None:
        if self._ended:
            say(f"{self._ended} of {self._total} rows are done already.")
        wanted = {(row.name, row.fingerprint) for row in self._waiting}
        for name, entry in self._folder.entries.items():
            if entry["status"] == "submitted" and (name, entry["fingerprint"]) not in wanted:
                say(f"Warning: {name} was changed or removed, and its job {entry['job']} may still run. See --cancel.")
        try:
            if self._waiting:
                await self._gateway.models()
                await self._run_workers(concurrency)
        except (asyncio.CancelledError, Unreachable):
            if any(entry["status"] == "submitted" for entry in self._folder.entries.values()):
                say("The videos that were queued go on. Run again to fetch them, or add --cancel to stop them.")
            raise
        finally:
            self._folder.write_manifest(self._rows)

    async def _run_workers(self, concurrency: int) -> None:
        self._folder.write_manifest(self._rows)
        workers = {asyncio.create_task(self._work()) for _ in range(concurrency)}
        try:
            with self._bars:
                await self._watch(workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)
            with suppress(TimeoutError):
                async with asyncio.timeout(CLEAN_UP_SECONDS):
                    await self._asker.remove_all()

    async def _watch(self, workers: set[asyncio.Task[None]]) -> None:
        due = 0.0
        while workers:
            ended, workers = await asyncio.wait(workers, timeout=WATCH_SECONDS)
            for worker in ended:
                worker.result()
            if self._folder.stop_file.exists():
                raise StartFailed("This run was stopped by --cancel.")
            if self._folder.manifest_is_stale and (start := time.monotonic()) >= due:
                self._folder.write_manifest(self._rows)
                # A long manifest is written less often.
                due = start + 50 * (time.monotonic() - start)

    async def _work(self) -> None:
        while self._waiting:
            row = self._waiting.popleft()
            outcome = await self._outcome(row)
            self._ended += 1
            self._bars.update(self._bar, completed=self._ended, detail=self._count)
            for warning in outcome.get("warnings", []):
                say(f"Line {row.line}: warning: {warning}")
            if error := outcome.get("error"):
                say(f"Line {row.line}: {error['message']}")
            elif self._bars.disable:
                say(f"[{self._count}] {', '.join(outcome['files'])}")
            await self._asker.remove_unneeded()

    async def _outcome(self, row: Row) -> Json:
        bar = self._bars.add_task(row.id[:30], total=None, detail="", visible=len(self._bars.tasks) <= MAX_ROW_BARS)
        known: Json = {}

        def show(job: Json) -> None:
            if known.get("job") != job["id"]:
                known["job"] = job["id"]
                self._folder.note(row, known | {"status": "submitted"})
            self._bars.update(bar, **bar_of(job))

        output = self._folder.path / row.file
        try:
            self._folder.claim_files(row)
            if isinstance(row.work, Query):
                result = await self._asker.ask(row.work, output)
            else:
                # The same on every run, so a job is found again even if its id was never written down.
                key = hashlib.sha256(f"{self._folder.run_id} {row.name} {row.fingerprint}".encode()).hexdigest()
                result = await self._renderer.render(row.work, output, key, show)
                if row.work.kind == "video" and not result["action"]:  # They belong to the video that was replaced.
                    actions_beside(output).unlink(missing_ok=True)
            outcome = result | {"status": "completed", "files": [path.name for path in result["files"]]}
        except (RequestFailed, OSError) as error:
            if _fails_every_row(error):
                raise
            code, message = ("file_error", explain(error)) if isinstance(error, OSError) else (error.code, str(error))
            outcome = known | {"status": "failed", "error": {"code": code, "message": message}}
        finally:
            self._bars.remove_task(bar)
        self._folder.note(row, outcome)
        return outcome


def _fails_every_row(error: RequestFailed | OSError) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS)
    return isinstance(error, Unreachable) or error.status in (401, 507)
