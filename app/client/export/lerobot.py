"""Writes videos with actions as the episodes of a LeRobot dataset, in its format v3.0."""

import json
import math
import shutil
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from app.client.export.columns import COLUMNS, columns_of, in_groups
from app.client.export.statistics import SAMPLED_VIDEOS, ActionStatistics, pixel_statistics
from app.client.gateway import Json
from app.client.manifest import Sample
from app.client.spill import Spilled
from app.config.settings import SettingsError

CAMERA = "observation.images.main"
FILES_IN_A_CHUNK, EPISODES_IN_A_TABLE = 1000, 250
CHUNKED = "chunk-{chunk_index:03d}/file-{file_index:03d}"
DATA_PATH, VIDEO_PATH = f"data/{CHUNKED}.parquet", f"videos/{{video_key}}/{CHUNKED}.mp4"
INDEXES = ("frame_index", "episode_index", "index", "task_index")
# LeRobot reads the tasks with pandas, and expects their text as the index.
TASK_COLUMN = {"name": "task", "field_name": "task", "pandas_type": "unicode", "numpy_type": "object", "metadata": None}
FOR_PANDAS = json.dumps({"index_columns": ["task"], "column_indexes": [], "columns": [TASK_COLUMN]})
TASKS = pa.schema({"task_index": pa.int64(), "task": pa.string()}, {"pandas": FOR_PANDAS})
UNITS = {
    False: "**The actions are not normalised.** Each is seven joint positions in radians, and the gripper from 0 "
    "(open) to 1 (closed).",
    True: "**The actions are normalised as the generator's training data was.** They are the model's own values. A "
    "checkpoint does not record its statistics, so the export has not undone them: do not send these numbers to a "
    "robot as they are.",
}
ABOUT = """\
## Episodes

Each episode is one video of `{robot}` at {fps} fps, with {width} numbers in an action. A frame has the action that
leads to the next frame, so a video's last frame is not part of its episode. An episode's task is its prompt. There is
no `observation.state`. The tables under `meta/episodes` have each episode's seed, model and score.

{units}

## Loading

```python
from lerobot.datasets.lerobot_dataset import LeRobotDataset

dataset = LeRobotDataset("local/generated", root="path/to/this/folder")
```
"""


class Layout(NamedTuple):
    """What all the episodes of a dataset have in common. The names are for an error's message."""

    embodiment: str
    action_width: int
    normalised_actions: bool
    fps: float
    size: str

    @classmethod
    def of(cls, line: Json) -> "Layout":
        action = line["action"]
        embodiment = line.get("domain_name") or f"domain {action['domain_id']}"
        # Only a policy that is given the robot's state answers in the robot's units.
        return cls(embodiment, action["raw_action_dim"], "joint_position" not in line, line["fps"], line["size"])


def unfit(sample: Sample) -> str | None:
    if not (action := sample.line.get("action")):
        return "with no actions"
    # With any other count, the manifest does not tell whether the first row is a state or an action.
    if len(action["data"]) != sample.line["num_frames"] - 1:
        return "without exactly one frame more than actions (set action_chunk_size to a multiple of 4)"
    return None


def write(samples: Iterable[Sample], root: Path) -> str:
    """Gives its part of the card."""
    first = next(rest := iter(samples))
    writer = _Writer(root, first)
    for number, group in enumerate(in_groups(chain([first], rest), EPISODES_IN_A_TABLE)):
        writer.add_table(number, group)
    writer.finish()
    layout = writer.layout
    units = UNITS[layout.normalised_actions]
    return ABOUT.format(robot=layout.embodiment, fps=int(layout.fps), width=layout.action_width, units=units)


class _Writer:
    def __init__(self, root: Path, first: Sample) -> None:
        self._root, self._first, self.layout = root, first, Layout.of(first.line)
        self._tasks, self._actions = Spilled[int](), ActionStatistics(self.layout.action_width)
        self._episodes = 0

    def add_table(self, number: int, samples: list[Sample]) -> None:
        place, episodes, frames = _place(number), [], []
        for sample in samples:
            self._check(sample)
            episodes.append(self._episode(sample) | _under("data", place) | _under("meta/episodes", place))
            frames.append(self._frames(sample))
            self._episodes += 1
        origins = pa.Table.from_pylist(list(map(columns_of, samples)), pa.schema(COLUMNS))
        table = pa.Table.from_pylist(episodes)
        for name in origins.column_names:
            table = table.append_column(name, origins[name])
        pq.write_table(table, self._path(f"meta/episodes/{CHUNKED}.parquet", **place))
        pq.write_table(pa.concat_tables(frames), self._path(DATA_PATH, **place))

    def finish(self) -> None:
        with pq.ParquetWriter(self._path("meta/tasks.parquet"), TASKS) as writer:
            for group in in_groups(self._tasks.items(), FILES_IN_A_CHUNK):
                writer.write_table(pa.Table.from_pylist([{"task": task, "task_index": n} for task, n in group], TASKS))
        sampled = range(0, self._episodes, math.ceil(self._episodes / SAMPLED_VIDEOS))
        statistics = {"action": self._actions.close(), CAMERA: pixel_statistics(list(map(self._video, sampled)))}
        for name, content in (("stats", statistics), ("info", self._info())):
            self._path(f"meta/{name}.json").write_text(json.dumps(content, indent=2))

    def _check(self, sample: Sample) -> None:
        line, remedy = sample.line, "Render each kind into a folder of its own."
        for name, ours, theirs in zip(Layout._fields, self.layout, Layout.of(line), strict=True):
            if ours != theirs:
                cause = f"{self._first.line['id']} has {ours}, and {line['id']} has {theirs}"
                raise SettingsError(f"A LeRobot dataset has one {name}, but {cause}. {remedy}")
        if line["fps"] % 1:
            raise SettingsError(f"LeRobot takes whole frame rates, but {line['id']} has {line['fps']:g} fps.")
        if line.get("action_fps", line["fps"]) != line["fps"]:
            cause = f"{line['id']} has action_fps {line['action_fps']:g} and fps {line['fps']:g}"
            raise SettingsError(f"A LeRobot dataset has one rate for frames and actions, but {cause}.")
        try:
            with av.open(sample.path) as container:
                stream = container.streams.video[0]
                count = sum(packet.size > 0 for packet in container.demux(stream))
                found = count, f"{stream.width}x{stream.height}", stream.average_rate
        except (av.FFmpegError, IndexError):
            found = None
        if found != (line["num_frames"], line["size"], line["fps"]):
            raise SettingsError(
                f"{sample.path} is not the video that was rendered. Delete it, and run the batch again."
            )

    def _episode(self, sample: Sample) -> Json:
        """Each has a video file of its own, so that nothing is encoded again."""
        shutil.copyfile(sample.path, self._video(self._episodes))
        length, start = len(sample.line["action"]["data"]), self._actions.count
        video = _place(self._episodes) | {"from_timestamp": 0.0, "to_timestamp": length / self.layout.fps}
        own = {"episode_index": self._episodes, "tasks": [sample.line["prompt"]], "length": length}
        return (
            own | {"dataset_from_index": start, "dataset_to_index": start + length} | _under(f"videos/{CAMERA}", video)
        )

    def _frames(self, sample: Sample) -> pa.Table:
        actions, prompt = np.array(sample.line["action"]["data"], np.float32), sample.line["prompt"]
        if (task := self._tasks.get(prompt)) is None:
            self._tasks[prompt] = task = len(self._tasks)
        numbers, width = np.arange(len(actions)), self.layout.action_width
        indexes = (
            numbers,
            np.full_like(numbers, self._episodes),
            numbers + self._actions.count,
            np.full_like(numbers, task),
        )
        self._actions.add(actions)
        # LeRobot stores a feature of one number as that number.
        column = pa.FixedSizeListArray.from_arrays(actions.ravel(), width) if width > 1 else actions.ravel()
        times = (numbers / self.layout.fps).astype(np.float32)
        return pa.table({"action": column, "timestamp": times} | dict(zip(INDEXES, indexes, strict=True)))

    def _info(self) -> Json:
        layout, fps = self.layout, int(self.layout.fps)
        width, height = map(int, layout.size.split("x"))
        video = {"height": height, "width": width, "codec": "h264", "pix_fmt": "yuv420p", "fps": fps, "channels": 3}
        camera: Json = {"dtype": "video", "shape": [height, width, 3], "names": ["height", "width", "channels"]}
        camera["info"] = {f"video.{name}": value for name, value in video.items()}
        action = {"dtype": "float32", "shape": [layout.action_width], "names": None}
        numbers = {"timestamp": "float32"} | dict.fromkeys(INDEXES, "int64")
        return {
            "codebase_version": "v3.0",
            "robot_type": layout.embodiment,
            "fps": fps,
            "total_episodes": self._episodes,
            "total_frames": self._actions.count,
            "total_tasks": len(self._tasks),
            "chunks_size": FILES_IN_A_CHUNK,
            "splits": {"train": f"0:{self._episodes}"},
            "data_path": DATA_PATH,
            "video_path": VIDEO_PATH,
            "features": {
                CAMERA: camera,
                "action": action | {"info": {"normalized": layout.normalised_actions}},
                **{name: {"dtype": kind, "shape": [1], "names": None} for name, kind in numbers.items()},
            },
        }

    def _video(self, episode: int) -> Path:
        return self._path(VIDEO_PATH, video_key=CAMERA, **_place(episode))

    def _path(self, template: str, **values: object) -> Path:
        (path := self._root / template.format(**values)).parent.mkdir(parents=True, exist_ok=True)
        return path


def _place(number: int) -> Json:
    return {"chunk_index": number // FILES_IN_A_CHUNK, "file_index": number % FILES_IN_A_CHUNK}


def _under(prefix: str, fields: Json) -> Json:
    return {f"{prefix}/{name}": value for name, value in fields.items()}
