import asyncio
import sqlite3
import subprocess
import sys
from contextlib import closing
from unittest.mock import Mock

import pytest

from storage import database
from storage.facts import Facts
from storage.recall import MOST_ANSWERS, Recall

WRITE = "import sqlite3, sys; sqlite3.connect(sys.argv[1], isolation_level=None).execute(sys.argv[2])"


@pytest.fixture(params=["of", "blocking"])
def ask(request, engine):
    recall = Recall(engine)
    return recall.blocking if request.param == "blocking" else lambda *call: asyncio.run(recall.of(*call))


@pytest.fixture
def read(engine):
    return Mock(wraps=Facts(engine).get)


def test_a_read_is_repeated_only_after_a_commit_by_any_process(engine, ask, read):
    assert [ask(read, "colour"), ask(read, "colour"), read.call_count] == [None, None, 1]
    Facts(engine).settle("colour", "red")
    assert [ask(read, "colour"), ask(read, "size"), ask(read, "colour"), read.call_count] == ["red", None, "red", 3]
    subprocess.run([sys.executable, "-c", WRITE, engine.url.database, "UPDATE facts SET value = 'blue'"], check=True)
    assert ask(read, "colour") == "blue"


def test_an_answer_that_a_commit_overtook_is_not_kept(engine):
    recall, facts = Recall(engine), Facts(engine)

    def overtaken():
        found = facts.get("colour")
        facts.settle("colour", "red")
        recall.blocking(facts.get, "size")  # Another request sees the commit before this read returns.
        return found

    assert [recall.blocking(overtaken), recall.blocking(overtaken)] == [None, "red"]


def test_a_writer_at_work_is_neither_waited_for_nor_seen(engine, ask, read):
    Facts(engine).settle("colour", "red")
    ask(read, "colour")
    with closing(sqlite3.connect(engine.url.database)) as writer:
        writer.execute("UPDATE facts SET value = 'blue'")
        assert (ask(read, "colour"), read.call_count) == ("red", 1)
        writer.commit()
    assert ask(read, "colour") == "blue"


def test_a_failure_is_not_kept(ask):
    read = Mock(side_effect=[TimeoutError, "red"])
    with pytest.raises(TimeoutError):
        ask(read)
    assert ask(read) == "red"


def test_questions_without_end_do_not_fill_the_memory(ask, read):
    for name in [*range(MOST_ANSWERS + 1), 0]:
        ask(read, str(name))
    assert read.call_count == MOST_ANSWERS + 2


def test_every_read_is_made_where_a_change_cannot_be_seen(tmp_path):
    (tmp_path / "damaged.db").write_text("not a database" * 100)
    for location in (tmp_path / "damaged.db", "postgresql://127.0.0.1/never-opened"):
        recall, read = Recall(database.connect(location)), Mock(side_effect=[1, 2])
        assert [recall.blocking(read), recall.blocking(read)] == [1, 2]
