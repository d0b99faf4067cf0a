"""The real command, with doubles in place of the two engines and the cards."""

import os
import sys

from app.cli.main import cli
from app.planning.preview import parse_cards
from app.supervision.fleet import Adapters
from engines.hardware import Hardware
from tests.doubles.reasoner import start_reasoner

if __name__ == "__main__":
    hardware = Hardware("cuda", parse_cards([os.environ.get("DOUBLE_CARDS", "2x80GiB")]))
    sys.exit(cli(obj=Adapters(lambda: hardware, start_reasoner, "tests.doubles.worker", lambda *_: None)))
