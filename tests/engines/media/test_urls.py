import asyncio
import tempfile
from pathlib import Path

import pytest

from app.schemas.references import as_url
from engines.base.errors import BadMedia
from engines.media.urls import Fetcher, is_public
from tests.support.web import web_server


def fetch(url, hosts=(), path=None):
    with tempfile.TemporaryDirectory() as folder:
        fetcher = Fetcher(max_bytes=100, seconds=30, allowed_hosts=hosts, allowed_path=path)
        source = asyncio.run(fetcher.fetch(url, lambda: Path(folder, "download")))
        return source.read_bytes() if isinstance(source, Path) else source


@pytest.fixture
def server():
    def answer(path):
        return {
            "/file": (200, {}, b"content"),
            "/big": (200, {}, b"x" * 101),
            "/moved": (302, {"Location": "/file"}, b""),
            "/loop": (302, {"Location": "/loop"}, b""),
            "/elsewhere": (302, {"Location": f"http://localhost:{running.server_port}/file"}, b""),
        }.get(path, (404, {}, b""))

    with web_server(answer) as running:
        yield running


@pytest.mark.parametrize("payload", [";base64,/+8=", ";base64,/+8", ";base64,_-8=", ";base64,/+\r\n8%3D", ",%ff%ef"])
def test_data_urls_are_taken_as_tools_write_them(payload):
    assert fetch(f"data:image/png{payload}") == b"\xff\xef"


@pytest.mark.parametrize("parameters", ["codecs=vp8,opus;", 'codecs="avc1.42E01E, mp4a.40.2";', " codecs=vp9; "])
def test_a_browser_s_recording_has_its_codecs_in_the_url(parameters):
    assert fetch(f"data:video/webm;{parameters}base64,/+8=") == b"\xff\xef"


@pytest.mark.parametrize("url", ["data:image/png;base64,@@@", "clip.mp4", "", "ftp:x", "http://", "http://[", "\x00"])
def test_a_malformed_url_is_refused(url):
    with pytest.raises(BadMedia, match="data:"):
        fetch(url)


def test_an_allowed_host_is_fetched_through_redirects_under_its_own_name(server):
    host = f"localhost:{server.server_port}"
    assert fetch(f"http://{host}/moved", ["LocalHost"]) == b"content"
    assert server.seen == [("/moved", host), ("/file", host)]


def test_a_private_host_is_never_contacted_unless_allowed_even_after_a_redirect(server):
    with pytest.raises(BadMedia, match=r"--allowed-media-host 127\.0\.0\.1"):
        fetch(f"{server.url}/file")
    with pytest.raises(BadMedia, match="--allowed-media-host localhost"):
        fetch(f"{server.url}/elsewhere", ["127.0.0.1"])
    assert [path for path, _ in server.seen] == ["/elsewhere"]


@pytest.mark.parametrize(
    ("path", "cause"), [("/nothing", "404"), ("/big", "max_request_bytes"), ("/loop", "redirects")]
)
def test_a_failed_download_names_the_cause(server, path, cause):
    with pytest.raises(BadMedia, match=cause):
        fetch(server.url + path, ["127.0.0.1"])


def test_files_are_read_only_from_the_allowed_folder(tmp_path):
    allowed = tmp_path / "media"
    allowed.mkdir()
    (allowed / "a b").write_bytes(b"content")
    (tmp_path / "private").write_bytes(b"private")
    (allowed / "link").symlink_to(tmp_path / "private")

    assert fetch((allowed / "a b").as_uri(), path=allowed) == b"content"
    for name, folder in (("a b", None), ("../private", allowed), ("link", allowed)):
        with pytest.raises(BadMedia, match="--allowed-local-media-path"):
            fetch((allowed / name).as_uri(), path=folder)
    with pytest.raises(BadMedia, match="no such file"):
        fetch((allowed / "missing").as_uri(), path=allowed)


def test_a_relative_path_counts_from_the_allowed_folder_alone(tmp_path, monkeypatch):
    allowed = tmp_path / "media"
    (allowed / "assets").mkdir(parents=True)
    (tmp_path / "private").write_bytes(b"private")
    (allowed / "link").symlink_to(tmp_path / "private")
    monkeypatch.chdir(tmp_path)

    for name in ("assets/a b%20.mp4", "./video_1.mp4", "video_1.mp4", "file-1.mp4", "assets/../localhost"):
        (allowed / name).write_bytes(name.encode())
        assert fetch(as_url(name), path=allowed) == name.encode()
    for name, cause in (("../private", "outside"), ("link", "outside"), ("private", "no such file")):
        with pytest.raises(BadMedia, match=cause):
            fetch(as_url(name), path=allowed)
    with pytest.raises(BadMedia, match="are off"):
        fetch(as_url("private"))
    for location in ("video_1a", "file-1a", "/v1/videos/video_1a/content?variant=video", "data:,"):
        assert as_url(location) == location


def test_only_addresses_on_the_open_internet_are_public():
    private = ["127.0.0.1", "0.0.0.0", "10.1.2.3", "192.168.0.1", "169.254.1.1", "100.64.0.1", "224.0.0.1"]
    private += ["::1", "::", "fe80::1", "fd00::1", "::ffff:127.0.0.1", "::127.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"]
    assert not [address for address in private if is_public(address)]
    assert all(map(is_public, ["93.184.216.34", "2606:2800::1", "64:ff9b::5db8:d822"]))
