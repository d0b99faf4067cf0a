"""Several engines in one server, with real processes."""

import json

from tests.doubles.launch import gateway_with_doubles, json_lines, renders
from tests.support.gateway import eventually

SETTINGS = """
[[reasoners]]
model = "acme/reasoner"
devices = [0]
[[reasoners]]
model = "acme/reasoner"
name = "tight"
devices = [3]
gpu_memory_utilization = 0.3
args = { fits_sequences = 16 }

[[generators]]
model = "acme/generator"
devices = [1, 2]
[[generators]]
model = "acme/generator"
name = "tiled"
devices = [3]
default_num_frames = 5
args = { fits_only_tiled = true }
"""
FROM_THE_FILE = {f"COSMOS_GATEWAY_{name}": "" for name in ("REASONER", "GENERATOR", "DEFAULT_NUM_FRAMES")}


def test_listed_models_start_on_their_gpus_and_fewer_workers_finish_their_jobs(tmp_path):
    (tmp_path / "fleet.toml").write_text(SETTINGS)
    with gateway_with_doubles(
        tmp_path, "--config", "fleet.toml", env=FROM_THE_FILE | {"DOUBLE_GPUS": "4x80GiB"}
    ) as first:
        jobs = [first.submit("wait for restart", num_frames=1) for _ in range(2)]
        assert [first.ready().answer(model=name)["model"] for name in (None, "tight")] == ["acme/reasoner", "tight"]
        assert first.finished(first.submit(model="tiled"))["num_frames"] == 5
        eventually(lambda: len(renders(first)) == 3)
        first.kill()

    assert sorted(render["gpu"] for render in renders(first)) == ["GPU-1", "GPU-2", "GPU-3"]
    specs = json_lines(tmp_path / "reasoners.jsonl")
    assert [(spec["devices"], spec["arguments"].get("max_num_seqs")) for spec in specs] == [
        (["GPU-0"], None),
        (["GPU-3"], 32),
        (["GPU-3"], 16),
    ]
    assert "tiled started with: --generator-vae-use-tiling" in first.log

    (tmp_path / "restart").touch()
    with gateway_with_doubles(
        tmp_path, "--generator-replicas", "1", env={"COSMOS_GATEWAY_WORKER_TIMEOUT_SECONDS": "3"}
    ) as second:
        assert [second.finished(job)["status"] for job in jobs] == ["completed"] * 2


def test_an_engine_that_runs_out_of_memory_twice_ends_the_server(tmp_path):
    env = {"COSMOS_GATEWAY_REASONER_ARGS": json.dumps({"fits_sequences": 1})}
    gateway = gateway_with_doubles(tmp_path, "--generator", "none", env=env)
    assert gateway.process.wait(30) == 1
    assert "ran out of memory again with --max-model-len 2048 --max-num-seqs 16" in gateway.log
    assert len(json_lines(tmp_path / "reasoners.jsonl")) == 2
