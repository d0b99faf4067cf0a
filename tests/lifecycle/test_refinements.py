"""Refinements across kills and restarts."""

from tests.doubles.launch import gateway_with_doubles, json_lines, renders
from tests.support.gateway import error_of, eventually
from tests.support.web import web_server


def test_a_kill_repeats_no_finished_step_and_the_takes_use_every_worker(tmp_path):
    flags = ("--generator-replicas", "2", "--allowed-media-host", "127.0.0.1")
    with web_server(lambda _: (200, {}, b"")) as receiver:
        with gateway_with_doubles(tmp_path, *flags) as first:
            eventually(lambda: first.http.get("/v1/health/ready").json().get("engines", [{}])[-1].get("workers") == 2)
            judged = first.submit("hold judging for verdict", enhance_prompt=True, best_of=2, callback_url=receiver.url)
            eventually(lambda: [take["status"] for take in first.job(judged)["candidates"]] == ["completed"] * 2)
            rendering = first.submit("wait for takes", best_of=3, seed=1)
            eventually(lambda: len(renders(first)) == 4)
            assert len({render["pid"] for render in renders(first)[2:]}) == 2
            revised = first.job(judged)["revised_prompt"]
            first.kill()
        for name in ("verdict", "takes"):
            (tmp_path / name).touch()
        with gateway_with_doubles(tmp_path, *flags) as second:
            for job, takes in ((judged, 2), (rendering, 3)):
                assert [take["score"] > 0 for take in second.finished(job)["candidates"]] == [True] * takes
            assert second.job(judged)["revised_prompt"] == revised
            assert eventually(lambda: second.job(judged)["callback"]["status"] == "delivered")
    assert len(receiver.posted) == 1
    assert [render["prompt"] for render in renders(second)].count(revised) == 2
    assert [line["stage"] for line in json_lines(tmp_path / "questions.jsonl")].count("enhancing") == 1


def test_the_takes_outlive_a_reasoner_that_dies_or_is_taken_away(tmp_path):
    with gateway_with_doubles(tmp_path, "--generator-replicas", "1", timeout=90) as first:
        deadly = first.finished(first.submit("die judging", best_of=1))
        assert (deadly["status"], "stopped 3 times" in deadly["warnings"][0]) == ("completed", True)
        waiting = first.reaches(first.submit("wait for restart", best_of=2), "in_progress")
    (tmp_path / "restart").touch()
    with gateway_with_doubles(tmp_path, "--generator-replicas", "1", "--reasoner", "none") as second:
        assert "no longer has it" in second.finished(waiting)["warnings"][0]
        assert second.content(waiting)
        for route in ("/v1/videos", "/v1/images/generations"):
            for name, value in (("enhance_prompt", True), ("best_of", 2)):
                refusal = error_of(second.http.post(route, json={"prompt": "a", name: value}), 400, name)
                assert refusal["code"] == "reasoner_required"
        assert second.submit(enhance_prompt=False)["status"]
