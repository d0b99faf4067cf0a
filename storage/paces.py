"""How fast each model last rendered jobs of each size. Every call blocks."""

import math
from contextlib import suppress
from dataclasses import dataclass

import sqlalchemy as sa

from storage.tables import paces

OF_MODEL = sa.select(paces.c.work_class, paces.c.step_rate, paces.c.other_rate).where(
    paces.c.model == sa.bindparam("model")
)


@dataclass(frozen=True)
class Pace:
    """In seconds for each unit of a step's work. Time is not linear in work, so each class has its own."""

    work_class: int
    step_rate: float
    other_rate: float | None
    """For all of a job but its steps."""


def work_class(step_work: int) -> int:
    return round(2 * math.log2(max(1, step_work)))


class PaceStore:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def record(self, model: str, step_work: int, step_seconds: float, other_seconds: float | None = None) -> None:
        key = {"model": model, "work_class": work_class(step_work)}
        rates = {"step_rate": step_seconds / step_work}
        if other_seconds is not None:
            rates["other_rate"] = other_seconds / step_work
        # Another worker may insert the same class at the same time, and its measure is as good.
        with suppress(sa.exc.IntegrityError), self._engine.begin() as transaction:
            if not transaction.execute(paces.update().filter_by(**key).values(rates)).rowcount:
                transaction.execute(paces.insert().values(key | rates))

    def of(self, model: str) -> list[Pace]:
        with self._engine.connect() as connection:
            return [Pace(*row) for row in connection.execute(OF_MODEL, {"model": model})]
