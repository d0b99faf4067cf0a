import asyncio
import base64
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from app.worker import previews
from engines.generator.channel import Channel, Event
from tests.support.gateway import error_of, eventually
from tests.support.media import grey_of


def test_a_preview_shows_the_render_as_it_now_is_and_is_made_only_when_asked_for(gateway):
    job = gateway.submit("steps of 0.1 watched", seed=0, num_inference_steps=200)
    queued = gateway.submit()
    running = gateway.past_step(job, 3)
    assert gateway.files_of(job) == []

    first = gateway.http.get(running["preview_url"])
    assert (first.headers["content-type"], first.headers["cache-control"]) == ("image/webp", "no-store")
    assert running["steps_done"] - 1 <= grey_of(first.content) <= gateway.job(job)["steps_done"] + 1
    eventually(lambda: grey_of(gateway.http.get(running["preview_url"]).content) > grey_of(first.content) + 2)

    assert gateway.job(queued)["preview_url"] is None
    early = gateway.http.get(f"/v1/videos/{queued['id']}/content?variant=preview")
    assert error_of(early, 409)["code"] == "preview_not_ready"

    assert gateway.cancel(job)["preview_url"] is None
    assert "cancelled" in error_of(gateway.http.get(running["preview_url"]), 409)["message"]
    eventually(lambda: gateway.files_of(job) == [])


@pytest.mark.parametrize(("seconds_later", "is_made"), [(4, False), (6, True)])
def test_previews_get_a_fiftieth_of_a_render_s_time(tmp_path, seconds_later, is_made):
    tracker, channel = SimpleNamespace(result={}, stage="denoising"), Channel(str(tmp_path))
    previewer = previews.Previewer(mock.Mock(), SimpleNamespace(partial_images=0), tracker, mock.AsyncMock(), None)
    np.save(channel.file("first.npy"), np.zeros((8, 8, 3), np.uint8))
    with mock.patch.object(previews, "time", SimpleNamespace(time=iter([0.1, seconds_later]).__next__)):
        asyncio.run(previewer.store(Event("preview", "first.npy"), 0, channel))
        assert (previewer.consider(1, channel), channel.is_asked("preview")) == (not is_made, is_made)


def test_a_watcher_that_comes_too_late_gets_the_thumbnail(gateway):
    job = gateway.finished(gateway.submit())
    preview = gateway.http.get(f"/v1/videos/{job['id']}/content?variant=preview")
    assert (job["preview_url"], preview.content) == (None, gateway.http.get(job["thumbnail_url"]).content)


def test_the_preview_of_a_refinement_is_that_of_its_running_take(gateway):
    job = gateway.submit("steps of 0.1 in takes", seed=100, num_inference_steps=100, best_of=2)
    url = eventually(lambda: (now := gateway.job(job))["stage"] == "denoising" and now["preview_url"])
    assert 99 <= grey_of(gateway.http.get(url).content) < 200
    gateway.sdk.videos.delete(job["id"])


@pytest.mark.parametrize(("asked", "greys"), [(0, []), (1, [14]), (3, [12, 14, 16])])
def test_a_stream_of_images_has_as_many_partial_ones_as_were_asked_for(gateway, asked, greys):
    own = {"seed": 10, "num_inference_steps": 8}
    stream = gateway.sdk.images.generate(prompt="steps of 0", stream=True, partial_images=asked, extra_body=own)
    *partials, last = stream
    assert [(event.type, event.partial_image_index, event.size) for event in partials] == [
        ("image_generation.partial_image", index, "32x32") for index in range(asked)
    ]
    assert [grey_of(base64.b64decode(event.b64_json)) for event in (*partials, last)] == [*greys, 18]
    assert (last.type, last.warnings) == ("image_generation.completed", [])


def test_partial_images_that_cannot_be_sent_earn_a_warning(gateway):
    reply = gateway.http.post("/v1/images/generations", json={"prompt": "a", "partial_images": 2}).json()
    assert ["partial_images" in warning and "without stream" in warning for warning in reply["warnings"]] == [True]
