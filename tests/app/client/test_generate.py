import asyncio
import json
import re
from pathlib import Path

import pytest
from PIL import Image

from tests.doubles.launch import renders
from tests.support.commands import invoke
from tests.support.media import decoded, disc, saved
from tests.support.videos import numbered_video
from tests.support.web import web_server

JOB = {"id": "video_1", "status": "completed", "stage": "completed", "progress": 100, "warnings": []}
JOB |= dict.fromkeys(("queue_position", "eta_seconds", "error", "action"))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.png").write_bytes(saved(disc("red")))


def test_it_saves_the_video_and_its_actions_and_shows_warnings_but_no_bar(gateway):
    flags = "--action-mode policy --domain-name av --seed 7 --steps 2 --set flow_shift=4 --set quality=hd"
    result = invoke(gateway, f"generate 'drive on' --image a.png {flags} -o out.mp4")
    asked = renders(gateway)[-1]
    assert (asked["prompt"], asked["seed"], asked["num_inference_steps"], asked["flow_shift"]) == ("drive on", 7, 2, 4)
    assert result.stdout == "out.mp4\nout.actions.json\n"
    assert len(decoded(Path("out.mp4").read_bytes())) == 17
    assert json.loads(Path("out.actions.json").read_text())["data"] == [[1] * 9] * 16
    assert result.stderr.count("Warning: quality") == 1
    assert not {"\r", "\x1b", "%"} & set(result.stderr)


def test_a_control_of_its_own_name_is_a_local_file_too(gateway):
    Path("depth.mp4").write_bytes(numbered_video(count=5))
    invoke(gateway, "generate street --set depth=depth.mp4 --size 256p --steps 1 -o out.mp4")
    assert list(renders(gateway)[-1]["shapes"]) == ["depth"]


def test_the_suffix_chooses_an_image_and_its_format(gateway):
    assert invoke(gateway, "generate cup --seed 9 --set n=2 -o x.png").stdout == "x-1.png\nx-2.png\n"
    assert [Image.open(f"x-{n}.png").getpixel((0, 0)) for n in (1, 2)] == [(9, 9, 9), (10, 10, 10)]
    invoke(gateway, "generate cup -o x.JPG")
    assert Image.open("x.JPG").format == "JPEG"


def test_it_reports_the_seed_that_was_drawn(gateway):
    said = invoke(gateway, "generate cup --seed -1 -o x.png").stderr
    assert f"Seed {renders(gateway)[-1]['seed']}\n" in said
    assert "Seed -1" not in said


def test_it_reports_the_winning_take_and_the_revised_prompt(gateway):
    flags = "--enhance-prompt --best-of 2 --min-score 0.99 --criteria 'Is it lit?' --seed 127 --steps 1"
    stderr = invoke(gateway, f"generate cup {flags} -o x.mp4").stderr
    assert re.search(r"Revised prompt: \{.*\nSeed 128, score 0\.[45]", stderr)


@pytest.mark.parametrize("output", ["old.mp4", "old.png"])
def test_a_failed_render_names_the_cause_and_keeps_the_old_file(gateway, output):
    Path(output).write_text("old")
    assert "guardrails blocked" in invoke(gateway, f"generate forbidden -o {output}", 1).stderr
    assert Path(output).read_text() == "old"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-o none/x.mp4", "there is no folder none"),
        ("-o folder.mp4", "it is a folder"),
        (f"-o {'x' * 300}.mp4", "too long"),
        ("-o x.gif", "should end in .mp4"),
        ("-o x.png --fps 8", "fps: it is for videos"),
        ("-o x.png --image a.png", "image: it is for videos"),
        ("-o x.mp4 --image b.png", "there is no file 'b.png'"),
        ("-o x.mp4 --image a.png --image b.png", "image: it is given twice"),
        ("-o x.mp4 --image ''", "image: it is empty"),
        ("-o x.mp4 --steps 2 --set num_inference_steps=3", "given twice"),
        ("-o x.mp4 --set flow_shif=3", "Did you mean 'flow_shift'?"),
        ("-o x.mp4 --seed 3.142", "seed: 3.142 could have a decimal or a thousands separator"),
        ("-o x.mp4 --set video_params.num_frames=1.000", "1.000 could have a decimal or a thousands separator"),
        ("-o x.mp4 --set seed", "NAME=VALUE"),
        ("-o in.mp4 --video in.mp4", "is an input too"),
    ],
)
def test_a_mistake_is_found_before_anything_is_sent(flags, cause):
    Path("folder.mp4").mkdir()
    Path("in.mp4").touch()
    with web_server(lambda _: (500, {}, b"")) as server:
        assert cause in invoke(server, f"generate cup {flags}", 2).stderr
    assert server.seen == []


def test_it_backs_off_under_one_key_and_keeps_no_half_download(monkeypatch):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(0))
    full = json.dumps({"error": {"message": "The queue is full.", "code": "queue_full"}}).encode()
    replies = [(200, {}, b'{"data": []}'), (429, {"Retry-After": 7}, full), (429, {}, b"nginx"), (502, {}, b"nginx")]
    replies += [(200, {}, json.dumps(JOB).encode()), (200, {"Content-Length": 9}, b"half"), (200, {}, b"whole")]
    with web_server(lambda _: replies.pop(0)) as server:
        assert "The queue is full." in invoke(server, "generate cup -o x.mp4").stderr
    assert [least <= pause <= 1.25 * least for least, pause in zip((7, 1, 2, 0.5), pauses, strict=True)] == [True] * 4
    assert len({headers["Idempotency-Key"] for _, headers in server.posted}) == 1
    assert ({path.name for path in Path().iterdir()}, Path("x.mp4").read_text()) == ({"a.png", "x.mp4"}, "whole")


def test_it_follows_the_events_and_each_stream_that_answers_gives_the_gateway_its_time_anew(monkeypatch):
    monkeypatch.setattr("app.client.gateway.AWAY_SECONDS", 0)
    monkeypatch.setattr("app.client.renders.RECONNECT_SECONDS", 0)
    queued, stopping = json.dumps(JOB | {"status": "queued"}), '{"error": {"message": "", "code": "shutting_down"}}'
    streams = [[queued], [queued, stopping, "[DONE]"], [queued, json.dumps(JOB), "[DONE]"]]
    replies = ['{"data": []}', queued, *("".join(f"data: {event}\n\n" for event in s) for s in streams), "whole"]
    with web_server(lambda _: (200, {}, replies.pop(0).encode())) as server:
        invoke(server, "generate cup -o x.mp4")
    assert [path.removeprefix("/v1/videos/video_1") for path, _ in server.seen[2:]] == ["/events"] * 3 + ["/content"]


def test_when_the_gateway_stays_away_it_says_where_the_video_will_be(monkeypatch):
    monkeypatch.setattr("app.client.gateway.AWAY_SECONDS", 0)
    replies = [(200, {}, b'{"data": []}'), (200, {}, json.dumps(JOB).encode()), (200, {"Content-Length": 9}, b"half")]
    with web_server(lambda _: replies.pop(0)) as server:
        assert "/v1/videos/video_1/content" in invoke(server, "generate cup -o x.mp4", 1).stderr
    assert [path.name for path in Path().iterdir()] == ["a.png"]
