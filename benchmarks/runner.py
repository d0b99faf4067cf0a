"""Runs experiments, so that one that fails costs only its own rows."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from benchmarks.experiments.base import Duel, Experiment, Skipped, Solo
from benchmarks.figures import Side, in_order
from benchmarks.launches import Launches
from benchmarks.servers import Contender, contenders

logger = logging.getLogger(__name__)

# For a server that was paused to catch up with its timers.
SETTLE_SECONDS = 0.3


def run(experiments: Sequence[Experiment], launches: Launches) -> None:
    duels, sides = [one for one in experiments if isinstance(one, Duel)], launches.options.sides
    if launches.options.in_turn:
        for roles in dict.fromkeys(duel.roles for duel in duels):
            for side in sides:
                _fight([duel for duel in duels if duel.roles == roles], [side], launches)
    elif duels:
        _fight(duels, sides, launches)
    for solo in experiments:
        if isinstance(solo, Solo):
            logger.info("%s", type(solo).__name__)
            with _noting_failure(solo):
                solo.run()


def _fight(duels: Sequence[Duel], sides: Sequence[Side], launches: Launches) -> None:
    roles = sorted({role for duel in duels for role in duel.roles})
    logger.info("Starting the %s of %s", " and ".join(roles), " and ".join(sides))
    with _noting_failure(*duels), contenders(launches, sides, roles) as started:
        by_side = {contender.side: contender for contender in started}
        for duel in duels:
            with _noting_failure(duel):
                for side in sides:
                    logger.info("%s: warming up %s", type(duel).__name__, side)
                    with _alone(side, started):
                        duel.warm_up(by_side[side])
                for number in range(duel.rounds):
                    for side in in_order(sides, number):
                        logger.info("%s: round %d, %s", type(duel).__name__, number + 1, side)
                        with _alone(side, started):
                            duel.measure(by_side[side], number)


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
