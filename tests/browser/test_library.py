import io

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.browser.user import grey_of


def test_the_library_pages_and_deletes(user):
    library = user.page.locator("#library")
    user.link("Library").click()
    expect(library.get_by_text("No renders yet")).to_be_visible()
    user.stored(*(f"video {number}" for number in range(13)), seed=120)
    user.page.reload()
    prompts = library.locator(".card .clamped")
    expect(prompts).to_have_text([f"video {number}" for number in range(12, 0, -1)])
    assert grey_of(library.locator("img").first) == pytest.approx(120, abs=3)
    user.button("Older").click()
    expect(prompts).to_have_text(["video 0"])
    expect(user.button("Older")).to_be_disabled()
    user.view("Generate")
    user.view("Library")
    expect(prompts.first).to_have_text("video 12")
    user.button("Older").click()
    expect(prompts).to_have_text(["video 0"])

    for choice in ("Keep", "Delete"):
        assert len(user.videos()) == 13
        user.button("Delete", library).click()
        user.button(choice, user.page.get_by_role("dialog")).click()
    expect(prompts).to_have_count(12)
    assert "video 0" not in [job["prompt"] for job in user.videos()]


def test_remix_and_extend_start_from_a_card(user):
    [source] = user.stored("the source", seed=5)
    for action, values, frames in (("Remix", {}, 9), ("Extend", {"seconds": 0.5}, 21)):
        # The view opens on its earlier list, whose cards move when the new one arrives.
        expect(cards := user.view("Library").locator(".card")).to_have_count(len(user.videos()))
        user.link(action, cards.filter(has_text="the source")).click()
        expect(user.field("prompt")).to_have_value("the source")
        user.generate(prompt=action, **values)
        expect(user.result().locator(".prompt")).to_have_text(action)
        job = user.videos()[0]
        assert (job["remixed_from_video_id"], job["seed"], job["num_frames"]) == (source["id"], 5, frames)
    expect(user.stage.locator(".facts")).to_contain_text("Extension")
    expect(user.view("Library").locator(".card", has_text="Extension").locator(".clamped")).to_have_text(["Extend"])


def test_a_remix_with_nothing_changed_is_no_copy(user):
    [source] = user.stored("unchanged", seed=5)
    user.fill(prompt="not yet rendered")
    for choice, prompt in (("Keep", "not yet rendered"), ("Replace", "unchanged")):
        user.link("Remix", user.view("Library")).click()
        user.button(choice, user.page.get_by_role("dialog")).click()
        expect(user.field("prompt")).to_have_value(prompt)
    user.fill(seed=5)
    user.button("Generate").click()
    expect(user.page.get_by_role("alert")).to_contain_text("would be a copy")
    user.generate(seed="")
    remix, _ = user.videos()
    assert (remix["remixed_from_video_id"], remix["seed"] == 5) == (source["id"], False)


def test_images_and_actions_are_kept_and_download_from_the_library_too(user):
    user.generate(mode="text_to_image", prompt="a still", seed=70)
    image = user.download("Download", user.result())
    assert Image.open(io.BytesIO(image)).getpixel((0, 0)) == (70, 70, 70)
    user.fill(mode="text_to_video")
    user.drop("a.png", "image/png", image)
    user.generate(mode="policy", domain_name="av", prompt="a drive")
    expect(user.result().locator(".prompt")).to_have_text("a drive")
    actions = user.download("Download actions", user.stage)
    assert np.loadtxt(io.BytesIO(actions), delimiter=",").tolist() == user.videos()[0]["action"]["data"]

    cards = user.view("Library").locator(".card")
    expect(cards.locator(".clamped")).to_have_text(["a drive", "a still"])
    assert (user.download("Download actions", cards.first), user.download("Download", cards.last)) == (actions, image)
    assert [job["prompt"] for job in user.run_copied()["data"]] == ["a drive"]
    cards.last.get_by_role("link").click()
    expect(user.result().locator(".prompt")).to_have_text("a still")
    assert user.http.get("/v1/images").json()["data"][0]["expires_at"] is None


def test_a_card_follows_its_render_and_a_deleted_video_says_so(user):
    job = user.http.post("/v1/videos", json={"prompt": "wait for cards"}).json()
    user.link("Library").click()
    card = user.page.locator("#library .card")
    expect(card).to_contain_text("Denoising")
    user.release("cards")
    expect(card.locator("img")).to_be_visible()
    user.http.delete(f"/v1/videos/{job['id']}")
    user.page.reload()
    user.page.goto(user.page.url.replace("#library", f"#generate/{job['id']}"))
    expect(user.stage).to_contain_text("no longer here")
