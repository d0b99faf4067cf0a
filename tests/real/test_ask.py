import json
import subprocess

from tests.support.gateway import COMMAND
from tests.support.media import disc, saved, video_of


def ask(folder, *flags):
    ran = subprocess.run([*COMMAND, "ask", *flags], cwd=folder, capture_output=True, text=True, timeout=400)
    assert ran.returncode == 0, ran.stderr
    return ran


def test_windows_follow_what_happens_in_a_video(demo, tmp_path):
    (tmp_path / "a.mp4").write_bytes(video_of([disc("red")] * 4 + [disc("blue")] * 4, fps=1))
    flags = ["--url", demo.url, "--fps", "0.5", "--temperature", "0", "--max-tokens", "16", "--window", "4s"]
    lines = ask(tmp_path, "--videos", "a.mp4", "--question", "What color is the circle?", *flags).stdout.splitlines()
    first, second = map(json.loads, lines)
    assert ("red" in first["answer"].lower(), "blue" in second["answer"].lower()) == (True, True)
    assert second["media"][0]["timestamps"] == [4, 6]


def test_with_no_url_it_loads_an_engine_and_prints_only_the_answer(tmp_path):
    (tmp_path / "b.png").write_bytes(saved(disc("green")))
    question = ["--images", "b.png", "--question", "What color is the circle?", "--temperature", "0"]
    ran = ask(tmp_path, *question, "--demo", "--max-model-len", "512", "--max-tokens", "600", "-v")
    assert "green" in ran.stdout.lower()
    assert len(ran.stdout.splitlines()) == 1
    assert "max_tokens was lowered from 600" in ran.stderr
