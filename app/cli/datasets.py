"""The commands that lead from a table of prompts to a dataset."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from app.cli.flags import DEFAULT_URL, ApiKey, Url, option
from app.config.settings import SettingsError, as_settings_error

DEFAULT_CONCURRENCY = 4
Concurrency = Annotated[
    int, option("N", f"How many are under way at once. Default: {DEFAULT_CONCURRENCY}.", min=1, max=256)
]


def batch(
    out: Annotated[Path, option("DIR", "The folder for the results and manifest.jsonl.", "--out", "-o")],
    file: Annotated[
        Path | None, typer.Argument(help="JSONL or CSV. Each row has a prompt or a question.", metavar="FILE")
    ] = None,
    concurrency: Concurrency = DEFAULT_CONCURRENCY,
    defaults: Annotated[list[str] | None, option("NAME=VALUE", "For rows that have none. Repeatable.", "--set")] = None,
    repeat: Annotated[int, option("N", "Render each row with N seeds.", min=1, max=10_000)] = 1,
    variations: Annotated[
        int | None, option("N", "Render N prompts that the reasoner writes for each row.", min=1, max=100)
    ] = None,
    vary: Annotated[str | None, option("TEXT", 'What those differ in, such as "weather, lighting".')] = None,
    retry_rejected: Annotated[
        int, option("N", "Give a row that misses its min_score up to N more tries.", min=0, max=100)
    ] = 0,
    dry_run: Annotated[bool, option("", "Show how the rows are read, and send nothing.", "--dry-run")] = False,
    cancel: Annotated[bool, option("", "Stop the jobs that runs on this DIR have queued.", "--cancel")] = False,
    url: Url = DEFAULT_URL,
    api_key: ApiKey = None,
) -> None:
    """Render or ask each row of a file on a running gateway. Run again, it does only what is missing."""
    from app.client.batch import commands
    from app.client.output import from_shell

    # The other flags may stay, so that --cancel can be added to the command as it was run.
    if cancel and dry_run:
        raise SettingsError("--cancel and --dry-run do not go together. Remove one.")
    if cancel:
        return commands.cancel(out.expanduser(), url, api_key)
    if file is None:
        raise SettingsError("Name the FILE of rows.")
    if vary is not None and not (variations and vary.strip()):
        raise SettingsError('--vary needs some text, and goes with --variations: --variations 4 --vary "weather".')
    out, aspects = out.expanduser(), vary and from_shell(vary).strip()
    multiples = commands.Multiples(repeat, variations, aspects, retry_rejected)
    rows = commands.read(file.expanduser(), defaults or [], multiples)
    if dry_run:
        raise typer.Exit(0 if commands.preview(rows, out, multiples) else 1)
    raise typer.Exit(0 if commands.run(rows, out, multiples, concurrency, url, api_key) else 1)


def score(
    paths: Annotated[
        list[str], typer.Argument(help="Videos, images, folders, a batch's folder, URLs or ids.", metavar="PATH...")
    ],
    prompt: Annotated[
        str | None, option("TEXT", "What they should show. In a batch, the default is the row's.")
    ] = None,
    criteria: Annotated[str | None, option("TEXT", "Your own question, to which Yes is the good answer.")] = None,
    model: Annotated[str | None, option("NAME", "The reasoner that judges.")] = None,
    output: Annotated[
        Path | None,
        option("FILE", "A .jsonl. Default: scores.jsonl, in a batch's folder or else here.", "--output", "-o"),
    ] = None,
    concurrency: Concurrency = DEFAULT_CONCURRENCY,
    url: Url = DEFAULT_URL,
    api_key: ApiKey = None,
) -> None:
    """Score videos and images on a running gateway, and show the spread. Run again, it does only what is missing."""
    from app.client.output import from_shell
    from app.client.score.run import Scoring

    given = {"prompt": prompt, "criteria": criteria, "model": model}
    asked = {name: from_shell(value).strip() for name, value in given.items() if value is not None}
    if empty := [name for name, value in asked.items() if not value]:
        raise SettingsError(f"--{empty[0]} is empty. Give it a value.")
    raise typer.Exit(0 if Scoring(paths, asked, output and output.expanduser()).run(concurrency, url, api_key) else 1)


def export(
    folder: Annotated[Path, typer.Argument(help="The --out folder of a batch.", metavar="DIR")],
    format_name: Annotated[
        Literal["videofolder", "imagefolder", "lerobot"],
        option("NAME", "videofolder or imagefolder for `datasets`, or lerobot.", "--format", case_sensitive=False),
    ],
    out: Annotated[Path, option("DIR", "A new folder for the dataset.", "--out", "-o")],
    min_score: Annotated[
        str | None, option("0..1", "Leave out what scores less. Default: each row's own min_score.")
    ] = None,
) -> None:
    """Make a batch's results into a dataset that a training library loads. Needs no gateway."""
    from app.client.export import run
    from app.client.fields import typed
    from app.schemas.generation import RefinementFields
    from engines.base.validation import validate

    with as_settings_error():
        least = validate(RefinementFields, typed({"min_score": min_score}, RefinementFields)).min_score
    run.export(folder.expanduser(), format_name, out.expanduser(), least)
