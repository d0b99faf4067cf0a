"""The cosmos-gateway command. Each subcommand imports what it runs only when it runs, to keep --help quick."""

from importlib.metadata import version
from typing import Annotated, Any, Literal

import typer

from app.cli.clients import ask, batch, generate
from app.cli.flags import COMMON, EVERY_SETTING, GENERATOR, STORAGE, adapters_of, option, settings_of, with_flags
from app.cli.parsing import CommandWithEngineFlags, PlainCommand

# The first character keeps the lines as they are, since wrapping breaks a flag at its hyphens.
ENGINE_HELP = (
    "\b\nAny other flag goes to vLLM, as in --kv-cache-dtype fp8.\n"
    "With --generator- in front it goes to vLLM-Omni, as in --generator-usp 2."
)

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


@with_flags(EVERY_SETTING)
def serve(context: typer.Context, **_: Any) -> None:
    """Serve chat, video and images. Flags win over COSMOS_GATEWAY_* variables, which win over the file."""
    from app.api import server

    server.serve(settings_of(context), adapters_of(context))


@with_flags(COMMON | STORAGE | GENERATOR)
def worker(context: typer.Context, **_: Any) -> None:
    """Render jobs for a cluster. Run it on any number of hosts that share the gateways' database and storage."""
    from app.fleet.startup import work

    work(settings_of(context, reasoner="none", reasoner_urls=[], aliases={}), adapters_of(context))


@with_flags(EVERY_SETTING)
def doctor(
    context: typer.Context,
    installing: Annotated[
        Literal["cpu", "cuda"] | None, option("cpu|cuda", "Take this extra to be on its way, as `make` does.")
    ] = None,
    **_: Any,
) -> None:
    """List all that would stop `serve`, and how to fix it. Takes the same flags, and downloads no weights."""
    from app.planning.doctor.preflight import diagnose

    lines, is_blocked = diagnose(settings_of(context), adapters_of(context), installing)
    typer.echo("\n".join(lines))
    raise typer.Exit(int(is_blocked))


@with_flags(EVERY_SETTING)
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

    for line in preview(settings_of(context), gpu or [], adapters_of(context)):
        typer.echo(line)


for command in (serve, worker, doctor, plan, ask):
    cli.command(cls=CommandWithEngineFlags, epilog=ENGINE_HELP)(command)
for command in (generate, batch):
    cli.command(cls=PlainCommand)(command)
