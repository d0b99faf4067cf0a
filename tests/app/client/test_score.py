import json
from pathlib import Path

import pytest
from PIL import Image

from tests.doubles.launch import json_lines
from tests.support.commands import invoke
from tests.support.media import saved, video_of


def grey(value):
    return Image.new("RGB", (64, 64), (value,) * 3)


@pytest.fixture
def score(gateway, tmp_path, monkeypatch):
    """Gives the result, and how many files the reasoner was asked about."""
    monkeypatch.chdir(tmp_path)

    def judged():
        return sum("physically" in line["question"] for line in json_lines(gateway.data_dir.parent / "questions.jsonl"))

    def run(line, status=0):
        before = judged()
        return invoke(gateway, f"score {line}", status), judged() - before

    return run


def scores_in(path):
    return {line["file"]: line["score"] and round(line["score"], 1) for line in json_lines(Path(path))}


def test_a_folder_is_scored_past_a_broken_file_and_only_what_changed_is_scored_again(score):
    Path("clips/night").mkdir(parents=True)
    Path("clips/a.MP4").write_bytes(video_of([grey(205)] * 5))
    Path("clips/night/b.png").write_bytes(saved(grey(55)))
    Path("clips/broken.mp4").write_text("no video")
    Path("clips/notes.txt").touch()
    result, judged = score("clips clips/a.MP4", 1)
    assert scores_in("scores.jsonl") == {"clips/a.MP4": 0.8, "clips/broken.mp4": None, "clips/night/b.png": 0.2}
    assert (judged, "clips/broken.mp4: video: " in result.stderr, "(.txt)" in result.stderr) == (2, True, True)
    bins = {line.split()[0]: line.split() for line in result.stdout.splitlines()}
    assert (bins["0.2-0.3"][1], bins["0.2-0.3"][-2:], bins["0.3-0.4"][-2:]) == ("1", ["2", "(100%)"], ["1", "(50%)"])

    Path("clips/broken.mp4").unlink()
    Path("clips/night/b.png").write_bytes(saved(grey(128)))
    with Path("scores.jsonl").open("a") as file:
        file.write('{"file": "cut')
    assert (score("clips")[1], scores_in("scores.jsonl")["clips/night/b.png"]) == (1, 0.5)
    assert score("clips")[1] == 0
    assert score("clips --criteria 'Is it dark?'")[1] == 2
    score("clips --criteria 'fail judging'", 1)
    assert (score("clips")[1], score("clips --criteria 'Is it dark?'")[1]) == (0, 0)
    Path("clips/manifest.jsonl").write_text('{"clip": "a.MP4"}\n')
    assert score("clips")[1] == 0


def test_a_batch_is_scored_by_its_own_prompts_and_its_takes_are_not_judged_again(score, gateway):
    Path("rows.csv").write_text(
        "id,type,prompt,seed,best_of,n\na,,one,52\nb,,two,205,1\nc,image,three,128,,2\nd,,forbidden\n"
    )
    invoke(gateway, "batch rows.csv --out out --set steps=2", 1)
    result, judged = score("out -o all.jsonl")
    assert scores_in("out/scores.jsonl") == {"a.mp4": 0.2, "b.mp4": 0.8, "c-1.png": 0.5, "c-2.png": 0.5}
    assert scores_in("all.jsonl") == {f"out/{name}": value for name, value in scores_in("out/scores.jsonl").items()}
    assert (judged, "Left out of out: 1 failed." in result.stderr, Path("scores.jsonl").exists()) == (3, True, False)
    lines = {line["file"]: line for line in json_lines(Path("out/scores.jsonl"))}
    assert (lines["a.mp4"]["asked"], lines["a.mp4"]["scores"].keys()) == ({"prompt": "one"}, {"physics", "prompt"})
    assert lines["b.mp4"]["model"] == lines["a.mp4"]["model"] == "acme/reasoner"

    assert (score("out/a.mp4")[1], score(".")[1], Path("scores.jsonl").exists()) == (0, 0, False)
    job = json_lines(Path("out/manifest.jsonl"))[0]["job"]
    score(f"{job} -o id.jsonl")
    assert scores_in("id.jsonl") == {job: 0.2}


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("b.png", 2, "no file or folder 'b.png'"),
        ("a.png -o mine.jsonl", 2, "holds something other"),
        ("a.png -o text.jsonl", 2, "holds something other"),
        ("a.png -o a.png", 2, "should end in .jsonl"),
        ("a.png --prompt ' '", 2, "--prompt is empty"),
        ("a.png --model nobody", 1, "nobody"),
        ("a.png --model acme/generator", 1, "Error: "),
    ],
)
def test_a_mistake_is_named_and_costs_no_file(score, line, status, cause):
    files = {"a.png": saved(grey(1)), "mine.jsonl": json.dumps({"file": "a"}).encode(), "text.jsonl": b"my notes"}
    for name, content in files.items():
        Path(name).write_bytes(content)
    assert cause in score(line, status)[0].stderr
    assert {name: Path(name).read_bytes() for name in files} == files
