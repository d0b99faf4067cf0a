"""The manual's examples. Those that judge takes go to a tiny reasoner, since SmolVLM2 needs a minute for that."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import chdir

import pytest

from app.api.views.answers import ChatCompletion, Completion, StoredResponse
from tests.support.gateway import COMMAND, ROOT
from tests.support.media import assert_plays_everywhere
from tests.support.reference import run_examples
from tests.support.videos import numbered_video

URL = "http://127.0.0.1:8000"
needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")


def example(pattern):
    return re.search(pattern, (ROOT / "README.md").read_text(), re.DOTALL)[1]


def run_shell(commands, tiny, folder):
    (folder / ".curlrc").write_text('oauth2-bearer = "first"\n')
    env = os.environ | {"CURL_HOME": str(folder), "COSMOS_GATEWAY_API_KEY": "first"}
    commands = commands.replace(URL, tiny.url).replace(".venv/bin/cosmos-gateway", COMMAND[0])
    return subprocess.check_output(["sh", "-ec", commands], cwd=folder, env=env, text=True)


@needs_curl
def test_the_shell_examples_save_videos_ask_about_one_and_print_a_plan(tiny, tmp_path):
    run_shell(example(r"```sh\n(curl .*?)```"), tiny, tmp_path)
    assert_plays_everywhere((tmp_path / "video.mp4").read_bytes())
    output = run_shell(example(r"```sh\n(\.venv/.*?)```"), tiny, tmp_path)
    assert re.match(r"(?s)best.mp4\n\s*\S.*\nThe memory plan", output)
    assert len(list(tmp_path.glob("results/*.mp4"))) == (tmp_path / "answers.csv").read_text().count("\nresults/") == 2
    assert_plays_everywhere((tmp_path / "best.mp4").read_bytes())


def test_the_python_example_renders_a_video_and_asks_about_it(demo):
    code = example(r"```python\n(.*?)```").replace(URL, demo.url)
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert re.match(r"http://\S+/content +\S", output)


def test_the_responses_example_follows_up_on_a_video(tiny, tmp_path):
    (tmp_path / "video.mp4").write_bytes(numbered_video())
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/responses.md").read_text(), re.DOTALL)[1]
    with chdir(tmp_path):
        exec(code.replace(URL, tiny.url).replace("unused", "first"), names := {})
    assert [item["type"] for item in names["second"].media] == ["video"]
    assert names["second"].usage.input_tokens_details.cached_tokens > 0


@needs_curl
def test_the_tutorials_commands_save_videos_and_get_an_answer(tiny, tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    output = run_shell("".join(block for block in blocks if "make " not in block), tiny, tmp_path)
    assert re.search(r'(?s)"status": ?"completed".*"chat.completion".*best.mp4\nThe memory plan.*draft.mp4', output)
    for name in ("video", "drone", "best", "draft"):
        assert_plays_everywhere((tmp_path / f"{name}.mp4").read_bytes())


def test_the_datasets_example_exports_four_scored_videos(tiny, tmp_path):
    commands = re.search(r"```sh\n(.*?)```", (ROOT / "docs/datasets.md").read_text(), re.DOTALL)[1]
    commands = re.sub(r"(?m)^cosmos-gateway (batch|score) ", rf"\g<0>--url {URL} ", commands)
    commands = commands.replace("--min-score 0.1", "--min-score 0")  # Random weights give any score.
    run_shell(commands.replace("cosmos-gateway", ".venv/bin/cosmos-gateway"), tiny, tmp_path)
    assert len(list(tmp_path.glob("dataset/train/*/*.mp4"))) == 4
    assert "| Scored by | No score" not in (tmp_path / "dataset/README.md").read_text()


def test_the_examples_of_the_api_reference_run(demo):
    replies = run_examples(demo)
    # The other routes build their replies from their schemas.
    for route, schema in (
        ("chat/completions", ChatCompletion),
        ("completions", Completion),
        ("responses", StoredResponse),
    ):
        schema.model_validate(replies[f"/v1/{route}"].json())
