import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from storage import database
from storage.files import files
from storage.jobs import JobStore, Output, jobs, new_job_id
from storage.queue import Producer


@pytest.fixture
def engine(tmp_path):
    folder = tmp_path / "odd name?#%41"
    folder.mkdir()
    engine = database.connect(folder / "gateway.db")
    database.migrate(engine)
    yield engine
    engine.dispose()


def submit(store):
    return store.submit(new_job_id("video"), "video", "model", {"prompt": "a"}, []).id


@pytest.mark.parametrize("table", [jobs, files])
def test_the_migrations_build_the_table_that_the_code_uses(engine, table):
    with engine.connect() as connection:
        ours_only = {"include_name": lambda name, kind, _: kind != "table" or name == table.name}
        assert compare_metadata(MigrationContext.configure(connection, opts=ours_only), table.metadata) == []


def test_a_job_that_cannot_be_queued_is_not_recorded(engine, monkeypatch):
    store = JobStore(engine)
    monkeypatch.setattr(Producer, "enqueue", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        submit(store)
    assert store.unfinished("video") == []


def test_an_orderly_stop_does_not_count_as_an_attempt(engine):
    store = JobStore(engine)
    job_id = submit(store)
    store.start(job_id)
    assert store.release(job_id).status == "queued"
    assert store.release(job_id) is None
    assert [store.start(job_id).attempts for _ in range(2)] == [1, 2]


def test_a_finished_job_never_changes(engine):
    store = JobStore(engine)
    job_id = submit(store)
    done = store.complete(job_id, [Output("key", "video/mp4", 1)])
    assert [store.start(job_id), store.release(job_id), store.fail(job_id, "late", "late")] == [None] * 3
    assert store.get(job_id) == done


def test_a_database_from_a_newer_release_is_left_alone(engine):
    with engine.begin() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(database.DatabaseUnusable, match="newer"):
        database.migrate(engine)


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "gateway.db").write_text("something else entirely" * 100)
    with pytest.raises(database.DatabaseUnusable, match=r"gateway\.db"):
        database.migrate(database.connect(tmp_path / "gateway.db"))
