import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from storage import database
from storage.callbacks import NEXT_DUE
from storage.faults import StorageUnusable, outage_of
from storage.jobs import ANY_QUEUED, JobStore
from storage.loops import ANY_AWAKE, LoopStore
from storage.priorities import OVERTAKES
from storage.queue import Producer
from storage.records import NewJob, Output, Progress, new_job_id
from storage.tables import job_labels, jobs, schema
from tests.storage.cases import CASES, check

DONE = Progress("completed", 1, {}, [], {})


def submit(store, kind="video", **others):
    return store.submit(NewJob(id=new_job_id(kind), kind=kind, model="model", request={"prompt": "a"}, **others)).id


def test_the_migrations_build_the_tables_that_the_code_uses(engine):
    with engine.connect() as connection:
        ours_only = {"include_name": lambda name, kind, _: kind != "table" or name in schema.tables}
        assert compare_metadata(MigrationContext.configure(connection, opts=ours_only), schema) == []


@pytest.mark.parametrize("case", CASES)
def test_on_sqlite(tmp_path, case):
    check(case, tmp_path)


def test_images_go_first_but_only_so_many_before_each_video(engine):
    store = JobStore(engine)
    videos = [submit(store) for _ in range(2)]
    images = [submit(store, "image") for _ in range(2 * OVERTAKES + 1)]
    store.delete(images[0])  # One that has run still counts.
    assert [job.id for job in store.queue_of("model", 100)] == [
        *images[1:OVERTAKES],
        videos[0],
        *images[OVERTAKES:-1],
        videos[1],
        images[-1],
    ]


def test_owners_take_turns_whatever_their_backlog(engine):
    store = JobStore(engine)
    backlog = [submit(store, owner="a") for _ in range(5)]
    others = [submit(store, owner="b") for _ in range(2)]
    assert [job.id for job in store.queue_of("model", 100)] == [
        *backlog[:2],
        others[0],
        backlog[2],
        others[1],
        *backlog[3:],
    ]


def test_a_running_job_that_the_queue_has_lost_is_delivered_again(engine):
    store = JobStore(engine)
    held = store.start(submit(store))
    assert store.undelivered("model") == []
    with engine.begin() as connection:
        connection.execute(sa.text("UPDATE workflow_status SET status = 'SUCCESS'"))
    assert store.undelivered("model") == [held]
    store.deliver_again(held, "one")
    store.deliver_again(held, "another")
    assert (store.undelivered("model"), store.get(held.id).worker) == ([], "one")


def test_the_queue_forgets_only_what_is_done(engine):
    store = JobStore(engine)
    done, waiting = submit(store), submit(store)
    with engine.begin() as connection:
        connection.execute(
            sa.text("UPDATE workflow_status SET status = 'SUCCESS' WHERE workflow_uuid = :id"), {"id": done}
        )
    store.prune_queue(-5)
    with engine.connect() as connection:
        assert connection.scalars(sa.text("SELECT workflow_uuid FROM workflow_status")).all() == [waiting]


def test_a_database_that_cannot_grow_is_a_full_disk(engine):
    sa.event.listen(engine, "checkout", lambda connection, *_: connection.execute("PRAGMA max_page_count = 1"))
    with pytest.raises(sa.exc.OperationalError) as failure:
        submit(JobStore(engine), warnings=["x" * 10**6])
    assert outage_of(failure.value) == "disk_full"


def test_only_a_finished_job_expires(engine):
    store = JobStore(engine)
    ids = [submit(store, "image", keep_seconds=seconds) for seconds in (-1, -1, None, 1000)]
    for job_id in ids[1:]:
        store.complete(store.start(job_id), DONE, [])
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
    held = store.start(job_id)
    assert store.release(held).status == "queued"
    assert store.release(held) is None
    assert [store.start(job_id).attempts for _ in range(2)] == [1, 2]


def test_only_the_latest_worker_can_finish_a_job_and_then_it_never_changes(engine):
    store = JobStore(engine)
    job_id = submit(store)
    late, held = store.start(job_id), store.start(job_id)
    assert not store.is_held(late.id, late.starts)
    assert [store.report(late, DONE), store.complete(late, DONE, [])] == [None] * 2
    done = store.complete(held, DONE, [Output("key", "video/mp4", 1)])
    assert [store.start(job_id), store.release(held), store.fail(held, DONE, "late", "late")] == [None] * 3
    assert store.get(job_id) == done


def test_a_database_from_a_newer_release_is_left_alone(engine):
    with engine.begin() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(StorageUnusable, match="newer"):
        database.migrate(engine)


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "gateway.db").write_text("something else entirely" * 100)
    with pytest.raises(StorageUnusable, match=r"gateway\.db"):
        database.migrate(database.connect(tmp_path / "gateway.db"))


def test_no_lookup_reads_more_as_finished_jobs_pile_up(engine):
    store, steps = JobStore(engine), []
    first = submit(store)
    sa.event.listen(engine, "checkout", lambda raw, *_: raw.set_progress_handler(lambda: steps.append(1), 100))

    def work_with(count):
        with engine.begin() as transaction:
            row = dict(transaction.execute(jobs.select().where(jobs.c.id == first)).one()._mapping, sequence=None)
            rows = [row | {"id": new_job_id("video"), "status": "completed"} for _ in range(count)]
            transaction.execute(jobs.insert(), rows)
            transaction.execute(job_labels.insert(), [{"job_id": row["id"], "name": "a", "value": "b"} for row in rows])
        steps.clear()
        store.count_queued("")
        store.unfinished("video")
        LoopStore(engine, store).claim(8, 1, (), all_but=True)
        submit(store)
        for owners in (None, {""}, {"", "key"}):
            for filters in ({}, {"status": "failed"}, {"status": "completed"}, {"metadata": {"a": "b"}}):
                store.page("video", owners, after=None, limit=20, newest_first=True, **filters)
        return len(steps)

    few = work_with(50)
    assert work_with(3000) < 1.2 * few


def test_a_place_is_found_without_reading_the_queue(engine):
    store, steps = JobStore(engine), []
    first = submit(store)
    sa.event.listen(engine, "checkout", lambda raw, *_: raw.set_progress_handler(lambda: steps.append(1), 10))

    def work_with(count):
        with engine.begin() as transaction:
            row = dict(transaction.execute(jobs.select().where(jobs.c.id == first)).one()._mapping, sequence=None)
            transaction.execute(jobs.insert(), [row | {"id": new_job_id("video")} for _ in range(count)])
        steps.clear()
        for kind in ("video", "image"):
            submit(store, kind)
        store.queue_of("model", 16)
        store.any_queued("another")
        return len(steps)

    few = work_with(50)
    assert work_with(2000) < 1.2 * few


def test_owners_take_turns_at_the_reasoner_and_a_loop_counts_as_queued_until_it_ends(engine):
    store = JobStore(engine)
    loops = LoopStore(engine, store)
    for owner in "aaaab":
        submit(store, owner=owner, loop={"reasoner": "r"})
    assert loops.claim(2, 60, ["other"], all_but=False) == []
    (held,) = loops.claim(1, 60, ["r"], all_but=False)
    assert [held.owner, *(job.owner for job in loops.claim(1, 60, ["r"], all_but=False))] == ["a", "b"]
    loops.write(held, status="in_progress")
    assert store.count_queued("a") == 4


def test_a_worker_is_woken_only_for_a_render_of_its_model(engine):
    store = JobStore(engine)
    submit(store, loop={"reasoner": "judge"})
    assert not store.any_queued("model")
    render = submit(store)
    assert (store.any_queued("model"), store.any_queued("another")) == (True, False)
    assert store.is_held(render, store.start(render).starts)
    assert not store.any_queued("model")


def test_what_an_idle_server_polls_reads_no_whole_table(engine):
    with engine.connect() as connection:
        for statement in (ANY_QUEUED.params(model="model"), ANY_AWAKE, NEXT_DUE):
            compiled = statement.compile(engine)
            values = tuple(compiled.params[name] for name in compiled.positiontup)
            plan = [row.detail for row in connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {compiled}", values)]
            assert [step.split()[0] for step in plan if " jobs " in f"{step} "] == ["SEARCH"]
