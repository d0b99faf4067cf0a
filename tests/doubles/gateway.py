"""The real command, with doubles in place of the two engines and the GPUs."""

import os
import sys

from app.cli.main import cli
from app.fleet.fleet import Adapters
from app.planning.report import parse_gpus
from engines.base.hardware import Hardware
from engines.media.urls import Outbound, Refused
from tests.doubles.queries import log_queries
from tests.doubles.reasoner import start_reasoner


async def no_addresses(_outbound, url):
    raise Refused(url.host or None)


if __name__ == "__main__":
    if "DOUBLE_RESOLVES_NOTHING" in os.environ:  # So that a drawn text never becomes a request to another host.
        Outbound.addresses = no_addresses
    log_queries()
    hardware = Hardware("cuda", parse_gpus([os.environ.get("DOUBLE_GPUS", "2x80GiB")]))
    sys.exit(cli(obj=Adapters(lambda: hardware, lambda *_: None, start_reasoner, "tests.doubles.worker")))
