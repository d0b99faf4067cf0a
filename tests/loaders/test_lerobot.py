"""LeRobot itself opens an export. It needs Python 3.12 and gigabytes of PyTorch, so CI leaves this out."""

import sys

import pytest

from tests.support.commands import invoke
from tests.support.datasets import loaded, rendered_batch
from tests.support.environments import python_with

LOAD = """
import json, sys, torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset

camera = "observation.images.main"
dataset = LeRobotDataset("local/generated", root=sys.argv[1], video_backend="pyav")
frames = [[int(it["episode_index"]), it["task"], it["action"][:2].tolist(), float(it[camera].mean())] for it in dataset]
ahead = {"action": [step / dataset.fps for step in range(3)]}
last = LeRobotDataset("local/generated", root=sys.argv[1], video_backend="pyav", episodes=[1], delta_timestamps=ahead)
batch = next(iter(torch.utils.data.DataLoader(last, batch_size=4)))
shapes = [list(it.shape) for it in (batch[camera], batch["action"], dataset.meta.stats[camera]["mean"])]
print(json.dumps({"frames": frames, "shapes": shapes, "padding": batch["action_is_pad"][-1].tolist()}))
"""


@pytest.mark.timeout(1800)
def test_each_frame_has_its_own_action(gateway, tmp_path):
    assert sys.version_info >= (3, 12), "LeRobot needs a newer Python: make test-loaders PYTHON=python3.12"
    invoke(None, f"export {rendered_batch(gateway, tmp_path)} --format lerobot --out {tmp_path}/robot")
    found = loaded(python_with("lerobot", "lerobot[dataset]==0.7.1\n"), LOAD, tmp_path / "robot")
    episodes = (("count from the dock", 7, 8), ("count in a bend", 8, 4), ("count from the dock", 9, 12))
    assert found["frames"] == [
        [episode, task, [seed, frame], pytest.approx(12 * frame / 255, abs=4 / 255)]
        for episode, (task, seed, length) in enumerate(episodes)
        for frame in range(length)
    ]
    assert (found["shapes"], found["padding"]) == ([[4, 3, 48, 64], [4, 3, 9], [3, 1, 1]], [False, True, True])
