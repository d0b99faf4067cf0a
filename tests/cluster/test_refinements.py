"""Refinements, on hosts that reach the database through a pooler."""

import pytest

from tests.cluster.services import PgBouncer
from tests.support.gateway import error_of, eventually
from tests.support.media import part, text


@pytest.fixture(scope="module")
def database_url(database_url):
    with PgBouncer(database_url) as pooler:
        yield pooler.url


def test_another_gateway_finishes_the_refinement_of_one_that_died(cluster):
    def with_a_reasoner():
        return cluster.launch("--generator-replicas", "0")

    first, plain, _ = cluster.started(with_a_reasoner(), cluster.gateway(), cluster.worker())
    job = first.submit("hold judging for verdict", criteria="a\0b", enhance_prompt=True, best_of=3, seed=254)
    eventually(lambda: first.ready().running_chats())
    first.kill()
    (cluster.folder / "verdict").touch()
    (second,) = cluster.started(with_a_reasoner())
    done = plain.finished(job)
    assert (done["seed"], done["warnings"], len(cluster.renders())) == (255, [], 3)
    assert plain.content(done) == plain.http.get(done["candidates"][1]["url"]).content
    assert second.answer([part("video", done["url"]), text("What?")])["media"][0]["frames"]
    plain.sdk.videos.delete(job["id"])
    error_of(plain.http.get(done["candidates"][0]["url"]), 404)

    orphan = second.submit("hold judging for ever", best_of=1)
    second.stop()
    cluster.started(cluster.launch("--reasoner", "none", "--generator-replicas", "0", "--render-timeout-seconds", "2"))
    assert "no longer has it" in plain.finished(orphan)["warnings"][0]
