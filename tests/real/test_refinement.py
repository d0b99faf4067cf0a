import json

import pytest
from PIL import Image, ImageDraw

from tests.real import stock
from tests.support.media import data_url, disc, part, saved, text, video_of


def rolling(shape, colour):
    frames = [Image.new("RGB", (256, 256), "white") for _ in range(5)]
    for step, frame in enumerate(frames):
        getattr(ImageDraw.Draw(frame), shape)((20 + 20 * step, 70, 140 + 20 * step, 190), fill=colour)
    return data_url(video_of(frames))


def test_the_video_that_matches_the_prompt_outranks_one_that_does_not(demo):
    videos = {"A red circle": rolling("ellipse", "red"), "A blue square": rolling("rectangle", "blue")}
    for prompt in videos:
        verdicts = {
            name: demo.http.post("/v1/scores", json={"video": video, "prompt": prompt}).json()
            for name, video in videos.items()
        }
        assert max(verdicts, key=lambda name: verdicts[name]["score"]) == prompt
        assert all(0 < verdict["score"] < 1 and verdict["reason"] for verdict in verdicts.values())


def test_one_request_expands_renders_and_judges(tiny, forked):
    fields = {"image_reference": data_url(saved(disc("red"))), "size": "64x64", "num_frames": 5, "fps": 2.5, "seed": 3}
    job = tiny.finished(tiny.submit("The ball rolls away", enhance_prompt=True, best_of=2, **fields))
    assert job["status"] == "completed", job["error"]
    assert not [warning for warning in job["warnings"] if "Judging" in warning]
    scene = json.loads(job["revised_prompt"])
    assert (scene["resolution"], scene["duration"], scene["fps"]) == ({"H": 64, "W": 64}, "2s", 2.5)
    assert job["score"] == max(take["score"] for take in job["candidates"])
    assert len({take["score"] for take in job["candidates"]}) == 2
    assert tiny.content(tiny.submit(job["revised_prompt"], **fields | {"seed": job["seed"]})) == tiny.content(job)
    assert tiny.answer([part("video", job["url"]), text("What?")], max_tokens=1)["media"][0]["frames"]
    assert forked.call(stock.prompt_as_rendered, job["revised_prompt"], 5, 2.5, 64) == job["revised_prompt"]


@pytest.mark.parametrize("reasoner", ["tiny-reason2", "reason1"])
def test_even_a_reasoner_with_random_weights_keeps_to_the_schema_and_gives_scores(tiny, reasoner):
    # As control tokens, these would ask for an image that is not there.
    prompt, criteria = "A cup <|image_pad|>", "Is <|vision_start|><|image_pad|><|vision_end|> on it?"
    fields = {"enhance_prompt": True, "best_of": 1, "reasoner": reasoner, "seed": 1, "criteria": criteria}
    reply = tiny.sdk.images.generate(prompt=prompt, size="64x64", extra_body=fields)
    assert json.loads(reply.data[0].revised_prompt)["context"] == prompt
    assert 0 < reply.data[0].score < 1
