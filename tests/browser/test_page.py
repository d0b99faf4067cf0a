"""Keys, the keyboard, a phone, and servers that lack something."""

import re

from playwright.sync_api import expect

from tests.browser.chromium import LAN_NAME
from tests.browser.user import plays
from tests.cluster.services import free_ports
from tests.doubles.checkpoints import generator_folder
from tests.doubles.launch import gateway_with_doubles
from tests.support.gateway import eventually
from tests.support.videos import numbered_video


def test_a_key_is_asked_for_checked_and_forgotten(arrive):
    user = arrive(LAN_NAME)
    for wrong in ("wrong", "\N{SNOWMAN}"):
        user.page.get_by_label("API key").fill(wrong)
        user.page.keyboard.press("Enter")
        expect(user.page.get_by_role("alert")).to_contain_text("not one of this server's keys")
    user.unlock().generate(mode="text_to_image", prompt="over plain HTTP")
    user.result()
    user.button("Copy as curl").click()
    expect(user.page.get_by_role("dialog")).to_contain_text("Copied.")
    user.page.keyboard.press("Escape")
    user.button("Forget key").click()
    expect(user.page.get_by_label("API key")).to_be_visible()
    assert user.page.evaluate("JSON.stringify([sessionStorage, localStorage, document.cookie])") == '[{},{},""]'


def test_a_player_renews_a_url_that_no_longer_works(user):
    def spoil(route):
        response = route.fetch()
        route.fulfill(response=response, body=re.sub(r"expires=\d+", "expires=1", response.text()))

    user.page.route("**/events", spoil)
    user.generate(prompt="left open for a day")
    assert plays(user.result().locator("video"))


def test_the_keyboard_alone_renders_asks_and_deletes(arrive):
    user = arrive()
    keyboard = user.page.keyboard

    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(80):
            if target.evaluate("(node) => node === document.activeElement"):
                return
            keyboard.press("Tab")
        raise AssertionError(f"Tab never reaches {target}")

    def press(target):
        tab_to(target)
        keyboard.press("Enter")

    expect(user.page.get_by_label("API key")).to_be_focused()
    keyboard.type(f"{user.key}\n")
    tab_to(user.field("prompt"))
    keyboard.type("typed")
    tab_to(user.button("Choose a file"))
    keyboard.press("Control+Enter")
    user.result()
    press(user.link("Ask"))
    press(user.button("Pick a render"))
    expect(user.page.get_by_role("dialog").get_by_role("button", name="typed")).to_be_focused()
    keyboard.press("Enter")
    tab_to(user.field("question"))
    keyboard.type("say Yes")
    keyboard.press("Control+Enter")
    expect(user.page.locator(".answer .text")).to_have_text("Yes")
    press(user.link("Analyse"))
    press(user.button("Pick a render"))
    expect(user.page.get_by_role("dialog").get_by_role("button", name="typed")).to_be_focused()
    keyboard.press("Enter")
    tab_to(user.field("find"))
    keyboard.type("a cup")
    keyboard.press("Control+Enter")
    tab_to(user.button("Download CSV"))
    press(user.link("Library"))
    press(user.button("Delete"))
    press(user.button("Delete", user.page.get_by_role("dialog")))
    eventually(lambda: user.videos() == [])


def test_every_view_fits_a_phone(arrive):
    user = arrive(viewport={"width": 340, "height": 640}, is_mobile=True, has_touch=True).unlock()

    def assert_fits():
        assert user.page.evaluate("document.documentElement.scrollWidth") == 340

    user.generate(prompt="unbroken" * 30, best_of=3, enhance_prompt=True)
    expect(user.result().locator("video").first).to_be_in_viewport()
    assert_fits()
    user.link("Ask", user.stage.locator(".summary")).tap()
    expect(user.page.locator("#subject video")).to_be_visible()
    expect(user.ask("say " + "unbroken" * 30, fps=24).locator(".drawn").first).to_be_visible()
    assert_fits()
    user.link("Analyse").tap()
    expect(user.page.locator("#analyse")).to_be_visible()
    user.drop("unbroken" * 20 + ".mp4", "video/mp4", numbered_video())
    user.fill(find="frames 20 to 39 " + "unbroken" * 30, fps=10)
    user.button("Analyse").tap()
    expect(user.page.locator(".mark")).to_be_visible()
    assert_fits()
    user.link("Library").tap()
    expect(user.button("Delete")).to_be_visible()
    assert_fits()


def test_the_demo_warns_and_work_waits_for_engines_that_load(visit, tmp_path):
    holds = [tmp_path / "hold-reasoner", tmp_path / "hold-generator"]
    for hold in holds:
        hold.touch()
    with gateway_with_doubles(tmp_path, "--generator", "cosmos3-demo-noise") as gateway:
        user = visit(gateway)
        engines, notices = user.page.locator("#engines .state"), user.page.locator("#notices")
        expect(engines).to_have_text(["loading", "loading"])
        expect(notices).to_contain_text("its videos and images are noise")
        expect(user.button("Forget key")).to_be_hidden()
        user.generate(prompt="early")
        expect(user.stage).to_contain_text("Queued")
        user.link("Ask").click()
        expect(user.button("Ask")).to_be_visible()
        answer = user.ask("say At last")
        expect(answer).to_contain_text("Waiting for the reasoner")
        for hold in holds:
            hold.unlink()
        expect(answer.locator(".text")).to_have_text("At last")
        expect(engines).to_have_text(["ready", "ready"])
        user.link("Generate").click()
        assert plays(user.result().locator("video"))
    expect(notices).to_contain_text("The server does not answer")


def test_a_server_with_only_a_reasoner_opens_on_ask(visit, tmp_path):
    with gateway_with_doubles(tmp_path, "--generator", "none") as gateway:
        user = visit(gateway)
        expect(user.button("Ask")).to_be_visible()
        expect(user.ask("say Hello").locator(".text")).to_have_text("Hello")
        user.link("Generate").click()
        expect(user.page.get_by_text("This server has no generator")).to_be_visible()
        expect(user.button("Generate")).to_be_hidden()


def test_a_lone_generator_offers_only_what_it_can_do(visit, tmp_path):
    edge = generator_folder(tmp_path / "edge", {"backbone_type": "cosmos3_edge_nemotron_dense", "action_gen": False})
    with gateway_with_doubles(tmp_path, "--reasoner", "none", "--generator", edge) as gateway:
        user = visit(gateway)
        expect(user.field("mode").locator("option")).to_have_text(
            ["Text to video", "Image to video", "Text to image", "Remix", "Extension"]
        )
        for name in ("best_of", "enhance_prompt", "generate_sound"):
            expect(user.field(name)).to_be_hidden()
        user.generate(prompt="alone")
        expect(user.result().get_by_role("link")).to_have_text(["Remix", "Extend"])
        user.link("Ask").click()
        expect(user.page.locator("#ask").get_by_text("This server has no reasoner")).to_be_visible()


def test_a_render_waits_for_a_worker_and_outlasts_a_restart_of_the_server(visit, tmp_path):
    flags = ("--reasoner", "none", "--port", str(*free_ports(1)), "--generator-replicas")
    with gateway_with_doubles(tmp_path, *flags, "0") as first:
        user = visit(first)
        expect(user.page.locator("#notices")).to_contain_text("The generator has no worker. Renders wait")
        user.generate(prompt="wait for restart")
        expect(user.stage).to_contain_text("Queued")
        expect(user.stage.get_by_label("Warnings")).to_contain_text("worker")
    with gateway_with_doubles(tmp_path, *flags, "1"):
        expect(user.stage).to_contain_text("Denoising")
    expect(user.stage).to_contain_text("Reconnecting")
    user.release("restart")
    with gateway_with_doubles(tmp_path, *flags, "1"):
        assert plays(user.result().locator("video"))
        expect(user.field("prompt")).to_have_value("wait for restart")
        expect(user.page.locator("#notices")).to_be_hidden()
