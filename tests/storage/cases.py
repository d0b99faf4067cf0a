"""What must hold on both databases. Each takes empty stores."""

import time
from unittest import mock

from app.jobs.forecast import FRONT_JOBS, forecast, read_forecast
from app.worker.tracking import Tracker
from storage import tallies
from storage.records import NewJob, Progress, Waiting, new_job_id
from storage.stores import Locations, Stores

WEEK = 7 * 24 * 3600


def submit(stores, kind="video", **others):
    return stores.jobs.submit(NewJob(id=new_job_id(kind), kind=kind, model="model", request={}, **others))


def sums_give_the_places_and_times_that_the_whole_queue_gives(stores):
    stores.paces.record("model", 100, 1, 2)
    stores.paces.record("model", 10**9, 3, 4)
    jobs = [
        submit(stores, "video" if number % 5 else "image", owner="ab"[number % 2], steps=number, step_work=size)
        for number, size in enumerate([100, 10**9, 300] * FRONT_JOBS)
    ]
    stores.jobs.start(jobs.pop(1).id)
    stores.jobs.delete(jobs.pop(30).id)
    whole = forecast(stores.jobs.queue_of("model", 1000), stores.paces.of("model"))
    for asked in (jobs, jobs[::7], jobs[-1:]):
        found = read_forecast(stores, "model", [Waiting.of(job) for job in asked])
        assert [found[job.id] for job in asked] == [whole[job.id] for job in asked]


def a_host_s_clock_moves_no_lease_webhook_or_expiry(stores):
    def skewed(seconds):
        return mock.patch("time.time", lambda now=time.time: now() + seconds)

    def claims():
        return len(stores.loops.claim(1, 60, (), all_but=True)), len(stores.callbacks.claim(1, 60))

    with skewed(-WEEK):
        submit(stores, loop={"reasoner": "r"})
        job = submit(stores, callback_url="http://localhost", keep_seconds=600)
    with skewed(WEEK):
        assert 0 <= tallies.backlog(stores.engine)[0].seconds < 600
        held = stores.jobs.start(job.id)
        assert 0 <= Tracker(held).progress.timings["queued"] < 600
    with skewed(-WEEK):
        done = stores.jobs.complete(held, Progress(None, 0, {}, [], {}), [])
        assert claims() == (1, 1)
    with skewed(WEEK):
        assert (claims(), stores.jobs.expired()) == ((0, 0), [])
        assert 0 <= stores.callbacks.seconds_since_end(done) < 600
        stores.callbacks.settle(job.id, {}, -1)
    assert claims() == (0, 1)


def idempotency_keys_follow_their_owner_unless_they_are_taken(stores):
    # An earlier release moved the last one's owner, and not its key.
    before = [("key:a", "key:a k"), ("key:b", "key:b k"), ("key:c", "key:c k"), ("name:n", "key:b other")]
    jobs = [submit(stores, owner=owner, idempotency_key=key) for owner, key in before]
    for _ in range(2):
        stores.rename_owners({"key:a": "name:n", "key:b": "name:n"})
        after = [(now.owner, now.idempotency_key) for now in (stores.jobs.get(job.id) for job in jobs)]
        assert after == [("name:n", "name:n k"), ("name:n", "key:b k"), before[2], ("name:n", "name:n other")]


CASES = [
    sums_give_the_places_and_times_that_the_whole_queue_gives,
    a_host_s_clock_moves_no_lease_webhook_or_expiry,
    idempotency_keys_follow_their_owner_unless_they_are_taken,
]


def check(case, folder, database_url=None):
    stores = Stores(Locations(folder, folder, database_url))
    stores.prepare()
    try:
        case(stores)
    finally:
        stores.engine.dispose()
