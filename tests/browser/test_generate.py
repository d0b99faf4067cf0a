import json
import re

import pytest
from playwright.sync_api import expect

from tests.browser.user import MARKUP, grey_of, plays
from tests.support.gateway import eventually
from tests.support.media import clock_video, decoded, disc, saved

IMAGE = ("disc.png", "image/png", saved(disc("red", (64, 48))))
VIDEO = ("clock.mp4", "video/mp4", clock_video("-pix_fmt", "yuv420p", seconds=0.9))


def test_a_prompt_becomes_a_video_that_plays_and_stays_text(user):
    user.generate(prompt=MARKUP, seed=7, size="70x48", generate_sound=True, lora="style")
    assert plays(user.result().locator("video")) == 64
    expect(user.stage.locator(".prompt")).to_have_text(MARKUP)
    expect(user.page.locator("#recent")).to_contain_text(MARKUP)
    expect(user.stage.get_by_label("Warnings")).to_contain_text("70x48 became 64x48")
    assert user.page.locator("main b, img[src=x]").count() == 0
    [job] = user.videos()
    assert (job["seed"], job["generate_sound"], job["lora"]["name"]) == (7, True, "style")
    assert decoded(user.download("Download")).shape == (9, 48, 64, 3)


@pytest.mark.parametrize(("mode", "tag"), [("text_to_video", "video"), ("text_to_image", "img")])
def test_a_result_has_its_height_before_it_loads(user, mode, tag):
    user.page.route(content := re.compile("/content"), lambda route: None)  # They wait until the route is removed.
    user.generate(mode=mode, prompt="slow to load", size="192x64")
    media = user.result().locator(tag)
    before = media.bounding_box()
    assert before["width"] / before["height"] == pytest.approx(3, abs=0.01)
    user.page.unroute(content)
    eventually(lambda: media.evaluate("(media) => media.videoWidth || media.naturalWidth"))
    assert media.bounding_box() == before


def test_a_dropped_reference_chooses_the_mode_and_every_mode_renders(user):
    def renders_as(expected, **values):
        user.generate(prompt=expected, **values)
        expect(user.result().locator(".prompt")).to_have_text(expected)
        assert user.videos()[0]["mode"] == expected

    user.drop(*IMAGE)
    renders_as("image_to_video")
    renders_as("policy", mode="policy", domain_name="av")
    expect(user.stage.get_by_label("Predicted actions").get_by_role("img")).to_have_count(9)
    renders_as("forward_dynamics", mode="forward_dynamics", action=json.dumps([[0.5] * 9] * 4))
    user.drop(*VIDEO)
    renders_as("inverse_dynamics", mode="inverse_dynamics")
    user.button("As JSON").click()
    assert json.loads(user.page.locator("dialog pre").inner_text()) == user.videos()[0]["action"]["data"]
    user.page.keyboard.press("Escape")
    renders_as("transfer", mode="transfer")
    renders_as("transfer", control="control_reference depth")
    assert [list(render["shapes"]) for render in user.rendered("transfer")] == [["reference"], ["depth"]]
    renders_as("video_to_video", mode="video_to_video")
    user.button("Remove").click()
    renders_as("text_to_video")


def test_a_preset_fills_in_the_settings_until_one_is_edited(user):
    user.page.get_by_label("Tall").check()
    expect(user.page.locator("#composer summary")).to_contain_text("size 48x64")
    user.fill(size="16x16")
    expect(user.page.get_by_label("Tall")).not_to_be_checked()
    user.page.get_by_label("Draft").check()
    user.generate(prompt="a sketch", num_frames=13)
    expect(user.result().locator(".facts")).to_contain_text("Draft")
    [job] = user.videos()
    assert (job["size"], job["num_frames"], job["quality"]) == ("32x32", 13, "draft")


def test_progress_outlasts_a_reload_a_lost_connection_and_a_new_tab(user):
    user.generate(prompt="wait for reloads", num_inference_steps=10)
    [job] = eventually(lambda: [job for job in user.videos() if job["steps_done"] == 5])
    expect(user.stage).to_contain_text(percent := f"{job['progress']}%")
    user.page.route("**/events", lambda route: route.abort(), times=1)
    user.page.reload()
    expect(user.stage).to_contain_text("Denoising")

    other = user.page.context.new_page()
    other.goto(user.page.url.partition("#")[0])
    other.get_by_label("API key").fill(user.key)
    other.keyboard.press("Enter")
    expect(other.locator("#stage")).to_contain_text(percent)
    user.release("reloads")
    assert plays(user.result().locator("video"))


@pytest.mark.parametrize("mode", ["text_to_video", "text_to_image"])
def test_cancel_frees_the_generator(user, mode):
    user.generate(mode=mode, prompt=f"wait for {mode}")
    eventually(lambda: user.rendered(f"wait for {mode}"))
    user.button("Cancel").click()
    expect(user.stage).to_contain_text("Cancelled")
    eventually(lambda: user.videos() == user.http.get("/v1/images").json()["data"] == [])
    expect(user.field("prompt")).to_have_value(f"wait for {mode}")
    assert user.stored("next in the queue")


def test_images_outlast_a_reload_and_are_rendered_once(user):
    user.generate(mode="text_to_image", prompt="wait for images", seed=100, n=2)
    user.page.reload()
    expect(user.stage).to_contain_text("Denoising")
    user.release("images")
    user.result()
    user.page.reload()
    assert [grey_of(image) for image in user.result().locator("img").all()] == [100, 101]
    assert len(user.rendered("wait for images")) == 2


def test_takes_stand_side_by_side_with_their_scores(user):
    prompt = "hold judging for verdicts"
    user.generate(prompt=prompt, seed=254, best_of=3, criteria="Is it bright?", enhance_prompt=True)
    takes = user.stage.locator(".take")
    assert plays(takes.first.locator("video"))
    expect(takes.first.locator(".score")).not_to_contain_text(".")
    user.release("verdicts")
    user.result()
    [job] = user.videos()
    expect(takes.locator(".score")).to_have_text([f"{take['score']:.2f}" for take in job["candidates"]])
    expect(takes.filter(has_text="Best")).to_contain_text(f"Seed {job['seed']}")
    expect(takes.last.locator(".meter")).to_contain_text(["Physics", "Prompt", "Criteria"])
    expect(takes.last).to_contain_text("Its grey is 0.")
    assert len(set(takes.evaluate_all("(takes) => takes.map((take) => take.getBoundingClientRect().y)"))) == 1
    user.stage.get_by_text("Enhanced prompt").click()
    assert json.loads(user.stage.locator("pre").inner_text()) == json.loads(job["revised_prompt"])

    user.link("Extend", takes.last).click()
    expect(user.field("mode")).to_have_value("extend")
    user.generate(prompt="more", best_of="", enhance_prompt=False)
    assert user.videos()[0]["remixed_from_video_id"] == job["candidates"][-1]["id"]


def test_images_have_takes_too(user):
    user.generate(mode="text_to_image", prompt="grey", seed=50, best_of=2)
    assert [grey_of(image) for image in user.result().locator("img").all()] == [51, 50, 51]


def test_refusals_and_failures_are_shown(user):
    alert = user.page.get_by_role("alert")
    user.generate(prompt="a", num_inference_steps=999)
    expect(user.page.locator("label:has([name=num_inference_steps]) + [role=alert]")).to_contain_text("Steps: ")
    expect(user.field("num_inference_steps")).to_be_focused()
    user.fill(num_inference_steps="")
    expect(alert).to_have_count(0)
    user.fill(mode="image_to_video")
    user.button("Generate").click()
    expect(alert).to_have_text("This mode needs an image.")
    for mode in ("text_to_video", "text_to_image"):
        user.generate(mode=mode, prompt="forbidden")
        expect(alert).to_contain_text("The guardrails blocked this prompt.")


def test_the_copied_command_renders_the_same_and_holds_no_key(user, tmp_path):
    prompt, name = '@it\'s "$HOME" `id`;type=x \\n!\nzwölf \N{ROBOT FACE}', '-it\'s "a";b,c\\ $x.png'
    (tmp_path / name).write_bytes(IMAGE[2])
    user.drop(name, *IMAGE[1:])
    user.generate(prompt=prompt, negative_prompt="<blur", seed=2**63 - 1, generate_sound=True)
    user.result()
    user.run_copied(tmp_path)
    eventually(lambda: len(user.rendered(prompt)) == 2)
    from_page, from_shell = user.rendered(prompt)
    assert from_page == from_shell
    assert (from_page["seed"], from_page["has_reference"]) == (2**63 - 1, True)
    user.fill(mode="text_to_image", seed=3)
    assert user.run_copied(tmp_path)["data"][0].keys() == {"seed", "url"}


def test_the_form_and_its_reference_outlast_a_reload(user):
    values = {"prompt": "wait for forms", "mode": "policy", "domain_name": "av", "seed": "5", "best_of": "2"}
    user.drop(*IMAGE)
    user.page.get_by_label("Draft").check()
    user.generate(**values)
    user.page.reload()
    for name, value in values.items():
        expect(user.field(name)).to_have_value(value)
    expect(user.page.get_by_label("Draft")).to_be_checked()
    assert grey_of(user.page.locator("#reference img")) > 0
    user.release("forms")
    user.result()
    user.generate(prompt="again")
    assert (user.videos()[0]["mode"], user.videos()[0]["quality"]) == ("policy", "draft")


@pytest.mark.parametrize("mode", ["text_to_video", "text_to_image"])
def test_cancel_keeps_the_finished_takes_and_each_downloads(user, mode):
    user.generate(mode=mode, prompt=f"hold judging for never_{mode}", seed=255, best_of=2)
    expect(user.button("Download", user.stage)).to_have_count(2)
    user.button("Cancel").click()
    expect(user.stage).to_contain_text("Its finished takes are kept")
    user.page.reload()
    expect(takes := user.stage.locator(".take")).to_have_count(2)
    assert len({user.download("Download", take) for take in takes.all()}) == 2
    expect(user.view("Library")).to_contain_text("Cancelled, 2 takes kept")


def test_a_blank_prompt_renders_nothing_and_a_double_click_renders_once(user):
    user.fill(prompt=" \n ")
    user.button("Generate").click()
    expect(user.page.get_by_role("alert")).to_have_text("Prompt: it is empty. Fill it in.")
    user.fill(prompt="clicked twice")
    expect(user.page.get_by_role("alert")).to_have_count(0)
    # For the page, the clicks are 120 ms apart however busy the machine is.
    user.page.evaluate("let now = 0; performance.now = () => now; addEventListener('mousedown', () => (now += 120))")
    user.button("Generate").dblclick(delay=120)
    user.result()
    assert [job["prompt"] for job in user.videos()] == ["clicked twice"]


def test_a_file_that_is_no_media_is_refused_at_once_and_costs_no_reference(user):
    beside = user.page.locator("#reference + div")
    user.drop(*IMAGE)
    user.drop("notes.mp4", "video/mp4", b"my notes")
    expect(beside).to_have_text("“notes.mp4” is not an image or a video.")
    expect(user.page.locator("#reference")).to_contain_text("disc.png")
    user.drop(*VIDEO)
    expect(beside).to_be_hidden()


def test_a_render_shows_its_preview_and_says_when_it_is_paused(user):
    user.generate(prompt="steps of 0.1", num_inference_steps=200, seed=20)
    expect(preview := user.stage.get_by_alt_text("Live preview")).to_be_visible()
    assert grey_of(preview) >= 20
    user.http.post("/v1/videos", json={"prompt": "wait for pauses", "priority": "high"})
    expect(user.stage).to_contain_text("Paused")
    expect(preview).to_be_visible()
    user.release("pauses")
    expect(user.stage).to_contain_text("Denoising")
    user.button("Cancel").click()
    expect(user.stage).to_contain_text("Cancelled")


def test_a_failing_judge_leaves_the_takes_and_says_so(user):
    user.generate(prompt="fail judging", best_of=2)
    assert plays(user.result().locator(".screen video"))
    expect(user.stage.get_by_label("Warnings")).to_contain_text("Judging failed for 2 of the takes")
    expect(user.stage.locator(".take .failed")).to_contain_text(["The reasoner failed"] * 2)
