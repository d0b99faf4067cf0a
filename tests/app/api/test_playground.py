"""What the server does for the playground. tests/browser/ has the page itself."""

import subprocess
import zipfile

import pytest

from app.api.routes.playground import ASSETS, FOLDER
from tests.doubles.checkpoints import generator_folder
from tests.doubles.launch import gateway_with_doubles
from tests.support.gateway import ROOT, error_of


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("playground")
    schedule = {"_class_name": "FlowMatchEulerDiscreteScheduler", "fixed_step_sampler_config": {"t_list": [1, 0.5]}}
    generator_folder(folder / "distilled", scheduler=schedule)
    (folder / "hold-generator").touch()
    flags = ["--api-key", "k", "--root-path", "/a/gw", "--generator", "distilled", "--reasoner", "none"]
    with gateway_with_doubles(folder, *flags, key="k") as running:
        yield running


def test_its_files_alone_are_open_and_only_to_read(locked):
    with locked.client(None) as stranger:
        for path in ASSETS:
            assert stranger.get(path).content == stranger.get(f"/a/gw{path}").content == ASSETS[path].read_bytes()
        for path in ("/static/", "/static/missing.js", "/static/..%2Fapi.py", "/static/main.js/", "/openapi.json"):
            error_of(stranger.get(path), 401)
        error_of(stranger.post("/"), 401)
        assert stranger.get("/a/gw", follow_redirects=True).url.path == "/a/gw/"
    error_of(locked.http.get("/static/missing.js"), 404)


def test_the_page_may_load_nothing_from_elsewhere_and_is_revalidated(gateway):
    page = gateway.http.get("/")
    policy = dict(rule.split(" ", 1) for rule in page.headers["content-security-policy"].split("; "))
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert {source for sources in policy.values() for source in sources.split()} == {
        "'none'",
        "'self'",
        "'script'",
        "blob:",
    }
    assert gateway.http.get("/", headers={"If-None-Match": page.headers["etag"]}).status_code == 304


def test_a_generator_lists_the_defaults_that_a_job_gets(gateway):
    reasoner, generator = gateway.http.get("/v1/models").json()["data"]
    assert (reasoner["states"], reasoner["generation"], generator["notice"]) == ({"reasoner": "ready"}, None, None)
    assert generator["generation"]["video"].items() <= gateway.finished(gateway.submit()).items()
    assert generator["generation"]["domains"]["av"] == 9


def test_a_distilled_generator_lists_its_limits_while_it_loads(locked):
    [model] = locked.http.get("/v1/models").json()["data"]
    generation = model["generation"]
    assert (model["states"], generation["modes"]) == ({"generator": "loading"}, ["text_to_image", "image_to_video"])
    assert (generation["fixed_steps"], generation["video"]["num_inference_steps"]) == (True, 2)


def test_the_wheel_holds_every_file(tmp_path):
    subprocess.run([ROOT / ".tools/bin/uv", "build", "--quiet", "--wheel", "--out-dir", tmp_path, ROOT], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        shipped = {name for name in wheel.namelist() if name.startswith("app/api/playground/")}
    assert shipped == {f"app/api/playground/{file.name}" for file in FOLDER.iterdir()}
    assert {f"app/api/playground/{file.name}" for file in ASSETS.values()} > shipped
