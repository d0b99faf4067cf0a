from typing import Annotated, Literal

import typer

from app.cli.options import ACCELERATORS, COMMON, GENERATOR, REASONER, STORAGE, VERBOSE, option, settings_of, with_flags
from app.cli.serve import SERVER


@with_flags(COMMON, VERBOSE, SERVER, STORAGE, REASONER, GENERATOR, ACCELERATORS)
def doctor(
    context: typer.Context,
    installing: Annotated[
        Literal["cpu", "cuda"] | None, option("Take this extra to be on its way, as `make` does.", "cpu|cuda")
    ] = None,
) -> None:
    """List all that would stop `serve`, and what mends it. Takes the same flags, and downloads no weights."""
    from app.fleet.fleet import Adapters
    from app.planning.doctor.printout import diagnose

    lines, is_blocked = diagnose(settings_of(context), context.obj or Adapters(), installing)
    typer.echo("\n".join(lines))
    raise typer.Exit(int(is_blocked))
