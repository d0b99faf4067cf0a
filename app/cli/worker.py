import typer

from app.cli.options import ACCELERATORS, COMMON, GENERATOR, STORAGE, VERBOSE, settings_of, with_flags


@with_flags(COMMON, VERBOSE, STORAGE, GENERATOR, ACCELERATORS)
def worker(context: typer.Context) -> None:
    """Render jobs for a cluster. Run it on any number of hosts that share the gateways' database and storage."""
    from app.fleet.fleet import Adapters
    from app.fleet.standalone import work

    work(settings_of(context, reasoner="none", reasoner_urls=[], aliases={}), context.obj or Adapters())
