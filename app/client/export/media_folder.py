"""Writes the folder that Hugging Face's `datasets` loads as a videofolder or an imagefolder."""

import shutil
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from app.client.export.columns import COLUMNS, columns_of, in_groups
from app.client.gateway import Json
from app.client.manifest import Sample

FILES_IN_A_FOLDER = 1000
SCHEMA = pa.schema({"file_name": pa.string()} | COLUMNS)
ABOUT = """\
## Loading

```python
from datasets import load_dataset

dataset = load_dataset("{format}", data_dir="path/to/this/folder", split="train")
```
"""


def write(samples: Iterable[Sample], root: Path) -> str:
    """Gives its part of the card."""
    (split := root / "train").mkdir()

    def copied(number: int, sample: Sample) -> Json:
        name = f"{number // FILES_IN_A_FOLDER:04}/{number:07}{sample.path.suffix}"
        (split / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(sample.path, split / name)
        return {"file_name": name} | columns_of(sample)

    with pq.ParquetWriter(split / "metadata.parquet", SCHEMA) as writer:
        for rows in in_groups((copied(*each) for each in enumerate(samples)), FILES_IN_A_FOLDER):
            writer.write_table(pa.Table.from_pylist(rows, SCHEMA))
    return ABOUT.format(format="videofolder" if rows[0]["file_name"].endswith(".mp4") else "imagefolder")
