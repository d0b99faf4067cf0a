from typing import Annotated

import typer

from app.cli.options import ACCELERATORS, COMMON, GENERATOR, REASONER, STORAGE, VERBOSE, option, settings_of, with_flags

SERVER = {
    "host": Annotated[str | None, option("Address to listen on. Default: 127.0.0.1.", "HOST")],
    "port": Annotated[int | None, option("Port to listen on, or 0 for a free one. Default: 8000.", "N")],
    "api_keys": Annotated[list[str] | None, option("A key that clients must send. Repeatable.", "KEY", "--api-key")],
    "api_key_file": Annotated[str | None, option("Keys, one a line.", "FILE")],
    "allow_unauthenticated": Annotated[
        bool | None, typer.Option("--allow-unauthenticated", help="Listen beyond loopback with no key.")
    ],
    "allowed_origins": Annotated[list[str] | None, option("A site whose pages may use the API. Repeatable.", "ORIGIN")],
    "public_url": Annotated[str | None, option("Where clients reach the server, for the URLs that it returns.", "URL")],
    "root_path": Annotated[str | None, option("The path under which a proxy offers it.", "/PATH")],
    "retention": Annotated[str | None, option("Delete videos this long after they end. Default: never.", "7d")],
    "max_queued_jobs": Annotated[str | None, option("For each key. Default: 10,000.", "N")],
    "max_concurrent_chats": Annotated[str | None, option("For each key. Default: 1,024.", "N")],
    "reasoner_urls": Annotated[
        list[str] | None, option("A vLLM server that runs the reasoner. Repeatable.", "URL", "--reasoner-url")
    ],
    "reasoner_api_key": Annotated[str | None, option("The key of those servers.", "KEY")],
    "aliases": Annotated[
        list[str] | None, option("Another name for a served model. Repeatable.", "NAME=MODEL", "--alias")
    ],
    "allowed_media_hosts": Annotated[
        list[str] | None, option("A private host that media URLs may name. Repeatable.", "HOST", "--allowed-media-host")
    ],
    "allowed_local_media_path": Annotated[str | None, option("A folder that file:// URLs may read from.", "DIR")],
}


@with_flags(COMMON, VERBOSE, SERVER, STORAGE, REASONER, GENERATOR, ACCELERATORS)
def serve(context: typer.Context) -> None:
    """Serve chat, video and images. Flags win over COSMOS_GATEWAY_* variables, which win over the file."""
    from app.api import server
    from app.fleet.fleet import Adapters

    server.serve(settings_of(context), context.obj or Adapters())
