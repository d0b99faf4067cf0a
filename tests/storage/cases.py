"""What must hold on both databases. Each takes empty stores."""

import secrets
import time
from unittest import mock

import pytest
import sqlalchemy as sa
from alembic import command

from app.jobs.forecast import FRONT_JOBS, forecast, read_forecast
from storage import database, queue
from storage.attempts import Attempt, JobGone
from storage.jobs import JobStore
from storage.queue import GATEWAY_QUEUE
from storage.records import NewJob, Refinement, new_job_id
from storage.responses import Turn
from storage.schedule import OVERTAKES
from storage.stores import Locations, Stores

WEEK = 7 * 24 * 3600


def submit(stores, kind="video", **others):
    return stores.jobs.submit(NewJob(id=new_job_id(kind), kind=kind, model="model", request={}, **others))


def claim(store, job_id, executor="one", workflow="render"):
    """Leaves the workflow's row as DBOS does when an executor takes it."""
    rows = store.queues.workflows
    taken = {"status": "PENDING", "executor_id": executor, "owner_xid": secrets.token_hex(8)}
    update = rows.update().filter_by(workflow_uuid=f"webhook:{job_id}" if workflow == "webhook" else job_id)
    with store.engine.begin() as transaction:
        transaction.execute(update.values(**taken, recovery_attempts=rows.c.recovery_attempts + 1))
    return Attempt(store, store.queues.claim_of(executor, workflow, job_id))


def queues_of(stores):
    rows = stores.queues.workflows.c
    with stores.engine.connect() as connection:
        return dict(connection.execute(sa.select(rows.workflow_uuid, rows.queue_name)).all())


def sums_give_the_places_and_times_that_the_whole_queue_gives(stores):
    stores.schedule.record_pace("model", 100, 1, 2)
    stores.schedule.record_pace("model", 10**9, 3, 4)
    jobs = [
        submit(stores, "video" if number % 5 else "image", owner="ab"[number % 2], steps=number, step_work=size)
        for number, size in enumerate([100, 10**9, 300] * FRONT_JOBS)
    ]
    claim(stores.jobs, jobs.pop(1).id).start_render()
    stores.jobs.delete(jobs.pop(30).id)
    whole = forecast(stores.schedule.front("model", 1000), stores.schedule.paces("model"))
    for asked in (jobs, jobs[::7], jobs[-1:]):
        found = read_forecast(stores.schedule, "model", asked)
        assert [found[job.id] for job in asked] == [whole[job.id] for job in asked]


def a_host_s_clock_moves_no_heartbeat_webhook_or_expiry(stores):
    def skewed(seconds):
        return mock.patch("time.time", lambda now=time.time: now() + seconds)

    with skewed(-WEEK):
        job = submit(stores, callback_url="http://localhost", keep_seconds=600)
        stores.queues.beat("one", ["render:model"], 600)
    with skewed(WEEK):
        assert 0 <= stores.tallies.backlog()[0].seconds < 600
        attempt = claim(stores.jobs, job.id)
        assert 0 <= attempt.start_render().timings["queued"] < 600
        assert (stores.queues.workers(600), stores.queues.dead_holders(["render:model"], 600)) == (
            {"model": 1},
            set(),
        )
        assert not stores.queues.beat("one", ["render:model"], 600)
    with skewed(-WEEK):
        done = attempt.finish()
    with skewed(WEEK):
        assert stores.jobs.expired() == []
        assert 0 <= stores.jobs.now() - done.finished_at < 600


def only_holders_that_have_left_or_fallen_silent_are_dead(stores):
    for executor in ("alive#1", "left#1", "left_#1", "unknown#1"):
        claim(stores.jobs, submit(stores).id, executor)
        if executor != "unknown#1":
            stores.queues.beat(executor, ["render:model", GATEWAY_QUEUE], 600)
    stores.queues.leave("left#")
    assert stores.queues.dead_holders(["render:model"], 600) == {"left#1", "unknown#1"}
    assert len(stores.queues.dead_holders(["render:model"], -1)) == 4
    assert stores.queues.dead_holders(["render:another"], 600) == set()
    assert stores.queues.workers(600) == {"model": 2}
    assert [stores.queues.beat("alive#1", [name], 600) for name in ("render:model", "render:another")] == [True, False]


def a_refinement_waits_for_a_reasoner_that_was_served_lately(stores):
    ids = [submit(stores, refinement=Refinement(reasoner=name)).id for name in ("own", "restarting", "gone")]
    stores.queues.beat("gateway#1", ["refine:restarting"], 600)
    stores.queues.leave("gateway#1")
    render = submit(stores).id
    assert [stores.queues.move_orphans(["refine:own"], 600) for _ in range(2)] == [True, False]
    assert list(map(queues_of(stores).get, [*ids, render])) == [
        "refine:own",
        "refine:restarting",
        GATEWAY_QUEUE,
        "render:model",
    ]


def idempotency_keys_follow_their_owner_unless_they_are_taken(stores):
    # An earlier release moved the last one's owner, and not its key.
    before = [("key:a", "key:a k"), ("key:b", "key:b k"), ("key:c", "key:c k"), ("name:n", "key:b other")]
    jobs = [submit(stores, owner=owner, idempotency_key=key) for owner, key in before]
    for _ in range(2):
        stores.rename_owners({"key:a": "name:n", "key:b": "name:n"})
        after = [(now.owner, now.idempotency_key) for now in (stores.jobs.get(job.id) for job in jobs)]
        assert after == [("name:n", "name:n k"), ("name:n", "key:b k"), before[2], ("name:n", "name:n other")]


def a_conversation_is_kept_as_long_as_its_last_turn(stores):
    def turn(name, *earlier):
        return Turn(f"resp_{name}", "", [found.id for found in earlier], [{"text": "\0"}], {}, {})

    first, alone = turn("first"), turn("alone")
    second = turn("second", first)
    for stored, keep_seconds in ((first, -1), (alone, -1), (second, WEEK)):
        stores.responses.add(stored, keep_seconds)
    ids = [first.id, alone.id, second.id]
    assert stores.responses.get(*ids) == {first.id: first, second.id: second}
    assert (stores.delete_expired_uploads(), stores.known(ids)) == ([alone.id], {first.id, second.id})


def run_next(stores):
    """Starts the job that DBOS would take, which must be the one that the forecast has first."""
    rows = stores.queues.workflows.c
    waiting = sa.select(rows.workflow_uuid, rows.priority).where(rows.status == "ENQUEUED")
    places, first = dict(stores.queues.read(waiting)), stores.schedule.front("model", 1)[0]
    assert places[first.id] == min(places.values())
    (attempt := claim(stores.jobs, first.id)).start_render()
    return attempt


def run_all(stores):
    while stores.schedule.front("model", 1):
        yield run_next(stores).finish().id


def higher_jobs_go_first_but_only_so_many_before_each_lower_one(stores):
    videos = [submit(stores).id for _ in range(2)]
    images = [submit(stores, "image", urgency=2).id for _ in range(2 * OVERTAKES + 1)]
    assert list(run_all(stores)) == [*images[:OVERTAKES], videos[0], *images[OVERTAKES:-1], videos[1], images[-1]]


def a_paused_job_goes_back_to_the_front_of_its_priority_and_counts_no_crash(stores):
    first, older, behind, video = (submit(stores, owner=owner, urgency=0).id for owner in "aaab")
    assert [run_next(stores).finish().id for _ in range(2)] == [first, older]
    attempt = run_next(stores)
    image = submit(stores, "image", urgency=2).id
    attempt.pause_render(had_its_share=True, steps_done=3, saved_steps=3)
    with pytest.raises(JobGone):
        attempt.finish()
    assert stores.jobs.get(video).attempts == 0
    assert list(run_all(stores)) == [image, video, behind]
    assert [(job.id, job.steps_done) for job in stores.jobs.ended_with_working_files()] == [(video, 3)]


def short_turns_do_not_put_off_the_turn_that_a_job_is_owed(stores):
    video = submit(stores).id
    for _ in range(2):
        attempt = run_next(stores)
        attempt.pause_render(had_its_share=False)
        for _ in range(OVERTAKES // 2):
            submit(stores, "image", urgency=2)
            run_next(stores).finish()
    submit(stores, "image", urgency=2)
    assert (run_next(stores).job_id, stores.jobs.get(video).overtakes_left) == (video, 0)


CASES = [
    a_conversation_is_kept_as_long_as_its_last_turn,
    short_turns_do_not_put_off_the_turn_that_a_job_is_owed,
    higher_jobs_go_first_but_only_so_many_before_each_lower_one,
    a_paused_job_goes_back_to_the_front_of_its_priority_and_counts_no_crash,
    sums_give_the_places_and_times_that_the_whole_queue_gives,
    a_host_s_clock_moves_no_heartbeat_webhook_or_expiry,
    only_holders_that_have_left_or_fallen_silent_are_dead,
    a_refinement_waits_for_a_reasoner_that_was_served_lately,
    idempotency_keys_follow_their_owner_unless_they_are_taken,
]


def check(case, folder, database_url=None):
    stores = Stores(Locations(folder, folder, database_url))
    stores.prepare()
    try:
        case(stores)
    finally:
        stores.engine.dispose()


def check_that_unfinished_work_becomes_workflows(location):
    """In schema 0005, a job that was being encoded had no workflow any longer, nor had a refinement or a webhook."""
    engine, config = database.connect(location), database.migrations()
    queue.migrate(engine)
    queues = queue.Queues(engine)
    rows = queues.workflows
    stored = {
        "encoding": {"status": "in_progress"},
        "forgotten": {"status": "in_progress"},
        "refining": {"status": "queued", "loop": {"reasoner": "r", "best_of": 2}, "reasoner": "r"},
        "hooked": {"status": "completed", "callback_url": "http://localhost", "callback_due_at": 1},
        "delivered": {"status": "completed", "callback_url": "http://localhost"},
    }
    with engine.begin() as transaction:
        config.attributes["connection"] = transaction
        command.upgrade(config, "0005")
        jobs = sa.Table("jobs", sa.MetaData(), autoload_with=transaction)
        common = {"kind": "video", "model": "m", "request": {}, "warnings": [], "outputs": [], "attempts": 1}
        for job_id, values in stored.items():
            transaction.execute(jobs.insert().values(id=job_id, created_at=0, **common, **values))
        queues.enqueue(transaction, "render", "encoding", "render:m")
        transaction.execute(rows.update().values(status="SUCCESS"))
    database.migrate(engine)
    assert set(queues.read(sa.select(rows.c.workflow_uuid, rows.c.queue_name, rows.c.status))) == {
        ("encoding", "render:m", "ENQUEUED"),
        ("forgotten", "render:m", "ENQUEUED"),
        ("refining", "refine:r", "ENQUEUED"),
        ("webhook:hooked", GATEWAY_QUEUE, "ENQUEUED"),
    }
    assert JobStore(engine).get("refining").refinement == Refinement(reasoner="r", best_of=2)
    engine.dispose()
