from typing import Annotated

import typer

from app.cli.options import COMMON, GENERATOR, REASONER, option, settings_of, with_flags
from engines.errors import StartFailed

SERVER = {
    "host": Annotated[str | None, option("Address to listen on. Default: 127.0.0.1.", "HOST")],
    "port": Annotated[int | None, option("Port to listen on, or 0 for a free one. Default: 8000.", "N")],
    "data_dir": Annotated[str | None, option("Where jobs and files are kept.", "DIR")],
    "aliases": Annotated[
        list[str] | None, option("Another name for a served model. Repeatable.", "NAME=MODEL", "--alias")
    ],
    "allowed_media_hosts": Annotated[
        list[str] | None, option("A private host that media URLs may name. Repeatable.", "HOST", "--allowed-media-host")
    ],
    "allowed_local_media_path": Annotated[str | None, option("A folder that file:// URLs may read from.", "DIR")],
}


@with_flags(COMMON, SERVER, REASONER, GENERATOR)
def serve(context: typer.Context) -> None:
    """Serve chat, video and images. Flags win over COSMOS_GATEWAY_* variables, which win over the file."""
    from app import server
    from app.supervision.fleet import Adapters
    from storage.data_dir import DataDirUnusable
    from storage.database import DatabaseUnusable

    try:
        server.serve(settings_of(context), context.obj or Adapters())
    except (DataDirUnusable, DatabaseUnusable) as error:
        raise StartFailed(str(error)) from error
