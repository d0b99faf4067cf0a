import json
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from tests.browser.user import MARKUP, grey_of, plays, time_of
from tests.support.gateway import eventually
from tests.support.media import clock_video, disc, saved

CLOCK = ("clock.mp4", "video/mp4", clock_video("-pix_fmt", "yuv420p"))
# As a busy browser does, a video says that it has got there while it still has its earlier frame.
LATE_FRAMES = """() => {
  const { set } = Object.getOwnPropertyDescriptor(HTMLMediaElement.prototype, "currentTime");
  Object.defineProperty(HTMLMediaElement.prototype, "currentTime", {
    get() { return this.wanted ?? 0; },
    set(time) {
      this.wanted = time;
      queueMicrotask(() => this.dispatchEvent(new Event("seeked")));
      setTimeout(() => set.call(this, time), 50);
    },
  });
}"""


@pytest.fixture
def user(user):
    user.link("Ask").click()
    expect(user.button("Ask")).to_be_visible()
    return user


def files_of(user):
    return [file["filename"] for file in user.http.get("/v1/files").json()["data"]]


def test_an_answer_folds_its_thinking_and_shows_the_moments_seen(user):
    user.drop(*CLOCK)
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
    shown = time_of(user.page.locator("#subject video"))
    assert shown == pytest.approx(times[1], abs=0.01)


def test_a_moment_waits_for_a_frame_that_comes_after_its_seek_has_ended(user):
    user.drop(*CLOCK)
    user.page.evaluate(LATE_FRAMES)
    moments = user.ask("say Late.", start=1, fps=1).locator(".drawn canvas")
    expect(moments).to_have_count(3)
    assert [grey_of(canvas) for canvas in moments.all()] == pytest.approx([50, 100, 150], abs=2)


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


def test_a_file_is_uploaded_once_and_removed_when_it_is_replaced(user):
    for name in ("first.png", "second.png"):
        user.drop(name, "image/png", saved(disc("red")))
        for word in ("One", "Two"):
            expect(user.ask(f"say {word}").locator(".text")).to_have_text(word)
        eventually(lambda: files_of(user) == [name])  # noqa: B023
    assert user.http.get("/v1/files").json()["data"][0]["expires_at"]
    user.button("Remove").click()
    eventually(lambda: files_of(user) == [])


def test_stop_ends_the_request_and_errors_are_shown(user):
    answer = user.ask("never finish")
    eventually(user.gateway.running_chats)
    expect(answer.get_by_label("The model is working")).to_be_visible()
    user.button("Stop").click()
    expect(answer.get_by_role("status")).to_have_text("Stopped")
    eventually(lambda: user.gateway.running_chats() == 0)
    expect(user.ask("hit a bug").get_by_role("alert")).to_contain_text("The server failed")
    expect(user.field("question")).to_have_value("hit a bug")
    expect(user.page.get_by_label("The model is working")).to_have_count(0)


def request_for(user, question):
    """The double answers with what it was asked."""
    answer = user.ask(question)
    expect(answer.get_by_role("status")).to_have_text("Done")
    return json.loads(answer.locator(".text").inner_text())["request"]


def test_a_conversation_stays_with_its_video_and_from_and_to_do_not(user):
    answers, video = user.page.locator(".answer .text"), user.page.locator("#subject video")
    user.drop(*CLOCK)
    expect(user.ask("say It turns at 0:02, not at 9:00.", start=1, end=3).get_by_role("status")).to_have_text("Done")
    expect(user.page.locator("#question summary")).to_contain_text("from 1, to 3")
    asked = request_for(user, "Why?")
    assert [message["role"] for message in asked["messages"]] == ["user", "assistant", "user"]
    assert asked["messages"][1]["content"] == "It turns at 0:02, not at 9:00."

    user.drop("other.mp4", "video/mp4", clock_video("-pix_fmt", "yuv420p", seconds=2))
    expect(answers).to_have_count(0)
    expect(user.field("start")).to_have_value("")
    assert len(request_for(user, "And this?")["messages"]) == 1

    user.drop(*CLOCK)
    user.page.reload()
    expect(answers).to_have_count(2)
    plays(video)
    expect(answers.last.get_by_role("button")).to_have_text(["0:02"])
    user.button("0:02", answers.last).click()
    assert time_of(video) == pytest.approx(2, abs=0.01)
    user.page.locator(".answer").last.locator(".moments button").first.click()
    assert time_of(video) == pytest.approx(1, abs=0.01)

    user.fill(question='say it\'s "me"')
    assert user.run_copied()["choices"][0]["message"]["content"] == 'it\'s "me"'
    user.button("New conversation").click()
    user.button("Delete", user.page.get_by_role("dialog")).click()
    expect(answers).to_have_count(0)
    assert len(request_for(user, "Anew")["messages"]) == 1


def test_a_question_waits_for_the_answer_before_it(user):
    held = []
    user.page.route("**/chat/completions", lambda route: held.append(route), times=1)
    user.ask("say First")
    second = user.ask("Second")
    expect(second.get_by_role("status")).to_have_text("Waiting for the earlier answer")
    # Playwright runs a route's handler only during one of its own calls.
    eventually(lambda: user.page.wait_for_timeout(0) or held)[0].continue_()
    expect(user.page.locator(".answer").get_by_role("status")).to_have_text(["Done", "Done"])
    assert json.loads(second.locator(".text").inner_text())["request"]["messages"][1]["content"] == "First"


def test_a_stream_that_breaks_keeps_its_text_and_says_so(user):
    def cut(route):
        frames = route.fetch().text().split("\n\n")
        route.fulfill(content_type="text/event-stream", body="\n\n".join([*frames[:5], ""]))

    user.page.route("**/chat/completions", cut, times=1)
    answer = user.ask("say Half of an answer")
    expect(answer.get_by_role("alert")).to_contain_text("The answer broke off")
    expect(answer.locator(".text")).to_have_text("Half")
    assert len(request_for(user, "Again")["messages"]) == 1


def test_a_refused_question_leaves_no_turn_and_is_explained_in_the_pages_words(user):
    alert = user.page.get_by_role("alert")
    user.drop(*CLOCK)
    for values, words in (
        ({"start": "soon"}, "From: write a time such as"),
        ({"start": 99}, "“clock.mp4”: nothing lies between “From” (99 s)"),
        ({"start": 3, "end": 1}, "To: 1 s is not after “From” (3 s)"),
    ):
        user.fill(question="When?", **values)
        user.button("Ask").click()
        expect(alert).to_contain_text(words)
        expect(user.field("question")).to_have_value("When?")
    user.fill(start=0)
    expect(user.page.locator(".answer").or_(alert)).to_have_count(0)


def test_two_tabs_keep_each_others_answers(user):
    def wait_until_stored(word, *tabs):
        """What one tab stores reaches another a little later."""
        eventually(lambda: all(f"say {word}" in tab.page.evaluate("JSON.stringify(localStorage)") for tab in tabs))

    user.ask("say One")
    expect(user.page.locator(".answer").get_by_role("status")).to_have_text("Done")
    other = replace(user, page=user.page.context.new_page())
    other.page.goto(user.page.url.partition("#")[0])
    wait_until_stored("One", other)
    other.unlock().view("Ask")
    for who, word in ((user, "Two"), (other, "Three")):
        expect(who.ask(f"say {word}").get_by_role("status")).to_have_text("Done")
        wait_until_stored(word, user, other)
    user.page.reload()
    expect(user.page.locator(".answer .text")).to_have_text(["Three", "Two", "One"])
