"""A batch's folder with every kind of result, and the real loaders of what is exported from it."""

import json
import os
import subprocess

from tests.support.commands import invoke
from tests.support.media import disc, saved

# The double scores a take by its seed. With "count", it numbers the frames and the actions instead.
ROWS = """\
id,type,prompt,seed,best_of,min_score,action_mode,domain_name,image,action_chunk_size,metadata.scene
test-drive,,count from the dock,7,,,policy,av,a.png,8,dock
turn,,count in a bend,8,,,policy,av,a.png,4,
again,,count from the dock,9,,,policy,av,a.png,12,
good,,"Zoë's ""cup"" | falls",230,1,0.5,,,,,
weak,,a ball,50,1,0.5,,,,,
still,image,a cup,100,,,,,,,
why,question,say yes,,,,,,,,
blocked,,forbidden,,,,,,,,
"""


def rendered_batch(gateway, folder):
    (folder / "a.png").write_bytes(saved(disc("red", (64, 48))))
    (folder / "rows.csv").write_text(ROWS)
    invoke(gateway, f"batch {folder}/rows.csv --out {folder}/out --set steps=2 --set size=64x48", 1)
    return folder / "out"


def loaded(python, script, folder):
    """What the script prints as JSON. It gets the dataset's folder."""
    env = os.environ | {"HF_HOME": f"{folder}-cache", "HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}
    done = subprocess.run([python, "-c", script, folder], env=env, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])
