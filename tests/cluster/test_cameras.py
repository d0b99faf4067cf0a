"""Analyses of a live stream from a real RTSP server. The reasoner double reads each frame's number off the frame."""

import json
import sqlite3
import time
from contextlib import closing
from itertools import pairwise

import pytest

from tests.cluster.services import MediaMtx
from tests.doubles.launch import gateway_with_doubles
from tests.support.analyses import ANY_OBJECT, Analysis, asked, post
from tests.support.gateway import error_of, eventually
from tests.support.videos import H264, HEVC, numbered_video
from tests.support.web import web_server

EVERY_FRAME = {"window": 1, "fps": 10}
FLAGS = ("--generator", "none", "--allowed-media-host", "localhost")


def footage(options=H264, first=0):
    return numbered_video(options, count=900, first=first)


@pytest.fixture(scope="module")
def rtsp():
    with MediaMtx() as running:
        yield running


@pytest.fixture(scope="module")
def gateway(rtsp, tmp_path_factory):
    env = {"SSL_CERT_FILE": str(rtsp.certificate), "COSMOS_GATEWAY_MAX_CAMERAS": "4"}
    with gateway_with_doubles(tmp_path_factory.mktemp("cameras"), *FLAGS, "-v", env=env) as running:
        yield running.ready()
        assert "the-log" not in running.log


def watch(gateway, url, **fields):
    return Analysis(gateway, [url], **EVERY_FRAME | fields)


def codes(rows):
    return [row["error"] and row["error"]["code"] for row in rows]


def answered(rows):
    return [row for row in rows if not row["error"]]


def rows_after_a_gap(analysis):
    """All rows, once an answer follows the gap. A busy machine may skip a window anywhere."""

    def has_both(rows):
        return ("gap", None) in pairwise(code for code in codes(rows) if code != "skipped")

    return eventually(lambda: has_both(rows := analysis.rows()) and rows)


def has_no_holes(rows):
    return rows[0]["start"] == 0 and all(one["end"] == other["start"] for one, other in pairwise(rows))


def test_every_frame_is_in_one_window_over_tls_a_redirect_and_either_codec(gateway, rtsp):
    with rtsp.camera("target", footage()) as plain, rtsp.camera("hevc", footage(HEVC)) as hevc:
        urls, began = (plain, rtsp.url("target", tls=True), rtsp.url("moved"), hevc), time.time()
        analyses = [watch(gateway, url, response_format=ANY_OBJECT) for url in urls]
        assert error_of(post(gateway, [plain]), 429)["code"] == "too_many_cameras"
        for analysis in analyses:
            job = analysis.until(lambda job: job["windows"]["completed"] >= 4)
            assert (job["status"], job["live"], job["eta_seconds"]) == ("in_progress", True, None)
            analysis.cancel()
        eventually(lambda: rtsp.log.count("destroyed") >= len(urls))
    for analysis in analyses:
        rows = analysis.rows()
        answers = answered(rows)
        assert has_no_holes(rows)
        assert {row["answer"]["last"] - row["answer"]["first"] for row in answers} == {9}
        assert len({row["answer"]["first"] - round(10 * row["start"]) for row in answers}) == 1
        assert answers[-1]["media"][0]["timestamps"][0] == answers[-1]["start"]
        assert began - 2 < rows[0]["started_at"] < rows[-1]["ended_at"] < time.time()
        assert "me:***@localhost" in rows[0]["video"]
    with closing(sqlite3.connect(next(gateway.data_dir.glob("*.db")))) as database:
        eventually(lambda: "the-log" not in "".join(database.iterdump()))


def test_a_finding_goes_to_the_stream_and_the_webhook_as_it_happens(gateway, rtsp):
    with rtsp.camera("events", footage()) as url, web_server(lambda _: (200, {}, b"")) as receiver:
        hook = receiver.url.replace("127.0.0.1", "localhost")
        analysis = watch(gateway, url, find="frames 40 to 899", callback_url=hook)
        with gateway.http.stream("GET", analysis.first["events_url"]) as stream:
            events = (json.loads(line[6:]) for line in stream.iter_lines() if line.startswith("data: "))
            finding = next(event for event in events if event["object"] == "analysis.finding")
        secret = (gateway.data_dir / "webhook-secret").read_text().strip()
        body, headers = eventually(lambda: receiver.posted)[0]
        gateway.sdk.webhooks.verify_signature(body, headers, secret=secret)
        event = json.loads(body)
        assert (event["type"], event["data"]["id"]) == ("analysis.finding", analysis.id)
        assert event["data"]["finding"]["id"] == finding["id"]
        assert gateway.http.get(event["data"]["finding"]["thumbnail_url"]).headers["content-type"] == "image/webp"
        eventually(lambda: analysis.findings()[-1]["end"] - analysis.findings()[-1]["start"] > 1.5)
        assert finding["started_at"] == pytest.approx(analysis.rows()[0]["started_at"] + finding["start"], abs=1)
        analysis.cancel()
        eventually(lambda: analysis.get()["callback"]["status"] == "delivered")
    kinds = [json.loads(body)["type"] for body, _ in receiver.posted]
    assert kinds == ["analysis.finding"] * len(analysis.findings()) + ["analysis.failed"]


def test_a_slow_model_skips_to_the_newest_window_and_a_lost_camera_leaves_a_gap(gateway, rtsp):
    folder = gateway.data_dir.parent
    with rtsp.camera("flaky", footage()) as url:
        analysis = watch(gateway, url, question="Which frames? hold answer for model", window=0.5)
        eventually(lambda: asked(folder, "for model"))
        clock = watch(gateway, url, window=2)
        eventually(clock.rows)
        clock.cancel()
        (folder / "model").touch()
        rows = eventually(lambda: len(answered(rows := analysis.rows())) > 1 and rows)
        assert max(row["end"] - row["start"] for row in rows if codes([row]) == ["skipped"]) >= 1
        assert "slower than the camera" in analysis.get()["warnings"][0]
    analysis.until(lambda job: "no stream at this path" in job["warnings"][0])
    with rtsp.camera("flaky", footage(first=2000)):
        rows = rows_after_a_gap(analysis)
        assert "lost" not in str(analysis.get()["warnings"])
        analysis.cancel()
    gap = codes(rows).index("gap")
    assert (has_no_holes(rows), rows[gap]["end"] > rows[gap]["start"]) == (True, True)
    assert json.loads(answered(rows[gap:])[0]["answer"])["first"] >= 2000


@pytest.mark.parametrize(
    ("path", "options", "cause"),
    [("target", {"password": "wrong-the-log"}, "user or the password"), ("away", {}, "--allowed-media-host 127.0.0.1")],
)
def test_a_camera_that_cannot_be_used_fails_its_job_with_the_cause(gateway, rtsp, path, options, cause):
    error = watch(gateway, rtsp.url(path, **options)).finished()["error"]
    assert (error["code"], cause in error["message"], "the-log" in str(error)) == ("camera_refused", True, False)


def test_it_goes_on_after_a_kill_and_reports_the_gap_even_before_its_first_row(rtsp, tmp_path):
    with rtsp.camera("steady", footage()) as url:
        with gateway_with_doubles(tmp_path, *FLAGS) as first:
            analysis = Analysis(first.ready(), [url], max_frames=4, response_format=ANY_OBJECT)
            untrusted = watch(first, rtsp.url("steady", tls=True))
            assert "certificate is not trusted" in untrusted.finished()["error"]["message"]
            before = eventually(lambda: answered(rows := analysis.rows()) and rows)
            began, unanswered = (
                time.time(),
                watch(first, url, question="Which frames? hold answer for restart", window=2),
            )
            eventually(lambda: asked(tmp_path, "for restart"))
            first.kill()
        killed = time.time()
        (tmp_path / "restart").touch()
        with gateway_with_doubles(tmp_path, *FLAGS) as second:
            analysis.gateway = unanswered.gateway = second
            rows, (gap, *_) = rows_after_a_gap(analysis), rows_after_a_gap(unanswered)
    assert (codes([gap]), gap["start"]) == (["gap"], 0)
    assert began - 2 < gap["started_at"] < killed - 0.5 < gap["ended_at"]
    assert (rows[: len(before)], has_no_holes(rows)) == (before, True)
    assert "no gateway was watching" in rows[codes(rows).index("gap")]["error"]["message"]
    early, *_, late = answered(rows)
    assert early["end"] - early["start"] == 1
    frames_passed = late["answer"]["first"] - early["answer"]["first"]
    assert late["start"] - early["start"] == pytest.approx(frames_passed / 10, abs=1.5)
