"""Submits jobs while processes are killed at random. JOBS, KILLS and SEED set the size and the draw."""

import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import psutil

from tests.doubles.launch import gateway_with_doubles
from tests.support.gateway import eventually
from tests.support.media import decoded

JOBS, KILLS, SEED = (int(os.environ.get(name, usual)) for name, usual in (("JOBS", 30), ("KILLS", 4), ("SEED", 0)))


def run(launchers, start):
    """The first host is the gateway. Each kill takes a host's first process, one of its workers, or all of it."""
    draw, hosts = random.Random(SEED), start(*(launch() for launch in launchers))

    def submit(number):
        def accepted():
            with suppress(httpx.TransportError):
                body = {"prompt": f"take {number % 5 / 10}", "seed": number % 256}
                return hosts[0].http.post("/v1/videos", json=body, headers={"Idempotency-Key": str(number)}).json()

        return eventually(accepted, 120)

    with ThreadPoolExecutor(2) as pool:
        submissions = []
        for turn in range(KILLS):
            submissions += [pool.submit(submit, number) for number in range(turn, JOBS, KILLS)]
            time.sleep(draw.uniform(0, 2))
            place, target = draw.randrange(len(hosts)), draw.choice(["first", "worker", "all"])
            if target == "worker" and (workers := hosts[place].children()):
                with suppress(psutil.NoSuchProcess):
                    draw.choice(workers).kill()
            else:
                hosts[place].kill(children=target == "all")
                (hosts[place],) = start(launchers[place]())
    accepted = [submission.result() for submission in submissions]

    gateway, ends = hosts[0], Counter()
    assert sorted(video.id for video in gateway.sdk.videos.list(limit=100)) == sorted(job["id"] for job in accepted)
    for job in map(gateway.finished, accepted):
        ends[job["error"]["code"] if job["error"] else job["status"]] += 1
        if not job["error"]:
            frames = decoded(gateway.content(job))
            assert (len(frames), abs(frames.mean() - job["seed"]) < 3) == (9, True)
    print(f"\n{JOBS} jobs, {KILLS} kills, seed {SEED}: {dict(ends)}")
    assert ends.keys() <= {"completed", "worker_crashed"}
    assert ends["worker_crashed"] <= KILLS // 3


def test_one_box_loses_no_job(tmp_path):
    with ExitStack() as running:
        flags = ("--reasoner", "none", "--generator-replicas", "2")
        launchers = [lambda: gateway_with_doubles(tmp_path, *flags, timeout=90)]
        run(launchers, lambda *hosts: [running.enter_context(host) for host in hosts])


def test_a_cluster_loses_no_job(cluster):
    run([cluster.gateway, cluster.worker, cluster.worker], cluster.started)
