"""The cosmos-gateway command. Each subcommand imports what it runs only when it runs, to keep --help quick."""

from importlib.metadata import version
from typing import Annotated

import typer

from app.cli.ask import ask
from app.cli.batch import batch
from app.cli.doctor import doctor
from app.cli.generate import generate
from app.cli.help import CommandWithSections
from app.cli.options import ENGINE_HELP
from app.cli.parsing import CommandWithEngineFlags
from app.cli.plan import plan
from app.cli.serve import serve
from app.cli.worker import worker

cli = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (serve, worker, doctor, plan, ask):
    cli.command(cls=CommandWithEngineFlags, epilog=ENGINE_HELP)(command)
for command in (generate, batch):
    cli.command(cls=CommandWithSections)(command)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"cosmos-gateway {version('cosmos-gateway')}")
        raise typer.Exit


@cli.callback()
def main(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """One OpenAI-style server for NVIDIA's Cosmos world models."""
