"""Drafts, and what the replies say of the lossy accelerators."""

from dataclasses import replace

import pytest

from engines.generator.profile import EDGE, STANDARD
from tests.doubles.launch import gateway_with_doubles, renders
from tests.support.gateway import error_of
from tests.support.resolving import image, video, video_input

POLICY = {"action_mode": "policy", "domain_name": "umi"}


@pytest.mark.parametrize(
    ("fields", "size", "steps"),
    [
        ({}, "832x480", 12),
        ({"profile": EDGE}, "320x192", 12),
        ({"size": "1280x720"}, "1280x720", 12),
        ({"resolution": "720"}, "1280x720", 12),
        ({"aspect_ratio": "9:16"}, "480x832", 12),
        ({"num_inference_steps": 30}, "832x480", 30),
        ({"reference": image((1000, 1000))}, "624x624", 12),
        ({"reference": image(), "profile": replace(STANDARD, distilled_steps=4)}, "832x480", 4),
        ({"reference": image(), **POLICY}, "832x480", 12),
        ({"controls": {"depth": video_input()}}, "832x480", 12),
        ({"reference": video_input(), "purpose": "edit"}, "848x480", 12),
        ({"reference": video_input(), "purpose": "extend", "seconds": 2}, "1280x720", 12),
    ],
)
def test_a_draft_lowers_only_what_is_unset_and_safe(fields, size, steps):
    (draft, warnings), (usual, _) = video(quality="Draft", **fields), video(**fields)
    assert (draft.quality, draft.size, draft.num_inference_steps) == ("draft", size, steps)
    assert (draft.num_frames, draft.fps, draft.guidance_scale) == (usual.num_frames, usual.fps, usual.guidance_scale)
    assert "quality" not in warnings


@pytest.mark.parametrize(
    "fields",
    [{"quality": "hd"}, {"quality": ["draft"]}, {"quality": "draft", "size": "720p", "num_inference_steps": 35}],
)
def test_a_quality_that_changes_nothing_earns_a_warning(fields):
    request, warnings = video(**fields)
    assert (request.size, request.num_inference_steps) == ("1280x720", 35)
    assert "quality has no effect" in warnings


def test_a_video_from_a_draft_is_a_draft_unless_it_says_otherwise(gateway):
    def derived(route, source, **fields):
        named = {} if route == "remix" else {"video": {"id": source["id"]}}
        path = f"{source['id']}/remix" if route == "remix" else route
        return gateway.http.post(f"/v1/videos/{path}", json={"prompt": "b", **named, **fields})

    def made(*args, **fields):
        job = derived(*args, **fields).json()
        return job["quality"], job["size"], job["num_inference_steps"]

    draft, usual = (gateway.finished(gateway.submit(**fields)) for fields in ({"quality": "draft"}, {}))
    for route, fields in (("remix", {}), ("edits", {}), ("extensions", {"num_frames": 4})):
        assert made(route, draft, **fields) == made(route, draft, quality="draft", **fields) == ("draft", "32x32", 12)
        assert made(route, draft, quality="standard", **fields) == ("standard", "32x32", 35)
        size = "32x32" if route == "edits" else "64x48"
        assert made(route, usual, quality="draft", **fields) == ("draft", size, 12)
    second = gateway.finished(derived("edits", draft).json())
    assert made("remix", second, quality="standard") == ("standard", "32x32", 35)
    assert error_of(derived("remix", draft, quality="best"), 400, "quality")


def test_images_and_chat_take_a_draft(gateway):
    reply = gateway.sdk.images.generate(prompt="a", quality="draft")
    assert (reply.quality, reply.size, reply.warnings, reply.approximations) == ("draft", "16x16", [], [])
    assert gateway.answer("sketch", modalities=["video"], quality="draft")["quality"] == "draft"
    assert [seen["num_inference_steps"] for seen in renders(gateway) if seen["prompt"] == "sketch"] == [12]


def test_every_reply_names_what_its_worker_had_on(tmp_path):
    # The double runs out of memory until the second try turns tiling on.
    flags = ("--generator-cache-backend", "sea_cache", "--generator-quantization", "fp8", "--generator-fits-only-tiled")
    body, used = {"prompt": "a", "size": "272x32", "num_inference_steps": 1}, ["step_caching", "fp8", "vae_tiling"]
    with gateway_with_doubles(tmp_path, *flags) as gateway:
        assert gateway.finished(gateway.submit(**body))["approximations"] == used
        assert gateway.finished(gateway.submit(**body, best_of=2))["approximations"] == used
        assert gateway.http.post("/v1/images/generations", json=body).json()["approximations"] == used
        assert gateway.answer(modalities=["image"])["approximations"] == used[:2]
        for path, fields in (("videos/sync", {}), ("images/generations", {"response_format": "file"})):
            assert gateway.http.post(f"/v1/{path}", json=body | fields).headers["x-approximations"] == ", ".join(used)
