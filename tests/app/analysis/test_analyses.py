"""Analyses of files. The reasoner double reads each frame's number off the frame."""

import csv
import io
import json

import numpy as np
import pytest
from PIL import Image

from tests.support.analyses import ANY_OBJECT, Analysis, asked, eight_seconds, post, spans
from tests.support.gateway import chunks_of, error_of, eventually
from tests.support.media import data_url, disc, saved
from tests.support.videos import SIZE, numbered_video, numbers_in
from tests.support.web import web_server


@pytest.fixture
def folder(gateway):
    return gateway.data_dir.parent


def test_each_window_gets_a_row_with_its_own_frames_and_an_object_for_an_answer(gateway, folder):
    options = {"window": "3s", "overlap": 1, "fps": 1, "response_format": ANY_OBJECT, "system_prompt": "Be brief."}
    analysis = Analysis(gateway, question="Which frames are these?", seed=7, metadata={"site": "a"}, **options)
    assert (analysis.first["object"], analysis.first["status"], analysis.first["progress"]) == ("analysis", "queued", 0)
    rows = analysis.all_rows()
    assert spans(rows) == [(0, 3), (2, 5), (4, 7), (6, 8)]
    assert [tuple(row["answer"].values()) for row in rows] == [(0, 20), (20, 40), (40, 60), (60, 70)]
    assert (rows[2]["media"][0]["timestamps"], rows[2]["video"], rows[2]["error"]) == ([4, 5, 6], "videos[0]", None)
    job = analysis.get()
    assert (job["progress"], job["windows"]) == (100, {"total": 4, "completed": 4, "failed": 0})
    requests = [entry["request"] for entry in asked(folder, "are these")]
    assert [(request["seed"], request["messages"][0]["content"]) for request in requests] == [(7, "Be brief.")] * 4
    assert gateway.http.get("/v1/analyses", params={"metadata[site]": "a"}).json()["data"] == [job]
    error_of(gateway.http.get(f"/v1/videos/{analysis.id}"), 404)
    error_of(gateway.http.get(f"{analysis.path}/findings"), 404)
    eventually(lambda: gateway.files_of(job) == [])


@pytest.mark.parametrize(
    ("options", "window"),
    [({"fps": 1}, 80), ({"max_frames": 8}, 2), ({"max_frames": 8, "fps": 0.5}, 16), ({"max_frames": 30, "fps": 60}, 3)],
)
def test_the_default_window_is_the_longest_that_keeps_every_frame(gateway, options, window):
    rows = Analysis(gateway, [data_url(numbered_video(count=800))], end=80 if window > 3 else 9, **options).all_rows()
    assert spans(rows)[0] == (0, window)
    assert not [row for row in rows if "frames" in row["media"][0]["reduced"]]


def test_where_the_context_is_the_limit_a_little_more_would_lose_frames(gateway):
    videos = [data_url(numbered_video(count=800))]
    rows = Analysis(gateway, videos, fps=10).all_rows()
    assert len(rows) > 1
    assert [row["warnings"] for row in rows] == [[]] * len(rows)
    longer = Analysis(gateway, videos, fps=10, window=rows[0]["end"] * 1.1).all_rows()
    assert "A shorter window keeps them all" in longer[0]["warnings"][0]


def test_it_takes_what_chat_takes_and_a_broken_video_is_a_row(gateway, folder):
    (folder / "local.mp4").write_bytes(numbered_video(first=300))
    upload = gateway.sdk.files.create(file=("a.mp4", numbered_video(first=100)), purpose="user_data")
    frames = [data_url(saved(disc("red", SIZE), "jpeg"))] * 3
    served = {"/a.mp4": (200, {}, numbered_video(first=200))}
    with web_server(lambda path: served.get(path, (404, {}, b""))) as server:
        url = server.url.replace("127.0.0.1", "me:secret@localhost")
        videos = [
            *({"file_id": upload.id, "name": "mine", "start": 4}, f"{url}/a.mp4", (folder / "local.mp4").as_uri()),
            *(data_url(b"no video"), f"{url}/gone", (folder / "gone.mp4").as_uri(), {"error": "it is locked."}),
            {"type": "video_url", "video_url": {"url": eight_seconds()}, "start": 9},
            *(frames, gateway.finished(gateway.submit(size="96x32"))["id"]),
        ]
        analysis = Analysis(gateway, videos, question="Which frames? hold answer for sources", window=4)
        gateway.sdk.files.delete(upload.id)
        (folder / "sources").touch()
        rows = analysis.all_rows()
    assert [row["video_index"] for row in rows] == [0, 1, 1, 2, 2, 3, 4, 5, 6, 7, 8, 9]
    assert [json.loads(row["answer"])["first"] for row in rows[:5]] == [140, 200, 240, 300, 340]
    assert (rows[0]["video"], "me:***@localhost" in rows[1]["video"]) == ("mine", True)
    causes = ("not a video", "HTTP 404", "no such file", "it is locked", "before the start")
    assert [cause in row["error"]["message"] for cause, row in zip(causes, rows[5:10], strict=True)] == [True] * 5
    assert (rows[10]["media"][0]["frames"], rows[11]["media"][0]["type"]) == (3, "video")
    assert [path for path, _ in server.seen] == ["/a.mp4", "/gone"]
    assert analysis.get()["windows"] == {"total": 12, "completed": 7, "failed": 5}


def test_a_form_takes_uploads_among_other_videos_and_a_key_finds_its_job(gateway):
    def send(last=b"broken"):
        files = [("videos", ("a.mp4", numbered_video(first=5))), ("videos[]", (None, eight_seconds()))]
        fields = {"question": "Which frames?", "response_format": json.dumps(ANY_OBJECT), "fps": "1"}
        files, key = [*files, ("videos", ("b.mp4", last))], {"Idempotency-Key": "form"}
        return gateway.http.post("/v1/analyses", data=fields, files=files, headers=key)

    analysis = Analysis(gateway, response=send())
    named = [(row["video"], row["answer"] and row["answer"]["first"]) for row in analysis.all_rows()]
    assert named == [("a.mp4", 5), ("videos[1]", 0), ("b.mp4", None)]
    assert send().json()["id"] == analysis.id
    error_of(send(b"other"), 422)


def test_rows_come_in_order_while_it_runs_and_a_cancel_keeps_those_that_ended(gateway):
    analysis = Analysis(gateway, question="Which frames? hold answer at 20 for never, fail at 10", window=1)
    job = analysis.until(lambda job: job["windows"] == {"total": 8, "completed": 6, "failed": 1})
    assert (job["status"], job["progress"], job["eta_seconds"] >= 0) == ("in_progress", 86, True)
    first = analysis.get("/results", limit=1)
    rest = analysis.get("/results", after=first["last_id"])
    assert (first["has_more"], rest["has_more"], spans(rest["data"])) == (True, False, [(1, 2)])
    assert rest["data"][0]["error"]["code"] == "internal_error"
    assert "private" not in str(rest)
    assert analysis.cancel()["error"]["code"] == "cancelled"
    assert [row["start"] for row in analysis.rows()] == [0, 1, 3, 4, 5, 6, 7]
    eventually(lambda: gateway.running_chats() == 0)


def test_a_delete_stops_it_and_leaves_nothing(gateway, folder):
    analysis = Analysis(gateway, question="Which frames? hold answer for nobody", window=0.1)
    eventually(lambda: gateway.running_chats() == 4)
    assert gateway.http.delete(analysis.path).json()["object"] == "analysis.deleted"
    eventually(lambda: gateway.running_chats() == 0)
    error_of(gateway.http.get(f"{analysis.path}/results"), 404)
    assert Analysis(gateway).all_rows()
    assert (len(asked(folder, "for nobody")), gateway.files_of(analysis.first)) == (4, [])


def test_one_window_at_a_time_is_in_prefill_and_a_higher_analysis_goes_first(gateway, folder):
    low = Analysis(gateway, question="Which frames? low, hold prefill for turns", window=0.2, priority="low")
    eventually(lambda: asked(folder, "for turns"))
    high = Analysis(gateway, question="Which frames? high, hold answer for turns_taken", window=2, priority="high")
    high.until(lambda job: job["windows"]["total"] == 4)
    assert gateway.answer("say hello")["choices"][0]["message"]["content"] == "hello"
    assert len(asked(folder, "for turns")) == 1
    (folder / "turns").touch()
    eventually(lambda: len(asked(folder, "for turns_taken")) == 4)
    assert len(asked(folder, "for turns")) <= 8  # With the low ones that had a slot already.
    (folder / "turns_taken").touch()
    assert (len(high.all_rows()), len(low.all_rows())) == (4, 40)


def test_findings_are_in_the_file_s_time_and_merged_across_windows(gateway):
    events = ["frames 15 to 55", "frames 0 to 5 or frames 70 to 79", "frames 900 to 901"]
    with web_server(lambda _: (200, {}, b"")) as receiver:
        hook = receiver.url.replace("127.0.0.1", "localhost")
        videos = [eight_seconds(), data_url(numbered_video(first=50))]
        analysis = Analysis(gateway, videos, find=events, window=2, fps=10, callback_url=hook)
        stream = chunks_of(gateway.http.get(analysis.first["events_url"]))
        eventually(lambda: analysis.get()["callback"]["status"] == "delivered")
    found = analysis.findings()
    assert [(it["video_index"], events.index(it["event"]), it["start"], it["end"]) for it in found] == [
        *((0, 1, 0, 0.5), (0, 0, 1.5, 5.5), (0, 1, 7, 7.9)),
        *((1, 0, 0, 0.5), (1, 1, 2, 2.9)),
    ]
    assert analysis.rows()[1]["answer"] == {"findings": [{"event": events[0], "start": 2, "end": 3.9}]}
    assert analysis.rows()[1]["media"][0]["timestamps"][:2] == [2, 2.1]
    thumbnail = Image.open(io.BytesIO(gateway.http.get(found[2]["thumbnail_url"]).content))
    assert numbers_in(np.asarray(thumbnail)[None]) == [74]
    assert [event["id"] for event in stream if event["object"] == "analysis.finding"] == [it["id"] for it in found]
    assert stream[-1]["status"] == "completed"
    assert [json.loads(body)["type"] for body, _ in receiver.posted] == ["analysis.completed"]
    eventually(lambda: len(gateway.files_of(analysis.first)) == len(found))
    assert spans(analysis.get("/findings", video_index=1, after="finding_3")["data"]) == [(2, 2.9)]


@pytest.mark.parametrize(
    ("event", "options", "found"),
    [
        ("frames 15 to 55", {"overlap": 1.5}, [(1.5, 5.5)]),
        ("frames 15 to 55 hold answer at 0 for order", {}, [(1.5, 5.5)]),
        ("frames 25 to 26, overshoot", {}, [(2.5, 4)]),
        ("frames 10 to 12 or frames 25 to 26", {}, [(1, 1.2), (2.5, 2.6)]),
    ],
)
def test_a_finding_is_clamped_and_joins_only_what_it_touches(gateway, folder, event, options, found):
    analysis = Analysis(gateway, find=event, window=2, fps=10, **options)
    if "hold" in event:
        analysis.until(lambda job: job["windows"]["completed"] == 3)
        assert analysis.findings() == []
        (folder / "order").touch()
    analysis.finished()
    assert spans(analysis.findings()) == found


def test_an_answer_that_is_cut_off_is_an_error_only_if_it_had_to_be_json(gateway):
    (plain,) = Analysis(gateway, max_tokens=4).all_rows()
    (formed,) = Analysis(gateway, max_tokens=4, response_format=ANY_OBJECT).all_rows()
    assert (plain["answer"], plain["error"], "cut off" in plain["warnings"][0]) == ('{"fi', None, True)
    assert (formed["answer"], formed["error"]["code"]) == (None, "invalid_answer")


@pytest.mark.parametrize("text", ["=1+1", " @SUM(A1)", "-2", "+cmd"])
def test_in_csv_a_model_s_text_stays_text(gateway, text):
    schema = {"type": "object", "properties": {"note": {"type": "string"}, "count": {"type": "integer"}}}
    form = {"type": "json_schema", "json_schema": {"schema": schema}}
    videos, answer = [{"url": eight_seconds(), "name": text}], json.dumps({"note": text, "count": -2})
    analysis = Analysis(gateway, videos, question=f"Which frames? say {answer}", response_format=form)
    analysis.finished()
    (row,) = csv.DictReader(io.StringIO(analysis.get("/results", format="CSV")))
    assert row == {
        **{"video": f"'{text}", "start": "0.0", "end": "8.0", "answer": answer},
        **{"answer.note": f"'{text}", "answer.count": "-2", "warnings": "", "error": ""},
    }


def test_files_hold_every_row_and_subtitles_take_no_markup(gateway):
    question = "Which frames? say <b>a</b>\n\n00:01.000 --> 00:02.000 & b"
    analysis = Analysis(gateway, [eight_seconds(), data_url(b"")], question=question, window=4)
    rows = analysis.all_rows()
    assert list(map(json.loads, analysis.get("/results", format="jsonl").splitlines())) == rows
    head, _, second, note = analysis.get("/results", format="vtt").split("\n\n")
    assert (head, note.startswith("NOTE videos[1], window_2: the file is empty")) == ("WEBVTT", True)
    times, text = "00:00:04.000 --> 00:00:08.000", "&lt;b&gt;a&lt;/b&gt;\n00:01.000 --&gt; 00:02.000 &amp; b"
    assert second == f"window_1 videos[0]\n{times}\n{text}"


@pytest.mark.parametrize(
    ("fields", "param", "cause"),
    [
        ({"videos": []}, "videos", "name 1 to"),
        ({"videos": ["file-0"]}, "videos[0]", "no file"),
        ({"videos": ["blob:deployment"]}, "videos[0]", "not a media URL"),
        ({"videos": ["http://127.0.0.1:9/a.mp4"]}, "videos[0]", "--allowed-media-host"),
        ({"videos": ["file:///etc/hostname"]}, "videos[0]", "outside"),
        ({"videos": ["rtsp://me:secret@127.0.0.1:9/a"]}, "videos[0]", "--allowed-media-host"),
        ({"videos": ["rtsp://me:1/secret@localhost/a"]}, "videos[0]", "Percent-encode"),
        ({"videos": ["rtsp://me:secret@localhost:9/a"] * 2}, "videos", "alone"),
        ({"videos": ["rtsp://localhost:9/a"], "start": 3}, "start", "no effect on a camera"),
        ({"videos": ["rtsp://localhost:9/a"], "window": "1h"}, "window", "at most 300"),
        ({"question": None}, "question", "either"),
        ({"question": "a" * 5000}, "question", "context holds"),
        ({"find": ["a"], "question": "b"}, "find", "either"),
        ({"find": [" "]}, "find[0]", "at least 1"),
        ({"find": ["a"], "response_format": ANY_OBJECT}, "response_format", "find sets"),
        ({"window": 2, "overlap": 2}, "window", "longer than overlap"),
        ({"fps": 1, "num_frames": 2}, "num_frames", "only one"),
        ({"stream": True}, "stream", "not known"),
        ({"windw": 2}, "windw", "'window'"),
        ({"model": "acme/generator"}, "model", "is a generator"),
        (
            {"response_format": {"type": "json_schema", "json_schema": {"schema": {"title": "impossible"}}}},
            "response_format",
            "Grammar error",
        ),
    ],
)
def test_a_mistake_is_refused_at_once(gateway, fields, param, cause):
    error = error_of(post(gateway, **fields), 400, param)
    assert cause in error["message"]
    assert "secret" not in error["message"]
