"""The cosmos-gateway command. Each subcommand imports what it runs only when it runs, to keep --help quick."""

import io
import os
import sys
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from app.cli import flags
from app.cli.datasets import batch, export, score
from app.cli.flags import DEFAULT_URL, ApiKey, Url, given_settings, option, settings_of, with_flags
from app.config.loading import load_settings
from app.config.settings import SettingsError
from engines.base.arguments import spell

# The first character keeps the lines as they are, since wrapping breaks a flag at its hyphens.
ENGINE_HELP = (
    "\b\nAny other flag goes to vLLM, as in --kv-cache-dtype fp8.\n"
    "With --generator- in front it goes to vLLM-Omni, as in --generator-usp 2."
)
# These travel with each request, so they work on a server too.
VISION_SETTINGS = {"fps", "vision_total_pixels", "vision_config"}

Schema = Annotated[Path | None, option("FILE", "A JSON schema that each answer keeps to.")]

cli = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"cosmos-gateway {version('cosmos-gateway')}")
        raise typer.Exit


@cli.callback()
def main(
    _version: Annotated[bool, option("", "Print the version.", "--version", callback=_print_version)] = False,
) -> None:
    """One OpenAI-style server for NVIDIA's Cosmos world models."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # As standard error does, so that no locale stops a command.


@with_flags(flags.EVERY_SETTING)
def serve(context: typer.Context, **_: Any) -> None:
    """Serve chat, video and images. Flags win over COSMOS_GATEWAY_* variables, which win over the file."""
    from app.api import server

    server.serve(settings_of(context))


@with_flags(flags.COMMON | flags.STORAGE | flags.GENERATOR)
def worker(context: typer.Context, **_: Any) -> None:
    """Render jobs for a cluster. Run it on any number of hosts that share the gateways' database and storage."""
    from app.fleet.startup import work

    work(settings_of(context, reasoner="none", reasoner_urls=[], aliases={}))


@with_flags(flags.EVERY_SETTING)
def doctor(
    context: typer.Context,
    installing: Annotated[
        Literal["cpu", "cuda"] | None, option("cpu|cuda", "Take this extra to be on its way, as `make` does.")
    ] = None,
    **_: Any,
) -> None:
    """List all that would stop `serve`, and how to fix it. Takes the same flags, and downloads no weights."""
    from app.planning.doctor.preflight import diagnose

    lines, is_blocked = diagnose(settings_of(context), installing)
    typer.echo("\n".join(lines))
    raise typer.Exit(int(is_blocked))


@with_flags(flags.EVERY_SETTING)
def plan(
    context: typer.Context,
    gpu: Annotated[
        list[str] | None,
        option("SIZE", "A GPU to plan for, such as 24GiB or 8x80GiB. Repeatable. Default: this machine's."),
    ] = None,
    **_: Any,
) -> None:
    """Print the memory plan that `serve` would follow. Takes the same flags, needs no GPU, and downloads no weights."""
    from app.planning.report import preview

    for line in preview(settings_of(context), gpu or []):
        typer.echo(line)


@with_flags(flags.CHAT_FIELDS | flags.COMMON | flags.REASONER)
def ask(
    context: typer.Context,
    videos: Annotated[list[str] | None, option("FILE...", "Videos, as paths or URLs.")] = None,
    images: Annotated[list[str] | None, option("FILE...", "Images, as paths or URLs.")] = None,
    question: Annotated[str | None, option("TEXT", "What to ask. Takes the place of the prompt's user_prompt.")] = None,
    prompt: Annotated[Path | None, option("FILE", "YAML with system_prompt and user_prompt.")] = None,
    schema: Schema = None,
    window: Annotated[str | None, option("30s", "Ask about each span of this length in turn, as JSON lines.")] = None,
    overlap: Annotated[str | None, option("5s", "How much of a window the next one sees again.")] = None,
    output: Annotated[
        Path | None, option("FILE", "Write here. With --window, a second run resumes this file.", "--output", "-o")
    ] = None,
    url: Annotated[str | None, option("URL", "A running gateway. Without it, a reasoner is loaded here.")] = None,
    api_key: ApiKey = None,
    model: Annotated[str | None, option("MODEL", "A served name with --url, else the same as --reasoner.")] = None,
    verbose: Annotated[bool, option("", "Show what the model saw, and the log.", "--verbose", "-v")] = False,
    **others: Any,
) -> None:
    """Ask about videos and images. The answer goes to standard output, and all else to standard error."""
    from app.client.ask.question import Question, read_prompts
    from app.client.ask.run import Ask, own_engine, request_fields, request_vision, running_gateway
    from app.client.ask.windows import Windowing

    given = given_settings(context)
    if model and given.get("reasoner", model) != model:
        raise SettingsError("--model and --reasoner name different models. Pass one.")
    model = model or given.get("reasoner")
    unusable = [*(given.keys() - VISION_SETTINGS - {"reasoner", "verbose"}), *(["config"] if others["config"] else [])]
    if url and unusable:
        name = next(iter(given[unusable[0]])) if unusable[0].endswith("_args") else unusable[0]
        raise SettingsError(f"--{spell(name)} sets up an engine, so it has no effect with --url. Remove one.")
    vision = request_vision({name: value for name, value in given.items() if name in VISION_SETTINGS})
    fields = request_fields({name: others[name] for name in flags.CHAT_FIELDS}, schema)
    asked = Question(*read_prompts(prompt, question), videos or [], images or [], fields, vision, model)
    if url:
        backend = partial(running_gateway, url, api_key)
    else:
        settings = settings_of(context, reasoner=model, generator="none", aliases={}, allowed_local_media_path="/")
        backend = partial(own_engine, settings)
    Ask(asked, backend, output, verbose).run(Windowing.of(window, overlap, asked))


@with_flags(flags.CHAT_FIELDS | flags.ANALYSIS_FIELDS)
def analyze(
    paths: Annotated[list[str], typer.Argument(help="Videos, folders of them, URLs, or a camera.", metavar="PATH...")],
    question: Annotated[str | None, option("TEXT", "What to ask of each window.")] = None,
    find: Annotated[list[str] | None, option("TEXT", "In place of a question: an event. Repeatable.")] = None,
    prompt: Annotated[Path | None, option("FILE", "YAML with system_prompt and user_prompt.")] = None,
    schema: Schema = None,
    output: Annotated[Path | None, option("FILE", "A .jsonl, .csv or .vtt.", "--output", "-o")] = None,
    others: Annotated[list[str] | None, option("NAME=VALUE", "Any other request field. Repeatable.", "--set")] = None,
    again: Annotated[bool, option("", "Start a new job, though this one was run before.", "--again")] = False,
    cancel: Annotated[bool, option("", "Stop the job, and write what it has so far.", "--cancel")] = False,
    url: Url = DEFAULT_URL,
    api_key: ApiKey = None,
    **fields: Any,
) -> None:
    """Ask one question of long footage on a running gateway, or find events. Run again, it follows the same job."""
    from app.client.analyze.run import Analyze, request_of
    from app.client.analyze.videos import videos_in
    from app.client.fields import assignments
    from app.client.output import from_shell

    if again and cancel:
        raise SettingsError("--again and --cancel do not go together. Remove one.")
    events = list(map(from_shell, find or []))
    request = request_of([*assignments(others or []), *fields.items()], question, events, prompt, schema)
    all_good = Analyze(request, videos_in(paths), output and output.expanduser(), again, cancel).run(url, api_key)
    raise typer.Exit(0 if all_good else 1)


@with_flags(flags.RENDER_FIELDS | flags.ACTION_FIELDS | flags.REFINE_FIELDS)
def generate(
    prompt: Annotated[str, typer.Argument(help="What to render.", metavar="PROMPT")],
    output: Annotated[Path, option("FILE", "An .mp4, or a .png, .jpg or .webp for an image.", "--output", "-o")],
    # These two are lists only so that a second one is refused, and not dropped.
    image: Annotated[list[str] | None, option("FILE", "The first frame, as a path, URL or id.")] = None,
    video: Annotated[list[str] | None, option("FILE", "A video to go on from, as a path, URL or id.")] = None,
    others: Annotated[list[str] | None, option("NAME=VALUE", "Any other request field. Repeatable.", "--set")] = None,
    url: Url = DEFAULT_URL,
    api_key: ApiKey = None,
    **fields: Any,
) -> None:
    """Render a video or an image on a running gateway. Ctrl-C cancels the job."""
    from app.client.fields import assignments
    from app.client.generate import run

    given = [*assignments(others or []), ("prompt", prompt), *fields.items()]
    given += [(name, file) for name, files in (("image", image), ("video", video)) for file in files or ()]
    # An unset shell variable would otherwise change what is rendered.
    if empty := [name for name, value in given if value == "" and name != "negative_prompt"]:
        raise SettingsError(f"{empty[0]}: it is empty. Give it a value.")
    run(given, output.expanduser(), url, api_key)


def migrate(
    database_url: Annotated[str, option("URL", "An empty PostgreSQL database.", "--to-database-url")],
    storage_url: Annotated[
        str, option("URL", "An empty place in a bucket: s3://, gs:// or az://.", "--to-storage-url")
    ],
    data_dir: Annotated[str | None, option("DIR", "The folder to copy. Default: the one that `serve` uses.")] = None,
    config: Annotated[Path | None, option("FILE", "TOML. Default: ./cosmos-gateway.toml, if any.")] = None,
) -> None:
    """Copy a data folder's jobs and files into PostgreSQL and a bucket. Run again, it goes on where it stopped."""
    from app.cli.migrate import run

    if not (database_url.strip() and storage_url.strip()):
        raise SettingsError("--to-database-url and --to-storage-url each need a URL.")
    places = {"database_url": database_url, "storage_url": storage_url, "data_dir": data_dir}
    run(load_settings(places, os.environ, config))


for command in (serve, worker, doctor, plan, ask):
    cli.command(cls=flags.CommandWithEngineFlags, epilog=ENGINE_HELP)(command)
for command in (analyze, generate, batch, score, export, migrate):
    cli.command(cls=flags.PlainCommand)(command)
