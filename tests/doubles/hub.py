"""A model hub on loopback, with NVIDIA's repositories in their published shapes and a few bytes for their weights."""

import hashlib
import json
import re
from contextlib import contextmanager
from urllib.parse import unquote, urlsplit

from engines.memory.published import PUBLISHED
from tests.support.web import web_server

WEIGHTS = b"w" * 2_000_000
GUARDRAIL = "nvidia/Cosmos-1.0-Guardrail"


def published_repositories():
    repositories = {
        GUARDRAIL: {"blocklist/words": b"a", "face_blur_filter/Resnet50_Final.pth": WEIGHTS, "aegis/unused": WEIGHTS},
        "Qwen/Qwen3Guard-Gen-0.6B": {"config.json": b"{}", "model.safetensors": WEIGHTS},
    }
    for name, checkpoint in PUBLISHED.items():
        weights = ["transformer/a.safetensors", "vae/a.safetensors"] if "Cosmos3" in name else ["model.safetensors"]
        configs = {path: json.dumps(config).encode() for path, config in checkpoint.files.items()}
        repositories[name] = configs | dict.fromkeys(weights, WEIGHTS)
    return repositories


@contextmanager
def hub(cache):
    """As on the real one, anyone may list a repository in `gated`. `sizes` are claimed for a repository's weights."""

    def answer(url):
        path = unquote(urlsplit(url).path)
        name, kind, filename = re.match(r"(?:/api/models)?/([^/]+/[^/]+)/?(\w*)/?\w*/?(.*)", path).groups()
        if (files := server.repositories.get(name)) is None:
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        claimed = {
            file: server.sizes.get(name, len(body)) if body is WEIGHTS else len(body) for file, body in files.items()
        }
        ids = {file: hashlib.sha1(name.encode() + file.encode()).hexdigest() for file in files}
        if kind == "tree":
            listed = [{"type": "file", "path": file, "size": claimed[file], "oid": ids[file]} for file in files]
            return 200, {}, json.dumps(listed).encode()
        if kind != "resolve":
            return (
                200,
                {},
                json.dumps({"id": name, "sha": server.commit, "siblings": [{"rfilename": f} for f in files]}).encode(),
            )
        if name in server.gated:
            return 401, {"X-Error-Code": "GatedRepo"}, b""
        if filename not in files:
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": server.commit}, b""
        server.on_file(name, filename)
        return (
            200,
            {"ETag": ids[filename], "X-Repo-Commit": server.commit, "X-Linked-Size": claimed[filename]},
            files[filename],
        )

    with web_server(answer) as server:
        server.repositories, server.gated, server.sizes = published_repositories(), set(), {}
        server.commit, server.on_file = "0" * 40, lambda *_: None
        server.env = {"HF_ENDPOINT": server.url, "HF_HUB_CACHE": str(cache), "HF_TOKEN": "none", "HF_HUB_OFFLINE": "0"}
        yield server
