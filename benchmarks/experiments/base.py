"""The two kinds of experiment."""

from collections.abc import Sequence
from typing import ClassVar

from app.planning.catalog import Role
from benchmarks.figures import Results
from benchmarks.options import Options
from benchmarks.servers import Contender


class Skipped(Exception):
    pass


class Experiment:
    default_rounds = 3

    def __init__(self, options: Options) -> None:
        self.options = options
        self.rounds = options.rounds or self.default_rounds
        self.results = Results()


class Standalone(Experiment):
    """Needs no engine."""

    def run(self) -> None:
        raise NotImplementedError


class Comparison(Experiment):
    """Does the same to each side's servers."""

    roles: ClassVar[Sequence[Role]]

    def warm_up(self, contender: Contender) -> None:
        raise NotImplementedError

    def measure(self, contender: Contender, number: int) -> None:
        """One round."""
        raise NotImplementedError
