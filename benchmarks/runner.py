"""Runs experiments, so that one that fails costs only its own rows."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from benchmarks.experiments.base import Comparison, Experiment, Skipped, Standalone
from benchmarks.figures import Side, in_order
from benchmarks.launches import Launches
from benchmarks.servers import Contender, contenders

logger = logging.getLogger(__name__)

# For a server that was paused to catch up with its timers.
SETTLE_SECONDS = 0.3


def run(experiments: Sequence[Experiment], launches: Launches) -> None:
    comparisons, sides = [one for one in experiments if isinstance(one, Comparison)], launches.options.sides
    if launches.options.in_turn:
        for roles in dict.fromkeys(comparison.roles for comparison in comparisons):
            for side in sides:
                _compare([comparison for comparison in comparisons if comparison.roles == roles], [side], launches)
    elif comparisons:
        _compare(comparisons, sides, launches)
    for experiment in experiments:
        if isinstance(experiment, Standalone):
            logger.info("%s", type(experiment).__name__)
            with _noting_failure(experiment):
                experiment.run()


def _compare(comparisons: Sequence[Comparison], sides: Sequence[Side], launches: Launches) -> None:
    roles = sorted({role for comparison in comparisons for role in comparison.roles})
    logger.info("Starting the %s of %s", " and ".join(roles), " and ".join(sides))
    with _noting_failure(*comparisons), contenders(launches, sides, roles) as started:
        by_side = {contender.side: contender for contender in started}
        for comparison in comparisons:
            with _noting_failure(comparison):
                for side in sides:
                    logger.info("%s: warming up %s", type(comparison).__name__, side)
                    with _alone(side, started):
                        comparison.warm_up(by_side[side])
                for number in range(comparison.rounds):
                    for side in in_order(sides, number):
                        logger.info("%s: round %d, %s", type(comparison).__name__, number + 1, side)
                        with _alone(side, started):
                            comparison.measure(by_side[side], number)


@contextmanager
def _alone(side: Side, started: Sequence[Contender]) -> Iterator[None]:
    """Idle servers poll, some more than others, and would take that from the side that is measured."""
    others = {server.pid: server for other in started if other.side != side for server in other.servers.values()}
    with ExitStack() as stack:
        for server in others.values():
            stack.enter_context(server.paused())
        time.sleep(SETTLE_SECONDS)
        yield


@contextmanager
def _noting_failure(*experiments: Experiment) -> Iterator[None]:
    try:
        yield
    except Skipped as reason:
        for experiment in experiments:
            experiment.results.skipped = str(reason)
    except Exception as error:
        logger.exception("Failed")
        for experiment in experiments:
            experiment.results.error = f"{type(error).__name__}: {error}"
