import pytest
from playwright.sync_api import expect

from tests.browser.user import grey_of


def test_the_library_pages_and_deletes(user):
    library = user.page.locator("#library")
    user.link("Library").click()
    expect(library.get_by_text("No videos yet")).to_be_visible()
    user.stored(*(f"video {number}" for number in range(13)), seed=120)
    user.page.reload()
    prompts = library.locator(".card .clamped")
    expect(prompts).to_have_text([f"video {number}" for number in range(12, 0, -1)])
    assert grey_of(library.locator("img").first) == pytest.approx(120, abs=3)
    user.button("Older").click()
    expect(prompts).to_have_text(["video 0"])
    expect(user.button("Older")).to_be_disabled()

    for choice in ("Keep", "Delete"):
        assert len(user.videos()) == 13
        user.button("Delete", library).click()
        user.button(choice, user.page.get_by_role("dialog")).click()
    expect(prompts).to_have_count(12)
    assert "video 0" not in [job["prompt"] for job in user.videos()]


def test_remix_and_extend_start_from_a_card(user):
    [source] = user.stored("the source", seed=5)
    for action, values, frames in (("Remix", {}, 9), ("Extend", {"seconds": 0.5}, 21)):
        user.link("Library").click()
        user.link(action, user.page.locator("#library .card", has_text="the source")).click()
        expect(user.field("prompt")).to_have_value("the source")
        user.generate(prompt=action, **values)
        expect(user.result().locator(".prompt")).to_have_text(action)
        job = user.videos()[0]
        assert (job["remixed_from_video_id"], job["seed"], job["num_frames"]) == (source["id"], 5, frames)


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
