import base64
import json
import os
import subprocess
from dataclasses import dataclass

import httpx
from playwright.sync_api import Page, expect

from tests.doubles.launch import renders
from tests.support.gateway import Gateway, eventually

PREFIX = "/lab/cosmos"
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b> &amp;'

DROP = """(target, [name, type, content]) => {
  const dataTransfer = new DataTransfer();
  const bytes = Uint8Array.from(atob(content), (c) => c.charCodeAt(0));
  dataTransfer.items.add(new File([bytes], name, { type, lastModified: 0 }));
  target.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""
COLOUR = """(image) => {
  if (image instanceof HTMLImageElement && !(image.complete && image.naturalWidth)) return null;
  const pen = new OffscreenCanvas(1, 1).getContext("2d");
  pen.drawImage(image, 0, 0, 1, 1);
  return [...pen.getImageData(0, 0, 1, 1).data];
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
        expect(target).not_to_contain_text("Uploading")

    def generate(self, **values):
        self.fill(**values)
        with self.page.expect_response(lambda response: response.request.method == "POST"):
            self.button("Generate").click()
        expect(self.button("Generate")).to_be_enabled()

    def ask(self, question, **values):
        self.fill(question=question, **values)
        self.button("Ask").click()
        expect(self.page.locator(".answer .prompt").first).to_have_text(question)
        return self.page.locator(".answer").first

    def view(self, name):
        self.link(name).click()
        expect(self.page.locator(f"#{name.lower()}")).to_be_visible()
        return self.page.locator(f"#{name.lower()}")

    def download(self, name, within=None):
        with self.page.expect_download() as download:
            self.button(name, within).click()
        return download.value.path().read_bytes()

    def run_copied(self, folder=None):
        """The reply to the view's "Copy as curl"."""
        self.button("Copy as curl").click()
        expect(self.page.get_by_role("dialog")).to_contain_text("Copied.")
        command = self.page.evaluate("navigator.clipboard.readText()")
        self.page.keyboard.press("Escape")
        assert self.key not in command
        env = os.environ | {"COSMOS_GATEWAY_API_KEY": self.key}
        return json.loads(subprocess.check_output(["sh", "-c", command], cwd=folder, env=env))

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


def time_of(video):
    return video.evaluate("(video) => video.currentTime")


def grey_of(image):
    """Checks and draws in one call, since a live preview may change between two."""
    return eventually(lambda: image.evaluate(COLOUR))[1]
