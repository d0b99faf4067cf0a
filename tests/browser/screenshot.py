"""Writes docs/playground.png: .venv-quick/bin/python -m tests.browser.screenshot"""

import io
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect

from tests.browser.chromium import chromium
from tests.doubles.checkpoints import generator_folder, reasoner_folder
from tests.support.gateway import ROOT, Gateway

# Stops every video near its end, where the ball's whole path shows.
HOLD = """() => Promise.all([...document.querySelectorAll("#stage video")].map(async (video) => {
  await video.play();
  video.pause();
  video.controls = false;
  video.currentTime = 0.93 * video.duration;
  await new Promise((resolve) => video.addEventListener("seeked", resolve));
}))"""
TRIM = """() => {
  document.querySelector("#recent").remove();
  return document.querySelector("#generate").getBoundingClientRect().bottom + 16;
}"""


def drawing_gateway(folder):
    reasoner_folder(folder / "scripted-stand-in")
    generator_folder(folder / "drawn-stand-in")
    settings = {
        "REASONER": "scripted-stand-in",
        "GENERATOR": "drawn-stand-in",
        "GUARDRAILS": "off",
        "DEFAULT_VIDEO_SIZE": "640x352",
        "DEFAULT_NUM_FRAMES": "49",
    }
    env = {f"COSMOS_GATEWAY_{name}": value for name, value in settings.items()} | {"PYTHONPATH": str(ROOT)}
    return Gateway(folder, command=[sys.executable, "-m", "tests.browser.drawn"], env=env, timeout=120)


def best_of_four(page):
    page.get_by_role("textbox", name="Prompt", exact=True).fill("A rubber ball drops and bounces across the floor")
    page.get_by_role("spinbutton", name="Takes").fill("4")
    page.locator("#composer summary").click()
    page.get_by_role("textbox", name="Seed").fill("40")
    page.locator("#composer summary").click()
    page.get_by_role("button", name="Generate").click()
    expect(page.locator(".result")).to_have_attribute("data-status", "completed", timeout=120_000)
    page.evaluate(HOLD)
    page.mouse.move(0, 0)


def main():
    with tempfile.TemporaryDirectory() as folder, drawing_gateway(Path(folder)) as gateway, chromium() as browser:
        page = browser.new_page(viewport={"width": 1320, "height": 820}, color_scheme="dark")
        page.goto(gateway.ready().url)
        best_of_four(page)
        bottom = page.evaluate(TRIM)
        shot = page.screenshot(clip={"x": 0, "y": 0, "width": 1320, "height": bottom})
    Image.open(io.BytesIO(shot)).save(ROOT / "docs/playground.png", optimize=True)


if __name__ == "__main__":
    main()
