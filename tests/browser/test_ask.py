import pytest
from playwright.sync_api import expect

from tests.browser.user import MARKUP, grey_of
from tests.support.gateway import eventually
from tests.support.media import clock_video, disc, saved


@pytest.fixture
def user(user):
    user.link("Ask").click()
    expect(user.button("Ask")).to_be_visible()
    return user


def files_of(user):
    return [file["filename"] for file in user.http.get("/v1/files").json()["data"]]


def test_an_answer_folds_its_thinking_and_shows_the_moments_seen(user):
    user.drop("clock.mp4", "video/mp4", clock_video("-pix_fmt", "yuv420p"))
    answer = user.ask(f"say <think>{MARKUP} Hm.</think>{MARKUP}", reasoning=True, start=1, fps=2)
    expect(answer.get_by_role("status")).to_have_text("Done")
    expect(answer.locator(".text")).to_have_text(MARKUP)
    expect(answer.locator(".thought")).to_be_hidden()
    answer.get_by_text("Thinking", exact=True).click()
    expect(answer.locator(".thought")).to_have_text(f"{MARKUP} Hm.", use_inner_text=True)
    assert answer.locator("b, img").count() == 0

    moments = answer.locator(".moments .drawn")
    expect(moments).to_have_count(6)
    times = [float(label.removeprefix("0:")) for label in moments.all_inner_texts()]
    assert times[0] == 1
    # The video's grey is 50 times its time, and a frame's step is 5.
    assert [grey_of(canvas) for canvas in moments.locator("canvas").all()] == pytest.approx(
        [50 * time for time in times], abs=2
    )
    moments.first.get_by_role("button").focus()
    user.page.keyboard.press("ArrowRight")
    user.page.keyboard.press("Enter")
    shown = user.page.locator("#subject video").evaluate("(video) => video.currentTime")
    assert shown == pytest.approx(times[1], abs=0.01)


def test_a_video_that_the_browser_cannot_decode_leaves_the_times(user):
    user.drop("old.avi", "video/x-msvideo", clock_video("-c:v", "mpeg4", seconds=1, suffix=".avi"))
    expect(user.page.locator("#subject")).to_contain_text("cannot show")
    answer = user.ask("say Fine.")
    expect(answer).to_contain_text("only the times")
    expect(answer.locator(".text")).to_have_text("Fine.")
    expect(answer.locator(".moments li")).to_have_count(4)
    assert answer.locator("canvas").count() == 0


def test_a_picked_render_needs_no_upload(user):
    user.stored("to be picked", seed=90)
    user.button("Pick a render").click()
    user.page.get_by_role("dialog").get_by_text("to be picked").click()
    answer = user.ask("say Grey.")
    assert grey_of(answer.locator(".drawn canvas").first) == pytest.approx(90, abs=2)
    assert files_of(user) == []


def test_a_file_is_uploaded_once_and_removed_when_it_is_left(user):
    for name in ("first.png", "second.png"):
        user.drop(name, "image/png", saved(disc("red")))
        for word in ("One", "Two"):
            expect(user.ask(f"say {word}").locator(".text")).to_have_text(word)
        eventually(lambda: files_of(user) == [name])  # noqa: B023
    user.page.reload()
    eventually(lambda: files_of(user) == [])


def test_stop_ends_the_request_and_errors_are_shown(user):
    answer = user.ask("never finish")
    eventually(user.gateway.running_chats)
    user.button("Stop").click()
    expect(answer.get_by_role("status")).to_have_text("Stopped")
    eventually(lambda: user.gateway.running_chats() == 0)
    expect(user.ask("hit a bug").get_by_role("alert")).to_contain_text("The server failed")
    user.drop("notes.mp4", "video/mp4", b"no video")
    expect(user.ask("What is it?").get_by_role("alert")).to_contain_text("file:")
