"""The double answers with the request that it got, unless it is told what to say."""

import json
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from app.client.ask.question import read_prompts
from tests.doubles.checkpoints import reasoner_folder
from tests.doubles.launch import DOUBLES, json_lines
from tests.support.gateway import ROOT
from tests.support.media import disc, saved
from tests.support.videos import numbered_video


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("VLLM_LOGGING_LEVEL", "ERROR")
    Path("a clip.mp4").write_bytes(numbered_video())
    Path("b.png").write_bytes(saved(disc("red")))
    Path("prompt.yaml").write_text("system_prompt: Be brief.\nuser_prompt: |\n  What happens?\n")


def in_a_process(flags):
    ran = subprocess.run([*DOUBLES, "ask", *shlex.split(flags)], capture_output=True, text=True, timeout=60)
    assert ran.returncode == 0, ran.stderr
    return ran


@pytest.fixture
def ask(gateway, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    return lambda flags: CliRunner().invoke(cli, ["ask", "--url", gateway.url, *shlex.split(flags)])


def test_it_sends_a_running_gateway_what_the_flags_say_and_leaves_no_files(gateway):
    before = list(gateway.sdk.files.list())
    flags = "--videos 'a clip.mp4' --images b.png --prompt prompt.yaml --fps 0.5 --timestamp --reasoning --seed 3 -v"
    ran = in_a_process(f"--url {gateway.url}/v1 {flags}")
    echo = json.loads(ran.stdout)
    system, user = echo["request"]["messages"]
    assert system["content"].startswith("Be brief.")
    assert [part.get("text", "")[:13] for part in user["content"]] == ["", "", "What happens?", "\n\nThink befor"]
    assert (echo["request"]["seed"], echo["seen"][0], echo["seen"][1]["shape"]) == (3, [256, 256], [4, 64, 96, 3])
    assert "a clip.mp4: 4 frames from 0 to 6 s" in ran.stderr
    assert list(gateway.sdk.files.list()) == before


def test_on_its_own_engine_the_answer_alone_goes_to_standard_output(tmp_path):
    reasoner_folder(tmp_path / "mine")
    ran = in_a_process("--model mine --videos 'a clip.mp4' --question 'say <think>why</think>yes' --max-num-seqs 2")
    assert (ran.stdout, ran.stderr.strip()) == ("yes\n", "why")
    assert json_lines(tmp_path / "reasoners.jsonl")[0]["arguments"] == {"max_num_seqs": 2}


def test_windows_have_absolute_times_and_a_second_run_does_only_what_is_missing(ask):
    flags = "--videos 'a clip.mp4' --question Q --fps 1 --window 3s --overlap 1s -o out.jsonl"
    output = Path("out.jsonl")
    assert ask(flags).exit_code == 0
    whole, lines = output.read_text(), json_lines(output)
    assert [(line["start"], line["end"]) for line in lines] == [(0, 3), (2, 5), (4, 7), (6, 8)]
    assert lines[2]["media"][0]["timestamps"] == [4, 5, 6]
    assert json.loads(lines[2]["answer"])["seen"][0]["numbers"] == [40, 50, 60]

    output.write_text(whole[: whole.index('"start": 4')])
    assert "2 of 4 windows are in out.jsonl" in ask(flags).stderr
    assert output.read_text() == whole
    assert "another question" in ask(flags.replace("Q", "Other")).stderr
    assert "a run with --window" in ask("--question Q -o out.jsonl").stderr
    Path("a clip.mp4").write_bytes(numbered_video(count=1))
    assert "has changed" in ask(flags).stderr
    assert output.read_text() == whole


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_schema_becomes_the_response_format(ask, wrapped):
    form = {"type": "json_schema", "json_schema": {"schema": {"type": "boolean"}}}
    Path("schema.json").write_text(json.dumps(form if wrapped else {"type": "boolean"}))
    assert ask("--question Q --schema schema.json -o out.txt").exit_code == 0
    sent = json.loads(Path("out.txt").read_text())["request"]["response_format"]
    assert sent["json_schema"]["schema"] == {"type": "boolean"}


def test_a_sliver_at_the_end_joins_the_last_window(ask):
    assert ask("--videos 'a clip.mp4' --question 'say a' --window 3.99 -o out.jsonl").exit_code == 0
    assert [line["end"] for line in json_lines(Path("out.jsonl"))] == [3.99, 8]


def test_a_prompt_that_yaml_cuts_at_a_hash_earns_a_warning(caplog):
    Path("prompt.yaml").write_text("user_prompt: Is box #3 there?")
    assert read_prompts(Path("prompt.yaml"), None) == ("", "Is box")
    assert "put the text in quotes" in caplog.text


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--images b.png", "nothing to ask"),
        ("--question Q --videos missing.mp4", "no file 'missing.mp4'"),
        ("--question Q --videos prompt.yaml", "prompt.yaml: "),
        ("--prompt b.png", "is not text"),
        ("--question Q --temperature 9", "temperature"),
        ("--question Q --model other", "'other' is not served"),
        ("--question Q --max-model-len 5", "--max-model-len sets up an engine"),
        ("--question Q --overlap 1s", "without --window"),
        ("--question Q --videos 'a clip.mp4' --window soon", "such as 30s"),
        ("--question Q --videos 'a clip.mp4' --window 2 --overlap 2", "longer than --overlap"),
        ("--question Q --videos 'a clip.mp4' --window 2 -o prompt.yaml", "Line 1 of prompt.yaml is not an answer"),
        ("--question 'hit a bug'", "Its log has the cause"),
    ],
)
def test_a_mistake_names_the_cause(ask, flags, cause):
    result = ask(flags)
    assert result.exit_code != 0
    assert cause in result.stderr
