import json
from collections import Counter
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
    assert [line["min_score_met"] for line in manifest] == [None, False]


def test_rejected_rows_are_tried_again_with_new_seeds_and_nothing_is_deleted(batch, gateway):
    """The double scores a take by its seed."""
    rows = (
        "id,type,prompt,seed,best_of,min_score\ngood,,a,250,1,0.7\nweak,,b,1,1,0.7\nnever,image,c,2,1,1\nfree,,d,3,,\n"
    )
    result, first, _ = batch(rows)
    assert [line["min_score_met"] for line in first] == [True, False, False, None]
    assert [gateway.job({"id": first[row]["job"]})["min_score_met"] for row in (0, 1, 3)] == [True, False, None]
    assert "1 of 3 rows with a min_score were accepted, and 2 rejected" in result.stderr

    result, manifest, rendered = batch(rows, flags="--retry-rejected 6")
    weak, never = ([line for line in manifest if line["line"] == number] for number in (3, 4))
    assert [line["min_score_met"] for line in weak] == [False] * (len(weak) - 1) + [True]
    assert [line["id"] for line in never] == ["never", *(f"never+r{number}" for number in range(1, 7))]
    assert (never[2]["retry"], never[2]["retry_of"], len({line["seed"] for line in never})) == (2, "never", 7)
    assert rendered == ["b"] * (len(weak) - 1) + ["c"] * 6
    assert "2 of 3 rows with a min_score were accepted, and 1 rejected" in result.stderr
    assert [line for line in manifest if "retry" not in line] == first
    assert all(Path("out", *line["files"]).is_file() for line in manifest)
    for flags in ("--retry-rejected 6", ""):
        assert batch(rows, flags=flags)[1:] == (manifest, [])


def test_repeats_share_no_seed_and_a_higher_count_renders_only_the_new_ones(batch):
    rows = "id,type,prompt,seed,best_of,n\na,,one,10,,\nb,,two,20,2,\nc,image,three,30,,2\n"
    rows += "d,,four,,,\ne,question,say yes\n"
    batch(rows)
    result, manifest, rendered = batch(rows, flags="--repeat 3")
    assert [line["id"] for line in manifest[:3]] == ["a", "a+s2", "a+s3"]
    assert [(line["source_id"], line["repeat"], line["seed"]) for line in manifest[:3]] == [
        ("a", number, 9 + number) for number in (1, 2, 3)
    ]
    assert [take["seed"] for line in manifest[3:6] for take in line["candidates"]] == list(range(20, 26))
    assert [image["seed"] for line in manifest[6:9] for image in line["pictures"]] == list(range(30, 36))
    assert (len({line["seed"] for line in manifest[9:12]}), len(manifest)) == (3, 13)
    assert Counter(rendered) == {"one": 2, "two": 4, "three": 4, "four": 2}
    assert "Each question is asked once" in result.stderr


def test_variations_are_written_once_and_name_their_row(batch, gateway):
    def questions():
        asked = json_lines(gateway.data_dir.parent / "questions.jsonl")
        return [line["question"] for line in asked if line["stage"] == "varying" and "a dock" in line["question"]]

    rows, flags = "id,prompt,seed\ndock,a dock,5\n", "--vary 'weather, lighting' --variations"
    _, first, rendered = batch(rows, flags=f"{flags} 2")
    assert rendered == ["a dock in weather number 1", "a dock in weather number 2"] == [it["prompt"] for it in first]
    origin = {"id": "dock+v2", "source_id": "dock", "source_prompt": "a dock", "variation": 2}
    assert first[1].items() >= (origin | {"varied_by": "acme/reasoner"}).items()
    assert all("change only this: weather, lighting." in question for question in questions())

    with Path("out/.batch/variations.jsonl").open("a") as file:
        file.write('{"source_id": "cut')
    _, second, rendered = batch(rows, flags=f"{flags} 3 --repeat 2")
    assert [line["id"] for line in second[:4]] == ["dock+v1", "dock+v1+s2", "dock+v2", "dock+v2+s2"]
    assert ({line["source_id"] for line in second}, len(rendered), len(questions())) == ({"dock"}, 4, 3)
    assert (batch(rows, flags=f"{flags} 3 --repeat 2")[1:], len(questions())) == ((second, []), 3)
    shown = batch(rows, flags=f"{flags} 4 --dry-run")[0].stdout.splitlines()
    assert [json.loads(line)["fields"]["prompt"] for line in shown[2:]] == ["a dock in weather number 3", "a dock"]


def test_a_variation_that_cannot_be_written_fails_alone(batch):
    result, manifest, rendered = batch('id,prompt\na,stubborn\nb,"{""scene"": 1}"\n', 1, "--variations 2")
    assert [(line["id"], line["status"]) for line in manifest] == [
        ("a+v1", "completed"),
        ("a+v2", "failed"),
        ("b", "invalid"),
    ]
    assert (manifest[1]["error"]["code"], rendered) == ("variation_failed", ["stubborn in weather number 1"])
    assert "Line 3: prompt: --variations takes a prompt in plain words" in result.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [("--vary rain", "goes with --variations"), ("--retry-rejected 1", "needs rows with a min_score")],
)
def test_a_flag_that_would_do_nothing_is_refused(batch, flags, cause):
    assert cause in batch("prompt\na cup\n", 2, flags)[0].stderr


def test_retries_name_the_fault_of_the_only_row_with_a_min_score(batch):
    result = batch("prompt,min_score\na cup,\na bowl,100\n", 2, "--retry-rejected 1")[0]
    assert "Line 3: min_score" in result.stderr


def test_a_lost_image_is_fetched_again_and_a_failed_one_rendered_again(batch):
    rows = "id,type,prompt\na,image,a cup\nb,image,forbidden\n"
    _, first, _ = batch(rows, 1)
    Path("out/a.png").unlink()
    _, second, rendered = batch(rows, 1)
    assert (rendered, second[0], Path("out/a.png").exists()) == (["forbidden"], first[0], True)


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


def test_a_run_says_what_it_replaces_and_what_leaves_the_manifest(batch):
    batch("id,prompt\na,one\nb,two\n", flags="--repeat 2")
    said = batch("id,prompt\na,changed\nb,two\n")[0].stderr
    assert ("whose results are replaced: 1." in said, "and so any export: 2." in said) == (True, True)
    assert "Warning" not in batch("id,prompt\na,changed\nb,two\n")[0].stderr


def test_a_rows_reasoner_may_be_named_for_its_variations_alone(batch):
    _, [line], _ = batch("prompt,reasoner\na yard,gpt-4o\n", flags="--variations 1")
    assert (line["status"], line["varied_by"]) == ("completed", "acme/reasoner")
