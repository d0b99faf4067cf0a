"""The real command, with doubles in place of the two engines and the GPUs."""

import os
import sys

from app.cli.main import cli
from app.fleet import fleet, worker_process
from app.planning import deployment
from app.planning.report import parse_gpus
from engines.base.hardware import Hardware
from engines.media.urls import Outbound, Refused
from tests.doubles.forked_workers import fork_workers
from tests.doubles.queries import log_queries
from tests.doubles.reasoner import start_reasoner


async def no_addresses(_outbound, url, *_):
    raise Refused(url.host or None)


def run(gpus, start_reasoner, worker_module):
    Hardware.detect = lambda: Hardware("cuda", parse_gpus([gpus]))
    deployment.check_in_subprocess = lambda *_: None
    fleet.start_vllm, worker_process.MODULE = start_reasoner, worker_module
    sys.exit(cli())


if __name__ == "__main__":
    if "app.worker.main" in sys.modules:  # This process is a fork itself.
        fork_workers()
    if "DOUBLE_RESOLVES_NOTHING" in os.environ:  # So that a drawn text never becomes a request to another host.
        Outbound.addresses = no_addresses
    log_queries()
    run(os.environ.get("DOUBLE_GPUS", "2x80GiB"), start_reasoner, "tests.doubles.worker")
