"""The cosmos-gateway command."""

import os
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from app.logs import configure_logging
from app.settings import DEFAULT_GENERATOR, DEFAULT_REASONER, SettingsError, load_settings

cli = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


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


def _option(text: str, metavar: str, *names: str) -> object:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


@cli.command()
def serve(
    context: typer.Context,
    demo: Annotated[
        bool | None,
        typer.Option(help="Default to small models that run on a CPU. The generator renders noise."),
    ] = None,
    host: Annotated[str | None, _option("Address to listen on. Default: 127.0.0.1.", "HOST")] = None,
    port: Annotated[int | None, _option("Port to listen on, or 0 for a free one. Default: 8000.", "N")] = None,
    data_dir: Annotated[str | None, _option("Where jobs and their files are kept.", "DIR")] = None,
    reasoner: Annotated[str | None, _option(f"Hub id, folder or 'none'. Default: {DEFAULT_REASONER}.", "MODEL")] = None,
    generator: Annotated[
        str | None, _option(f"Hub id, folder or 'none'. Default: {DEFAULT_GENERATOR}.", "MODEL")
    ] = None,
    aliases: Annotated[
        list[str] | None, _option("Another name for a served model. Repeatable.", "NAME=MODEL", "--alias")
    ] = None,
    max_model_len: Annotated[
        int | None, _option("The reasoner's context in tokens. Default: the most that fits.", "N")
    ] = None,
    gpu_memory_utilization: Annotated[
        float | None, _option("The reasoner's share of its card's memory.", "0..1")
    ] = None,
    guardrails: Annotated[str | None, _option("NVIDIA's safety checks. Default: on.", "on|off")] = None,
    allowed_media_hosts: Annotated[
        list[str] | None,
        _option("A private host that media URLs may name. Repeatable.", "HOST", "--allowed-media-host"),
    ] = None,
    allowed_local_media_path: Annotated[str | None, _option("A folder that file:// URLs may read from.", "DIR")] = None,
    config: Annotated[
        Path | None, _option("TOML settings. Default: ./cosmos-gateway.toml if it exists.", "FILE")
    ] = None,
) -> None:
    """Serve chat, video and images. Flags win over COSMOS_GATEWAY_* variables, which win over the file."""
    # Imported here to keep --help quick.
    from app import server
    from app.services import Adapters
    from engines.errors import StartFailed
    from storage.data_dir import DataDirUnusable
    from storage.database import DatabaseUnusable

    configure_logging()
    flags = {
        name: list(value) or None if isinstance(value, tuple | list) else value
        for name, value in context.params.items()
        if name != "config"
    }
    try:
        server.serve(load_settings(flags, os.environ, config), context.obj or Adapters())
    except (SettingsError, StartFailed, DataDirUnusable, DatabaseUnusable) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2 if isinstance(error, SettingsError) else 1) from error
