import json
from pathlib import Path

import pytest

from tests.doubles.launch import json_lines, renders
from tests.support.commands import invoke
from tests.support.media import disc, saved


@pytest.fixture
def batch(gateway, tmp_path, monkeypatch):
    """Gives the result, the manifest, and the prompts that were rendered."""
    monkeypatch.chdir(tmp_path)
    Path("job").mkdir()
    Path("job/a.png").write_bytes(saved(disc("red")))

    def run(rows, status=0, flags=""):
        Path("job/rows.csv").write_text(rows)
        before = len(renders(gateway))
        result = invoke(gateway, f"batch job/rows.csv --out out --set steps=2 {flags}", status)
        prompts = sorted(render["prompt"] for render in renders(gateway)[before:])
        return result, json_lines(Path("out/manifest.jsonl")), prompts

    return run


def test_rows_of_each_type_go_on_past_bad_ones_and_a_failed_one_is_tried_again(batch, gateway):
    rows = (
        "id,type,prompt,question,image,action_mode,domain_name,seed,notes\n"
        "drive,,drive on,,a.png,policy,av,,keep\n"
        "typo,,a cup,,,,,x\n"
        "still,image,a cup,,,,,5\n"
        "blocked,,forbidden\n"
        "why,,,say yes,a.png\n"
        "again,,,say no,a.png\n"
    )
    files_before = list(gateway.sdk.files.list())
    result, manifest, _ = batch(rows, 1)
    drive, typo, still, blocked, why, again = manifest
    assert [line["line"] for line in manifest] == [2, 3, 4, 5, 6, 7]
    assert (drive["files"], drive["notes"]) == (["drive.mp4", "drive.actions.json"], "keep")
    assert (
        drive["action"]
        == json.loads(Path("out/drive.actions.json").read_text())
        == gateway.job({"id": drive["job"]})["action"]
    )
    assert (typo["status"], blocked["error"]["code"]) == ("invalid", "content_policy_violation")
    assert (still["files"], still["seed"]) == (["still.png"], 5)
    assert (why["answer"], again["answer"], Path("out/why.txt").read_text()) == ("yes", "no", "yes\n")
    assert "Line 3: seed" in result.stderr
    assert "Line 5: The guardrails blocked" in result.stderr
    assert "4 completed, 1 failed, 1 invalid" in result.stderr
    assert list(gateway.sdk.files.list()) == files_before

    _, second, rendered = batch(rows, 1)
    assert rendered == ["forbidden"]
    assert [line["id"] for line, old in zip(second, manifest, strict=True) if line != old] == ["blocked"]


def test_a_second_run_renders_only_new_and_edited_rows_and_fetches_lost_files(batch):
    _, first, rendered = batch("id,prompt\n,twin\n,twin\na,old\n")
    assert rendered == ["old", "twin", "twin"]
    lost = Path("out", first[1]["files"][0])
    content = lost.read_bytes()
    lost.unlink()
    Path("out/manifest.jsonl").unlink()
    with Path("out/.batch/journal.jsonl").open("a") as journal:
        journal.write('["cut off", {"finger')
    _, second, rendered = batch("Prompt;ID\nadded\nedited;a\ntwin\ntwin\n")
    assert (rendered, lost.read_bytes()) == (["added", "edited"], content)
    assert [line["job"] for line in second[2:]] == [line["job"] for line in first[:2]]


def test_the_manifest_has_the_scores_of_videos_and_images(batch):
    _, manifest, _ = batch("type;prompt;seed;best_of;min_score\nvideo;a cup;100;2;\nimage;a cup;200;2;0,99\n")
    for line, winner in zip(manifest, (101, 201), strict=True):
        assert line["score"] == pytest.approx(winner / 256, abs=0.02)
        assert [(take["seed"], take["winner"]) for take in line["candidates"]] == [(winner - 1, False), (winner, True)]
        assert (line["seed"], line["candidates"][0]["scores"].keys()) == (winner, {"physics", "prompt"})
    assert "min_score" in manifest[1]["warnings"][0]


def test_it_overwrites_no_file_that_it_did_not_make(batch, gateway):
    Path("out").mkdir()
    Path("out/a.mp4").write_text("mine")
    for _ in range(2):
        result, _, rendered = batch("id,prompt\na,a cup\n", 1)
        assert "a.mp4: this row did not make it" in result.stderr
        assert (rendered, Path("out/a.mp4").read_text()) == ([], "mine")
    Path("job/manifest.jsonl").write_text('{"prompt": "mine"}')
    assert "is not from a batch" in invoke(gateway, "batch job/manifest.jsonl --out job", 2).stderr


def test_a_dry_run_shows_the_rows_and_does_nothing(batch, gateway):
    result, _, rendered = batch("id;prompt;fps\na;a cup;12,5\n", flags="--dry-run")
    assert (json.loads(result.stdout)["fields"]["fps"], rendered, Path("out").exists()) == ("12.5", [], False)
    assert "No batch has run in out" in invoke(gateway, "batch --out out --cancel", 2).stderr
