"""The API reference. Like every page here, it fails its test if it asks another host for anything."""

from playwright.sync_api import expect

from tests.support.media import disc, saved


def try_it_out(page, summary, prepare=lambda _route: None):
    """The status that it shows."""
    route = page.locator(".opblock").filter(has=page.get_by_text(summary, exact=True))
    route.locator(".opblock-summary-control").click()
    route.get_by_role("button", name="Try it out").click()
    prepare(route)
    route.get_by_role("button", name="Execute").click()
    status = route.locator(".live-responses-table tbody .response-col_status").inner_text()
    route.locator(".opblock-summary-control").click()
    return status


def test_try_it_out_runs_as_it_stands_with_the_playgrounds_key(user):
    file = {"name": "a.png", "mimeType": "image/png", "buffer": saved(disc("red"))}

    def upload(route):
        route.locator("input[type=file]").first.set_input_files(file)

    def as_a_form(route):
        route.locator(".body-param-content-type select").select_option("multipart/form-data")

    def as_a_form_with_a_file(route):
        as_a_form(route)
        upload(route)

    def paste_an_id(route):
        route.get_by_placeholder("video_id").fill(user.videos()[0]["id"])

    user.link("API").click()
    page = user.page
    expect(page.locator(".information-container")).to_contain_text("To try a route")
    for summary in ("Ask a question", "Render a video", "List videos", "Render images", "Start an analysis"):
        assert try_it_out(page, summary) == "200", summary
    steps = {"Upload a file": upload, "Render a video and wait for it": as_a_form, "Remix a video": paste_an_id}
    steps["Get a robot's next actions"] = as_a_form_with_a_file
    for summary, prepare in steps.items():
        assert try_it_out(page, summary, prepare) == "200", summary
    assert len(user.videos()) == 3
    [uploaded] = user.http.get("/v1/files").json()["data"]
    assert uploaded["expires_at"] - uploaded["created_at"] == 86400


def test_it_asks_for_a_key_itself(arrive):
    user = arrive()
    user.page.goto(f"{user.page.url}docs")
    user.page.get_by_label("API key").fill(user.key)
    user.page.keyboard.press("Enter")
    assert try_it_out(user.page, "List models") == "200"
