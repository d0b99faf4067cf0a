import re
from pathlib import Path

import pytest

from app.config.loading import load_settings
from app.config.settings import DEMO_DEFAULTS, Settings, SettingsError
from tests.support.gateway import ROOT


@pytest.fixture(autouse=True)
def empty_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def from_file(content, encoding="utf-8", flags=None, environ=None):
    Path("cosmos-gateway.toml").write_bytes(content.encode(encoding))
    return load_settings(flags or {}, environ or {})


def test_flags_beat_variables_which_beat_the_file_which_beats_the_demo():
    settings = from_file(
        'demo = true\nport = 1\nhost = "file"\nreasoner = "file"',
        environ={"COSMOS_GATEWAY_PORT": "2", "COSMOS_GATEWAY_HOST": "variable", "COSMOS_GATEWAY_REASONER": ""},
        flags={"port": 3, "host": None},
    )
    assert (settings.port, settings.host, settings.reasoner) == (3, "variable", "file")
    assert (settings.guardrails, settings.max_frames) == ("off", None)
    assert "noise" in settings.generator


def test_the_demo_changes_only_defaults():
    assert load_settings({"demo": True}, {}) == Settings.model_validate(DEMO_DEFAULTS | {"demo": True})


def test_the_demo_s_ceilings_are_for_its_own_reasoner_alone():
    def ceilings(**flags):
        return [
            (entry.max_frames, entry.max_pixels)
            for entry in load_settings({"demo": True} | flags, {}).named_reasoners()
        ]

    own = DEMO_DEFAULTS["reasoner"]
    assert ceilings() == ceilings(reasoner=own) == [(8, 262144)]
    assert ceilings(reasoner="acme/other") == [(None, None)]
    assert ceilings(reasoners=["acme/other", own], max_frames=3) == [(3, None), (3, 262144)]


def test_what_kubernetes_sets_for_a_service_of_our_name_is_no_setting(caplog):
    link = "tcp://10.0.0.1:8000"
    names = {"PORT": link, "REASONER_PORT": link, "PORT_8000_TCP_PORT": "8000", "SERVICE_HOST": "10.0.0.1"}
    assert load_settings({}, {f"COSMOS_GATEWAY_{name}": value for name, value in names.items()}) == load_settings(
        {}, {}
    )
    assert caplog.text == ""


def test_a_named_file_replaces_the_default_one():
    Path("flag.toml").write_text("port = 1")
    Path("variable.toml").write_text("port = 2")
    environ = {"COSMOS_GATEWAY_CONFIG": "variable.toml"}
    assert from_file("port = 3", environ=environ).port == 2
    assert load_settings({}, environ, Path("flag.toml")).port == 1
    with pytest.raises(SettingsError, match=r"missing\.toml"):
        load_settings({}, {}, Path("missing.toml"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_as_windows_saves_it(encoding):
    settings = from_file('max-model-len = "4096"\r\nguardrails = false\r\ngenerator = "None"\r\n', encoding)
    assert (settings.max_model_len, settings.guardrails, settings.generator) == (4096, "off", "none")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_symbols_at_the_start_of_a_file_do_not_change_its_encoding(encoding):
    assert from_file("# 6 °C, 59 µm\nreasoner = 'modèle'", encoding).reasoner == "modèle"


def test_lists_and_aliases_can_be_written_in_every_layer():
    variables = {"COSMOS_GATEWAY_ALIASES": "a=b, c=d", "COSMOS_GATEWAY_ALLOWED_MEDIA_HOSTS": "x, y"}
    for settings in (
        load_settings({"aliases": ["a=b", "c=d"], "allowed_media_hosts": ["x", "y"]}, {}),
        load_settings({}, variables),
        from_file('allowed_media_hosts = ["x", "y"]\n[aliases]\na = "b"\nc = "d"'),
    ):
        assert (settings.aliases, settings.allowed_media_hosts) == ({"a": "b", "c": "d"}, ["x", "y"])


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ({"content": "prot = 1"}, r"in cosmos-gateway.toml: prot: .* Did you mean 'port'"),
        ({"content": "port = "}, "not valid TOML.*line 1|not valid TOML.*end of document"),
        ({"content": "data-dir = 'a'\ndata_dir = 'b'"}, "twice"),
        ({"content": "\0\1\2\3\0\0\7"}, "is not text"),
        ({"content": "port = 1", "environ": {"COSMOS_GATEWAY_PORT": "x"}}, r"COSMOS_GATEWAY_\* variable: port"),
        ({"content": "", "flags": {"max_model_len": 0}}, "command line: max_model_len"),
        ({"content": "", "flags": {"aliases": ["a"]}}, "NAME=MODEL"),
        ({"content": "", "flags": {"data_dir": ""}}, "data_dir: should not be empty"),
    ],
)
def test_a_mistake_names_the_setting_and_where_it_came_from(layers, message):
    with pytest.raises(SettingsError, match=message):
        from_file(**layers)


def test_a_misspelt_variable_is_reported(caplog):
    load_settings({}, {"COSMOS_GATEWAY_REASONR": "x"})
    assert "COSMOS_GATEWAY_REASONR is not a setting. Did you mean 'reasoner'?" in caplog.text


def test_the_manual_lists_every_setting_and_its_examples_load():
    manual = (ROOT / "docs/settings.md").read_text()
    limits = re.search(r"## Limits(.*?)\n## ", (ROOT / "docs/operating.md").read_text(), re.DOTALL)[1]
    assert set(re.findall(r"^\| `([a-z_]+)`", manual + limits, re.MULTILINE)) == set(Settings.model_fields)
    simple, listed = map(from_file, re.findall(r"```toml\n(.*?)```", manual, re.DOTALL))
    assert simple.aliases
    assert [entry.max_model_len for entry in listed.named_reasoners()] == [16384, 16384]
