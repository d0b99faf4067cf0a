from pathlib import Path
from typing import Annotated

import typer

from app.cli.generate import DEFAULT_URL, ApiKey, Url
from app.cli.options import option, with_flags
from app.config.settings import SettingsError

DEFAULT_CONCURRENCY = 4


@with_flags()
def batch(
    out: Annotated[Path, option("The folder for the results and manifest.jsonl.", "DIR", "--out", "-o")],
    file: Annotated[
        Path | None, typer.Argument(help="JSONL or CSV. Each row has a prompt or a question.", metavar="FILE")
    ] = None,
    concurrency: Annotated[
        int | None,
        typer.Option(min=1, max=256, metavar="N", help=f"Rows under way at once. Default: {DEFAULT_CONCURRENCY}."),
    ] = None,
    defaults: Annotated[
        list[str] | None, option("A value for the rows that have none. Repeatable.", "NAME=VALUE", "--set")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show how the rows are read, and send nothing.")] = False,
    cancel: Annotated[bool, typer.Option("--cancel", help="Stop the jobs that runs on this DIR have queued.")] = False,
    url: Url = DEFAULT_URL,
    api_key: ApiKey = None,
) -> None:
    """Render or ask each row of a file on a running gateway. Run again, it does only what is missing."""
    from app.client.batch import commands
    from app.client.fields import assignments

    # The other flags may stay, so that --cancel can be added to the command as it was run.
    if cancel and dry_run:
        raise SettingsError("--cancel and --dry-run do not go together. Remove one.")
    if cancel:
        return commands.cancel(out.expanduser(), url, api_key)
    if file is None:
        raise SettingsError("Name the FILE of rows.")
    rows = commands.read(file.expanduser(), assignments(defaults or []))
    if dry_run:
        is_whole = commands.preview(rows)
    else:
        is_whole = commands.run(rows, out.expanduser(), concurrency or DEFAULT_CONCURRENCY, url, api_key)
    raise typer.Exit(0 if is_whole else 1)
