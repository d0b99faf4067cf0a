"""Folders that hold a checkpoint's config files and no weights."""

import json


def _write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    return str(folder)


def reasoner_folder(folder, model_type="qwen3_vl"):
    return _write(folder, {"config.json": {"model_type": model_type}})


def generator_folder(folder, transformer=None, scheduler=None):
    files = {
        "model_index.json": {"_class_name": "Cosmos3OmniDiffusersPipeline"},
        "transformer/config.json": transformer or {},
        "scheduler/scheduler_config.json": scheduler or {},
    }
    return _write(folder, files)
