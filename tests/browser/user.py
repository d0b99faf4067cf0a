import base64
from dataclasses import dataclass

import httpx
from playwright.sync_api import Page, expect

from tests.doubles.launch import renders
from tests.support.gateway import Gateway, eventually

PREFIX = "/lab/cosmos"
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b> &amp;'

DROP = """(target, [name, type, content]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([Uint8Array.from(atob(content), (c) => c.charCodeAt(0))], name, { type }));
  target.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""
GREY = """(image) => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d");
  pen.drawImage(image, 0, 0, 1, 1);
  return pen.getImageData(0, 0, 1, 1).data[1];
}"""


@dataclass
class User:
    page: Page
    gateway: Gateway
    http: httpx.Client
    key: str | None

    def unlock(self):
        self.page.get_by_label("API key").fill(self.key)
        self.page.keyboard.press("Enter")
        expect(self.button("Generate")).to_be_visible()
        return self

    def button(self, name, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def link(self, name, within=None):
        return (within or self.page.locator("nav")).get_by_role("link", name=name, exact=True)

    def field(self, name):
        return self.page.locator(f"main > :not([hidden]) [name={name}]")

    def fill(self, **values):
        self.page.locator("main > :not([hidden]) > form details").evaluate("(details) => details.open = true")
        for name, value in values.items():
            if isinstance(value, bool):
                self.field(name).set_checked(value)
            elif name in ("mode", "control", "domain_name", "lora"):
                self.field(name).select_option(value)
            else:
                self.field(name).fill(str(value))

    def drop(self, name, media_type, content):
        target = self.page.locator("main > :not([hidden]) .drop")
        target.evaluate(DROP, [name, media_type, base64.b64encode(content).decode()])

    def generate(self, **values):
        self.fill(**values)
        with self.page.expect_response(lambda response: response.request.method == "POST"):
            self.button("Generate").click()
        expect(self.button("Generate")).to_be_enabled()

    def ask(self, question, **values):
        self.fill(question=question, **values)
        self.button("Ask").click()
        return self.page.locator(".answer").first

    @property
    def stage(self):
        return self.page.locator("#stage")

    def result(self, status="completed"):
        expect(self.stage.locator(".result")).to_have_attribute("data-status", status)
        return self.stage

    def videos(self):
        return self.http.get("/v1/videos", params={"limit": 100}).json()["data"]

    def stored(self, *prompts, **fields):
        """Renders through the API."""
        jobs = [self.http.post("/v1/videos", json={"prompt": prompt, **fields}).json() for prompt in prompts]
        eventually(lambda: all(job["status"] == "completed" for job in self.videos()))
        return jobs

    def rendered(self, prompt):
        """What has reached the generator with this prompt."""
        return [render for render in renders(self.gateway) if render["prompt"] == prompt]

    def release(self, name):
        (self.gateway.data_dir.parent / name).touch()


def plays(video):
    return eventually(lambda: video.evaluate("(video) => video.videoWidth"))


def grey_of(image):
    eventually(lambda: image.evaluate("(image) => image.naturalWidth ?? true"))
    return image.evaluate(GREY)
