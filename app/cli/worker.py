import typer

from app.cli.options import ACCELERATORS, COMMON, GENERATOR, STORAGE, settings_of, with_flags


@with_flags(COMMON, STORAGE, GENERATOR, ACCELERATORS)
def worker(context: typer.Context) -> None:
    """Render the jobs of the gateways that share this database and storage. Run it on any number of hosts."""
    from app.supervision.fleet import Adapters
    from app.workers import work

    work(settings_of(context, reasoner="none", reasoner_urls=[], aliases={}), context.obj or Adapters())
