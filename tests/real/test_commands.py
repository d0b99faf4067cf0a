from pathlib import Path

import pyarrow.parquet as pq

from tests.doubles.launch import json_lines
from tests.support.commands import invoke
from tests.support.media import decoded, disc, saved


def test_generate_and_batch_on_the_real_engines(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.png").write_bytes(saved(disc("green")))
    invoke(demo, "generate 'A ball rolls' --image a.png --size 64x64 --frames 5 --steps 2 -o x.mp4")
    assert len(decoded(Path("x.mp4").read_bytes())) == 5

    Path("rows.csv").write_text(
        "id,type,prompt,image\nstill,image,A cup,\nwhy,question,What color is the circle?,a.png\n"
    )
    invoke(demo, "batch rows.csv --out out --set steps=2 --set temperature=0 --set max_tokens=16")
    still, why = json_lines(Path("out/manifest.jsonl"))
    assert Path("out", *still["files"]).read_bytes().startswith(b"\x89PNG")
    assert "green" in why["answer"].lower()


def test_from_a_row_to_scored_datasets_on_the_real_engines(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.png").write_bytes(saved(disc("green", (64, 64))))
    Path("rows.csv").write_text(
        "id,prompt,image,action_mode,domain_name,frames\ncar,A car turns left,a.png,policy,av,5\n"
    )
    invoke(demo, "batch rows.csv --out out --set steps=2 --set size=64x64 --variations 1 --vary weather")
    (line,) = json_lines(Path("out/manifest.jsonl"))
    assert line["prompt"] != line["source_prompt"] == "A car turns left"
    invoke(demo, "score out")
    invoke(None, "export out --format lerobot --out robot")
    (episode,) = pq.read_table("robot/meta/episodes").to_pylist()
    assert (episode["tasks"], episode["length"], 0 < episode["score"] < 1) == ([line["prompt"]], 4, True)
    assert pq.read_table("robot/data")["action"].to_pylist() == line["action"]["data"]
