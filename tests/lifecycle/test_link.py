"""Hints save the waiting, and nothing depends on them."""

import time
from contextlib import ExitStack

from tests.doubles.launch import gateway_with_doubles, renders
from tests.support.gateway import eventually
from tests.support.requests import abandoned_post
from tests.support.web import web_server

CLIENTS = 100
# Longer than the slowest timer's period.
WATCHED_SECONDS = 12


def test_a_server_with_100_waiting_clients_makes_under_5_queries_a_second(tmp_path):
    log = tmp_path / "queries.log"
    env = {"DOUBLE_LOGS_QUERIES": str(log)}
    with gateway_with_doubles(tmp_path, "--generator-replicas", "1", env=env) as gateway, ExitStack() as clients:
        gateway.ready().submit("wait for the count")
        jobs = [gateway.submit(best_of=1 if number < 5 else None) for number in range(CLIENTS // 2)]
        streams = [clients.enter_context(gateway.http.stream("GET", job["events_url"])) for job in jobs]
        for _ in range(CLIENTS // 2):
            clients.enter_context(abandoned_post(gateway, "/v1/videos/sync", {"prompt": "a"}, None))
        eventually(lambda: len(list(gateway.sdk.videos.list(limit=100))) == CLIENTS + 1)
        time.sleep(2)
        before = len(log.read_text().splitlines())
        time.sleep(WATCHED_SECONDS)
        queries = log.read_text().splitlines()[before:]
        print(f"{len(queries) / WATCHED_SECONDS:.1f} queries a second")
        assert 0 < len(queries) < 5 * WATCHED_SECONDS, "\n".join(queries)
        (tmp_path / "the count").touch()
        assert b'"status":"completed"' in streams[-1].read().replace(b" ", b"")


def test_with_no_link_at_all_every_kind_of_work_is_still_done(tmp_path):
    (tmp_path / "data/link.sock").mkdir(parents=True)
    flags = ("--generator-replicas", "1", "--allowed-media-host", "127.0.0.1")
    with web_server(lambda _: (200, {}, b"")) as receiver, gateway_with_doubles(tmp_path, *flags) as gateway:
        endless = gateway.submit("wait for ever")
        eventually(lambda: renders(gateway))
        gateway.sdk.videos.delete(endless["id"])
        assert gateway.sdk.images.generate(prompt="a").data[0].b64_json
        refined = gateway.submit(enhance_prompt=True, best_of=2, callback_url=receiver.url)
        assert "[DONE]" in gateway.http.get(refined["events_url"]).text
        eventually(lambda: gateway.job(refined)["callback"]["status"] == "delivered")
