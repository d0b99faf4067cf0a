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

JOBS, KILLS, SEED = (int(os.environ.get(name, usual)) for name, usual in (("JOBS", 30), ("KILLS", 4), ("SEED", 0)))
MOMENTS = ("save", "pause", "resume")
OFTEN = {"COSMOS_GATEWAY_CHECKPOINT_SECONDS": "0.05"}


def body_of(number):
    """Every fifth is long and low, so that the others pause it. Every other one of those also kills its worker once."""
    if number % 5:
        return {"prompt": "steps of 0.05", "seed": number % 256, "num_inference_steps": number % 5}
    ending = "" if number % 10 else f" dies at {MOMENTS[number // 10 % 3]}"
    return {"prompt": f"steps of 0.04{ending}", "seed": number % 256, "num_inference_steps": 50, "priority": "low"}


def run(launchers, start, folder):
    """The first host is the gateway. Each kill takes a host's first process, one of its workers, or all of it."""
    draw, hosts = random.Random(SEED), start(*(launch() for launch in launchers))

    def submit(number):
        def accepted():
            with suppress(httpx.TransportError):
                headers = {"Idempotency-Key": str(number)}
                return hosts[0].http.post("/v1/videos", json=body_of(number), headers=headers).json()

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
    jobs = list(map(gateway.finished, accepted))
    for job in jobs:
        ends[job["error"]["code"] if job["error"] else job["status"]] += 1
        if not job["error"]:
            undisturbed = gateway.submit("steps of 0", seed=job["seed"], num_inference_steps=job["num_inference_steps"])
            assert (gateway.content(job) == gateway.content(undisturbed), job["warnings"]) == (True, [])
    deaths = {moment: len(list(folder.glob(f"died-at-{moment}-*"))) for moment in MOMENTS}
    resumed = sum(job["resumed_from_step"] is not None for job in jobs)
    print(f"\n{JOBS} jobs, seed {SEED}, {KILLS} kills at random, and {deaths}: {dict(ends)}, {resumed} resumed")
    assert deaths["save"]
    assert ends.keys() <= {"completed", "worker_crashed"}
    assert ends["worker_crashed"] <= KILLS // 3


def test_one_box_loses_no_job(tmp_path):
    with ExitStack() as running:
        flags = ("--reasoner", "none", "--generator-replicas", "2")
        launchers = [lambda: gateway_with_doubles(tmp_path, *flags, env=OFTEN, timeout=90)]
        run(launchers, lambda *hosts: [running.enter_context(host) for host in hosts], tmp_path)


def test_a_cluster_loses_no_job(cluster):
    cluster.env |= OFTEN
    run([cluster.gateway, cluster.worker, cluster.worker], cluster.started, cluster.folder)
