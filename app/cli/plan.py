from typing import Annotated

import typer

from app.cli.options import ACCELERATORS, COMMON, GENERATOR, REASONER, STORAGE, VERBOSE, option, settings_of, with_flags
from app.cli.serve import SERVER


@with_flags(COMMON, VERBOSE, REASONER, GENERATOR, ACCELERATORS, SERVER, STORAGE)
def plan(
    context: typer.Context,
    gpu: Annotated[
        list[str] | None,
        option("A GPU to plan for, such as 24GiB or 8x80GiB. Repeatable. Default: this machine's.", "SIZE"),
    ] = None,
) -> None:
    """Print the memory plan that `serve` would follow. Takes the same flags, needs no GPU, and downloads no weights."""
    from app.fleet.fleet import Adapters
    from app.planning.preview import preview

    for line in preview(settings_of(context), gpu or [], context.obj or Adapters()):
        typer.echo(line)
