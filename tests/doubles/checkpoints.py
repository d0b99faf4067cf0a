"""Folders that hold a checkpoint's config files and no weights."""

import json

SMALL_TOWER = {"hidden_size": 256, "num_hidden_layers": 2, "num_attention_heads": 2, "max_position_embeddings": 4096}


def _write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        # A server that started before may be reading it.
        (draft := folder / f"{name}.draft").write_text(json.dumps(content))
        draft.replace(folder / name)
    return str(folder)


def reasoner_folder(folder, model_type="qwen3_vl", **config):
    return _write(folder, {"config.json": {"model_type": model_type, "text_config": SMALL_TOWER} | config})


def generator_folder(folder, transformer=None, scheduler=None):
    files = {
        "model_index.json": {"_class_name": "Cosmos3OmniDiffusersPipeline"},
        "transformer/config.json": SMALL_TOWER | {"sound_gen": True, "action_gen": True} | (transformer or {}),
        "scheduler/scheduler_config.json": scheduler or {},
    }
    return _write(folder, files)
