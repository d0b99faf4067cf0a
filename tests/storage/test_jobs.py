import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from storage import database
from storage.attempts import JobGone
from storage.faults import StorageUnusable, outage_of
from storage.jobs import JobStore
from storage.queue import Queues
from storage.records import Delivery, NewJob, Output, Refinement, new_job_id
from storage.schedule import Schedule
from storage.tables import job_labels, jobs, schema
from tests.storage.cases import CASES, check, check_that_unfinished_work_becomes_workflows, claim


def submit(store, kind="video", **others):
    return store.submit(NewJob(id=new_job_id(kind), kind=kind, model="model", request={"prompt": "a"}, **others)).id


def test_the_migrations_build_the_tables_that_the_code_uses(engine):
    with engine.connect() as connection:
        ours_only = {"include_name": lambda name, kind, _: kind != "table" or name in schema.tables}
        assert compare_metadata(MigrationContext.configure(connection, opts=ours_only), schema) == []


@pytest.mark.parametrize("case", CASES)
def test_on_sqlite(tmp_path, case):
    check(case, tmp_path)


def test_an_upgrade_leaves_no_work_behind(tmp_path):
    check_that_unfinished_work_becomes_workflows(tmp_path / "gateway.db")


def test_owners_take_turns_whatever_their_backlog(engine):
    store = JobStore(engine)
    backlog = [submit(store, owner="a") for _ in range(5)]
    others = [submit(store, owner="b") for _ in range(2)]
    assert [job.id for job in Schedule(engine).front("model", 100)] == [
        *backlog[:2],
        others[0],
        backlog[2],
        others[1],
        *backlog[3:],
    ]


def test_a_webhook_is_enqueued_in_the_write_that_ends_its_job(engine, monkeypatch):
    store = JobStore(engine)
    attempt = claim(store, job_id := submit(store, callback_url="http://localhost"))
    with monkeypatch.context() as patch:
        patch.setattr(Queues, "enqueue", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            attempt.finish()
    assert not store.get(job_id).finished
    attempt.finish()
    late, held = (claim(store, job_id, executor, "webhook") for executor in ("one", "another"))
    held.record_delivery(Delivery("delivered", 1))
    with pytest.raises(JobGone):
        late.record_delivery(Delivery("pending", 1, "HTTP 500"))
    assert store.get(job_id).callback == Delivery("delivered", 1)


def test_the_queue_forgets_only_what_is_done(engine):
    store = JobStore(engine)
    done, waiting = submit(store), submit(store)
    with engine.begin() as connection:
        connection.execute(
            sa.text("UPDATE workflow_status SET status = 'SUCCESS' WHERE workflow_uuid = :id"), {"id": done}
        )
    store.queues.forget_done(-5)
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
        claim(store, job_id).finish()
    assert [job.id for job in store.expired()] == [ids[1]]


def test_a_job_that_cannot_be_queued_is_not_recorded(engine, monkeypatch):
    store = JobStore(engine)
    monkeypatch.setattr(Queues, "enqueue", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        submit(store)
    assert store.unfinished("video") == []


def test_an_orderly_stop_does_not_count_as_an_attempt(engine):
    store = JobStore(engine)
    job_id = submit(store)
    attempt = claim(store, job_id)
    attempt.start_render()
    assert attempt.release_render().status == "queued"
    assert [claim(store, job_id).start_render().attempts for _ in range(2)] == [1, 2]


def test_a_start_or_release_that_is_repeated_after_an_outage_counts_once(engine):
    store = JobStore(engine)
    attempt = claim(store, submit(store))
    assert attempt.release_render().attempts == 0  # It was stopped before its start was recorded.
    assert [attempt.start_render().attempts for _ in range(2)] == [1, 1]


def test_only_the_latest_holder_can_finish_a_job_and_then_it_never_changes(engine):
    def refused(attempt):
        for write in (attempt.start_render, attempt.release_render, attempt.finish, lambda: attempt.add_takes([])):
            with pytest.raises(JobGone):
                write()

    store = JobStore(engine)
    job_id = submit(store)
    late, held = claim(store, job_id), claim(store, job_id)
    assert (late.number, held.number, store.queues.claim_of("another", "render", job_id)) == (1, 2, None)
    refused(late)
    with pytest.raises(JobGone):
        late.read()
    done = held.finish([Output("key", "video/mp4", 1)])
    refused(held)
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
        store.still_unfinished([first])
        store.takes_of([first])
        store.expired()
        store.ended_with_working_files()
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
        submit(store)
        claim(store, submit(store, "image", urgency=2)).start_render()
        Schedule(engine).front("model", 16)
        store.queues.dead_holders(["render:model"], 1)
        return len(steps)

    few = work_with(50)
    assert work_with(2000) < 1.2 * few


def test_a_refinement_counts_as_queued_until_it_ends_and_has_no_place_among_the_renders(engine):
    store = JobStore(engine)
    attempt = claim(store, submit(store, refinement=Refinement(reasoner="r")), workflow="refine")
    attempt.write(status="in_progress")
    assert (store.count_queued(""), Schedule(engine).front("model", 10)) == (1, [])
    attempt.finish()
    assert store.count_queued("") == 0


def test_what_an_idle_server_asks_reads_no_whole_table(engine):
    store, statements = JobStore(engine), []
    sa.event.listen(engine, "before_cursor_execute", lambda _, __, *asked: statements.append(asked[:2]))
    store.expired()
    store.still_unfinished(["a"])
    store.queues.dead_holders(["render:model"], 1)
    with engine.connect() as connection:
        for statement, values in list(statements):
            plan = [row.detail for row in connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", values)]
            (step,) = (step for step in plan if step.split()[1] in ("jobs", "workflow_status"))
            assert step.startswith("SEARCH") or "idx_workflow_status_pending" in step
