"""The double finds "frames A to B" in a numbered video, which has ten frames a second."""

import pytest
from playwright.sync_api import expect

from tests.browser.user import MARKUP, plays, time_of
from tests.support.media import disc, saved
from tests.support.videos import numbered_video


@pytest.fixture
def view(user):
    view = user.view("Analyse")
    user.drop("day.mp4", "video/mp4", numbered_video())
    return view


def test_findings_come_onto_a_timeline_that_seeks_the_player_and_outlasts_a_reload(user, view, tmp_path):
    user.fill(find=f"frames 20 to 39 {MARKUP}\n\nframes 60 to 69 hold answer from 60 for timelines\n", window=2, fps=10)
    user.button("Analyse").click()
    marks = view.locator(".mark")
    expect(marks).to_have_count(1)
    user.page.reload()
    expect(view).to_contain_text("Window 4 of 4")
    user.release("timelines")
    expect(view).to_contain_text("Done. The model saw 4 of 4 windows.")
    expect(view.get_by_label("Findings").locator(".hint")).to_contain_text(["0:02.00 to", "0:06.00 to"])
    assert view.locator("b, img[src=x]").count() == 0

    plays(video := view.locator("video"))
    track, mark = view.locator(".track").last.bounding_box(), marks.last.bounding_box()
    assert (mark["x"] - track["x"]) / track["width"] == pytest.approx(6 / 8, abs=0.01)
    marks.last.click()
    assert time_of(video) == pytest.approx(6, abs=0.01)
    view.get_by_label("Findings").get_by_role("button").first.focus()
    user.page.keyboard.press("Enter")
    assert time_of(video) == pytest.approx(2, abs=0.01)

    assert user.download("Download CSV").count(b"day.mp4") == 2
    assert user.download("Download subtitles").startswith(b"WEBVTT")
    assert len(user.download("Download every window").splitlines()) == 4
    (tmp_path / "day.mp4").write_bytes(numbered_video())
    assert len(user.run_copied(tmp_path)["find"]) == 2


def test_mistakes_failed_windows_and_a_cancel_are_shown(user, view):
    user.drop("a.png", "image/png", saved(disc("red")))
    expect(view.get_by_role("alert")).to_have_text("“a.png” is an image. Choose a video.")
    user.fill(find="frames 0 to 9 fail at 25 hold answer from 60 for no_end", window=2, overlap=5, fps=10)
    user.button("Analyse").click()
    expect(view.get_by_role("alert").last).to_contain_text("Window: ")
    user.fill(overlap="")
    user.button("Analyse").click()
    expect(view.get_by_label("Warnings")).to_contain_text("1 window failed.")
    expect(view.locator(".mark")).to_have_count(1)
    user.button("Cancel").click()
    expect(view).to_contain_text("Cancelled.")
    expect(view.locator(".mark")).to_have_count(1)
    expect(user.page.locator("#report")).to_be_focused()

    user.fill(find="frames 900 to 901")
    user.button("Analyse").click()
    expect(view).to_contain_text("Done.")
    view.locator("#earlier select").select_option(index=1)
    expect(view.locator(".mark")).to_have_count(1)
