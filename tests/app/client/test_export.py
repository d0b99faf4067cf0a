"""`export`. tests/loaders opens the LeRobot format with LeRobot itself."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.doubles.launch import json_lines
from tests.support.commands import invoke
from tests.support.datasets import loaded, rendered_batch
from tests.support.environments import python_with

LOAD = """
import datasets, json, sys
both = {}
for kind, feature in (("video", datasets.Video), ("image", datasets.Image)):
    (split, rows), = datasets.load_dataset(kind + "folder", data_dir=f"{sys.argv[1]}/{kind}s").items()
    both[kind] = [split, list(rows.cast_column(kind, feature(decode=False)))]
print(json.dumps(both))
"""


@pytest.fixture(scope="module")
def rendered(gateway, tmp_path_factory):
    return rendered_batch(gateway, tmp_path_factory.mktemp("batch"))


@pytest.fixture
def export(rendered, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(rendered, "out")
    return lambda flags, status=0: invoke(None, f"export out {flags}", status).stderr


def edit_manifest(row_id, change):
    lines = [change(line) if row_id in (line["id"], None) else line for line in json_lines(Path("out/manifest.jsonl"))]
    Path("out/manifest.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))


def exported(folder):
    return {row["id"]: row for row in pq.read_table(f"{folder}/train/metadata.parquet").to_pylist()}


def test_datasets_loads_the_videos_and_the_images_with_their_columns(export, tmp_path):
    said = export("--format videofolder --out sets/videos")
    assert (
        "1 below the row's min_score, 1 of type image (see --format imagefolder), 1 of type question, 1 failed" in said
    )
    export("--format ImageFolder --out sets/images")
    both = loaded(python_with("datasets", "datasets==5.2.0\npillow\n"), LOAD, tmp_path / "sets")
    (split, videos), (_, (image,)) = both["video"], both["image"]
    assert (split, [row["id"] for row in videos]) == ("train", ["test-drive", "turn", "again", "good"])
    for row in videos:
        assert Path(row["video"]["path"]).read_bytes() == Path(f"out/{row['id']}.mp4").read_bytes()
    expected = {"prompt": 'Zoë\'s "cup" | falls', "seed": 230, "model": "acme/generator", "revision": "double"}
    expected |= {"approximations": [], "scored_by": "acme/reasoner", "faces_blurred": False}
    assert videos[3].items() >= expected.items()
    assert [row["score"] for row in videos] == [None, None, None, pytest.approx(0.9, abs=0.02)]
    assert (videos[0]["metadata"], image["seed"]) == ([{"name": "scene", "value": "dock"}], 100)

    card = Path("sets/videos/README.md").read_text()
    for words in ("This data is generated", "model-labelled", "| `acme/generator`, revision `double` | 4 |"):
        assert words in card
    assert "| Scored by | `acme/reasoner` | 1 |" in card
    assert "| Faces | Not blurred" in card


def test_min_score_takes_later_scores_unless_the_video_has_changed(export, gateway):
    export("--format videofolder --out all --min-score 0")
    assert len(exported("all")) == 5
    assert "3 with no score" in export("--format videofolder --out high --min-score 0,15")
    assert list(exported("high")) == ["good", "weak"]
    invoke(gateway, "score out")
    shutil.copy("out/weak.mp4", "out/again.mp4")
    export("--format videofolder --out scored --min-score 0.01")
    assert list(exported("scored")) == ["test-drive", "turn", "good", "weak"]
    invoke(gateway, "score out --criteria 'Is it dark?'")
    export("--format videofolder --out dark --min-score 0")
    dark, plain = exported("dark")["weak"], exported("scored")["weak"]
    assert (dark["criteria"], plain["criteria"], dark["score"] > plain["score"]) == ("Is it dark?", None, True)


def test_it_fills_the_folder_that_is_there_and_clears_what_a_killed_run_left(export):
    Path("here/.cosmos-part/dataset/train").mkdir(parents=True)
    inode = Path("here").stat().st_ino
    export("--format videofolder --out here")
    assert (sorted(path.name for path in Path("here").iterdir()), Path("here").stat().st_ino) == (
        ["README.md", "train"],
        inode,
    )


def test_a_manifest_of_an_earlier_release_says_what_it_did_not_record(export):
    later = ("revision", "approximations", "guardrails", "quality", "mode", "reasoner", "min_score", "min_score_met")
    edit_manifest(None, lambda line: {name: value for name, value in line.items() if name not in later})
    export("--format videofolder --out old")
    assert [exported("old")["good"][name] for name in ("seed", "revision", "faces_blurred")] == [230, None, None]
    assert "| Faces | Not recorded | 5 |" in Path("old/README.md").read_text()


@pytest.mark.parametrize("has_state", [False, True])
def test_rows_with_actions_become_episodes(export, has_state):
    edit_manifest(None, lambda line: line | ({"joint_position": [0] * 7} if has_state else {}))
    assert "3 with no actions" in export("--format lerobot --out robot")
    info, stats = (json.loads(Path(f"robot/meta/{name}.json").read_text()) for name in ("info", "stats"))
    assert [info[name] for name in ("robot_type", "total_episodes", "total_frames", "total_tasks")] == ["av", 3, 24, 2]
    assert info["features"]["action"]["info"] == {"normalized": not has_state}
    assert ("are not normalised" in Path("robot/README.md").read_text()) == has_state
    frames = pq.read_table("robot/data").to_pydict()
    assert [action[:2] for action in frames["action"]] == [
        [s, n] for s, k in ((7, 8), (8, 4), (9, 12)) for n in range(k)
    ]
    assert (frames["index"], frames["task_index"]) == (list(range(24)), [0] * 8 + [1] * 4 + [0] * 12)
    assert stats["action"]["std"] == pytest.approx(np.std(frames["action"], 0))
    episodes = pq.read_table("robot/meta/episodes").to_pylist()
    assert [(it["seed"], it["dataset_from_index"], it["length"]) for it in episodes] == [
        (7, 0, 8),
        (8, 8, 4),
        (9, 12, 12),
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"domain_name": "camera_pose"}, "one embodiment, but test-drive has av, and turn has camera_pose"),
        ({"fps": 10}, "one fps, but test-drive has 24.0, and turn has 10"),
        ({"size": "32x32"}, "one size"),
        ({"joint_position": [0] * 7}, "one normalised_actions"),
        ({"action_fps": 10}, "turn has action_fps 10 and fps 24"),
        ({"files": ["good.mp4"]}, "good.mp4 is not the video that was rendered"),
        ({"files": ["../out/turn.mp4"]}, "Line 2 of out/manifest.jsonl is not as `batch` wrote it"),
    ],
)
def test_what_does_not_fit_is_refused_and_leaves_nothing(export, tmp_path, change, cause):
    edit_manifest("turn", lambda line: line | change)
    assert cause in export("--format lerobot --out robot", 2)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_actions_whose_frames_are_not_certain_are_left_out(export):
    edit_manifest("turn", lambda line: line | {"num_frames": 4})
    assert "1 without exactly one frame more than actions" in export("--format lerobot --out robot")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--out out", "replaces nothing"),
        ("--out new --min-score 1", "nothing to export"),
        ("--out new --min-score 80", "min_score"),
        ("--out new --min-score nan", "min_score"),
    ],
)
def test_a_mistake_is_named(export, flags, cause):
    assert (cause in export(f"--format videofolder {flags}", 2), Path("new").exists()) == (True, False)
