"""Analyses on vLLM. Only the demo's reasoner understands what it sees."""

import io

import pytest
from PIL import Image

from tests.cluster.services import MediaMtx
from tests.real.test_cosmos_reasoners import FORMAT, tokenizer_of
from tests.support.analyses import Analysis, post, spans
from tests.support.gateway import error_of, eventually
from tests.support.media import data_url, disc, video_of
from tests.support.videos import H264

COLOURS = ["blue"] * 3 + ["red"] * 2 + ["blue"]


def drawn():
    return data_url(video_of([disc(colour) for colour in COLOURS], fps=1))


def is_red(gateway, finding):
    thumbnail = Image.open(io.BytesIO(gateway.http.get(finding["thumbnail_url"]).content))
    red, _, blue = thumbnail.resize((1, 1)).getpixel((0, 0))
    return red > blue


def test_it_finds_an_event_at_the_time_at_which_it_was_drawn(demo):
    analysis = Analysis(demo, [drawn()], find="a red circle", window=4, fps=1)
    assert spans(analysis.all_rows()) == [(0, 4), (4, 6)]
    (found,) = analysis.findings()
    assert (found["start"], found["end"], is_red(demo, found)) == (3, 5, True)


def test_it_finds_what_a_live_camera_shows_and_nothing_else(demo):
    footage = video_of([disc("red")] * 600, *H264.split(), fps=5)
    with MediaMtx() as rtsp, rtsp.camera("aisle", footage) as url:
        analysis = Analysis(demo, [url], find=["a red circle", "a green square"], window=2, fps=1)
        eventually(analysis.findings, demo.timeout)
        analysis.cancel()
    first, findings = next(row for row in analysis.rows() if not row["error"]), analysis.findings()
    assert {finding["event"] for finding in findings} == {"a red circle"}
    assert (findings[0]["start"], is_red(demo, findings[0])) == (first["start"], True)
    assert findings[0]["started_at"] == pytest.approx(first["started_at"], abs=0.01)
    assert "the-log" not in demo.log


def test_a_schema_gives_objects_and_one_that_the_engine_cannot_compile_is_refused(tiny):
    rows = Analysis(tiny, [drawn()], question="Is it safe?", window=3, response_format=FORMAT).all_rows()
    assert [type(row["answer"]["safe"]) for row in rows] == [bool, bool]
    broken = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"type": "string", "pattern": "("}}}
    error_of(post(tiny, response_format=broken), 400, "response_format")


@pytest.mark.parametrize("model", ["tiny-reason2", "reason1", "tiny-edge"])
def test_each_family_s_times_are_read_and_kept_inside_their_window(tiny, model):
    # Random weights would say No, or go on for long.
    eager = {tokenizer_of(tiny, model).token_to_id(token): 100 for token in ("Y", "]", "<|im_end|>")}
    rows = Analysis(tiny, [drawn()], model=model, find="a red circle", window=3, fps=1, logit_bias=eager).all_rows()
    assert spans(rows) == [(0, 3), (3, 6)]
    for row in rows:
        assert row["error"] is None
        assert row["answer"]["findings"]
        assert all(row["start"] <= start <= end <= row["end"] for start, end in spans(row["answer"]["findings"]))
