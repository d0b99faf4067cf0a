import json
from pathlib import Path


def append_line(name, entry):
    """To a log in the gateway's folder, which tests read with `json_lines`."""
    with Path(name).open("a") as log:
        print(json.dumps(entry), file=log)
