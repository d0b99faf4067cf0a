import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from storage import database
from storage.jobs import JobStore
from storage.priorities import OVERTAKES
from storage.queue import Producer
from storage.records import NewJob, Output, Progress, new_job_id
from storage.tables import schema

DONE = Progress("completed", 1, {}, [], {})


@pytest.fixture
def engine(tmp_path):
    folder = tmp_path / "odd name?#%41"
    folder.mkdir()
    engine = database.connect(folder / "gateway.db")
    database.migrate(engine)
    yield engine
    engine.dispose()


def submit(store, kind="video", **others):
    return store.submit(NewJob(id=new_job_id(kind), kind=kind, model="model", request={"prompt": "a"}, **others)).id


def test_the_migrations_build_the_tables_that_the_code_uses(engine):
    with engine.connect() as connection:
        ours_only = {"include_name": lambda name, kind, _: kind != "table" or name in schema.tables}
        assert compare_metadata(MigrationContext.configure(connection, opts=ours_only), schema) == []


def test_images_go_first_but_only_so_many_before_each_video(engine):
    store = JobStore(engine)
    videos = [submit(store) for _ in range(2)]
    images = [submit(store, "image") for _ in range(2 * OVERTAKES + 1)]
    store.delete(images[0])  # One that has run still counts.
    assert [job.id for job in store.queue_of("model")] == [
        *images[1:OVERTAKES],
        videos[0],
        *images[OVERTAKES:-1],
        videos[1],
        images[-1],
    ]


def test_only_a_finished_job_expires(engine):
    store = JobStore(engine)
    ids = [submit(store, "image", expires_at=expiry) for expiry in (1, 1, None, 2**40)]
    for job_id in ids[1:]:
        store.complete(job_id, DONE, [])
    assert [job.id for job in store.expired()] == [ids[1]]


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
    done = store.complete(job_id, DONE, [Output("key", "video/mp4", 1)])
    assert [store.start(job_id), store.release(job_id), store.fail(job_id, DONE, "late", "late")] == [None] * 3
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
