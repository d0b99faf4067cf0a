"""What `batch` does: preview the rows, run them, or cancel."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from app.client.batch import derived
from app.client.batch.folder import Folder
from app.client.batch.questions import Asker
from app.client.batch.rows import BadRow, Row, read_rows
from app.client.batch.runner import Runner
from app.client.batch.variations import Variations
from app.client.fields import assignments, named
from app.client.gateway import Gateway, run_command
from app.client.output import print_json, say
from app.client.renders import Render, Renderer
from app.client.spill import Spilled
from app.config.settings import SettingsError, as_settings_error

Rows = Spilled[Row | BadRow]


@dataclass(frozen=True)
class Multiples:
    """How many renders a row may come to."""

    repeat: int
    variations: int | None
    vary: str | None
    retries: int

    def variations_in(self, folder: Folder) -> Variations | None:
        return Variations(folder.variations, self.variations, self.vary) if self.variations else None

    def of(self, rows: Rows, variations: Variations | None) -> Iterator[Row | BadRow]:
        for row in rows.values():
            for varied in variations.of(row) if variations else [row]:
                if isinstance(varied, BadRow):
                    say(f"Line {varied.line}: {varied.error}")
                yield from derived.repeats(varied, self.repeat)


def read(file: Path, defaults: list[str], multiples: Multiples) -> Rows:
    rows, has_questions, has_min_score = Rows(), False, False
    with as_settings_error("--set "):
        for row in read_rows(file, named(assignments(defaults)), lambda warning: say(f"Warning: {warning}")):
            rows.append(row)
            if isinstance(row, Row):
                has_questions |= not isinstance(row.work, Render)
                has_min_score |= isinstance(row.work, Render) and row.work.body.min_score is not None
    if has_questions and (multiples.repeat > 1 or multiples.variations):
        say("Warning: --repeat and --variations are for renders. Each question is asked once.")
    if multiples.retries and not has_min_score:
        # A row that is invalid may be the one that has it.
        if bad := next((row for row in rows.values() if isinstance(row, BadRow)), None):
            raise SettingsError(f"--retry-rejected needs a valid row with a min_score. Line {bad.line}: {bad.error}")
        raise SettingsError("--retry-rejected needs rows with a min_score. Add --set min_score=0.5 --set best_of=1.")
    return rows


def preview(rows: Rows, out: Path, multiples: Multiples) -> bool:
    """Whether every row is good."""
    all_good = True
    for row in multiples.of(rows, multiples.variations_in(Folder(out))):
        if isinstance(row, Row):
            shown = {"line": row.line, "id": row.id, "type": row.work.kind, "files": row.files} | row.origin
            media = {name: str(path) for name, path in row.work.files.items()}
            print_json(shown | {"fields": row.work.fields, "uploads": media})
        else:
            all_good = False
    return all_good


def run(rows: Rows, out: Path, multiples: Multiples, concurrency: int, url: str, key: str | None) -> bool:
    """Whether every row has its result."""
    folder, all_rows = Folder(out, multiples.retries), Rows()

    async def work(gateway: Gateway) -> None:
        with folder.locked():
            if variations := multiples.variations_in(folder):
                await variations.write(gateway, rows, concurrency)
            for row in multiples.of(rows, variations):
                all_rows.append(row)
            await Runner(all_rows, folder, gateway).run(concurrency)

    run_command(url, key, work)
    statuses, verdicts = Counter[str](), Counter[bool | None]()
    for lines in map(folder.lines_of, all_rows.values()):
        statuses.update(line["status"] for line in lines)
        verdicts[next((line["min_score_met"] for line in reversed(lines) if line["status"] == "completed"), None)] += 1
    say(f"{', '.join(f'{count} {status}' for status, count in sorted(statuses.items()))}. See {folder.manifest}")
    if judged := verdicts[True] + verdicts[False]:
        say(f"{verdicts[True]} of {judged} rows with a min_score were accepted, and {verdicts[False]} rejected.")
    if verdicts[False]:
        say(f"Add --retry-rejected {multiples.retries + 1} for new seeds, or give `export` a lower --min-score.")
    return statuses.keys() == {"completed"}


def cancel(out: Path, url: str, key: str | None) -> None:
    folder = Folder(out)
    if not folder.state.is_dir():
        raise SettingsError(f"No batch has run in {out}. Check --out.")

    async def work(gateway: Gateway) -> None:
        await gateway.models()
        with folder.locked(stopping_its_run=True):
            renderer = Renderer(gateway, folder.run_id)
            images = [entry["job"] for _, entry in folder.submitted() if entry["job"].startswith("image_")]
            stopped = {*await renderer.cancel_images(images), *await renderer.cancel()}
            await Asker(gateway, folder.run_id).remove_all()
            folder.mark_cancelled(stopped)
        say(f"Cancelled {len(stopped)} {'job' if len(stopped) == 1 else 'jobs'} on {gateway.url}.")

    run_command(url, key, work)
