"""Works through the rows that have no result, a few at a time."""

import asyncio
import hashlib
import time
from contextlib import suppress
from itertools import chain
from typing import NoReturn

from app.client.batch.folder import Folder
from app.client.batch.questions import Asker, Query
from app.client.batch.rows import BadRow, Row
from app.client.gateway import Gateway, Json, RequestFailed, Unreachable, failure_of, stops_all_work
from app.client.output import bar_of, progress_bars, say
from app.client.renders import Renderer, actions_beside
from app.client.spill import Spilled
from app.core.tasks import in_turns, run_guarded
from engines.base.errors import StartFailed

WATCH_SECONDS = 0.2
CLEAN_UP_SECONDS = 10
MAX_ROW_BARS = 10


class Runner:
    def __init__(self, rows: Spilled[Row | BadRow], folder: Folder, gateway: Gateway) -> None:
        self._rows, self._folder, self._gateway = rows, folder, gateway
        # Jobs that are on the gateway go first, so that they count against the limit.
        self._on_the_gateway, self._waiting = dict[str, Row](), Spilled[Row]()
        self._total = self._ended = 0
        for row in rows.values():
            if isinstance(row, Row):
                self._total += 1
                if not (to_do := self._next_try(row)):
                    self._ended += 1
                elif folder.state_of(to_do)["status"] == "submitted":
                    self._on_the_gateway[to_do.name] = row
                else:
                    self._waiting.append(row)
        queries = (row.work for row in self._waiting.values() if isinstance(row.work, Query))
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
        replaced, dropped = self._folder.losses(self._rows.values())
        if replaced:
            say(f"Warning: finished rows that have changed, and whose results are replaced: {replaced:,}.")
        if dropped:
            remedy = "Their files stay, and the earlier rows and flags bring them back."
            say(f"Warning: finished results that leave the manifest, and so any export: {dropped:,}. {remedy}")
        for name, entry in self._folder.submitted():
            if name not in self._on_the_gateway:
                say(f"Warning: {name} was changed or removed, and its job {entry['job']} may still run. See --cancel.")
        try:
            if self._ended < self._total:
                await self._gateway.models()
                await self._run_rows(concurrency)
        except (asyncio.CancelledError, Unreachable):
            if any(self._folder.submitted()):
                say("The renders that were queued go on. Run again to fetch them, or add --cancel to stop them.")
            raise
        finally:
            self._folder.write_manifest(self._rows.values())

    def _next_try(self, row: Row) -> Row | None:
        return next((one for one, state in self._folder.tries(row) if state["status"] != "completed"), None)

    async def _run_rows(self, concurrency: int) -> None:
        self._folder.manifest_is_stale = True
        rows = chain(self._on_the_gateway.values(), self._waiting.values())
        try:
            with self._bars:
                await run_guarded(self._watch(), in_turns(rows, concurrency, self._finish))
        finally:
            with suppress(TimeoutError):
                async with asyncio.timeout(CLEAN_UP_SECONDS):
                    await self._asker.remove_all()

    async def _watch(self) -> NoReturn:
        due = 0.0
        while not self._folder.stop_file.exists():
            if self._folder.manifest_is_stale and time.monotonic() >= due:
                spent = time.thread_time()
                self._folder.write_manifest(self._rows.values())
                # A long manifest is written less often. A wait for the disk says nothing of its length.
                due = time.monotonic() + 50 * (time.thread_time() - spent)
            await asyncio.sleep(WATCH_SECONDS)
        raise StartFailed("This run was stopped by --cancel.")

    async def _finish(self, row: Row) -> None:
        """Until it is accepted, has used up its retries, or fails."""
        files: list[str] = []
        error = last = None
        while not error and (to_do := self._next_try(row)) and to_do.name != last:
            outcome, last = await self._outcome(to_do), to_do.name
            for warning in outcome.get("warnings", []):
                say(f"Line {row.line}: warning: {warning}")
            files += outcome.get("files", [])
            error = outcome.get("error")
        self._ended += 1
        self._bars.update(self._bar, completed=self._ended, detail=self._count)
        if error:
            say(f"Line {row.line}: {error['message']}")
        elif self._bars.disable:
            say(f"[{self._count}] {', '.join(files)}")
        await self._asker.remove_unneeded()

    async def _outcome(self, row: Row) -> Json:
        bar = self._bars.add_task(row.id[:30], total=None, detail="", visible=len(self._bars.tasks) <= MAX_ROW_BARS)
        known: Json = {}

        def show(job: Json) -> None:
            if known.get("job") != job["id"]:
                known["job"] = job["id"]
                self._folder.note(row, known | {"status": "submitted"})
            if row.work.kind == "video":
                self._bars.update(bar, **bar_of(job))

        output = self._folder.file(row.file)
        try:
            names = {self._folder.file(name): name for name in self._folder.claim_files(row)}
            if isinstance(row.work, Query):
                result = await self._asker.ask(row.work, output)
            else:
                # The same on every run, so a job is found again even if its id was never written down.
                key = hashlib.sha256(f"{self._folder.run_id} {row.name} {row.fingerprint}".encode()).hexdigest()
                result = await self._renderer.render(row.work, output, key, show)
                if row.work.kind == "video" and not result["action"]:  # They belong to the video that was replaced.
                    actions_beside(output).unlink(missing_ok=True)
            outcome = result | {"status": "completed", "files": [names[path] for path in result["files"]]}
        except (RequestFailed, OSError) as error:
            if stops_all_work(error):
                raise
            outcome = known | {"status": "failed", "error": failure_of(error)}
        finally:
            self._bars.remove_task(bar)
        self._folder.note(row, outcome)
        return outcome
