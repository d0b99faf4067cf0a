import json
import sys
from functools import cache

from tests.doubles.checkpoints import generator_folder, reasoner_folder
from tests.support.forks import ForkedProcess
from tests.support.gateway import ROOT, Gateway

DOUBLES = [sys.executable, "-m", "tests.doubles.gateway"]
ONE_WORKER = ("--reasoner", "none", "--generator-replicas", "1")


def gateway_with_doubles(folder, *flags, env=None, **options):
    """Serves acme/reasoner and acme/generator, with a real worker, queue, store and encoder."""
    reasoner_folder(folder / "acme/reasoner")
    generator_folder(folder / "acme/generator")
    (folder / "adapter").mkdir(exist_ok=True)
    (folder / "adapter/adapter_config.json").write_text("{}")
    settings = {
        "PYTHONPATH": str(ROOT),
        "COSMOS_GATEWAY_REASONER": "acme/reasoner",
        "COSMOS_GATEWAY_GENERATOR": "acme/generator",
        "COSMOS_GATEWAY_GUARDRAILS": "off",
        "COSMOS_GATEWAY_DRAIN_SECONDS": "0",
        "COSMOS_GATEWAY_DEFAULT_VIDEO_SIZE": "64x48",
        "COSMOS_GATEWAY_DEFAULT_IMAGE_SIZE": "32x32",
        "COSMOS_GATEWAY_DEFAULT_NUM_FRAMES": "9",
    }
    # The hub's client reads its variables when it is imported.
    if not any(name.startswith("HF_") for name in env or ()):
        options.setdefault("start", ForkedProcess)
    return Gateway(folder, *flags, command=DOUBLES, env=settings | (env or {}), **options)


def renders(gateway):
    """Every request that reached the generator, in order."""
    return json_lines(gateway.data_dir.parent / "renders.jsonl", _parse_once)


# A shared gateway's log of renders grows to megabytes, and tests poll it. Do not change what it returns.
_parse_once = cache(json.loads)


def json_lines(log, parse=json.loads):
    return [parse(line) for line in log.read_text().split("\n")[:-1]] if log.exists() else []


def steps_taken(folder, prompt=None):
    """For "steps of SECONDS": the prompt and number of each step, in order, or the numbers of one prompt."""
    taken = json_lines(folder / "steps.jsonl")
    return taken if prompt is None else [number for text, number in taken if text == prompt]


def turns(folder):
    """["arrived" or "withdrawn", prompt] for each robot's call that waited for the generator, in order."""
    return json_lines(folder / "turns.jsonl")


def calls(folder):
    """Every robot's call that reached the generator, in order."""
    return json_lines(folder / "calls.jsonl")
