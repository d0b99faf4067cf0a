import re
import shutil
import subprocess
import sys

import pytest

from tests.support.gateway import COMMAND, ROOT
from tests.support.media import assert_plays_everywhere


def example(demo, pattern):
    code = re.search(pattern, (ROOT / "README.md").read_text(), re.DOTALL)[1]
    return code.replace("http://127.0.0.1:8000", demo.url)


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_shell_examples_save_videos_ask_about_one_and_print_a_plan(demo, tmp_path):
    subprocess.run(["sh", "-ec", example(demo, r"```sh\n(curl .*?)```")], cwd=tmp_path, check=True)
    assert_plays_everywhere((tmp_path / "video.mp4").read_bytes())
    commands = example(demo, r"```sh\n(\.venv/.*?)```").replace(".venv/bin/cosmos-gateway", COMMAND[0])
    output = subprocess.check_output(["sh", "-ec", commands], cwd=tmp_path, text=True)
    assert re.match(r"(?s)best.mp4\n\s*\S.*\nThe memory plan", output)
    assert len(list(tmp_path.glob("results/*.mp4"))) == 2
    assert_plays_everywhere((tmp_path / "best.mp4").read_bytes())


def test_the_python_example_renders_a_video_and_asks_about_it(demo):
    output = subprocess.check_output([sys.executable, "-c", example(demo, r"```python\n(.*?)```")], text=True)
    assert re.match(r"http://\S+/content +\S", output)


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_tutorials_commands_save_videos_and_get_an_answer(demo, tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    commands = "".join(block for block in blocks if "make " not in block).replace("http://127.0.0.1:8000", demo.url)
    commands = commands.replace(".venv/bin/cosmos-gateway", COMMAND[0])
    output = subprocess.check_output(["sh", "-ec", commands], cwd=tmp_path, text=True)
    assert re.search(r'(?s)"status": ?"completed".*"chat.completion".*best.mp4\nThe memory plan.*draft.mp4', output)
    for name in ("video", "drone", "best", "draft"):
        assert_plays_everywhere((tmp_path / f"{name}.mp4").read_bytes())
